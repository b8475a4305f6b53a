// Prefetches the program into a circular buffer, until it has a loop's worth from `keep_i` on. The buffer has room for a
// burst more, so every burst is whole, and every beat has its own entry.
module ms_loop_buffer
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic                     clk_i,
  input  logic                     start_i,
  input  logic                     running_i,
  input  dram_line_t               program_line_i,
  input  logic [31:0]              program_length_i,
  // The earliest instruction that may still be wanted.
  input  logic [31:0]              keep_i,

  input  logic [31:0]              index_i,
  output logic                     present_o,
  input  logic                     read_i,
  output line_t                    word_o,

  output read_request_t            request_o,
  input  logic                     grant_i,
  input  logic                     beat_valid_i,
  input  logic                     beat_two_lines_i,
  input  line_t [M.read_lines-1:0] beat_data_i
);
  localparam int BeatBits = $clog2(M.read_lines);
  localparam int IndexBits = $clog2(M.sequencer_loop_buffer_instructions + M.burst_lines) - BeatBits;

  logic [31:0] requested_q, arrived_q, unrequested;
  dram_line_t line_q;
  burst_lines_t lines_q;
  line_t [M.read_lines-1:0] beat;
  logic asking_q, odd_q;

  assign unrequested = program_length_i - requested_q;
  assign request_o = '{valid: running_i && asking_q, line: line_q, lines: lines_q, tag: '0};
  assign present_o = index_i < arrived_q;
  assign word_o = odd_q ? beat[M.read_lines-1] : beat[0];

  always_ff @(posedge clk_i) begin
    line_q  <= cut_dram(program_line_i + dram_line_t'(requested_q), M.dram_line_bits);
    lines_q <= unrequested < 32'(M.burst_lines) ? burst_lines_t'(unrequested) : burst_lines_t'(M.burst_lines);
    if (read_i) odd_q <= index_i[0];
    if (start_i) begin
      {requested_q, arrived_q, asking_q} <= '0;
    end else begin
      if (asking_q) asking_q <= !grant_i;
      else asking_q <= requested_q != program_length_i && 33'(requested_q) < 33'(keep_i) + 33'(M.sequencer_loop_buffer_instructions);
      if (grant_i) requested_q <= requested_q + 32'(lines_q);
      if (beat_valid_i) arrived_q <= arrived_q + (beat_two_lines_i ? 32'd2 : 32'd1);
    end
  end

  ms_ram #(.Width($bits(beat)), .Depth(2 ** IndexBits)) u_beats (
    .clk_i, .read_i, .read_index_i(index_i[BeatBits+:IndexBits]), .read_data_o(beat),
    .write_i(beat_valid_i), .write_index_i(arrived_q[BeatBits+:IndexBits]), .write_data_i(beat_data_i)
  );
endmodule
