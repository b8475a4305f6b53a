// Prefetches the program into a circular buffer, as far ahead as `keep_i` leaves room.
module ms_loop_buffer
  import ms_pkg::*;
(
  input  logic          clk_i,
  input  logic          start_i,
  input  logic          running_i,
  input  dram_line_t    program_line_i,
  input  logic [31:0]   program_length_i,
  // The earliest instruction that may still be wanted.
  input  logic [31:0]   keep_i,

  input  logic [31:0]   index_i,
  output logic          present_o,
  input  logic          read_i,
  output line_t         word_o,

  output read_request_t request_o,
  input  logic          grant_i,
  input  logic          beat_valid_i,
  input  logic          beat_two_lines_i,
  input  group_t        beat_data_i
);
  localparam int IndexBits = $clog2(greater(ms_machine_pkg::SequencerLoopBufferInstructions, 4));

  logic [31:0] requested_q, arrived_q, unrequested;
  logic [32:0] room;
  burst_lines_t wanted;
  logic fits, odd_q;
  line_t banks[2];

  assign unrequested = program_length_i - requested_q;
  assign room = 33'(keep_i) + 33'(2 ** IndexBits) - 33'(requested_q);
  assign wanted = unrequested < 32'(BurstLines) ? burst_lines_t'(unrequested) : burst_lines_t'(BurstLines);
  assign fits = room >= 33'(wanted);
  // A short burst wastes the port, so it is asked for only when the sequencer would otherwise starve.
  assign request_o = '{
    valid: running_i && unrequested != '0 && (fits || (index_i >= requested_q && room != '0)),
    line: program_line_i + dram_line_t'(requested_q),
    lines: fits ? wanted : burst_lines_t'(room),
    tag: '0
  };
  assign present_o = index_i < arrived_q;
  assign word_o = banks[odd_q];

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      requested_q <= '0;
      arrived_q   <= '0;
    end else begin
      if (grant_i) requested_q <= requested_q + 32'(request_o.lines);
      if (beat_valid_i) arrived_q <= arrived_q + (beat_two_lines_i ? 32'd2 : 32'd1);
    end
    if (read_i) odd_q <= index_i[0];
  end

  for (genvar bank = 0; bank < 2; bank++) begin : g_bank
    logic takes_first;
    assign takes_first = arrived_q[0] == 1'(bank);

    ms_line_ram #(.Depth(2 ** (IndexBits - 1))) u_lines (
      .clk_i, .read_i, .read_index_i(index_i[IndexBits-1:1]), .read_data_o(banks[bank]),
      .write_i(beat_valid_i && (takes_first || beat_two_lines_i)),
      .write_index_i(arrived_q[IndexBits-1:1] + (IndexBits - 1)'(bank == 0 && arrived_q[0])),
      .write_data_i(takes_first ? beat_data_i[15:0] : beat_data_i[31:16])
    );
  end
endmodule
