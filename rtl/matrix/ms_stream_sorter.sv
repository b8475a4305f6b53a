// Says what each arriving line of a tile is, and where a line of codes belongs in the stream buffer.
//
// The lines of a format with top bits are reordered so that each half-block's lie together: the first line of top
// bits goes after the first two of low bits.
module ms_stream_sorter
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic          clk_i,
  input  logic          rst_ni,
  input  logic          valid_i,
  input  read_beat_t    beat_i,
  // A bit for each of the beat's lines.
  output logic [1:0]    row_scales_o,
  output logic [1:0]    group_scales_o,
  output logic [1:0]    codes_o,
  output stream_count_t places_o[2],
  // Lines of a block, or of a transposed half-block, that this beat completes.
  output logic [4:0]    completed_o
);
  typedef struct packed {
    logic       at_row_scales, at_group_scales;
    logic [1:0] block;
    logic [3:0] line;
  } position_t;

  position_t position_q, position;
  stream_count_t base_q;
  logic [4:0] lines;
  logic [3:0] place;
  logic scaled, unused_beat;

  assign lines = block_lines(beat_i.tag.format) >> beat_i.tag.transposed;
  assign scaled = has_group_scales(beat_i.tag.format);
  assign unused_beat = ^{beat_i.last, beat_i.tag.dst, beat_i.tag.tail_words, beat_i.tag.ends_instruction};

  always_comb begin
    position = position_q;
    if (beat_i.tag.starts_run && beat_i.offset == '0) position = {!beat_i.tag.transposed, scaled, 6'd0};
    {row_scales_o, group_scales_o, codes_o, completed_o} = '0;
    for (int index = 0; index < 2; index++) begin
      place = position.line;
      if (top_bits(beat_i.tag.format) != '0) begin
        if (position.line == 4'd4) place = 4'd2;
        else if (position.line inside {4'd2, 4'd3}) place = position.line + 1'b1;
      end
      places_o[index] = stream_after(base_q, stream_count_t'(completed_o) + stream_count_t'(place));
      if (valid_i && (index == 0 || beat_i.two_lines)) begin
        if (position.at_row_scales) begin
          row_scales_o[index] = 1'b1;
          position.at_row_scales = 1'b0;
        end else if (position.at_group_scales) begin
          group_scales_o[index] = 1'b1;
          position.at_group_scales = 1'b0;
        end else if (position.line == 4'(lines - 1'b1)) begin
          codes_o[index] = 1'b1;
          completed_o = lines;
          position = {1'b0, scaled && position.block == '1, position.block + 2'd1, 4'd0};
        end else begin
          codes_o[index] = 1'b1;
          position.line = position.line + 1'b1;
        end
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (valid_i) position_q <= position;
    if (!rst_ni) base_q <= '0;
    else base_q <= stream_after(base_q, stream_count_t'(completed_o));
  end
endmodule
