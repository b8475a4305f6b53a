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

  function automatic logic [15:0] narrow(bits_t x);
    // The half's exponent and fraction, then the bit below them.
    logic [15:0] kept;
    logic [11:0] significand;
    logic [3:0] shift;
    logic sticky;
    if (is_nan(x[30:0])) return 16'h7e00;
    if (x[30:23] > 8'd142) return {x[31], 15'h7c00};
    if (x[30:23] < 8'd102) return {x[31], 15'h0000};
    significand = {1'b1, x[22:12]};
    shift = x[30:23] > 8'd112 ? 4'd0 : 4'd1 - x[26:23];
    kept = {x[30:23] > 8'd112 ? {x[30], x[26:23]} : 5'd0, 11'(significand >> shift)};
    sticky = x[11:0] != '0 || (significand & ~(12'hfff << shift)) != '0;
    return {x[31], kept[15:1] + 15'(kept[0] && (sticky || kept[1]))};
  endfunction

  function automatic bits_t widen(logic [15:0] half);
    logic [3:0] shift;
    if (half[14:10] == '1) return half[9:0] != '0 ? ms_isa_pkg::Nan : {half[15], Infinity[30:0]};
    if (half[14:10] != '0) return {half[15], half[14], {3{!half[14]}}, half[13:0], 13'd0};
    if (half[9:0] == '0) return {half[15], 31'd0};
    shift = '0;
    for (int place = 0; place < 10; place++) if (half[place]) shift = 4'(10 - place);
    return {half[15], 8'd113 - 8'(shift), 10'(half[9:0] << shift), 13'd0};
  endfunction
endpackage
