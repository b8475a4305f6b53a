// What the parts of the vector unit exchange. A step carries all that it needs, so that instructions overlap.
package ms_vector_pkg;
  import ms_pkg::*;

  // One cycle's work for the lanes.
  typedef struct packed {
    vector_work_t work;
    // A turn is a step or a few for each of the rows that are interleaved, at the same columns.
    logic         first_turn, last_turn;
    // `topk` passes over a row once for each mark, and marks it in the last pass.
    logic         first_pass, last_pass;
    // It has a result, and that goes to the scratchpad.
    logic         yields, writes;
    // The step of `find` that writes the count.
    logic         closes;
    logic         ends_instruction;
    // Where its partial results wait, and which part of their group they are.
    logic [4:0]   slot;
    logic [1:0]   part;
    // The lanes that have a column.
    logic [7:0]   cols;
    spad_word_t   dst;
    count_t       marks;
  } step_t;

  // Where an operand's value comes from in a step.
  typedef struct packed {
    logic       is_row, is_word;
    // The row is in the buffer, or goes there.
    logic       buffered, keeps;
    logic [6:0] entry;
    logic [3:0] word;
    f32_t       constant;
  } operand_step_t;

  // The columns from the start of a step's line that `mask` keeps: from the first up to the second.
  typedef logic [1:0][7:0] band_t;

  // What the side unit knows of a step.
  typedef struct packed {
    // It must wait until the side unit is empty.
    logic       waits;
    logic       reduces, ranks;
    logic [2:0] choice;
    logic       first_pass, last_pass, ends_pass;
    logic [1:0] part;
    logic [5:0] cols;
    count_t     marks;
  } side_step_t;
endpackage
