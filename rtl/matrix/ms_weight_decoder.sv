// Gathers a half-block's lines, holds them while the array works through its outputs, and unpacks those of each phase.
//
// A weight has nine bits. `w16` gives its unsigned low bytes first, and its signed high bytes when asked.
module ms_weight_decoder
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M      = DefaultMachine,
  localparam int       Phases = 16 / M.dots
) (
  input  logic                          clk_i,
  // The stream buffer's lines, and which of the half-block's the first is.
  input  logic                          arrived_i,
  input  logic [2:0]                    line_i,
  input  line_t [M.read_slots-1:0]      lines_i,
  // These describe the last arrival in its own cycle.
  input  format_t                       format_i,
  input  logic                          transposed_i,
  input  logic                          second_half_i,
  // The cycle after it.
  input  logic                          gathered_i,

  // The phases follow, and each one's weights come a cycle later.
  input  logic                          active_i,
  input  logic [index_bits(Phases)-1:0] phase_i,
  input  logic [15:0][2:0]              starts_i,
  input  logic                          high_bytes_next_i,
  output weight_t [15:0]                weights_o[M.dots]
);
  decoding_t gathered_decoding_q, decoding_q;
  line_t lines_q[8];
  logic wide_q, transposed_q, unsigned_q;

  function automatic decoding_t decoding_of(format_t format, logic transposed, logic second_half);
    bit_source_e by_place;
    logic [6:2] first;
    first = 5'(first_level(format) >> 2);
    by_place = second_half ? FromOddBit : FromEvenBit;
    decoding_of.first_level = first[5:2];
    decoding_of.is_signed = top_bits(format) != '0;
    if (is_trellis(format)) begin
      decoding_of.low = second_half ? LowOfOddPlace : LowOfEvenPlace;
      if (!has_pair_lines(format)) decoding_of.bits = {FromFirstLevel, FromFirstLevel, by_place};
      else decoding_of.bits = {has_top_line(format) ? by_place : FromFirstLevel, FromOddBit, FromEvenBit};
    end else if (block_lines(format) == 5'd2) begin
      decoding_of.low  = LowOfPair;
      decoding_of.bits = {3{FromFirstLevel}};
    end else begin
      decoding_of.low  = LowOfPlane;
      decoding_of.bits = {FromFirstLevel, FromPlane, FromPlane};
    end
    unique case (top_bits(format))
      2'd0:    decoding_of.top = TopOfFirstLevel;
      2'd1:    decoding_of.top = second_half ? TopOfSecondHalf : TopOfFirstHalf;
      default: decoding_of.top = TopOfPair;
    endcase
    if (has_levels(format)) decoding_of.code = first[6] ? CodeOfLateLevels : CodeOfEarlyLevels;
    else decoding_of.code = top_bits(format) != '0 ? CodeOfLateLevels : transposed ? CodeOfColumn : CodeOfRow;
  endfunction

  always_ff @(posedge clk_i) begin
    gathered_decoding_q <= decoding_of(format_i, transposed_i, second_half_i);
    {wide_q, transposed_q} <= {is_wide(format_i), transposed_i};
    if (gathered_i) decoding_q <= gathered_decoding_q;
    if (gathered_i || high_bytes_next_i) unsigned_q <= gathered_i && wide_q;
  end

  for (genvar line = 0; line < 8; line++) begin : g_line
    always_ff @(posedge clk_i) begin
      if (arrived_i && line_i == 3'(line - line % M.read_slots)) lines_q[line] <= lines_i[line%M.read_slots];
    end
  end

  // By stored row, then column.
  logic [15:0][7:0] bytes[16];

  for (genvar row = 0; row < 16; row++) begin : g_row
    logic [15:0][7:0] bytes_q, high_q;
    logic [2:0][31:0] words_q;

    assign bytes[row] = bytes_q;

    always_ff @(posedge clk_i) begin
      if (high_bytes_next_i) begin
        bytes_q <= high_q;
      end else if (gathered_i && wide_q) begin
        for (int col = 0; col < 16; col++) bytes_q[col] <= lines_q[col/2][32*row+16*(col%2)+:8];
      end else if (gathered_i) begin
        for (int step = 0; step < 8; step++) bytes_q[2*step+:2] <= lines_q[step/2][256*(step%2)+16*row+:16];
      end
      if (gathered_i && wide_q) for (int col = 0; col < 16; col++) high_q[col] <= lines_q[col/2][32*row+16*(col%2)+8+:8];
      if (gathered_i) begin
        for (int line = 0; line < 3; line++) words_q[line] <= lines_q[line][32*row+:32];
        // Of the formats in words only `c4` is transposed, so its nibbles are.
        if (transposed_q) begin
          for (int col = 0; col < 16; col++) begin
            words_q[col/8][16*(col%2)+4*(col/2%4)+:4] <= lines_q[row/8][32*col+16*(row%2)+4*(row/2%4)+:4];
          end
        end
      end
    end
  end

  for (genvar dot = 0; dot < M.dots; dot++) begin : g_dot
    codes_t codes[Phases];

    for (genvar phase = 0; phase < Phases; phase++) begin : g_phase
      localparam int Out = phase * M.dots + dot;
      logic [15:0][7:0] column;

      always_comb for (int row = 0; row < 16; row++) column[row] = bytes[row][Out];
      assign codes[phase] = '{words: g_row[Out].words_q, start: starts_i[Out], row: bytes[Out], column: column};
    end

    ms_row_decoder #(.M(M)) u_decoder (
      .clk_i, .enable_i(active_i), .decoding_i(decoding_q), .unsigned_i(unsigned_q), .phase_i, .codes_i(codes),
      .weights_o(weights_o[dot])
    );
  end
endmodule
