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
  logic arrived_q, gathered, transposed, second_half, decoded_q, wide_q, transposed_q;
  logic [2:0] line_q;
  format_t format_q;
  decoding_t decoding_q;
  line_t lines_q[8];
  logic [15:0][7:0] low[16], high[16];

  function automatic decoding_t decoding_of(format_t format);
    return '{
      wide: is_wide(format), top_bits: top_bits(format), two_bits: block_lines(format) == 5'd2,
      indexes: has_levels(format), first_level: first_level(format),
      trellis: is_trellis(format), pair_lines: has_pair_lines(format), top_line: has_top_line(format)
    };
  endfunction

  ms_delay #(.Width(3), .Cycles(2)) u_controls (
    .clk_i, .enable_i(1'b1), .data_i({ends_half_i, transposed_i, second_half_i}),
    .data_o({gathered, transposed, second_half})
  );

  always_ff @(posedge clk_i) begin
    {arrived_q, line_q, decoded_q} <= {read_i, line_i, gathered};
    format_q <= format_i;
    decoding_q <= decoding_of(format_q);
    if (gathered) {wide_q, transposed_q} <= {decoding_q.wide, transposed};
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
      .clk_i, .enable_i(gathered), .decoding_i(decoding_q), .second_half_i(second_half), .words_i(words),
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
