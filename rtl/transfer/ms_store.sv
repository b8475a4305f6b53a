// The store unit: `store` and `pack`. An instruction is complete when its last burst has been answered.
module ms_store
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_store_pkg::*;
#(
  parameter  machine_t M     = DefaultMachine,
  localparam int       Lines = M.write_lines
) (
  input  logic                      clk_i,
  input  logic                      rst_ni,
  input  logic                      valid_i,
  input  store_t                    command_i,
  output logic                      pop_o,
  output logic                      complete_o,
  output logic                      busy_o,

  output spad_access_t              spad_read_o,
  input  logic                      spad_read_grant_i,
  input  line_t [Lines-1:0]         spad_data_i,
  output spad_access_t              spad_write_o,
  input  logic                      spad_write_grant_i,

  // Of a beat for either memory.
  output line_t [Lines-1:0]         data_o,
  output line_strobes_t [Lines-1:0] strobes_o,

  output logic                      write_valid_o,
  input  logic                      write_ready_i,
  output dram_line_t                write_line_o,
  output burst_lines_t              write_lines_o,
  output logic                      write_last_o,
  input  logic                      write_answered_i
);
  localparam int Bursts = M.memory_bursts_in_flight + 2;

  piece_t walked, read, piece;
  beat_t beat;
  line_t [Lines-1:0] data;
  logic [LatencyScratchpad:1] reading;
  logic walked_valid, no_room, no_pieces, piece_valid, piece_pop, present, sent, piece_done;
  logic bursts_full, settled, answered_q, answer_completes, to_dram, on_chip, burst_sent, unused_reading;

  ms_store_walker #(.M(M)) u_walker (
    .clk_i, .rst_ni, .valid_i, .command_i, .pop_o, .room_i(!no_room),
    .read_o(spad_read_o), .grant_i(spad_read_grant_i), .piece_valid_o(walked_valid), .piece_o(walked)
  );

  ms_tally #(.Most(StorePieces)) u_room (
    .clk_i, .rst_ni, .up_i(walked_valid), .down_i(piece_done), .full_o(no_room), .empty_o(no_pieces)
  );

  ms_stages #(.Cycles(LatencyScratchpad)) u_reading (.clk_i, .rst_ni, .valid_i(walked_valid), .valid_o(reading));
  ms_delay #(.Width($bits(piece_t)), .Cycles(LatencyScratchpad)) u_read (
    .clk_i, .enable_i(1'b1), .data_i(walked), .data_o(read)
  );
  assign unused_reading = ^reading;

  ms_fifo #(.Width($bits(piece_t) + $bits(data)), .Depth(StorePieces)) u_pieces (
    .clk_i, .rst_ni, .push_i(reading[LatencyScratchpad]), .data_i({read, spad_data_i}),
    .pop_i(piece_pop), .valid_o(piece_valid), .data_o({piece, data})
  );

  ms_store_beats #(.M(M)) u_beats (
    .clk_i, .rst_ni, .valid_i(piece_valid), .piece_i(piece), .data_i(data), .pop_o(piece_pop),
    .valid_o(present), .beat_o(beat), .data_o, .strobes_o, .sent_i(sent)
  );

  // What stays on chip completes at once, so it waits for the answers to earlier instructions.
  assign to_dram = beat.in_dram && beat.kind != PieceNothing;
  assign on_chip = present && !to_dram && settled;
  assign write_valid_o = present && to_dram && !bursts_full;
  assign {write_line_o, write_lines_o, write_last_o} = {beat.line, beat.lines, beat.ends_burst};
  assign spad_write_o = '{valid: on_chip && beat.kind != PieceNothing, line: spad_line_t'(beat.line)};

  assign burst_sent = write_valid_o && write_ready_i && write_last_o;
  assign sent = (write_valid_o && write_ready_i) || spad_write_grant_i || (on_chip && beat.kind == PieceNothing);
  assign piece_done = sent && beat.ends_piece;
  assign complete_o = (answered_q && answer_completes) || (piece_done && !to_dram && beat.ends_instruction);
  assign busy_o = valid_i || !no_pieces || !settled;

  ms_tally #(.Most(Bursts)) u_unanswered (
    .clk_i, .rst_ni, .up_i(burst_sent), .down_i(answered_q), .full_o(bursts_full), .empty_o(settled)
  );

  // An answer may follow its burst at once, which leaves no time for a register behind a RAM.
  logic [index_bits(Bursts)-1:0] sent_q, oldest_q;

  ms_register_file #(.Depth(Bursts)) u_bursts (
    .clk_i, .read_index_i(oldest_q), .read_data_o(answer_completes),
    .write_i(burst_sent), .write_index_i(sent_q), .write_data_i(beat.ends_piece && beat.ends_instruction)
  );

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {answered_q, sent_q, oldest_q} <= '0;
    end else begin
      answered_q <= write_answered_i;
      if (burst_sent) sent_q <= sent_q + 1'b1;
      if (answered_q) oldest_q <= oldest_q + 1'b1;
    end
  end

`ifndef SYNTHESIS
  NoAnswerUnasked: assert property (@(posedge clk_i) !(rst_ni && answered_q && settled));
`endif
endmodule
