// Cuts the core's reads into pieces that are each one legal AXI burst. A read takes a cycle, and each piece one more.
module ms_read_splitter
  import ms_pkg::*;
  import ms_bridge_pkg::*;
(
  input  logic         clk_i,
  input  logic         rst_ni,
  input  logic         deal_rows_i,
  input  logic         valid_i,
  input  board_line_t   line_i,
  input  burst_lines_t lines_i,
  output logic         pop_o,

  input  logic         room_i,
  output logic         valid_o,
  output board_line_t   line_o,
  output piece_lines_t lines_o,
  output logic         ends_burst_o
);
  burst_lines_t left_q;
  piece_lines_t most;
  logic busy_q;

  assign most = deal_rows_i || line_o[BoundaryBits-1:2] == '1 ? piece_lines_t'(PieceLines) - piece_lines_t'(line_o[1:0])
      : piece_lines_t'(PieceLines);
  assign ends_burst_o = left_q <= burst_lines_t'(most);
  assign lines_o = ends_burst_o ? piece_lines_t'(left_q) : most;
  assign pop_o = valid_i && !busy_q;
  assign valid_o = busy_q && room_i;

  always_ff @(posedge clk_i) begin
    if (!busy_q) {line_o, left_q} <= {line_i, lines_i};
    else if (room_i) {line_o, left_q} <= {line_o + board_line_t'(most), left_q - burst_lines_t'(most)};
    busy_q <= rst_ni && (busy_q ? !(room_i && ends_burst_o) : valid_i);
  end
endmodule
