// Reads a slice from the stream buffer as half-blocks of 16 inputs by 16 outputs, and frees it after the
// last group of rows.
module ms_slice_reader
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic             clk_i,
  input  logic             rst_ni,
  input  logic             valid_i,
  input  slice_t           slice_i,
  output logic             pop_o,

  input  stream_count_t    available_i,
  output logic             read_o,
  output logic [ 5:0]      read_first_o,
  output logic [ 1:0]      read_offsets_o[ReadSlots],
  output logic [ 5:0]      free_lines_o,
  input  logic             group_scales_valid_i,
  input  line_t            group_scales_i,
  output logic             group_scales_pop_o,

  // Which of the half-block's lines this read starts with, and whether it has the last.
  output logic [ 2:0]      line_o,
  output logic             ends_half_o,
  output logic [ 1:0]      half_o,
  output logic [15:0][7:0] scales_o,
  output accumulate_t      accumulate_o
);
  logic [4:0] lines;
  logic [3:0] half_lines;
  logic [5:0] block_start, half_start;
  logic [3:0] rest_q;
  logic [1:0] last_half;
  logic scaled, trellis, shares_line, last_line, ends_slice;

  assign lines = block_lines(slice_i.format);
  assign half_lines = half_block_lines(slice_i.format);
  assign block_start = half_o[1] ? 6'(lines) : '0;
  assign half_start = block_start + (half_o[0] ? 6'(lines) - 6'(half_lines) : '0);
  assign scaled = has_group_scales(slice_i.format);
  // The blocks of a plain matrix are whole, whatever the number of inputs.
  assign last_half = 2'((slice_i.inputs - 1'b1) >> 4) | 2'(!slice_i.transposed);
  assign last_line = 4'(line_o) + 4'(ReadSlots) >= half_lines;

  assign read_o = valid_i && available_i > stream_count_t'(half_start) && (!scaled || group_scales_valid_i)
      && (!last_line || rest_q == '0);
  assign ends_half_o = read_o && last_line;
  assign ends_slice = half_o == last_half;
  assign pop_o = ends_half_o && ends_slice;
  assign free_lines_o = pop_o && slice_i.last_group ? half_start + 6'(half_lines) : '0;
  assign group_scales_pop_o = pop_o && slice_i.last_group && scaled && (slice_i.odd_slice || slice_i.last_slice);

  // With one top bit, the halves of a block share its line, which lies before the second's low bits.
  assign shares_line = top_bits(slice_i.format) == 2'd1 && half_o[0];
  assign trellis = is_trellis(slice_i.format);
  assign read_first_o = trellis ? block_start : half_start + {3'd0, line_o[2], 2'd0};
  for (genvar slot = 0; slot < ReadSlots; slot++) begin : g_slot
    logic [1:0] line;
    assign line = line_o[1:0] + 2'(slot);
    always_comb begin
      // A trellis code's second half has the same lines as its first, but for the second line of pairs.
      if (trellis) read_offsets_o[slot] = line + 2'(line[1] || (line[0] && half_o[0] && has_pair_lines(slice_i.format)));
      else if (shares_line) read_offsets_o[slot] = line == 2'd2 ? 2'd0 : line + 1'b1;
      else read_offsets_o[slot] = line;
    end
  end

  assign scales_o = scaled ? group_scales_i[{slice_i.odd_slice, half_o[1], 7'd0}+:128] : {16{8'd1}};
  assign accumulate_o = '{
    wide: is_wide(slice_i.format),
    shifts: has_shifts(slice_i.format),
    starts_sum: slice_i.first_slice && half_o == '0,
    ends_sum: slice_i.last_slice && ends_slice,
    group: slice_i.group
  };

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {line_o, half_o, rest_q} <= '0;
    end else begin
      if (read_o) line_o <= last_line ? '0 : line_o + 3'(ReadSlots);
      if (ends_half_o) half_o <= ends_slice ? '0 : half_o + 1'b1;
      if (ends_half_o) rest_q <= accumulate_o.wide ? 4'(2 * Phases - 1) : 4'(Phases - 1);
      else if (rest_q != '0) rest_q <= rest_q - 1'b1;
    end
  end
endmodule
