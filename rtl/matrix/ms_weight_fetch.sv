// Fetches the weights of each product into the stream buffer, as far ahead as there is room.
module ms_weight_fetch
  import ms_pkg::*;
(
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
  input  group_t        beat_data_i,
  output spad_read_t    spad_read_o,
  input  logic          spad_grant_i,
  input  group_t        spad_data_i,

  input  logic          room_i,
  output logic          reserve_o,
  output burst_lines_t  lines_o,
  output logic          blocked_o,
  output logic          fill_valid_o,
  output read_beat_t    fill_o,
  output group_t        fill_data_o
);
  localparam count_t BatchRows = count_t'(ms_machine_pkg::MatrixAccumulatorRows);

  logic begun_q, from_dram_q, walking, start, starts_run, last, last_pass, last_batch, settled;
  logic unused_ends_run, unused_full;
  count_t pass_q, rows_done_q;
  dram_line_t pass_offset_q, line;
  read_tag_t tag;

  // The two memories answer at different speeds, so one must finish before the other starts.
  assign start = valid_i && !command_i.empty && !walking && (settled || from_dram_q == command_i.in_dram);
  assign started_o = valid_i && !begun_q;
  assign reserve_o = grant_i || spad_grant_i;
  assign last_pass = pass_q + 1'b1 == command_i.passes;
  assign last_batch = command_i.rows - rows_done_q <= BatchRows;
  assign pop_o = (valid_i && command_i.empty) || (reserve_o && last && last_pass && last_batch);
  assign blocked_o = walking && !room_i;

  ms_run_walker u_walker (
    .clk_i, .rst_ni, .start_i(start), .address_i(command_i.address + pass_offset_q), .stride_i(command_i.stride),
    .runs_i(command_i.runs), .run_lines_i(command_i.run_lines),
    .piece_lines_i(command_i.in_dram ? burst_lines_t'(BurstLines) : 5'd2),
    .busy_o(walking), .advance_i(reserve_o), .line_o(line), .lines_o,
    .starts_run_o(starts_run), .ends_run_o(unused_ends_run), .last_o(last)
  );

  ms_tally #(.Most(ms_machine_pkg::MemoryBurstsInFlight + 8)) u_unanswered (
    .clk_i, .rst_ni, .up_i(reserve_o), .down_i(fill_valid_o && fill_o.last), .full_o(unused_full), .empty_o(settled)
  );

  always_comb begin
    tag = '0;
    {tag.format, tag.transposed, tag.starts_run} = {command_i.format, command_i.transposed, starts_run};
  end

  assign request_o = '{valid: walking && room_i && command_i.in_dram, line: line, lines: lines_o, tag: tag};
  assign spad_read_o = '{valid: walking && room_i && !command_i.in_dram, line: spad_line_t'(line)};

  read_beat_t spad_beat;
  logic [SpadLatency-1:0] reading_q;

  ms_delay #(.Width($bits(read_beat_t)), .Cycles(SpadLatency)) u_reading (
    .clk_i, .enable_i(1'b1), .data_i({5'd0, lines_o == 5'd2, 1'b1, tag}), .data_o(spad_beat)
  );

  always_ff @(posedge clk_i) begin
    if (beat_valid_i) begin
      fill_o      <= beat_i;
      fill_data_o <= beat_data_i;
    end else if (reading_q[SpadLatency-1]) begin
      fill_o      <= spad_beat;
      fill_data_o <= spad_data_i;
    end
    if (start) from_dram_q <= command_i.in_dram;
    if (!rst_ni || pop_o) begin
      {begun_q, pass_q, pass_offset_q, rows_done_q} <= '0;
    end else begin
      begun_q <= valid_i;
      if (reserve_o && last) begin
        pass_q        <= last_pass ? '0 : pass_q + 1'b1;
        pass_offset_q <= last_pass ? '0 : pass_offset_q + dram_line_t'(command_i.run_lines);
        if (last_pass) rows_done_q <= rows_done_q + BatchRows;
      end
    end
    if (!rst_ni) begin
      reading_q    <= '0;
      fill_valid_o <= 1'b0;
    end else begin
      reading_q    <= {reading_q[SpadLatency-2:0], spad_grant_i};
      fill_valid_o <= beat_valid_i || reading_q[SpadLatency-1];
    end
  end
endmodule
