// Cuts pieces into beats, and lays those out in two stages. A packed row has a few bytes in every line, so they are
// repeated across the line and the strobes pick the row.
module ms_store_beats
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_store_pkg::*;
#(
  parameter  machine_t M     = DefaultMachine,
  localparam int       Lines = M.write_lines
) (
  input  logic                      clk_i,
  input  logic                      rst_ni,
  input  logic                      valid_i,
  input  piece_t                    piece_i,
  input  f32_t [Lines-1:0][15:0]    data_i,
  output logic                      pop_o,

  output logic                      valid_o,
  output beat_t                     beat_o,
  output line_t [Lines-1:0]         data_o,
  output line_strobes_t [Lines-1:0] strobes_o,
  input  logic                      sent_i
);
  // Lines of the piece that have gone.
  logic [3:0] offset_q, chosen_offset_q, tile_row_q;
  logic [5:0] elements_q;
  logic [3:0][7:0][15:0] codes;
  burst_lines_t piece_lines, reach;
  beat_t beat, chosen_q;
  logic chosen_valid_q, choose, lay_out;

  assign codes = data_i[0];
  assign piece_lines = piece_i.kind == PieceWideCodes ? 5'd16 : piece_i.kind == PieceLevels ? 5'd4 : 5'd8;
  assign reach = burst_lines_t'(offset_q) + burst_lines_t'(Lines);
  assign lay_out = chosen_valid_q && (!valid_o || sent_i);
  assign choose = valid_i && (!chosen_valid_q || !valid_o || sent_i);
  assign pop_o = choose && beat.ends_piece;

  always_comb begin
    beat = '{
      kind: piece_i.kind, in_dram: piece_i.in_dram, ends_burst: piece_i.ends_burst, ends_piece: 1'b1,
      ends_instruction: piece_i.ends_instruction, line: piece_i.line, lines: piece_i.lines
    };
    if (piece_i.kind == PieceScale) begin
      {beat.lines, beat.ends_burst} = {5'd1, 1'b1};
    end else if (piece_i.kind inside {PieceWideCodes, PieceNarrowCodes, PieceLevels}) begin
      beat.lines      = burst_lines_t'(M.burst_lines) < piece_lines ? burst_lines_t'(M.burst_lines) : piece_lines;
      beat.ends_piece = reach == piece_lines;
      beat.ends_burst = beat.ends_piece || (reach & burst_lines_t'(M.burst_lines - 1)) == '0;
    end
  end

  f32_t scale_q;
  logic [3:0] line_offset;
  assign line_offset = chosen_q.in_dram ? chosen_offset_q & ~4'(M.burst_lines - 1) : chosen_offset_q;

  always_ff @(posedge clk_i) begin
    if (choose) begin
      {chosen_q, chosen_offset_q, tile_row_q, elements_q} <= {beat, offset_q, piece_i.tile_row, piece_i.elements};
      scale_q <= data_i[0][piece_i.elements[3:0]];
    end
    if (lay_out) begin
      beat_o <= chosen_q;
      beat_o.line <= cut_dram(chosen_q.line + dram_line_t'(line_offset), M.dram_line_bits);
    end
    if (!rst_ni) begin
      {offset_q, chosen_valid_q, valid_o} <= '0;
    end else begin
      if (choose) offset_q <= beat.ends_piece ? '0 : 4'(reach);
      chosen_valid_q <= choose || (chosen_valid_q && !lay_out);
      valid_o        <= lay_out || (valid_o && !sent_i);
    end
  end

  function automatic logic [7:0] saturated(logic [15:0] code);
    if (code[15]) return code[14:7] != '1 || code[6:0] == '0 ? 8'h81 : code[7:0];
    return code[14:7] != '0 ? 8'h7f : code[7:0];
  endfunction

  for (genvar line = 0; line < Lines; line++) begin : g_line
    // A line takes two, four or eight of one octet of codes.
    logic [3:0] step;
    logic [1:0] octet, step_q;
    logic [7:0][15:0] octet_q;
    line_t words_q, data_q;
    line_strobes_t strobes_q;

    assign step = offset_q & ~4'(Lines - 1) | 4'(line);
    assign octet = piece_i.kind == PieceWideCodes ? step[3:2] : piece_i.kind == PieceLevels ? step[1:0] : step[2:1];
    assign {data_o[line], strobes_o[line]} = {data_q, strobes_q};

    // What fills the upper half of the line, and the lower.
    function automatic logic [1:0][31:0] pattern();
      logic [7:0][7:0] bytes;
      logic [31:0] nibbles;
      for (int col = 0; col < 8; col++) begin
        bytes[col] = saturated(octet_q[col]);
        nibbles[16*(col%2)+4*(col/2)+:4] = ms_isa_pkg::NearestLevels[bytes[col]];
      end
      unique case (chosen_q.kind)
        PieceWideCodes:   return {2{octet_q[{step_q, 1'b0}+:2]}};
        PieceNarrowCodes: return {{2{bytes[{step_q[0], 2'd2}+:2]}}, {2{bytes[{step_q[0], 2'd0}+:2]}}};
        PieceLevels:      return {2{nibbles}};
        default:          return {2{scale_q}};
      endcase
    endfunction

    function automatic line_t laid_out(logic [1:0][31:0] halves);
      return chosen_q.kind == PieceWords ? words_q : {{8{halves[1]}}, {8{halves[0]}}};
    endfunction

    always_ff @(posedge clk_i) begin
      if (choose) begin
        {words_q, step_q} <= {data_i[line], step[1:0]};
        // A choice of zero would become a reset, which lies a level behind `choose`.
        for (int col = 0; col < 8; col++) octet_q[col] <= codes[octet][col] & {16{{1'b0, octet, 3'(col)} < piece_i.elements}};
      end
      if (lay_out) begin
        data_q <= laid_out(pattern());
        unique case (chosen_q.kind)
          PieceWords: for (int word = 0; word < 16; word++) strobes_q[2*word+:2] <= {2{6'(16 * line + word) < elements_q}};
          PieceNarrowCodes: strobes_q <= 32'h0001_0001 << tile_row_q;
          default: strobes_q <= chosen_q.kind == PieceScale && line != 0 ? '0 : 32'b11 << {tile_row_q, 1'b0};
        endcase
      end
    end
  end
endmodule
