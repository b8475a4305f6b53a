// The load unit. It has the first claim on the scratchpad's write port, so each beat goes straight in.
module ms_load
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic          clk_i,
  input  logic          rst_ni,
  input  logic          valid_i,
  input  load_t         command_i,
  output logic          pop_o,
  output logic          complete_o,
  output logic          busy_o,

  output read_request_t request_o,
  input  logic          grant_i,
  input  logic          beat_valid_i,
  input  read_beat_t    beat_i,
  output spad_access_t  write_o,
  output line_strobes_t [1:0] strobes_o
);
  logic walking, start, ends_run, last, settled, skip, unused_full, unused_starts_run;
  dram_line_t line;
  burst_lines_t lines;
  spad_line_t dst_q, row_q, next;

  assign start = valid_i && !command_i.empty && !walking;
  assign skip = valid_i && command_i.empty && settled;
  assign pop_o = skip || (grant_i && last);
  assign complete_o = skip || (beat_valid_i && beat_i.last && beat_i.tag.ends_instruction);
  assign busy_o = valid_i || !settled;

  ms_run_walker u_walker (
    .clk_i, .rst_ni, .start_i(start), .address_i(command_i.src), .stride_i(command_i.src_stride),
    .runs_i(command_i.rows), .run_lines_i(pieces(command_i.cols, 4)), .piece_lines_i(burst_lines_t'(M.burst_lines)),
    .busy_o(walking), .advance_i(grant_i), .line_o(line), .lines_o(lines),
    .starts_run_o(unused_starts_run), .ends_run_o(ends_run), .last_o(last)
  );

  ms_tally #(.Most(M.sequencer_queue_instructions)) u_unanswered (
    .clk_i, .rst_ni, .up_i(pop_o), .down_i(complete_o), .full_o(unused_full), .empty_o(settled)
  );

  assign next = ends_run ? row_q + command_i.dst_stride : dst_q + spad_line_t'(M.burst_lines);

  always_ff @(posedge clk_i) begin
    if (!walking || grant_i) dst_q <= walking ? next : command_i.dst;
    if (!walking || (grant_i && ends_run)) row_q <= walking ? next : command_i.dst;
  end

  always_comb begin
    request_o = '{valid: walking, line: line, lines: lines, tag: '0};
    request_o.tag.dst = cut_line(dst_q, M.spad_line_bits);
    request_o.tag.tail_words = ends_run ? command_i.cols[3:0] : '0;
    request_o.tag.ends_instruction = last;
  end

  logic [31:0] tail;
  logic unused_tag;
  assign tail = beat_i.last && beat_i.tag.tail_words != '0 ? ~(32'hffff_ffff << {beat_i.tag.tail_words, 1'b0}) : '1;
  assign write_o = '{valid: beat_valid_i, line: cut_line(beat_i.tag.dst + spad_line_t'(beat_i.offset), M.spad_line_bits)};
  assign strobes_o = beat_i.two_lines ? {tail, 32'hffff_ffff} : {32'h0, tail};
  assign unused_tag = ^{beat_i.tag.format, beat_i.tag.transposed, beat_i.tag.starts_run};

`ifndef SYNTHESIS
  NoBeatUnasked: assert property (@(posedge clk_i) !(rst_ni && beat_valid_i && settled && !walking));
`endif
endmodule
