// Evaluates one segment of a special function's table, in three enabled cycles.
module ms_parabola
  import ms_isa_pkg::*;
(
  input  logic                  clk_i,
  input  logic                  enable_i,
  input  parabola_t             segment_i,
  input  logic [OffsetBits-1:0] offset_i,
  output logic [          31:0] value_o
);
  parabola_t segment_q;
  logic [OffsetBits-1:0] offset_q, later_offset_q;
  logic signed [$bits(segment_q.constant)-1:0] constant_q;
  logic signed [$bits(segment_q.linear):0] slope_q;

  function automatic logic signed [31:0] times(logic signed [31:0] coefficient, logic [OffsetBits-1:0] offset);
    return 32'((48'(coefficient) * $signed(48'(offset))) >>> OffsetBits);
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      segment_q      <= segment_i;
      offset_q       <= offset_i;
      later_offset_q <= offset_q;
      constant_q     <= segment_q.constant;
      slope_q        <= $bits(slope_q)'(32'($signed(segment_q.linear)) + times(32'($signed(segment_q.quadratic)), offset_q));
      value_o        <= (32'(constant_q) + times(32'(slope_q), later_offset_q)) >>> GuardBits;
    end
  end
endmodule
