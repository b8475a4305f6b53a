// Adds or compares two clean numbers in one cycle, so that a running sum can take a term every cycle.
module ms_f32_add
  import ms_pkg::*;
(
  input  logic      clk_i,
  input  logic      enable_i,
  input  adder_op_e op_i,
  input  f32_t      a_i,
  input  f32_t      b_i,
  output f32_t      result_o
);
  // A comparison sends the operand that it picks through the adder, with nothing to add.
  function automatic f32_t combine(adder_op_e op, f32_t a, f32_t b);
    logic b_larger, b_greater, take_b, adds, subtracts, round_up;
    f32_t major;
    logic [30:0] minor;
    logic [7:0] distance;
    logic [26:0] aligned;
    logic [27:0] sum;
    logic [4:0] shift;
    logic [8:0] exponent;

    b_larger = b[30:0] > a[30:0];
    b_greater = a[31] != b[31] ? a[31] : b_larger != a[31];
    adds = op == AdderSum;
    take_b = adds ? b_larger : op == AdderSecond || b_greater == (op == AdderMax);
    major = take_b ? b : a;
    minor = take_b ? a[30:0] : b[30:0];
    subtracts = adds && a[31] != b[31];

    distance = major[30:23] - minor[30:23];
    // A term this far down is less than a quarter of the last place, and cannot change the rounding.
    aligned = adds && minor[30:23] != '0 && distance[7:5] == '0 ? {1'b1, minor[22:0], 3'd0} : '0;
    if (distance[4]) aligned = {16'd0, aligned[26:17], aligned[16:0] != '0};
    if (distance[3]) aligned = {8'd0, aligned[26:9], aligned[8:0] != '0};
    if (distance[2]) aligned = {4'd0, aligned[26:5], aligned[4:0] != '0};
    if (distance[1]) aligned = {2'd0, aligned[26:3], aligned[2:0] != '0};
    if (distance[0]) aligned = {1'd0, aligned[26:2], aligned[1:0] != '0};
    sum = {1'b0, major[30:23] != '0, major[22:0], 3'd0} + ({1'b0, aligned} ^ {28{subtracts}}) + 28'(subtracts);

    shift[4:3] = sum[27:20] != '0 ? 2'd0 : sum[19:12] != '0 ? 2'd1 : sum[11:4] != '0 ? 2'd2 : 2'd3;
    sum = sum << {shift[4:3], 3'd0};
    shift[2:1] = sum[27:26] != '0 ? 2'd0 : sum[25:24] != '0 ? 2'd1 : sum[23:22] != '0 ? 2'd2 : 2'd3;
    sum = sum << {shift[2:1], 1'd0};
    shift[0] = !sum[27];
    sum = sum << shift[0];
    exponent = 9'(major[30:23]) + 9'd1 - 9'(shift);
    round_up = sum[3] && (sum[4] || sum[2:0] != '0);

    if (b[30:22] == '1 || (a[30:22] == '1 && op != AdderSecond) || (subtracts && minor[30:23] == '1)) begin
      return ms_isa_pkg::Nan;
    end
    if (major[30:23] == '1 || exponent == 9'd255) return {major[31], 8'hff, 23'd0};
    if (!sum[27]) return {major[31] && !subtracts, 31'd0};
    if (exponent[8] || exponent == '0) return {major[31], 31'd0};
    return {major[31], {exponent[7:0], sum[26:4]} + 31'(round_up)};
  endfunction

  always_ff @(posedge clk_i) if (enable_i) result_o <= combine(op_i, a_i, b_i);
endmodule
