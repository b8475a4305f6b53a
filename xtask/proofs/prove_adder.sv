// From any state, the pipelined adder gives for every function and all operands what a plain one gives.
module prove_adder
  import ms_f32_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input logic      clk_i,
  input adder_op_e op_i,
  input f32_t      a_i,
  input f32_t      b_i
);
  function automatic f32_t plain_sum(f32_t a, f32_t b);
    f32_t major, minor;
    logic [7:0] distance;
    // A carry, the significand, and the guard, round and sticky bits.
    logic [27:0] sum, term;
    logic [9:0] exponent;
    {major, minor} = b[30:0] > a[30:0] ? {b, a} : {a, b};
    if (minor[30:23] == '1 && a[31] != b[31]) return ms_isa_pkg::Nan;
    if (major[30:23] == '1) return major;
    if (major[30:23] == '0) return {a[31] && b[31], 31'd0};
    distance = major[30:23] - minor[30:23];
    term = {2'b01, minor[22:0], 3'd0};
    for (int digit = 0; digit < 5; digit++) begin
      if (distance[digit]) term = term >> 2 ** digit | 28'(term << 28 - 2 ** digit != '0);
    end
    if (minor[30:23] == '0 || distance > 31) term = '0;
    sum = {2'b01, major[22:0], 3'd0} + (a[31] == b[31] ? term : ~term) + 28'(a[31] != b[31]);
    if (sum == '0) return '0;
    exponent = 10'(major[30:23]) + 1'b1;
    for (int shift = 16; shift > 0; shift /= 2) begin
      if (sum >> 28 - shift == '0) {sum, exponent} = {sum << shift, exponent - 10'(shift)};
    end
    if ($signed(exponent) <= 0) return {major[31], 31'd0};
    if (exponent == 255) return {major[31], Infinity[30:0]};
    return {major[31], {exponent[7:0], sum[26:4]} + 31'(sum[3] && (sum[4] || sum[2:0] != '0))};
  endfunction

  function automatic logic [31:0] rank(f32_t x);
    return x[31] ? ~x : x | MinusZero;
  endfunction

  function automatic f32_t plain(adder_op_e op, f32_t a, f32_t b);
    if (op == AdderSecond) return b;
    if (is_nan(a[30:0]) || is_nan(b[30:0])) return ms_isa_pkg::Nan;
    if (op == AdderSum) return plain_sum(a, b);
    return (rank(clean(a)) < rank(clean(b))) == (op == AdderMin) ? clean(a) : clean(b);
  endfunction

  logic [LatencyF32Add-1:0] filled_q = '0;
  f32_t result, expected;

  ms_f32_add u_adder (.clk_i, .enable_i(1'b1), .op_i, .a_i, .b_i, .next_o(), .result_o(result));
  ms_delay #(.Width(32), .Cycles(LatencyF32Add)) u_plain (.clk_i, .enable_i(1'b1), .data_i(plain(op_i, a_i, b_i)), .data_o(expected));

  always_ff @(posedge clk_i) filled_q <= {filled_q[LatencyF32Add-2:0], 1'b1};

  Equal: assert property (@(posedge clk_i) !filled_q[LatencyF32Add-1] || result == expected);
endmodule
