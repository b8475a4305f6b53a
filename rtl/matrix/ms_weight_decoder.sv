// Gathers a half-block's lines, unpacks them and transposes them if need be. The controls come with the
// stream buffer's read, and the weights four cycles after the last.
//
// A weight has nine bits. `w16` gives its unsigned low bytes first, and its signed high bytes when asked.
module ms_weight_decoder
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic           clk_i,
  input  logic           read_i,
  input  logic [2:0]     line_i,
  input  logic           ends_half_i,
  input  format_t        format_i,
  input  logic           transposed_i,
  input  logic           second_half_i,
  input  logic [15:0][7:0] scales_i,
  input  line_t          lines_i  [ReadSlots],
  input  logic           high_bytes_i,
  // By output, then input.
  output weight_t [15:0] weights_o[16]
);
  logic arrived_q, gathered, transposed, second_half_q, decoded_q, wide_q, transposed_q;
  logic [2:0] line_q;
  format_t format_q;
  decoding_t decoding_q;
  line_t lines_q[8];
  logic [15:0][7:0] low[16], high[16];

  function automatic decoding_t decoding_of(format_t format, logic second_half);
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
    else decoding_of.code = is_wide(format) ? CodeOfWords : top_bits(format) != '0 ? CodeOfLateLevels : CodeOfBytes;
  endfunction

  ms_delay #(.Width(2), .Cycles(2)) u_controls (
    .clk_i, .enable_i(1'b1), .data_i({ends_half_i, transposed_i}),
    .data_o({gathered, transposed})
  );

  always_ff @(posedge clk_i) begin
    {arrived_q, line_q, decoded_q} <= {read_i, line_i, gathered};
    {format_q, second_half_q} <= {format_i, second_half_i};
    decoding_q <= decoding_of(format_q, second_half_q);
    if (gathered) {wide_q, transposed_q} <= {decoding_q.code == CodeOfWords, transposed};
  end

  for (genvar line = 0; line < 8; line++) begin : g_line
    always_ff @(posedge clk_i) begin
      if (arrived_q && line_q == 3'(line - line % ReadSlots)) lines_q[line] <= lines_i[line%ReadSlots];
    end
  end

  for (genvar row = 0; row < 16; row++) begin : g_row
    logic [7:0][31:0] words;
    logic [7:0][15:0] bytes;
    logic [2:0] start;
    logic unused_scale;

    assign unused_scale = ^scales_i[row][7:3];
    ms_delay #(.Width(3), .Cycles(2)) u_start (.clk_i, .enable_i(1'b1), .data_i(scales_i[row][2:0]), .data_o(start));

    for (genvar step = 0; step < 8; step++) begin : g_step
      assign words[step] = lines_q[step][32*row+:32];
      assign bytes[step] = lines_q[step/2][256*(step%2)+16*row+:16];
    end

    ms_row_decoder u_decoder (
      .clk_i, .enable_i(gathered), .decoding_i(decoding_q), .words_i(words),
      .start_i(start), .bytes_i(bytes), .low_o(low[row]), .high_o(high[row])
    );
  end

  function automatic weight_t weight(logic [3:0] out, logic [3:0] in);
    logic [7:0] code;
    if (decoded_q) code = transposed_q ? low[in][out] : low[out][in];
    else code = transposed_q ? high[in][out] : high[out][in];
    return {code[7] && !(decoded_q && wide_q), code};
  endfunction

  for (genvar out = 0; out < 16; out++) begin : g_output
    weight_t [15:0] weights_q;
    assign weights_o[out] = weights_q;

    always_ff @(posedge clk_i) begin
      if (decoded_q || high_bytes_i) for (int in = 0; in < 16; in++) weights_q[in] <= weight(4'(out), 4'(in));
    end
  end
endmodule
