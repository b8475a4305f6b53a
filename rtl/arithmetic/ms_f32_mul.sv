// Multiplies any two numbers in two enabled cycles. The product is clean.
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
  logic [47:0] product_q;
  logic signed [9:0] exponent_q;
  logic sign_q, zero_q, infinite_q, nan_q;

  function automatic f32_t rounded();
    logic [46:0] fraction;
    logic signed [9:0] exponent;
    fraction = product_q[47] ? product_q[46:0] : {product_q[45:0], 1'b0};
    exponent = exponent_q + 10'(product_q[47]);
    if (nan_q || (zero_q && infinite_q)) return ms_isa_pkg::Nan;
    if (infinite_q || exponent >= 10'sd255) return {sign_q, Infinity[30:0]};
    if (zero_q || exponent < 10'sd0) return {sign_q, 31'd0};
    // IEEE 754 rounds to a subnormal's coarser last place before the flush, and so may reach a normal.
    if (exponent == '0) return {sign_q, 7'd0, fraction[46:24] == '1, 23'd0};
    return {sign_q, {exponent[7:0], fraction[46:24]} + 31'(fraction[23] && (fraction[24] || fraction[22:0] != '0))};
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      result_o   <= rounded();
      product_q  <= 48'({1'b1, a_i[22:0]}) * 48'({1'b1, b_i[22:0]});
      exponent_q <= 10'(a_i[30:23]) + 10'(b_i[30:23]) - 10'd127;
      sign_q     <= a_i[31] != b_i[31];
      zero_q     <= a_i[30:23] == '0 || b_i[30:23] == '0;
      infinite_q <= a_i[30:23] == '1 || b_i[30:23] == '1;
      nan_q      <= is_nan(a_i[30:0]) || is_nan(b_i[30:0]);
    end
  end
endmodule
