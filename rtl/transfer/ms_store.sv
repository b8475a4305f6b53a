// The store unit: `store` and `pack`. An instruction is complete when its last burst has been answered.
module ms_store
  import ms_pkg::*;
  import ms_store_pkg::*;
(
  input  logic                      clk_i,
  input  logic                      rst_ni,
  input  logic                      valid_i,
  input  store_t                    command_i,
  output logic                      pop_o,
  output logic                      complete_o,
  output logic                      busy_o,

  output spad_read_t                spad_read_o,
  input  logic                      spad_read_grant_i,
  input  group_t                    spad_data_i,
  output spad_write_t               spad_write_o,
  output group_t                    spad_data_o,
  input  logic                      spad_write_grant_i,

  output logic                      write_valid_o,
  input  logic                      write_ready_i,
  output dram_line_t                write_line_o,
  output burst_lines_t              write_lines_o,
  output logic                      write_last_o,
  output logic [512*WriteLines-1:0] write_data_o,
  output logic [ 64*WriteLines-1:0] write_strobes_o,
  input  logic                      write_answered_i
);
  localparam int Pieces = 8;
  localparam int Bursts = ms_machine_pkg::MemoryBurstsInFlight + 2;

  piece_t walked, read, piece;
  group_t data;
  logic [SpadLatency-1:0] reading_q;
  logic [32*WriteLines-1:0] strobes;
  logic [3:0] offset_q;
  logic walked_valid, no_room, no_pieces, present, ends_piece, sent, piece_done;
  logic bursts_full, settled, answered_q, answer_completes, to_dram, on_chip, burst_sent, unused_answer_present;

  ms_store_walker u_walker (
    .clk_i, .rst_ni, .valid_i, .command_i, .pop_o, .room_i(!no_room),
    .read_o(spad_read_o), .grant_i(spad_read_grant_i), .piece_valid_o(walked_valid), .piece_o(walked)
  );

  ms_tally #(.Most(Pieces)) u_room (
    .clk_i, .rst_ni, .up_i(walked_valid), .down_i(piece_done), .full_o(no_room), .empty_o(no_pieces)
  );

  ms_delay #(.Width($bits(piece_t)), .Cycles(SpadLatency)) u_reading (
    .clk_i, .enable_i(1'b1), .data_i(walked), .data_o(read)
  );

  ms_fifo #(.Width($bits(piece_t) + $bits(group_t)), .Depth(Pieces)) u_pieces (
    .clk_i, .rst_ni, .push_i(reading_q[SpadLatency-1]), .data_i({read, spad_data_i}),
    .pop_i(piece_done), .valid_o(present), .data_o({piece, data})
  );

  ms_store_beats u_beats (
    .piece_i(piece), .data_i(data), .offset_i(offset_q),
    .burst_line_o(write_line_o), .burst_lines_o(write_lines_o), .ends_burst_o(write_last_o),
    .ends_piece_o(ends_piece), .data_o(write_data_o), .strobes_o(strobes)
  );

  for (genvar pair = 0; pair < 32 * WriteLines; pair++) begin : g_strobe
    assign write_strobes_o[2*pair+:2] = {2{strobes[pair]}};
  end

  // What stays on chip completes at once, so it waits for the answers to earlier instructions.
  assign to_dram = piece.in_dram && piece.kind != PieceNothing;
  assign on_chip = present && !to_dram && settled;
  assign write_valid_o = present && to_dram && !bursts_full;
  assign spad_write_o = '{
    valid: on_chip && piece.kind != PieceNothing,
    line: spad_line_t'(piece.line) + spad_line_t'(offset_q),
    strobes: strobes_t'(strobes)
  };
  assign spad_data_o = group_t'(write_data_o);

  assign burst_sent = write_valid_o && write_ready_i && write_last_o;
  assign sent = (write_valid_o && write_ready_i) || spad_write_grant_i || (on_chip && piece.kind == PieceNothing);
  assign piece_done = sent && ends_piece;
  assign complete_o = (answered_q && answer_completes) || (piece_done && !to_dram && piece.ends_instruction);
  assign busy_o = valid_i || !no_pieces || !settled;

  ms_tally #(.Most(Bursts)) u_unanswered (
    .clk_i, .rst_ni, .up_i(burst_sent), .down_i(answered_q), .full_o(bursts_full), .empty_o(settled)
  );

  ms_fifo #(.Width(1), .Depth(Bursts)) u_bursts (
    .clk_i, .rst_ni, .push_i(burst_sent), .data_i(ends_piece && piece.ends_instruction),
    .pop_i(answered_q), .valid_o(unused_answer_present), .data_o(answer_completes)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      reading_q  <= '0;
      offset_q   <= '0;
      answered_q <= 1'b0;
    end else begin
      reading_q  <= {reading_q[SpadLatency-2:0], walked_valid};
      answered_q <= write_answered_i;
      if (sent) offset_q <= ends_piece ? '0 : offset_q + 4'(WriteLines);
    end
  end
endmodule
