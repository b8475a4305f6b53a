// Constants and small conversions of the contract's f32. A *clean* number is neither subnormal nor any NaN
// but the canonical one.
package ms_f32_pkg;
  typedef logic [31:0] bits_t;

  localparam bits_t One = 32'h3f80_0000;
  localparam bits_t MinusZero = 32'h8000_0000;
  localparam bits_t Infinity = 32'h7f80_0000;
  localparam bits_t MinusInfinity = 32'hff80_0000;
  // Adding 1.5 * 2^23 rounds a small number to an integer, and leaves it in the sum's low bits.
  localparam bits_t RoundingBias = 32'h4b40_0000;
  localparam bits_t LeastNormalHalf = 32'h3880_0000;

  function automatic logic is_nan(logic [30:0] magnitude);
    return magnitude[30:23] == '1 && magnitude[22:0] != '0;
  endfunction

  function automatic bits_t clean(bits_t x);
    if (is_nan(x[30:0])) return ms_isa_pkg::Nan;
    return x[30:23] == '0 ? {x[31], 31'd0} : x;
  endfunction

  // One over a power of two, or zero where that would be subnormal.
  function automatic bits_t inverse_power(logic [7:0] exponent);
    return {1'b0, exponent == '1 ? 8'd0 : 8'd254 - exponent, 23'd0};
  endfunction

  // The least normal power of two that divides a peak with this exponent to below 2^15.
  function automatic bits_t step_for(logic [7:0] exponent);
    return {1'b0, exponent == '1 ? exponent : exponent < 8'd15 ? 8'd1 : exponent - 8'd14, 23'd0};
  endfunction

  // The saturated int16 in a clean sum with `RoundingBias`.
  function automatic logic [15:0] biased_int16(bits_t sum);
    if (sum[30:22] == '1) return '0;
    if (sum[31:15] == RoundingBias[31:15]) return sum[15:0];
    if (sum[31:15] == RoundingBias[31:15] - 1'b1 && sum[14:0] != '0) return sum[15:0];
    return !sum[31] && sum[30:22] >= RoundingBias[30:22] ? 16'h7fff : 16'h8001;
  endfunction

  // A clean number times the power of two with this exponent.
  function automatic bits_t times_power(bits_t x, logic [7:0] power);
    logic signed [9:0] exponent;
    logic zero, infinite;
    exponent = 10'(x[30:23]) + 10'(power) - 10'd127;
    zero = x[30:23] == '0 || power == '0;
    infinite = x[30:23] == '1 || power == '1;
    if (x[30:22] == '1 || (zero && infinite)) return ms_isa_pkg::Nan;
    if (infinite || exponent >= 10'sd255) return {x[31], Infinity[30:0]};
    if (zero || exponent <= 10'sd0) return {x[31], 7'd0, !zero && exponent == '0 && x[22:0] == '1, 23'd0};
    return {x[31], exponent[7:0], x[22:0]};
  endfunction

  // The adder rounds a number to half precision if it adds the power of two with this exponent and the number's sign,
  // whose last place is then the half's.
  function automatic logic [7:0] narrowing_bias(logic [7:0] exponent);
    if (exponent > 8'd142) return '1;
    return exponent < 8'd113 ? 8'd126 : exponent + 8'd13;
  endfunction

  // The half in such a sum. Its low bits hold the significand, whose leading one carries into the exponent.
  function automatic logic [15:0] biased_half(logic sign, logic [7:0] exponent, logic quiet, logic [11:0] significand);
    if (exponent == '1) return {sign, 5'h1f, quiet || significand[9], significand[8:0]};
    return {sign, exponent[4:0] + 5'd2 + 5'(significand[11:10]), significand[9:0]};
  endfunction

  // A half's value if it is normal or zero. A subnormal one gains a leading one, which the adder takes away again.
  function automatic bits_t widened(logic [15:0] half);
    logic [7:0] exponent;
    if (half[14:10] == '1) exponent = '1;
    else if (half[14:10] == '0) exponent = half[9:0] == '0 ? '0 : LeastNormalHalf[30:23];
    else exponent = {half[14], {3{!half[14]}}, half[13:10]};
    return {half[15], exponent, half[9:0], 13'd0};
  endfunction

  // Whether the adder must correct that: it also makes a NaN the canonical one.
  function automatic logic is_irregular(logic [14:0] half);
    return half[14:10] inside {5'd0, 5'd31} && half[9:0] != '0;
  endfunction
endpackage
