// Unpacks one tile row's 16 codes of a half-block. A wide code gives its two bytes, and any other only `low_o`.
module ms_row_decoder
  import ms_isa_pkg::*;
(
  input  logic                  clk_i,
  input  logic                  enable_i,
  input  logic [ 2:0]           format_i,
  input  logic                  second_half_i,
  // The row's two words of each line, for the formats that are laid out in words.
  input  logic [ 7:0][1:0][15:0] words_i,
  input  logic [15:0][7:0]      bytes_i,
  output logic [15:0][7:0]      low_o,
  output logic [15:0][7:0]      high_o
);
  logic wide, indexes;
  logic [1:0] plane_bits;

  assign {wide, indexes, plane_bits} = {is_wide(format_i), has_levels(format_i), top_bits(format_i)};

  function automatic logic [7:0] code(int col);
    logic [3:0] nibble;
    logic [1:0] top;
    nibble = words_i[col/8][col%2][4*(col/2%4)+:4];
    if (plane_bits == 2'd2) top = words_i[2][col%2][col/2*2+:2];
    else top = {2{second_half_i ? words_i[2][col%2][8+col/2] : words_i[2][col%2][col/2]}};
    if (wide) return words_i[col/2][col%2][7:0];
    if (plane_bits != '0) return {{2{top[1]}}, top, nibble};
    return indexes ? W4Levels[nibble] : bytes_i[col];
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      for (int col = 0; col < 16; col++) {high_o[col], low_o[col]} <= {words_i[col/2][col%2][15:8], code(col)};
    end
  end
endmodule
