// Lays out the beats of a piece. A packed row has a few bytes in every line, so they are repeated across
// the line and the strobes pick the row.
module ms_store_beats
  import ms_pkg::*;
  import ms_store_pkg::*;
(
  input  piece_t                    piece_i,
  input  group_t                    data_i,
  // Lines of the piece that have gone.
  input  logic [               3:0] offset_i,
  output dram_line_t                burst_line_o,
  output burst_lines_t              burst_lines_o,
  output logic                      ends_burst_o,
  output logic                      ends_piece_o,
  output logic [512*WriteLines-1:0] data_o,
  output logic [ 32*WriteLines-1:0] strobes_o
);
  logic [31:0][15:0] codes;
  lane_mask_t wanted;
  burst_lines_t piece_lines, reach;
  logic [3:0] burst_offset;
  logic unused_piece;

  assign codes = data_i[15:0];
  assign wanted = first_lanes(count_t'(piece_i.elements));
  assign piece_lines = piece_i.kind == PieceWideCodes ? 5'd16 : piece_i.kind == PieceLevels ? 5'd4 : 5'd8;
  assign burst_offset = offset_i & ~4'(BurstLines - 1);
  assign reach = burst_lines_t'(offset_i) + burst_lines_t'(WriteLines);
  assign unused_piece = ^{piece_i.in_dram, piece_i.ends_instruction};

  function automatic logic [15:0] code(logic [4:0] col);
    return wanted[col] ? codes[col] : '0;
  endfunction

  function automatic logic [7:0] narrow_code(logic [4:0] col);
    logic signed [15:0] wide;
    wide = code(col);
    return wide > 16'sd127 ? 8'h7f : wide < -16'sd127 ? 8'h81 : wide[7:0];
  endfunction

  always_comb begin
    burst_line_o  = piece_i.line;
    burst_lines_o = piece_i.lines;
    ends_burst_o  = piece_i.ends_burst;
    ends_piece_o  = 1'b1;
    if (piece_i.kind == PieceScale) begin
      burst_lines_o = 5'd1;
      ends_burst_o  = 1'b1;
    end else if (piece_i.kind inside {PieceWideCodes, PieceNarrowCodes, PieceLevels}) begin
      burst_line_o  = piece_i.line + dram_line_t'(burst_offset);
      burst_lines_o = burst_lines_t'(BurstLines) < piece_lines ? burst_lines_t'(BurstLines) : piece_lines;
      ends_piece_o  = reach == piece_lines;
      ends_burst_o  = ends_piece_o || (reach & burst_lines_t'(BurstLines - 1)) == '0;
    end
  end

  for (genvar line = 0; line < WriteLines; line++) begin : g_line
    logic [3:0] step;
    // What fills each half of the line.
    logic [31:0] low, high, strobes;

    assign step = offset_i & ~4'(WriteLines - 1) | 4'(line);

    always_comb begin
      strobes = 32'b11 << {piece_i.tile_row, 1'b0};
      low = '0;
      high = '0;
      unique case (piece_i.kind)
        PieceScale: begin
          low  = data_i[5'(piece_i.elements[3:0])];
          high = low;
          if (line != 0) strobes = '0;
        end
        PieceWideCodes: begin
          low  = {code({step, 1'd1}), code({step, 1'd0})};
          high = low;
        end
        PieceNarrowCodes: begin
          low = {2{narrow_code({step[2:0], 2'd1}), narrow_code({step[2:0], 2'd0})}};
          high = {2{narrow_code({step[2:0], 2'd3}), narrow_code({step[2:0], 2'd2})}};
          strobes = 32'h0001_0001 << piece_i.tile_row;
        end
        PieceLevels: begin
          for (int col = 0; col < 8; col++) begin
            low[16*(col%2)+4*(col/2)+:4] = ms_isa_pkg::NearestLevels[narrow_code({step[1:0], 3'(col)})];
          end
          high = low;
        end
        default: strobes = 32'(word_strobes(wanted) >> 32 * line);
      endcase
    end

    assign data_o[512*line+:512] = piece_i.kind == PieceWords ? data_i[16*line+:16] : {{8{high}}, {8{low}}};
    assign strobes_o[32*line+:32] = strobes;
  end
endmodule
