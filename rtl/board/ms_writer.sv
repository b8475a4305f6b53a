// The bridge's writes, from the core's clock to the ports', and their answers on the way back.
module ms_writer
  import ms_pkg::*;
  import ms_bridge_pkg::*;
(
  input  logic                      clk_i,
  input  logic                      rst_ni,
  input  page_write_t               page_write_i,
  input  logic                      write_valid_i,
  output logic                      write_ready_o,
  input  board_line_t                write_line_i,
  input  burst_lines_t              write_lines_i,
  input  logic                      write_last_i,
  input  logic [512*WriteLines-1:0] write_data_i,
  input  logic [ 64*WriteLines-1:0] write_strobes_i,
  output logic                      write_answered_o,

  input  logic                      hp_clk_i,
  input  logic                      hp_rst_ni,
  input  logic                      deal_rows_i,
  input  logic                      halt_i,
  output logic                      quiet_o,
  output logic [HpPorts-1:0][1:0]   errors_o,
  output logic                      unmapped_o,
  output board_line_t                unmapped_line_o,

  output logic [HpPorts-1:0]        aw_valid_o,
  input  logic [HpPorts-1:0]        aw_ready_i,
  output physical_t [HpPorts-1:0]   aw_address_o,
  output logic [HpPorts-1:0][7:0]   aw_length_o,
  output logic [HpPorts-1:0]        w_valid_o,
  input  logic [HpPorts-1:0]        w_ready_i,
  output word_t [HpPorts-1:0]       w_data_o,
  output logic [HpPorts-1:0][15:0]  w_strobes_o,
  output logic [HpPorts-1:0]        w_last_o,
  input  logic [HpPorts-1:0]        b_valid_i,
  input  logic [HpPorts-1:0][1:0]   b_response_i
);
  // That may be unanswered, on one port or over all.
  localparam int Pieces = 32;

  write_beat_t offered, beat;
  burst_lines_t offset_q;
  logic accepted;

  assign accepted = write_valid_i && write_ready_o;

  always_comb begin
    offered.line = write_line_i + board_line_t'(offset_q);
    offered.two_lines = WriteLines == 2 && offset_q + 1'b1 != write_lines_i;
    offered.ends_burst = write_last_i;
    for (int line = 0; line < WriteLines; line++) begin
      offered.lines[line] = {write_strobes_i[64*line+:64], write_data_i[512*line+:512]};
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) offset_q <= '0;
    else if (accepted) offset_q <= write_last_i ? '0 : offset_q + burst_lines_t'(WriteLines);
  end

  strobed_line_t line;
  board_line_t merged_line;
  piece_lines_t merged_lines, merged_answers, piece_answers;
  hp_port_t merged_port, piece_port;
  piece_t piece;
  logic [HpPorts-1:0] line_push, line_room, has_response, take, quiet;
  logic beat_valid, beat_pop, merged_valid, piece_valid, piece_room, room_q;

  ms_crossing #(.Width($bits(write_beat_t))) u_beats (
    .push_clk_i(clk_i), .push_rst_ni(rst_ni), .push_i(accepted), .data_i(offered), .room_o(write_ready_o),
    .pop_clk_i(hp_clk_i), .pop_rst_ni(hp_rst_ni), .pop_i(beat_pop), .valid_o(beat_valid), .data_o(beat)
  );

  always_ff @(posedge hp_clk_i) room_q <= line_room == '1 && piece_room && !halt_i;

  ms_write_merger u_merger (
    .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .deal_rows_i, .valid_i(beat_valid), .beat_i(beat), .pop_o(beat_pop),
    .room_i(room_q),
    .line_push_o(line_push), .line_o(line), .piece_valid_o(merged_valid), .piece_line_o(merged_line),
    .piece_lines_o(merged_lines), .piece_port_o(merged_port), .piece_answers_o(merged_answers)
  );

  ms_page_table #(.TagWidth(2 * $bits(piece_lines_t) + $bits(hp_port_t))) u_pages (
    .write_clk_i(clk_i), .write_i(page_write_i), .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .deal_rows_i, .halt_i,
    .valid_i(merged_valid), .line_i(merged_line), .tag_i({merged_lines, merged_port, merged_answers}),
    .valid_o(piece_valid), .line_o(piece.line), .tag_o({piece.lines, piece_port, piece_answers}),
    .unmapped_o, .unmapped_line_o
  );

  for (genvar port = 0; port < HpPorts; port++) begin : g_port
    ms_write_link #(.Pieces(Pieces)) u_link (
      .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .line_push_i(line_push[port]), .line_i(line),
      .line_room_o(line_room[port]), .push_i(piece_valid && piece_port == hp_port_t'(port)), .piece_i(piece),
      .has_response_o(has_response[port]), .take_i(take[port]), .error_o(errors_o[port]), .quiet_o(quiet[port]),
      .aw_valid_o(aw_valid_o[port]), .aw_ready_i(aw_ready_i[port]), .aw_address_o(aw_address_o[port]),
      .aw_length_o(aw_length_o[port]), .w_valid_o(w_valid_o[port]), .w_ready_i(w_ready_i[port]),
      .w_data_o(w_data_o[port]), .w_strobes_o(w_strobes_o[port]), .w_last_o(w_last_o[port]),
      .b_valid_i(b_valid_i[port]), .b_response_i(b_response_i[port])
    );
  end
  assign quiet_o = quiet == '1;

  ms_write_answers #(.Pieces(Pieces)) u_answers (
    .hp_clk_i, .hp_rst_ni, .halt_i, .piece_valid_i(piece_valid), .piece_port_i(piece_port),
    .piece_answers_i(piece_answers), .piece_room_o(piece_room), .has_response_i(has_response), .take_o(take),
    .clk_i, .rst_ni, .answered_o(write_answered_o)
  );
endmodule
