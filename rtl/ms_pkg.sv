// The types that pass between units. Addresses have the widths of the largest machine, and `cut_line` and `cut_dram` trim
// them to a machine's own, so that synthesis drops the rest.
package ms_pkg;
  import ms_isa_pkg::*;

  function automatic int greater(int a, int b);
    return a > b ? a : b;
  endfunction

  function automatic int lesser(int a, int b);
    return a < b ? a : b;
  endfunction

  function automatic int index_bits(int entries);
    return greater($clog2(entries), 1);
  endfunction

  // The ISA's group, whatever the number of lanes.
  localparam int Group = 32;
  localparam int WordsPerLine = 16;

  typedef logic [31:0] f32_t;
  typedef logic [511:0] line_t;
  // One bit for each 16 bits of a line.
  typedef logic [31:0] line_strobes_t;
  typedef logic [19:0] count_t;
  typedef logic [4:0] burst_lines_t;
  typedef logic [19:0] spad_line_t;
  typedef logic [23:0] spad_word_t;
  typedef logic [1:0] spad_port_t;
  typedef logic [41:0] dram_line_t;
  typedef logic [47:0] address_t;
  typedef logic [48:0] dram_size_t;
  typedef logic [9:0] batch_row_t;
  typedef logic [1:0] row_lane_t;
  typedef logic [8:0] weight_t;
  // What a sum of products is multiplied by: a signed scale, or a power of two.
  typedef logic [MaxShift+1:0] factor_t;
  typedef logic [47:0] sum_t;
  typedef logic [47:0] counter_t;
  typedef logic [$clog2(ms_machine_pkg::Operators)-1:0] operator_t;

  function automatic spad_line_t cut_line(spad_line_t line, int bits);
    return line & ~(spad_line_t'('1) << bits);
  endfunction

  function automatic dram_line_t cut_dram(dram_line_t line, int bits);
    return line & ~(dram_line_t'('1) << bits);
  endfunction

  // Counts of instructions wrap. The issue stage keeps those that are compared within half their range.
  localparam int SemaphoreBits = 20;
  typedef logic [SemaphoreBits-1:0] semaphore_t;
  typedef semaphore_t [Units-1:0] semaphores_t;

  // Clients of the scratchpad and of the read port, in order of priority. The vector unit is three readers.
  localparam int ReaderSequencer = 0, ReaderSteps = 1, ReaderInputs = 2, ReaderStore = 3, ReaderFetch = 4;
  localparam int ReaderVector = 5, Readers = 8;
  localparam int WriterLoad = 0, WriterMatrix = 1, WriterStore = 2, WriterVector = 3;
  localparam int Writers = 4;
  localparam int PortProgram = 0, PortLoad = 1, PortFetch = 2;
  localparam int PortClients = 3;

  typedef struct packed {
    logic       valid;
    spad_line_t line;
  } spad_access_t;

  // Assigns one instruction of the profiled window to an operator.
  typedef struct packed {
    logic                                                    valid;
    logic [$clog2(ms_machine_pkg::ProfiledInstructions)-1:0] instruction;
    operator_t                                               owner;
  } assignment_t;

  // What a client of the read port wants back with a burst's data.
  typedef struct packed {
    spad_line_t dst;
    // Words wanted of the burst's last line; 0 for all.
    logic [3:0] tail_words;
    logic       ends_instruction;
    format_t    format;
    logic       transposed;
    logic       starts_run;
  } read_tag_t;

  typedef struct packed {
    logic         valid;
    dram_line_t   line;
    burst_lines_t lines;
    read_tag_t    tag;
  } read_request_t;

  typedef struct packed {
    // Lines of the burst that came before this beat.
    burst_lines_t offset;
    logic         two_lines;
    logic         last;
    read_tag_t    tag;
  } read_beat_t;

  // The decoder puts every instruction's memory operands in the same four slots: the scratchpad
  // destination, then three sources. The last slot also takes whatever may lie in DRAM.
  localparam int Slots = 4;
  typedef enum logic [1:0] {
    AlignWord,
    AlignLine,
    AlignGroup
  } alignment_e;

  typedef struct packed {
    // An unused slot is a constant.
    logic [1:0]  mode;
    logic        halves;
    alignment_e  alignment;
    logic [31:0] stride;
  } slot_t;

  // The part of an instruction that no register changes.
  typedef struct packed {
    logic [7:0]        opcode;
    waits_t            waits;
    waits_t            fetch_waits;
    // The function.
    logic [2:0]        choice;
    format_t           format;
    logic              transposed;
    logic              in_dram;
    register_t         reg_id;
    // `most`, `length`, `width`, `count` or `capacity`.
    logic [31:0]       number;
    logic [31:0]       band_rows;
    slot_t [Slots-1:0] slots;
  } fields_t;

  // Terms are the slots' addresses, then these. The extra one is `inputs`, `first` or `last`.
  localparam int TermRows = 4, TermCols = 5, TermExtra = 6;
  localparam int Terms = 7;

  typedef struct packed {
    fields_t              fields;
    logic [31:0]          index;
    // A bit for the unit that runs it; none for the sequencer.
    logic [Units-1:0]     units;
    logic [3:0]           fault;
    logic                 empty;
    address_t [Slots-1:0] addresses;
    count_t               rows;
    count_t               cols;
    logic [31:0]          extra;
    count_t               tiles;
    count_t               tile_lines;
    // From a packed matrix's start to the tile that holds row `first`.
    dram_line_t           first_tile;
  } operation_t;

  typedef struct packed {
    logic       empty;
    spad_line_t dst, dst_stride;
    dram_line_t src, src_stride;
    count_t     rows, cols;
  } load_t;

  // For each batch of rows, `passes` walks over `runs` runs of lines.
  typedef struct packed {
    logic       empty;
    format_t    format;
    logic       transposed, in_dram;
    dram_line_t address, stride;
    count_t     rows, passes, runs, run_lines;
  } fetch_t;

  typedef struct packed {
    logic       empty;
    format_t    format;
    logic       transposed;
    spad_line_t dst, dst_stride, src, src_stride;
    spad_word_t step, step_stride;
    count_t     rows, inputs, outputs;
  } matrix_t;

  typedef enum logic [1:0] {
    AdderSum,
    AdderMin,
    AdderMax,
    // The second operand's bits, unchanged.
    AdderSecond
  } adder_op_e;

  // What a vector instruction has the lanes and the side unit do.
  typedef struct packed {
    adder_op_e  op;
    logic       negates, quantizes, narrows, widens, magnitude, masks, lists;
    // These three end in the side unit.
    logic       reduces, ranks, special;
    logic [2:0] choice;
  } vector_work_t;

  typedef enum logic [2:0] {
    OperandConstant,
    // A word for each row, read once for all the rows whose words lie together.
    OperandColumn,
    // The same, read at every step.
    OperandRereadColumn,
    // A word for each step.
    OperandWords,
    OperandRows,
    // One row for all, which stays in the operand's buffer.
    OperandBroadcast
  } operand_mode_e;

  typedef struct packed {
    operand_mode_e mode;
    // The first operand that equals it, whose reads serve both.
    logic [1:0]    leader;
    spad_word_t    address;
    // In bytes, or the constant.
    logic [31:0]   stride;
  } operand_t;

  typedef struct packed {
    logic           empty;
    vector_work_t   work;
    // The columns from one step of a row to its next.
    logic [7:0]     turn_cols;
    spad_word_t     dst, dst_stride;
    operand_t [2:0] operands;
    count_t         rows, cols;
    logic [31:0]    number, band_rows, band_last;
  } vector_t;

  typedef struct packed {
    logic       empty, packs, in_dram;
    format_t    format;
    dram_line_t dst, dst_stride;
    spad_line_t src, src_stride;
    spad_word_t scale, scale_stride;
    count_t     rows, cols, first, last_slot;
    // Where the tile that holds slot `first` starts.
    dram_line_t first_tile;
  } store_t;

  // `count` divided by a power of two, rounded up.
  function automatic count_t pieces(count_t count, int shift);
    return count_t'((21'(count) + 21'((1 << shift) - 1)) >> shift);
  endfunction
endpackage
