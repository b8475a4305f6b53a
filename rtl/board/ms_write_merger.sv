// Regroups the core's writes, a line a cycle, into pieces that each lie in one aligned block of 256 bytes. Lines
// that follow each other merge, whichever of the core's bursts they came in.
//
// A block always takes the same port. AXI orders writes only within a port, so that is what keeps two writes to one
// byte in program order.
module ms_write_merger
  import ms_pkg::*;
  import ms_bridge_pkg::*;
(
  input  logic               clk_i,
  input  logic               rst_ni,
  input  logic               deal_rows_i,
  input  logic               valid_i,
  input  write_beat_t        beat_i,
  output logic               pop_o,
  input  logic               room_i,

  // A piece's lines go to their port ahead of it.
  output logic [HpPorts-1:0] line_push_o,
  output strobed_line_t      line_o,
  output logic               piece_valid_o,
  output board_line_t         piece_line_o,
  output piece_lines_t       piece_lines_o,
  output hp_port_t           piece_port_o,
  // How many of the core's bursts end in the piece.
  output piece_lines_t       piece_answers_o
);
  // Cycles that an unfinished piece waits for its next line: a little more than two of the core's.
  localparam int Patience = 7;

  // Unless rows are dealt, higher bits are folded in, so that a stride of a power of two also spreads over the ports.
  function automatic hp_port_t port_of(board_line_t line);
    port_of = hp_port_t'(line >> 2);
    for (int digit = 2; digit <= 6; digit++) if (!deal_rows_i) port_of ^= hp_port_t'(line >> 2 * digit);
  endfunction

  strobed_line_t data_q;
  board_line_t address_q;
  piece_lines_t end_q;
  logic [$clog2(Patience+1)-1:0] waited_q;
  logic take, second_q, ends_beat, taken_q, ends_burst_q, open_q, joins;

  assign take = valid_i && room_i;
  assign ends_beat = second_q || !beat_i.two_lines;
  assign pop_o = take && ends_beat;

  assign joins = open_q && address_q >> 2 == piece_line_o >> 2 && piece_lines_t'(address_q[1:0]) == end_q;
  assign piece_valid_o = open_q
      && (taken_q ? !joins : end_q == piece_lines_t'(PieceLines) || waited_q == $bits(waited_q)'(Patience));
  assign piece_lines_o = end_q - piece_lines_t'(piece_line_o[1:0]);
  assign piece_port_o = port_of(piece_line_o);

  always_ff @(posedge clk_i) begin
    data_q       <= beat_i.lines[second_q ? WriteLines-1 : 0];
    address_q    <= beat_i.line + board_line_t'(second_q);
    ends_burst_q <= beat_i.ends_burst && ends_beat;
    line_o       <= data_q;
    waited_q     <= taken_q ? '0 : waited_q + 1'b1;
    if (taken_q) begin
      // A line that joins is in the same block, so only two bits wait for the comparison.
      piece_line_o    <= {address_q[DramLineBits-1:2], joins ? piece_line_o[1:0] : address_q[1:0]};
      end_q           <= piece_lines_t'(address_q[1:0]) + 1'b1;
      piece_answers_o <= (joins ? piece_answers_o : '0) + piece_lines_t'(ends_burst_q);
    end
    if (!rst_ni) begin
      {second_q, taken_q, open_q, line_push_o} <= '0;
    end else begin
      if (take) second_q <= !ends_beat;
      taken_q     <= take;
      open_q      <= taken_q || (open_q && !piece_valid_o);
      line_push_o <= HpPorts'(taken_q) << port_of(address_q);
    end
  end
endmodule
