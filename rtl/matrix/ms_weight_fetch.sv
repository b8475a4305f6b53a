// Asks for the weights of each product, as far ahead as the stream buffer has room.
module ms_weight_fetch
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic          clk_i,
  input  logic          rst_ni,
  input  logic          valid_i,
  input  fetch_t        command_i,
  output logic          pop_o,
  // The command's waits have been met.
  output logic          started_o,

  output read_request_t request_o,
  input  logic          grant_i,
  input  logic          beat_valid_i,
  input  read_beat_t    beat_i,
  output spad_access_t  spad_read_o,
  input  logic          spad_grant_i,

  input  logic          room_i,
  output logic          reserve_o,
  output burst_lines_t  lines_o,
  output logic          blocked_o,
  // A beat of the scratchpad is announced `LatencyFill` cycles before its data.
  output logic          fill_valid_o,
  output read_beat_t    fill_o,
  input  logic          burst_arrived_i
);
  localparam int Announcing = LatencyScratchpad - LatencyFill;

  logic begun_q, from_dram_q, walking, start, starts_run, last, ends_pass, last_pass, last_batch, settled;
  logic unused_ends_run, unused_full;
  count_t unused_passes_left, unused_rows_left;
  dram_line_t pass_offset_q, line;
  read_tag_t tag;

  // The two memories answer at different speeds, so one must finish before the other starts.
  assign start = valid_i && !command_i.empty && !walking && (settled || from_dram_q == command_i.in_dram);
  assign started_o = valid_i && !begun_q;
  assign reserve_o = grant_i || spad_grant_i;
  assign ends_pass = reserve_o && last;
  assign pop_o = (valid_i && command_i.empty) || (ends_pass && last_pass && last_batch);
  assign blocked_o = walking && !room_i;

  ms_run_walker u_walker (
    .clk_i, .rst_ni, .start_i(start), .address_i(command_i.address + pass_offset_q), .stride_i(command_i.stride),
    .runs_i(command_i.runs), .run_lines_i(command_i.run_lines),
    .piece_lines_i(command_i.in_dram ? burst_lines_t'(M.burst_lines) : burst_lines_t'(M.fill_lines)),
    .busy_o(walking), .advance_i(reserve_o), .line_o(line), .lines_o,
    .starts_run_o(starts_run), .ends_run_o(unused_ends_run), .last_o(last)
  );
  ms_countdown u_passes (
    .clk_i, .load_i(!begun_q), .total_i(command_i.passes), .step_i(count_t'(1)), .advance_i(ends_pass),
    .left_o(unused_passes_left), .last_o(last_pass)
  );
  ms_countdown u_batches (
    .clk_i, .load_i(!begun_q), .total_i(command_i.rows), .step_i(count_t'(M.matrix_accumulator_rows)),
    .advance_i(ends_pass && last_pass), .left_o(unused_rows_left), .last_o(last_batch)
  );

  ms_tally #(.Most(M.memory_bursts_in_flight + 2 + LatencyFill + LatencyScratchpad)) u_unanswered (
    .clk_i, .rst_ni, .up_i(reserve_o), .down_i(burst_arrived_i), .full_o(unused_full), .empty_o(settled)
  );

  always_comb begin
    tag = '0;
    {tag.format, tag.transposed, tag.starts_run} = {command_i.format, command_i.transposed, starts_run};
  end

  assign request_o = '{
    valid: walking && room_i && command_i.in_dram, line: cut_dram(line, M.dram_line_bits), lines: lines_o, tag: tag
  };
  assign spad_read_o = '{valid: walking && room_i && !command_i.in_dram, line: cut_line(spad_line_t'(line), M.spad_line_bits)};

  read_beat_t spad_beat;
  logic [Announcing:1] reading;
  logic unused_reading;

  ms_stages #(.Cycles(Announcing)) u_reading (.clk_i, .rst_ni, .valid_i(spad_grant_i), .valid_o(reading));
  ms_delay #(.Width($bits(read_beat_t)), .Cycles(Announcing)) u_beat (
    .clk_i, .enable_i(1'b1), .data_i({5'd0, M.fill_lines == 2 && lines_o[1], 1'b1, tag}), .data_o(spad_beat)
  );

  assign fill_valid_o = beat_valid_i || reading[Announcing];
  assign fill_o = reading[Announcing] ? spad_beat : beat_i;
  assign unused_reading = ^reading;

  always_ff @(posedge clk_i) begin
    if (start) from_dram_q <= command_i.in_dram;
    begun_q <= rst_ni && valid_i && !pop_o;
    // Only a transposed product has several passes, each a few lines further on.
    if (!rst_ni || (ends_pass && last_pass)) pass_offset_q <= '0;
    else if (ends_pass) pass_offset_q <= cut_dram(pass_offset_q + dram_line_t'(command_i.run_lines[3:0]), $bits(count_t));
  end

`ifndef SYNTHESIS
  OneMemoryAtATime: assert property (@(posedge clk_i) !(rst_ni && beat_valid_i && reading[Announcing]));
`endif
endmodule
