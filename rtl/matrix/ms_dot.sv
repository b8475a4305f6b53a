// Sixteen products of weights and int16, summed along two chains, scaled, and added to an accumulator. A chain is a
// cascade of DSPs, so product n comes `skew(n)` cycles after the first.
module ms_dot
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M            = DefaultMachine,
  // One for each group of rows and each phase.
  localparam int       Accumulators = M.row_groups * 16 / M.dots
) (
  input  logic                                clk_i,
  input  logic                                enable_i,
  input  weight_t [15:0]                      weights_i,
  input  logic [15:0][15:0]                   inputs_i,
  // `Cascade + 1` cycles after the first product's operands.
  input  factor_t                             factor_i,
  // These belong to the cycle `LatencyDot` after them. The accumulator is named a cycle early, since choosing it takes long.
  input  logic [index_bits(Accumulators)-1:0] next_accumulator_i,
  input  logic                                accumulates_i,
  input  logic                                starts_sum_i,
  output sum_t                                sum_o
);
  // A weight lies between -128 and 255.
  localparam int ProductBits = 24;
  // The factor takes a DSP's wide port, so the total goes through the narrow ones of two.
  localparam int LowBits = 17;
  // Yosys keeps a register in its DSP only if it has just the bits of the operands' product.
  typedef logic signed [$bits(weight_t)+15:0] product_t;
  typedef logic signed [ProductBits+$clog2(Cascade)-1:0] chain_t;
  typedef logic signed [ProductBits+3:0] total_t;

  for (genvar product = 0; product < 16; product++) begin : g_product
    product_t product_q;
    chain_t chain;

    always_ff @(posedge clk_i) begin
      if (enable_i) product_q <= product_t'($signed(weights_i[product])) * product_t'($signed(inputs_i[product]));
    end

    if (product % Cascade == 0) begin : g_first
      assign chain = chain_t'(product_q);
    end else begin : g_later
      always_ff @(posedge clk_i) if (enable_i) chain <= g_product[product-1].chain + chain_t'(product_q);
    end
  end

  total_t total_q;
  logic signed [$bits(factor_t)+LowBits:0] low_q;
  logic signed [$bits(sum_t)-LowBits-1:0] high_q, upper_q;
  logic [LowBits-1:0] lower_q;
  logic [index_bits(Accumulators)-1:0] accumulator_q;
  sum_t term, partial;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      total_q <= total_t'(g_product[Cascade-1].chain) + total_t'(g_product[15].chain);
      low_q   <= $bits(low_q)'($signed({1'b0, total_q[LowBits-1:0]})) * $bits(low_q)'($signed(factor_i));
      high_q  <= $bits(high_q)'($signed(total_q[$bits(total_t)-1:LowBits])) * $bits(high_q)'($signed(factor_i));
      upper_q <= high_q + $bits(high_q)'(low_q >>> LowBits);
      lower_q <= low_q[LowBits-1:0];
      accumulator_q <= next_accumulator_i;
    end
  end

  ms_delay #(.Width($bits(sum_t)), .Cycles(LatencyDot - Cascade - 3)) u_deeper (
    .clk_i, .enable_i, .data_i({upper_q, lower_q}), .data_o(term)
  );

  ms_register_file #(.Width($bits(sum_t)), .Depth(Accumulators)) u_accumulators (
    .clk_i, .read_index_i(accumulator_q), .read_data_o(partial),
    .write_i(accumulates_i), .write_index_i(accumulator_q), .write_data_i(sum_o)
  );

  assign sum_o = term + (starts_sum_i ? '0 : partial);
endmodule
