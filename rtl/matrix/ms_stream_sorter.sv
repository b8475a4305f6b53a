// Says, `LatencyFill` cycles after a beat, what each of its lines is, and where a line of codes belongs in its block.
//
// In a format with top bits, the third and fifth lines change places, so that each half-block's lie together. Even and odd
// places still take turns, so the two lines of a beat never want the same bank.
module ms_stream_sorter
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic            clk_i,
  input  logic            rst_ni,
  input  logic            valid_i,
  input  read_beat_t      beat_i,
  output logic            ends_burst_o,
  // A tile starts a burst, so its row scales are a beat's first line.
  output logic            row_scales_o,
  // These have a bit or a place for each of the beat's lines. Places count from the first block that was not whole.
  output logic [1:0]      group_scales_o,
  output logic [1:0]      codes_o,
  output logic [1:0][4:0] places_o,
  // The lines of a block, or of a transposed half-block, that this beat completes.
  output logic            completes_o,
  output logic [4:0]      completed_o
);
  typedef struct packed {
    logic       at_row_scales, at_group_scales;
    logic [1:0] block;
    logic [3:0] line;
  } position_t;

  position_t position_q, position;
  logic [4:0] lines_q;
  logic [3:0] last_line_q;
  logic [1:0] present_q, group_scales, codes;
  logic [1:0][4:0] places;
  logic starts_tile_q, transposed_q, scaled_q, exchanges_q, last_q, row_scales, completes, unused_beat;

  assign unused_beat = ^{beat_i.tag.dst, beat_i.tag.tail_words, beat_i.tag.ends_instruction};

  always_comb begin
    position = starts_tile_q ? {!transposed_q, scaled_q, 6'd0} : position_q;
    {row_scales, group_scales, codes, completes} = '0;
    for (int index = 0; index < 2; index++) begin
      places[index] = completes ? lines_q : 5'(position.line);
      if (exchanges_q && !completes && position.line inside {4'd2, 4'd4}) places[index] = 5'(position.line) ^ 5'd6;
      if (present_q[index]) begin
        if (position.at_row_scales) begin
          row_scales = 1'b1;
          position.at_row_scales = 1'b0;
        end else if (position.at_group_scales) begin
          group_scales[index] = 1'b1;
          position.at_group_scales = 1'b0;
        end else if (position.line == last_line_q) begin
          {codes[index], completes} = '1;
          position = {1'b0, scaled_q && position.block == '1, position.block + 2'd1, 4'd0};
        end else begin
          codes[index] = 1'b1;
          position.line = position.line + 1'b1;
        end
      end
    end
  end

  always_ff @(posedge clk_i) begin
    present_q     <= rst_ni && valid_i ? {beat_i.two_lines, 1'b1} : '0;
    starts_tile_q <= beat_i.tag.starts_run && beat_i.offset == '0;
    lines_q       <= block_lines(beat_i.tag.format) >> beat_i.tag.transposed;
    last_line_q   <= 4'((block_lines(beat_i.tag.format) >> beat_i.tag.transposed) - 1'b1);
    {transposed_q, last_q} <= {beat_i.tag.transposed, beat_i.last};
    {scaled_q, exchanges_q} <= {has_group_scales(beat_i.tag.format), top_bits(beat_i.tag.format) != '0};

    if (present_q[0]) position_q <= position;
    {row_scales_o, group_scales_o, codes_o, places_o} <= {row_scales, group_scales, codes, places};
    {ends_burst_o, completes_o, completed_o} <= {present_q[0] && last_q, completes, completes ? lines_q : 5'd0};
  end
endmodule
