// Unpacks one tile row's 16 codes of a half-block. A wide code gives its two bytes, and any other only `low_o`.
module ms_row_decoder
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic                   clk_i,
  input  logic                   enable_i,
  input  decoding_t              decoding_i,
  input  logic                   second_half_i,
  // The row's two words of each line, for the formats that are laid out in words.
  input  logic [ 7:0][1:0][15:0] words_i,
  input  logic [15:0][7:0]       bytes_i,
  // The low bits of the group scale, which a trellis code's path starts from.
  input  logic [ 2:0]            start_i,
  output logic [15:0][7:0]       low_o,
  output logic [15:0][7:0]       high_o
);
  // The path bits from three before the half-block's first place on.
  logic [34:0] path;
  assign path = {words_i[0], start_i} >> second_half_i;

  function automatic logic [4:0] trellis_index(int col);
    logic [3:0] window;
    logic [1:0] second_line, third_line;
    logic [2:0] rank;
    window = path[16*(col%2)+col/2*2+:4];
    {second_line, third_line} = {words_i[1][col%2][col/2*2+:2], words_i[2][col%2][col/2*2+:2]};
    if (!decoding_i.pair_lines) rank = 3'(second_line[second_half_i]);
    else rank = {decoding_i.top_line && third_line[second_half_i], second_line};
    return {rank, window[3] ^ window[1] ^ window[0], window[2]};
  endfunction

  function automatic logic [7:0] code(int col);
    logic [3:0] nibble;
    logic [1:0] top;
    logic [4:0] index;
    nibble = words_i[col/8][col%2][4*(col/2%4)+:4];
    if (decoding_i.top_bits == 2'd2) top = words_i[2][col%2][col/2*2+:2];
    else top = {2{second_half_i ? words_i[2][col%2][8+col/2] : words_i[2][col%2][col/2]}};
    if (decoding_i.trellis) index = trellis_index(col);
    else index = decoding_i.two_bits ? 5'(words_i[0][col%2][col/2*2+:2]) : 5'(nibble);
    if (decoding_i.wide) return words_i[col/2][col%2][7:0];
    if (decoding_i.top_bits != '0) return {{2{top[1]}}, top, nibble};
    return decoding_i.indexes ? Levels[decoding_i.first_level|7'(index)] : bytes_i[col];
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      for (int col = 0; col < 16; col++) {high_o[col], low_o[col]} <= {words_i[col/2][col%2][15:8], code(col)};
    end
  end
endmodule
