// The bridge's reads, from the core's clock to the ports' and back. Wiring only.
module ms_reader
  import ms_pkg::*;
  import ms_bridge_pkg::*;
(
  input  logic                     clk_i,
  input  logic                     rst_ni,
  input  page_write_t              page_write_i,
  input  logic                     read_valid_i,
  output logic                     read_ready_o,
  input  board_line_t               read_line_i,
  input  burst_lines_t             read_lines_i,
  output logic                     read_data_valid_o,
  output logic [512*ReadLines-1:0] read_data_o,

  input  logic                     hp_clk_i,
  input  logic                     hp_rst_ni,
  input  logic                     deal_rows_i,
  input  logic                     halt_i,
  output logic                     quiet_o,
  output logic [HpPorts-1:0][1:0]  errors_o,
  output logic                     unmapped_o,
  output board_line_t               unmapped_line_o,

  output logic [HpPorts-1:0]       ar_valid_o,
  input  logic [HpPorts-1:0]       ar_ready_i,
  output physical_t [HpPorts-1:0]  ar_address_o,
  output logic [HpPorts-1:0][7:0]  ar_length_o,
  input  logic [HpPorts-1:0]       r_valid_i,
  input  word_t [HpPorts-1:0]      r_data_i,
  input  logic [HpPorts-1:0][1:0]  r_response_i,
  input  logic [HpPorts-1:0]       r_last_i
);
  board_line_t burst_line, piece_line;
  burst_lines_t burst_lines;
  piece_lines_t piece_lines;
  piece_t piece;
  line_t [HpPorts-1:0] lines;
  line_t [ReadLines-1:0] beat;
  logic [HpPorts-1:0] push, has_line, take, quiet;
  logic burst_valid, burst_pop, cut_valid, cut_ends_burst, piece_valid, piece_ends_burst, piece_room;
  logic beat_valid, beat_room;

  ms_crossing #(.Width($bits(board_line_t) + $bits(burst_lines_t))) u_bursts (
    .push_clk_i(clk_i), .push_rst_ni(rst_ni), .push_i(read_valid_i && read_ready_o),
    .data_i({read_line_i, read_lines_i}), .room_o(read_ready_o),
    .pop_clk_i(hp_clk_i), .pop_rst_ni(hp_rst_ni), .pop_i(burst_pop), .valid_o(burst_valid),
    .data_o({burst_line, burst_lines})
  );

  ms_read_splitter u_splitter (
    .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .deal_rows_i, .valid_i(burst_valid), .line_i(burst_line), .lines_i(burst_lines),
    .pop_o(burst_pop), .room_i(piece_room),
    .valid_o(cut_valid), .line_o(piece_line), .lines_o(piece_lines), .ends_burst_o(cut_ends_burst)
  );

  ms_page_table #(.TagWidth($bits(piece_lines_t) + 1)) u_pages (
    .write_clk_i(clk_i), .write_i(page_write_i), .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .deal_rows_i, .halt_i,
    .valid_i(cut_valid), .line_i(piece_line), .tag_i({piece_lines, cut_ends_burst}),
    .valid_o(piece_valid), .line_o(piece.line), .tag_o({piece.lines, piece_ends_burst}), .unmapped_o, .unmapped_line_o
  );

  for (genvar port = 0; port < HpPorts; port++) begin : g_port
    ms_read_link u_link (
      .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .push_i(push[port]), .piece_i(piece), .has_line_o(has_line[port]),
      .take_i(take[port]), .line_o(lines[port]), .error_o(errors_o[port]), .quiet_o(quiet[port]),
      .ar_valid_o(ar_valid_o[port]), .ar_ready_i(ar_ready_i[port]), .ar_address_o(ar_address_o[port]),
      .ar_length_o(ar_length_o[port]), .r_valid_i(r_valid_i[port]), .r_data_i(r_data_i[port]),
      .r_response_i(r_response_i[port]), .r_last_i(r_last_i[port])
    );
  end
  assign quiet_o = quiet == '1;

  ms_read_gatherer u_gatherer (
    .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .deal_rows_i, .halt_i,
    .piece_valid_i(piece_valid), .piece_quarter_i(piece.line[6:5]), .piece_lines_i(piece.lines), .piece_ends_burst_i(piece_ends_burst),
    .piece_room_o(piece_room), .push_o(push), .has_line_i(has_line), .take_o(take), .lines_i(lines),
    .beat_room_i(beat_room), .beat_valid_o(beat_valid), .beat_o(beat)
  );

  ms_crossing #(.Width(512 * ReadLines)) u_beats (
    .push_clk_i(hp_clk_i), .push_rst_ni(hp_rst_ni), .push_i(beat_valid), .data_i(beat), .room_o(beat_room),
    .pop_clk_i(clk_i), .pop_rst_ni(rst_ni), .pop_i(read_data_valid_o), .valid_o(read_data_valid_o),
    .data_o(read_data_o)
  );
endmodule
