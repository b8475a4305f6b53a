// Evaluates one segment of a special function's table, in `LatencyParabola` enabled cycles. Horner's rule takes two
// multiplications, each followed by an addition.
module ms_parabola
  import ms_isa_pkg::*;
(
  input  logic                  clk_i,
  input  logic                  enable_i,
  input  parabola_t             segment_i,
  input  logic [OffsetBits-1:0] offset_i,
  output logic [          31:0] value_o
);
  typedef logic signed [47:0] wide_t;

  parabola_t segment_q;
  logic [OffsetBits-1:0] offset_q, offset;
  logic signed [$bits(segment_q.constant)-1:0] constant;
  logic signed [$bits(segment_q.linear)-1:0] linear_q;
  logic signed [$bits(segment_q.linear):0] slope;
  logic signed [$bits(segment_q.quadratic)+OffsetBits:0] bend_q;
  logic signed [$bits(slope)+OffsetBits:0] rise_q;
  wide_t slope_q, value_q;
  logic unused_bits;

  ms_delay #(.Width(OffsetBits), .Cycles(2)) u_offset (.clk_i, .enable_i, .data_i(offset_q), .data_o(offset));
  ms_delay #(.Width($bits(constant)), .Cycles(3)) u_constant (
    .clk_i, .enable_i, .data_i(segment_q.constant), .data_o(constant)
  );

  // Each addend goes in above the product's fraction, so that the sum stays in a DSP.
  assign slope = slope_q[OffsetBits+:$bits(slope)];
  assign unused_bits = ^slope_q;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      {segment_q, offset_q} <= {segment_i, offset_i};
      linear_q <= segment_q.linear;
      bend_q   <= $bits(bend_q)'($signed(segment_q.quadratic)) * $bits(bend_q)'($signed({1'b0, offset_q}));
      slope_q  <= wide_t'(bend_q) + (wide_t'(linear_q) <<< OffsetBits);
      rise_q   <= $bits(rise_q)'(slope) * $bits(rise_q)'($signed({1'b0, offset}));
      value_q  <= wide_t'(rise_q) + (wide_t'(constant) <<< OffsetBits);
    end
  end

  ms_delay #(.Width(32), .Cycles(ms_machine_pkg::LatencyParabola - 5)) u_deeper (
    .clk_i, .enable_i, .data_i(32'(value_q >>> OffsetBits + GuardBits)), .data_o(value_o)
  );
endmodule
