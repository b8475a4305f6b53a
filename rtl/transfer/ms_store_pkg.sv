// What the two halves of the store unit exchange.
package ms_store_pkg;
  import ms_pkg::*;

  typedef enum logic [2:0] {
    // An empty instruction.
    PieceNothing,
    // One beat of a `store`.
    PieceWords,
    // A row's scale, for the first line of its tile.
    PieceScale,
    // A row's 32 codes, for every line of a block.
    PieceWideCodes,
    PieceNarrowCodes,
    PieceLevels
  } piece_kind_e;

  // One read of the scratchpad, and where its data goes.
  typedef struct packed {
    piece_kind_e  kind;
    logic         in_dram, ends_burst, ends_instruction;
    dram_line_t   line;
    burst_lines_t lines;
    // Words or codes that are wanted, up to 32. For a scale, which word it is.
    logic [5:0]   elements;
    logic [3:0]   tile_row;
  } piece_t;

  // One beat, without its data.
  typedef struct packed {
    piece_kind_e  kind;
    logic         in_dram, ends_burst, ends_piece, ends_instruction;
    // Of its burst, or on chip its own.
    dram_line_t   line;
    burst_lines_t lines;
  } beat_t;
endpackage
