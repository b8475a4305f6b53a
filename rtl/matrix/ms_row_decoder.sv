// Gives one dot its 16 weights. In each phase of a half-block they are those of another output.
//
// There may be 256 copies of each code's logic, so every function in it is cut to the six inputs of one LUT.
module ms_row_decoder
  import ms_isa_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
(
  input  logic           clk_i,
  input  logic           enable_i,
  input  decoding_t      decoding_i,
  // The bytes are the low ones of `w16`.
  input  logic           unsigned_i,
  input  codes_t         codes_i,
  output weight_t [15:0] weights_o
);
  logic [2:0][1:0][15:0] words;
  logic [34:0] path;

  assign words = codes_i.words;
  assign path = {words[0], codes_i.start};

  function automatic logic [5:0] index_of(int col);
    logic [4:0] plane, window;
    logic [4:2][1:0] pairs;
    logic parity;
    plane = 5'(words[col/8][col%2][4*(col/2%4)+:4]);
    window = path[16*(col%2)+col/2*2+:5];
    pairs = {words[2][col%2][col/2*2+:2], {2{words[1][col%2][col/2*2+:2]}}};
    parity = decoding_i.low[0] ? window[4] ^ window[2] ^ window[1] : window[3] ^ window[1] ^ window[0];
    unique case (decoding_i.low)
      LowOfPlane:     index_of[1:0] = plane[1:0];
      LowOfPair:      index_of[1:0] = window[4:3];
      LowOfEvenPlace: index_of[1:0] = {parity, window[2]};
      LowOfOddPlace:  index_of[1:0] = {parity, window[3]};
    endcase
    for (int at = 2; at <= 4; at++) begin
      unique case (decoding_i.bits[at])
        FromPlane:      index_of[at] = plane[at];
        FromEvenBit:    index_of[at] = pairs[at][0];
        FromOddBit:     index_of[at] = pairs[at][1];
        FromFirstLevel: index_of[at] = decoding_i.first_level[at];
      endcase
    end
    index_of[5] = decoding_i.first_level[5];
  endfunction

  // The levels from 64 on, or a signed code. A code's top bit takes the input that would choose among those levels.
  function automatic logic [7:0] late_level(int col, logic [3:0] nibble);
    logic [1:0] top;
    unique case (decoding_i.top)
      TopOfPair:       top = words[2][col%2][col/2*2+:2];
      TopOfFirstHalf:  top = {2{words[2][col%2][col/2]}};
      TopOfSecondHalf: top = {2{words[2][col%2][8+col/2]}};
      TopOfFirstLevel: top = {2{decoding_i.first_level[4]}};
    endcase
    if (decoding_i.is_signed) return {{2{top[1]}}, top, nibble};
    return {Levels[{2'b10, top[1], nibble}][7:5], Levels[{2'b10, top[0], nibble}][4:0]};
  endfunction

  function automatic logic [7:0] code(int col);
    logic [5:0] index;
    index = index_of(col);
    unique case (decoding_i.code)
      CodeOfRow:         return codes_i.row[col];
      CodeOfColumn:      return codes_i.column[col];
      CodeOfEarlyLevels: return Levels[{1'b0, index}];
      CodeOfLateLevels:  return late_level(col, index[3:0]);
    endcase
  endfunction

  function automatic weight_t extended(logic [7:0] byte_code);
    return {byte_code[7] && !unsigned_i, byte_code};
  endfunction

  always_ff @(posedge clk_i) if (enable_i) for (int col = 0; col < 16; col++) weights_o[col] <= extended(code(col));
endmodule
