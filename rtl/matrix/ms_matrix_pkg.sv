// What the parts of the matrix unit exchange.
package ms_matrix_pkg;
  import ms_isa_pkg::*;
  import ms_pkg::*;

  // The products that one chain of multipliers adds up, of a dot's 16.
  localparam int Cascade = 8;

  // How much later than its chain's first product this one is multiplied.
  function automatic int skew(int product);
    return greater(product % Cascade - 1, 0);
  endfunction

  // One slice of a tile, for one group of rows.
  typedef struct packed {
    format_t    format;
    logic       transposed;
    // From 1 to 64.
    logic [6:0] inputs;
    logic [1:0] last_half;
    logic       odd_slice, first_slice, last_slice, last_group;
    batch_row_t group;
  } slice_t;

  // A read of the stream buffer. Lines are counted from the oldest.
  typedef struct packed {
    logic            valid;
    // Each slot's line lies less than four beyond the first.
    logic [4:0]      first;
    logic [3:0][1:0] offsets;
    // Which of its half-block's lines the first slot has.
    logic [2:0]      line;
  } stream_read_t;

  // What leaves the stream buffer.
  typedef struct packed {
    logic [2:0] blocks;
    logic [5:0] lines;
    logic       group_scales;
  } freed_t;

  // What becomes of a half-block once its lines are gathered.
  typedef struct packed {
    format_t    format;
    logic       transposed, second_half, starts_sum, ends_sum, ends_scales;
    // Which quarter of the line of group scales is its block's.
    logic [1:0] block;
    batch_row_t group;
  } half_block_t;

  // The settings of a row decoder's multiplexers. A trellis code's first half-block has the even places of its path.
  typedef enum logic [1:0] {LowOfPlane, LowOfPair, LowOfEvenPlace, LowOfOddPlace} low_source_e;
  typedef enum logic [1:0] {FromPlane, FromEvenBit, FromOddBit, FromFirstLevel} bit_source_e;
  typedef enum logic [1:0] {TopOfPair, TopOfFirstHalf, TopOfSecondHalf, TopOfFirstLevel} top_source_e;
  typedef enum logic [1:0] {CodeOfRow, CodeOfColumn, CodeOfEarlyLevels, CodeOfLateLevels} code_source_e;

  typedef struct packed {
    // For bits 1:0 of an index, and for its bits 4, 3 and 2.
    low_source_e       low;
    bit_source_e [4:2] bits;
    top_source_e       top;
    code_source_e      code;
    logic              is_signed;
    logic [5:2]        first_level;
  } decoding_t;

  // All that the weights of one output may come from.
  typedef struct packed {
    // Its two words of each line, for the formats that are laid out in words.
    logic [2:0][1:0][15:0] words;
    // The low bits of its group scale, which a trellis code's path starts from.
    logic [2:0]            start;
    // The stored row of bytes with its number, and the stored column.
    logic [15:0][7:0]      row, column;
  } codes_t;

  // One row of a finished tile.
  typedef struct packed {
    logic       empty, transposed, first_tile, ends_group, ends_tile, ends_instruction;
    row_lane_t  lane;
    batch_row_t row;
    // From 1 to 16.
    logic [4:0] outputs;
    spad_line_t dst;
    spad_word_t step;
  } tile_row_t;
endpackage
