// Moves 16 words from their place in two lines to their places modulo a line. The writer repeats that line,
// so an unaligned copy needs a rotator only half as wide as the lanes.
module ms_rotator
  import ms_pkg::*;
(
  input  group_t      words_i,
  input  logic [ 3:0] from_i,
  input  logic [ 3:0] to_i,
  output f32_t [15:0] line_o
);
  f32_t [15:0] wrapped, coarse;
  logic [3:0] distance;

  assign distance = from_i - to_i;

  always_comb begin
    for (int word = 0; word < 16; word++) wrapped[word] = 5'(word) < 5'(from_i) ? words_i[word+16] : words_i[word];
    for (int word = 0; word < 16; word++) coarse[word] = wrapped[{2'(word/4)+distance[3:2], 2'(word)}];
    for (int word = 0; word < 16; word++) begin
      unique case (distance[1:0])
        2'd0: line_o[word] = coarse[word];
        2'd1: line_o[word] = coarse[(word+1)%16];
        2'd2: line_o[word] = coarse[(word+2)%16];
        2'd3: line_o[word] = coarse[(word+3)%16];
      endcase
    end
  end
endmodule
