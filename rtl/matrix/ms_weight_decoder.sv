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

  codes_t codes[M.dots];

  if (M.dots == 2 && M.read_slots == 1) begin : g_skewed
    ms_skewed_lines u_lines (
      .clk_i, .arrived_i, .line_i, .data_i(lines_i), .gathered_i, .wide_i(wide_q), .transposed_i(transposed_q),
      .in_words_i(gathered_decoding_q.code inside {CodeOfEarlyLevels, CodeOfLateLevels}),
      .phase_i, .high_bytes_i(!unsigned_q), .starts_i, .codes_o(codes)
    );
  end else begin : g_held
    ms_held_lines #(.M(M)) u_lines (
      .clk_i, .arrived_i, .line_i, .lines_i, .gathered_i, .wide_i(wide_q), .transposed_i(transposed_q),
      .phase_i, .starts_i, .high_bytes_next_i, .codes_o(codes)
    );
  end

  for (genvar dot = 0; dot < M.dots; dot++) begin : g_dot
    ms_row_decoder u_decoder (
      .clk_i, .enable_i(active_i), .decoding_i(decoding_q), .unsigned_i(unsigned_q), .codes_i(codes[dot]),
      .weights_o(weights_o[dot])
    );
  end
endmodule
