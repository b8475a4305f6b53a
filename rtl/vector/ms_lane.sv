// One f32 lane: `a * b`, then the adder with `c` or with a partial result.
module ms_lane
  import ms_f32_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic         clk_i,
  input  logic         multiply_i,
  input  logic         carry_i,
  input  vector_work_t work_i,
  input  f32_t         a_i,
  input  f32_t         b_i,
  input  f32_t         c_i,
  output f32_t         product_o,

  // These come `LatencyF32Multiply` cycles after the operands, or for a reduction in a later slice, with its product.
  input  logic         add_i,
  input  adder_op_e    op_i,
  input  logic         magnitude_i,
  input  logic         delayed_i,
  input  f32_t         delayed_product_i,
  input  logic         accumulate_i,
  input  f32_t         partial_i,
  output f32_t         next_o,
  output f32_t         result_o
);
  f32_t c, addend, product;
  logic unused_work;

  // The conversions are additions. A subnormal half loses the least normal one, which is `a`.
  assign c = work_i.narrows ? {a_i[31], narrowing_bias(a_i[30:23]), c_i[22:0]} : {c_i[31] != work_i.negates, c_i[30:0]};
  assign unused_work = ^work_i;

  ms_f32_mul u_multiplier (
    .clk_i, .enable_i(multiply_i), .a_i({work_i.widens ? !c_i[31] : a_i[31], a_i[30:0]}), .b_i, .result_o(product_o)
  );
  ms_delay #(.Width(32), .Cycles(LatencyF32Multiply)) u_addend (.clk_i, .enable_i(carry_i), .data_i(c), .data_o(addend));

  assign product = M.slices > 1 && delayed_i ? delayed_product_i : product_o;

  ms_f32_add u_adder (
    .clk_i, .enable_i(add_i), .op_i, .a_i({product[31] && !magnitude_i, product[30:0]}),
    .b_i(accumulate_i ? partial_i : addend), .next_o, .result_o
  );
endmodule
