// One special function of a clean number. For `exp` and `sigmoid`, the number is already a power of two's
// exponent. The latency depends on the function, which must hold still.
module ms_special_lane
  import ms_isa_pkg::*;
  import ms_f32_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic       clk_i,
  input  logic       enable_i,
  input  logic [2:0] function_i,
  input  f32_t       x_i,
  output f32_t       result_o
);
  f32_t power, denominator, argument, unused_next;

  ms_exp2 u_exp2 (.clk_i, .enable_i, .power_i(x_i), .result_o(power));
  ms_f32_add u_plus_one (
    .clk_i, .enable_i, .op_i(AdderSum), .a_i(One), .b_i({1'b0, power[30:0]}), .next_o(unused_next), .result_o(denominator)
  );

  logic logarithm, root;
  logic [1:0] table_index;
  logic [31:0] value;

  assign logarithm = function_i == SpecialLog;
  assign root = function_i == SpecialRsqrt;
  assign argument = function_i == SpecialSigmoid ? denominator : x_i;
  assign table_index = logarithm ? TableLog2 : !root ? TableRecip : argument[23] ? TableRsqrtEven : TableRsqrtOdd;

  ms_parabola u_parabola (
    .clk_i, .enable_i, .segment_i(FractionTables[{table_index, argument[22:OffsetBits]}]),
    .offset_i(argument[OffsetBits-1:0]), .value_o(value)
  );

  logic sign, quiet, negative, zero, infinite, invalid;
  logic [7:0] biased;
  logic signed [8:0] unbiased, scale_q;
  logic [31:0] joined;

  ms_delay #(.Width(10), .Cycles(LatencyParabola - 1)) u_argument (
    .clk_i, .enable_i, .data_i(argument[31:22]), .data_o({sign, biased, quiet})
  );

  assign unbiased = 9'(biased) - 9'd127;
  assign joined = {scale_q, 23'd0} + value;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      {negative, zero, infinite} <= {sign, biased == '0, biased == '1};
      invalid <= (biased == '1 && quiet) || ((logarithm || root) && sign && biased != '0);
      scale_q <= logarithm ? unbiased : root ? 9'sd125 - (unbiased >>> 1) : 9'sd125 - unbiased;
    end
  end

  f32_t inverse_q, log2, log;
  logic [31:0] fixed_log2_q;
  logic log_invalid, log_zero, log_infinite;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      fixed_log2_q <= joined;
      if (invalid) inverse_q <= Nan;
      else if (zero) inverse_q <= {negative, Infinity[30:0]};
      else inverse_q <= {negative, infinite || joined[31] || joined[30:23] == '0 ? 31'd0 : joined[30:0]};
    end
  end

  ms_int_to_f32 u_log2 (.clk_i, .enable_i, .value_i(fixed_log2_q), .result_o(log2));
  ms_delay #(.Width(3), .Cycles(LatencyLog - LatencyParabola)) u_log_case (
    .clk_i, .enable_i, .data_i({invalid, zero, infinite}), .data_o({log_invalid, log_zero, log_infinite})
  );
  ms_f32_mul u_log (
    .clk_i, .enable_i, .a_i(log2), .b_i(Ln2PerUnit), .result_o(log)
  );

  always_comb begin
    if (!logarithm) result_o = function_i == SpecialExp ? power : inverse_q;
    else result_o = log_invalid ? Nan : log_zero ? MinusInfinity : log_infinite ? Infinity : log;
  end
endmodule
