// Walks a `store` or a `pack` as reads of the scratchpad.
module ms_store_walker
  import ms_pkg::*;
  import ms_store_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,
  input  logic       valid_i,
  input  store_t     command_i,
  output logic       pop_o,

  input  logic       room_i,
  output spad_read_t read_o,
  input  logic       grant_i,
  output logic       piece_valid_o,
  output piece_t     piece_o
);
  localparam int BeatWords = 16 * WriteLines;
  localparam int BurstWords = 16 * BurstLines;

  logic walking_q, at_scale_q, ends_row, wide, levels;
  count_t rows_left_q, col_q, slot_q, cols_left, burst_col, burst_words, stride_cols;
  dram_line_t dst_q;
  spad_line_t src_q;
  spad_word_t scale_q;

  assign {wide, levels} = {ms_isa_pkg::is_wide(command_i.format), ms_isa_pkg::has_levels(command_i.format)};
  assign cols_left = command_i.cols - col_q;
  assign stride_cols = command_i.packs ? count_t'(Lanes) : count_t'(BeatWords);
  assign ends_row = !at_scale_q && cols_left <= stride_cols;
  assign burst_col = col_q & ~count_t'(BurstWords - 1);
  assign burst_words = command_i.cols - burst_col;

  always_comb begin
    read_o = '{valid: walking_q && room_i, line: src_q + spad_line_t'(col_q >> 4)};
    piece_o = '{
      kind: PieceWords,
      in_dram: command_i.in_dram,
      ends_burst: ends_row || col_q - burst_col == count_t'(BurstWords - BeatWords),
      ends_instruction: command_i.empty || (ends_row && rows_left_q == count_t'(1)),
      line: dst_q + (dram_line_t'(burst_col) >> 4),
      lines: burst_words < count_t'(BurstWords) ? burst_lines_t'(pieces(burst_words, 4)) : burst_lines_t'(BurstLines),
      elements: ends_row ? cols_left[5:0] : stride_cols[5:0],
      tile_row: slot_q[3:0]
    };
    if (command_i.empty) begin
      piece_o.kind = PieceNothing;
    end else if (at_scale_q) begin
      read_o.line = scale_q[SpadLineBits+3:4];
      piece_o.kind = PieceScale;
      piece_o.line = dst_q;
      piece_o.elements = 6'(scale_q[3:0]);
    end else if (command_i.packs) begin
      read_o.line = src_q + spad_line_t'(col_q >> 5);
      piece_o.kind = wide ? PieceWideCodes : levels ? PieceLevels : PieceNarrowCodes;
      piece_o.line = dst_q + (dram_line_t'(col_q) >> (wide ? 1 : levels ? 3 : 2)) + 1'b1;
    end
  end

  assign piece_valid_o = grant_i || (valid_i && command_i.empty && room_i);
  assign pop_o = piece_valid_o && piece_o.ends_instruction;

  always_ff @(posedge clk_i) begin
    if (!walking_q) begin
      rows_left_q <= command_i.rows;
      col_q       <= '0;
      at_scale_q  <= command_i.packs;
      slot_q      <= command_i.first;
      dst_q       <= command_i.packs ? command_i.first_tile : command_i.dst;
      src_q       <= command_i.src;
      scale_q     <= command_i.scale;
    end else if (grant_i && ends_row) begin
      rows_left_q <= rows_left_q - 1'b1;
      col_q       <= '0;
      at_scale_q  <= command_i.packs;
      slot_q      <= slot_q + 1'b1;
      src_q       <= src_q + command_i.src_stride;
      scale_q     <= scale_q + command_i.scale_stride;
      if (command_i.packs && slot_q == command_i.last_slot) begin
        slot_q <= '0;
        dst_q  <= command_i.dst;
      end else if (!command_i.packs || slot_q[3:0] == '1) begin
        dst_q <= dst_q + command_i.dst_stride;
      end
    end else if (grant_i) begin
      at_scale_q <= 1'b0;
      if (!at_scale_q) col_q <= col_q + stride_cols;
    end
    if (!rst_ni) walking_q <= 1'b0;
    else walking_q <= valid_i && !command_i.empty && !pop_o;
  end
endmodule
