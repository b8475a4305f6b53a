// One f32 lane: `a * b` in two cycles, then the adder with `c` or with the lane's own last result.
module ms_lane
  import ms_f32_pkg::*;
  import ms_pkg::*;
(
  input  logic      clk_i,
  input  logic      multiply_i,
  input  logic      invert_b_i,
  input  logic      negate_c_i,
  input  f32_t      a_i,
  input  f32_t      b_i,
  input  f32_t      c_i,
  // These come two cycles after the operands.
  input  logic      add_i,
  input  adder_op_e op_i,
  input  logic      magnitude_i,
  input  logic      accumulate_i,
  output f32_t      result_o
);
  f32_t product, c_q, addend_q;

  ms_f32_mul u_multiplier (
    .clk_i, .enable_i(multiply_i), .a_i, .b_i(invert_b_i ? inverse_power(b_i[30:23]) : b_i), .result_o(product)
  );

  always_ff @(posedge clk_i) begin
    if (multiply_i) begin
      c_q      <= {c_i[31] != negate_c_i, c_i[30:0]};
      addend_q <= clean(c_q);
    end
  end

  ms_f32_add u_adder (
    .clk_i, .enable_i(add_i), .op_i, .a_i({product[31] && !magnitude_i, product[30:0]}),
    .b_i(accumulate_i ? result_o : addend_q), .result_o
  );
endmodule
