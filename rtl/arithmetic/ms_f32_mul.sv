// Multiplies any two numbers in `LatencyF32Multiply` enabled cycles: two partial products, their sum, and
// the rounding. The product is clean.
module ms_f32_mul
  import ms_f32_pkg::*;
  import ms_pkg::*;
(
  input  logic clk_i,
  input  logic enable_i,
  input  f32_t a_i,
  input  f32_t b_i,
  output f32_t result_o
);
  // Each partial product fits one DSP, and the second takes the first through its adder.
  localparam int LowBits = 17;

  typedef struct packed {
    logic signed [9:0] exponent;
    logic              sign, zero, infinite, nan;
  } facts_t;

  logic [23+LowBits:0] low_q;
  logic [47-LowBits:0] high_q, product_q;
  logic sticky_q;
  facts_t multiplied_q, summed_q;
  f32_t result_q;

  function automatic f32_t rounded();
    logic [22:0] fraction;
    logic signed [9:0] exponent;
    logic carries, round_up, overflows, vanishes;
    carries = product_q[30];
    fraction = carries ? product_q[29:7] : product_q[28:6];
    if (carries) round_up = product_q[6] && (product_q[7] || product_q[5:0] != '0 || sticky_q);
    else round_up = product_q[5] && (product_q[6] || product_q[4:0] != '0 || sticky_q);
    exponent = summed_q.exponent + 10'(carries);
    overflows = summed_q.infinite || exponent >= 10'sd255;
    vanishes = summed_q.zero || exponent <= 10'sd0;
    if (summed_q.nan || (summed_q.zero && summed_q.infinite)) return ms_isa_pkg::Nan;
    if (overflows) return {summed_q.sign, Infinity[30:0]};
    // IEEE 754 rounds to a subnormal's coarser last place before the flush, and so may reach a normal.
    if (vanishes) return {summed_q.sign, 7'd0, !summed_q.zero && exponent == '0 && fraction == '1, 23'd0};
    return {summed_q.sign, {exponent[7:0], fraction} + 31'(round_up)};
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      result_q <= rounded();

      product_q <= high_q + $bits(high_q)'(low_q >> LowBits);
      sticky_q  <= low_q[LowBits-1:0] != '0;
      summed_q  <= multiplied_q;

      low_q <= $bits(low_q)'({1'b1, a_i[22:0]}) * $bits(low_q)'(b_i[LowBits-1:0]);
      high_q <= $bits(high_q)'({1'b1, a_i[22:0]}) * $bits(high_q)'({1'b1, b_i[22:LowBits]});
      multiplied_q <= '{
        exponent: 10'(a_i[30:23]) + 10'(b_i[30:23]) - 10'd127, sign: a_i[31] != b_i[31],
        zero: a_i[30:23] == '0 || b_i[30:23] == '0, infinite: a_i[30:23] == '1 || b_i[30:23] == '1,
        nan: is_nan(a_i[30:0]) || is_nan(b_i[30:0])
      };
    end
  end

  ms_delay #(.Width(32), .Cycles(ms_machine_pkg::LatencyF32Multiply - 3)) u_deeper (
    .clk_i, .enable_i, .data_i(result_q), .data_o(result_o)
  );
endmodule
