// Reads a slice from the stream buffer as half-blocks of 16 inputs by 16 outputs, and frees it after the
// last group of rows.
module ms_slice_reader
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic         clk_i,
  input  logic         rst_ni,
  input  logic         valid_i,
  input  slice_t       slice_i,
  output logic         pop_o,

  // Bit n says that more than n blocks have arrived. A transposed product counts its half-blocks as blocks.
  input  logic [3:0]   available_i,
  output stream_read_t read_o,
  output logic         frees_o,
  output freed_t       freed_o,

  // This read has the half-block's last line.
  output logic         ends_half_o,
  output logic [1:0]   half_o,
  output half_block_t  half_block_o
);
  // Cycles that the multipliers spend on a half-block of bytes.
  localparam int Phases = 16 / M.dots;

  logic [4:0] lines, block_start, half_start;
  logic [3:0] half_lines, rest_q;
  logic [2:0] line_q;
  logic [1:0] block;
  logic [3:0][1:0] offsets;
  logic trellis, last_line, reads, ends_slice, ends_scales;

  assign lines = block_lines(slice_i.format);
  assign half_lines = half_block_lines(slice_i.format);
  assign trellis = is_trellis(slice_i.format);
  assign block_start = half_o[1] ? lines : '0;
  assign half_start = block_start + (half_o[0] ? lines - 5'(half_lines) : '0);
  assign block = slice_i.transposed ? half_o : half_o >> 1;
  assign last_line = 4'(line_q) + 4'(M.read_slots) >= half_lines;
  assign ends_slice = half_o == slice_i.last_half;
  assign ends_scales = has_group_scales(slice_i.format) && (slice_i.odd_slice || slice_i.last_slice);

  assign reads = valid_i && available_i[block] && (!last_line || rest_q == '0);
  assign ends_half_o = reads && last_line;
  assign pop_o = ends_half_o && ends_slice;
  assign frees_o = pop_o && slice_i.last_group;
  assign freed_o = '{blocks: 3'(block) + 1'b1, lines: 6'(half_start) + 6'(half_lines), group_scales: ends_scales};

  for (genvar slot = 0; slot < 4; slot++) begin : g_slot
    logic [1:0] line;
    assign line = line_q[1:0] + 2'(slot);
    always_comb begin
      // A trellis code's second half has the same lines as its first, but for the second line of pairs.
      if (trellis) offsets[slot] = line + 2'(line[1] || (line[0] && half_o[0] && has_pair_lines(slice_i.format)));
      // The sorter has exchanged the second half's first line with the first line of top bits.
      else if (half_o[0] && top_bits(slice_i.format) == 2'd1) offsets[slot] = 2'd2 - line;
      else if (half_o[0] && top_bits(slice_i.format) == 2'd2) offsets[slot] = line ^ 2'(!line[1]);
      else offsets[slot] = line;
    end
  end

  assign read_o = '{
    valid: reads, first: trellis ? block_start : half_start | {2'd0, line_q[2], 2'd0}, offsets: offsets, line: line_q
  };
  assign half_block_o = '{
    format: slice_i.format, transposed: slice_i.transposed, second_half: half_o[0],
    starts_sum: slice_i.first_slice && half_o == '0, ends_sum: slice_i.last_slice && ends_slice,
    ends_scales: ends_scales && ends_slice && slice_i.last_group, block: {slice_i.odd_slice, half_o[1]}, group: slice_i.group
  };

  logic unused_inputs;
  assign unused_inputs = ^slice_i.inputs;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {line_q, half_o, rest_q} <= '0;
    end else begin
      if (reads) line_q <= last_line ? '0 : (line_q + 3'(M.read_slots)) & ~3'(M.read_slots - 1);
      if (ends_half_o) half_o <= ends_slice ? '0 : half_o + 1'b1;
      if (ends_half_o) rest_q <= is_wide(slice_i.format) ? 4'(2 * Phases - 1) : 4'(Phases - 1);
      else if (rest_q != '0) rest_q <= rest_q - 1'b1;
    end
  end
endmodule
