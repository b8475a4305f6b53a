// Adds or compares any two numbers in `LatencyF32Add` enabled cycles: it orders them, aligns the lesser, adds, and
// normalises and rounds. The result is clean, but for `AdderSecond`, which gives the bits of `b_i`.
module ms_f32_add
  import ms_f32_pkg::*;
  import ms_pkg::*;
(
  input  logic      clk_i,
  input  logic      enable_i,
  input  adder_op_e op_i,
  input  f32_t      a_i,
  input  f32_t      b_i,
  // The result before its register, for a running sum's own registers.
  output f32_t      next_o,
  output f32_t      result_o
);
  // A comparison sends the operand that it picks through the other stages, with nothing to add.
  typedef struct packed {
    logic        adds, subtracts, raw;
    f32_t        major;
    logic [30:0] minor;
  } ordered_t;

  typedef struct packed {
    logic       sign, subtracts, raw, nan, zero;
    logic [7:0] exponent;
  } facts_t;

  typedef struct packed {
    facts_t      facts;
    logic [22:0] fraction;
    // Inverted for a subtraction.
    logic [26:0] minor;
  } aligned_t;

  typedef struct packed {
    facts_t      facts;
    logic [27:0] sum;
    logic [4:0]  shift;
  } summed_t;

  function automatic ordered_t ordered(adder_op_e op, f32_t a, f32_t b);
    logic b_larger, b_greater, take_b;
    b_larger = b[30:0] > a[30:0];
    b_greater = a[31] != b[31] ? a[31] : b_larger != a[31];
    take_b = op == AdderSum ? b_larger : op == AdderSecond || b_greater == (op == AdderMax);
    return {op == AdderSum, op == AdderSum && a[31] != b[31], op == AdderSecond, take_b ? {b, a[30:0]} : {a, b[30:0]}};
  endfunction

  function automatic aligned_t aligned(ordered_t x);
    logic [7:0] distance;
    logic [26:0] minor;
    logic counts;
    distance = x.major[30:23] - x.minor[30:23];
    // A term this far down is less than a quarter of the last place, and cannot change the rounding.
    counts = x.adds && x.minor[30:23] != '0 && distance[7:5] == '0;
    minor = {1'b1, x.minor[22:0], 3'd0};
    if (distance[0]) minor = minor >> 1;
    if (distance[1]) minor = minor >> 2;
    if (distance[2]) minor = {4'd0, minor[26:5], minor[4:0] != '0};
    if (distance[3]) minor = {8'd0, minor[26:9], minor[8:0] != '0};
    if (distance[4]) minor = {16'd0, minor[26:17], minor[16:0] != '0};
    return '{
      facts: '{
        sign: x.major[31], subtracts: x.subtracts, raw: x.raw, exponent: x.major[30:23],
        nan: !x.raw && (is_nan(x.major[30:0]) || is_nan(x.minor) || (x.subtracts && x.minor[30:23] == '1)),
        zero: !x.raw && x.major[30:23] == '0
      },
      fraction: x.major[22:0], minor: (counts ? minor : '0) ^ {27{x.subtracts}}
    };
  endfunction

  function automatic summed_t summed(aligned_t x);
    logic [27:0] sum;
    logic [4:0] shift;
    logic [6:0][1:0] within_nibble;
    sum = {2'b01, x.fraction, 3'd0} + {x.facts.subtracts, x.minor} + 28'(x.facts.subtracts);
    shift = '1;
    for (int nibble = 0; nibble < 7; nibble++) begin
      within_nibble[nibble] = sum[4*nibble+3] ? 2'd0 : sum[4*nibble+2] ? 2'd1 : sum[4*nibble+1] ? 2'd2 : 2'd3;
      if (sum[4*nibble+:4] != '0) shift = {3'(6 - nibble), within_nibble[nibble]};
    end
    return {x.facts, sum, shift};
  endfunction

  function automatic f32_t rounded(summed_t x);
    logic [26:0] fraction;
    logic [8:0] exponent;
    logic cancelled, vanishes, overflows, round_up;
    fraction = 27'(x.sum << x.shift);
    exponent = 9'(x.facts.exponent) + 9'd1 - 9'(x.shift);
    // A sum that has any bits below its last place has lost at most one leading bit.
    if (x.sum[27]) round_up = x.sum[3] && (x.sum[4] || x.sum[2:0] != '0);
    else if (x.sum[26]) round_up = x.sum[2] && (x.sum[3] || x.sum[1:0] != '0);
    else round_up = x.sum[25] && x.sum[1] && (x.sum[2] || x.sum[0]);
    cancelled = x.facts.zero || x.shift[4:2] == '1;
    vanishes = cancelled || (!x.facts.raw && x.facts.exponent[7:5] == '0 && x.facts.exponent[4:0] < x.shift);
    overflows = x.facts.nan || (!x.facts.raw && x.facts.exponent[7:1] == '1 && (x.facts.exponent[0] || x.sum[27]));
    if (vanishes || overflows) {exponent, fraction, round_up} = {{9{overflows}}, x.facts.nan, 27'd0};
    return {
      x.facts.sign && !x.facts.nan && !(cancelled && x.facts.subtracts), 31'({exponent, fraction} >> 4) + 31'(round_up)
    };
  endfunction

  ordered_t ordered_q;
  aligned_t aligned_q;
  summed_t summed_q, last;

  ms_delay #(.Width($bits(summed_t)), .Cycles(ms_machine_pkg::LatencyF32Add - 4)) u_deeper (
    .clk_i, .enable_i, .data_i(summed_q), .data_o(last)
  );

  assign next_o = rounded(last);

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      result_o  <= next_o;
      summed_q  <= summed(aligned_q);
      aligned_q <= aligned(ordered_q);
      ordered_q <= ordered(op_i, a_i, b_i);
    end
  end
endmodule
