// Walks a `store` or a `pack` as reads of the scratchpad.
module ms_store_walker
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_store_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic         clk_i,
  input  logic         rst_ni,
  input  logic         valid_i,
  input  store_t       command_i,
  output logic         pop_o,

  input  logic         room_i,
  output spad_access_t read_o,
  input  logic         grant_i,
  output logic         piece_valid_o,
  output piece_t       piece_o
);
  localparam int BeatWords = WordsPerLine * M.write_lines;
  localparam int BurstWords = WordsPerLine * M.burst_lines;

  logic walking_q, at_scale_q, last_cols, last_row, ends_row, wide, levels, unused_cols_left;
  count_t col_q, slot_q, cols_left, unused_rows_left, burst_col, burst_words, stride_cols;
  dram_line_t dst_q, offset;
  spad_line_t src_q, line;
  spad_word_t scale_q;

  assign {wide, levels} = {is_wide(command_i.format), has_levels(command_i.format)};
  assign stride_cols = command_i.packs ? count_t'(Group) : count_t'(BeatWords);
  assign ends_row = !at_scale_q && last_cols;
  assign burst_col = col_q & ~count_t'(BurstWords - 1);
  assign burst_words = command_i.cols - burst_col;
  assign unused_cols_left = ^cols_left;

  ms_countdown u_cols (
    .clk_i, .load_i(!walking_q), .total_i(command_i.cols), .step_i(stride_cols), .advance_i(grant_i && !at_scale_q),
    .left_o(cols_left), .last_o(last_cols)
  );
  ms_countdown u_rows (
    .clk_i, .load_i(!walking_q), .total_i(command_i.rows), .step_i(count_t'(1)), .advance_i(grant_i && ends_row),
    .left_o(unused_rows_left), .last_o(last_row)
  );

  assign line = at_scale_q ? spad_line_t'(scale_q >> 4) : src_q + (command_i.packs ? col_q >> 5 : col_q >> 4);
  assign read_o = '{valid: walking_q && room_i, line: cut_line(line, M.spad_line_bits)};

  always_comb begin
    piece_o = '{
      kind: PieceWords,
      in_dram: command_i.in_dram,
      ends_burst: ends_row || (col_q & count_t'(BurstWords - 1)) == count_t'(BurstWords - BeatWords),
      ends_instruction: command_i.empty || (ends_row && last_row),
      line: '0,
      lines: burst_words < count_t'(BurstWords) ? burst_lines_t'(pieces(burst_words & count_t'(BurstWords - 1), 4))
          : burst_lines_t'(M.burst_lines),
      elements: ends_row ? cols_left[5:0] : stride_cols[5:0],
      tile_row: slot_q[3:0]
    };
    offset = dram_line_t'(burst_col) >> 4;
    if (command_i.empty) begin
      piece_o.kind = PieceNothing;
    end else if (at_scale_q) begin
      piece_o.kind = PieceScale;
      piece_o.elements = 6'(scale_q[3:0]);
    end else if (command_i.packs) begin
      piece_o.kind = wide ? PieceWideCodes : levels ? PieceLevels : PieceNarrowCodes;
      // The line of scales comes first, and a block's offset is even.
      offset = dram_line_t'(col_q) >> (wide ? 1 : levels ? 3 : 2) | dram_line_t'(1);
    end
    piece_o.line = cut_dram(dst_q + offset, M.dram_line_bits);
  end

  assign piece_valid_o = grant_i || (valid_i && command_i.empty && room_i);
  assign pop_o = piece_valid_o && piece_o.ends_instruction;

  always_ff @(posedge clk_i) begin
    if (!walking_q) begin
      col_q      <= '0;
      at_scale_q <= command_i.packs;
      slot_q     <= command_i.first;
      dst_q      <= command_i.packs ? command_i.first_tile : command_i.dst;
      src_q      <= command_i.src;
      scale_q    <= command_i.scale;
    end else if (grant_i && ends_row) begin
      col_q      <= '0;
      at_scale_q <= command_i.packs;
      slot_q     <= slot_q + 1'b1;
      src_q      <= src_q + command_i.src_stride;
      scale_q    <= scale_q + command_i.scale_stride;
      if (command_i.packs && slot_q == command_i.last_slot) begin
        slot_q <= '0;
        dst_q  <= command_i.dst;
      end else if (!command_i.packs || slot_q[3:0] == '1) begin
        dst_q <= dst_q + command_i.dst_stride;
      end
    end else if (grant_i) begin
      at_scale_q <= 1'b0;
      if (!at_scale_q) col_q <= (col_q + stride_cols) & ~count_t'(WordsPerLine - 1);
    end
    walking_q <= rst_ni && valid_i && !command_i.empty && !pop_o;
  end
endmodule
