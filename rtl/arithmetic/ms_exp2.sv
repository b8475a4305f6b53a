// Raises two to a clean power, in `LatencyExp` enabled cycles.
module ms_exp2
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic clk_i,
  input  logic enable_i,
  input  f32_t power_i,
  output f32_t result_o
);
  // The magnitude with 23 fractional bits, at most 128; then the next bit, and whether any follow.
  function automatic logic [32:0] fixed_point(logic [30:0] magnitude);
    logic [30:0] significand;
    logic [4:0] shift;
    if (magnitude[30:23] > 8'd133) return {31'h4000_0000, 2'b00};
    if (magnitude[30:23] < 8'd103) return '0;
    significand = {1'b1, magnitude[22:0], 7'd0};
    shift = 5'd5 - magnitude[27:23];
    return {1'b0, significand >> shift, (significand & ~(31'h7fff_ffff << shift)) != '0};
  endfunction

  logic [32:0] magnitude_q;
  logic [31:0] fixed_q, significand, joined;
  logic [8:0] exponent;
  logic negative_q, round_up, nan;

  assign round_up = magnitude_q[1] && (magnitude_q[2] || magnitude_q[0]);

  ms_parabola u_parabola (
    .clk_i, .enable_i, .segment_i(Exp2Table[fixed_q[22:OffsetBits]]), .offset_i(fixed_q[OffsetBits-1:0]),
    .value_o(significand)
  );
  ms_delay #(.Width(9), .Cycles(LatencyParabola)) u_exponent (.clk_i, .enable_i, .data_i(fixed_q[31:23]), .data_o(exponent));
  ms_delay #(.Cycles(LatencyExp - 1)) u_nan (.clk_i, .enable_i, .data_i(power_i[30:22] == '1), .data_o(nan));

  assign joined = {exponent + 9'd126, 23'd0} + significand;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      magnitude_q <= fixed_point(power_i[30:0]);
      negative_q  <= power_i[31];
      fixed_q     <= ({1'b0, magnitude_q[32:2]} ^ {32{negative_q}}) + 32'(round_up != negative_q);
      result_o    <= nan ? Nan : joined[31] ? '0 : ms_f32_pkg::clean(joined);
    end
  end
endmodule
