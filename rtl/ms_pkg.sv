// Sizes that follow from the machine, and the types that pass between units.
package ms_pkg;
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;

  function automatic int greater(int a, int b);
    return a > b ? a : b;
  endfunction

  localparam int Lanes = 32;
  localparam int ReadLines = MemoryReadBytesPerCycle / LineBytes;
  localparam int WriteLines = MemoryWriteBytesPerCycle / LineBytes;
  localparam int BurstLines = MemoryBurstBytes / LineBytes;
  localparam int SpadLineBits = $clog2(ScratchpadBytes / LineBytes);
  localparam int DramLineBits = SequencerAddressBits - 6;
  localparam int StreamLines = StreamBufferBytes / LineBytes;
  localparam int ReadSlots = StreamBufferReadBytesPerCycle / LineBytes;
  localparam int DotWidth = MatrixWeightsPerCycle / 16;
  // Cycles that the multipliers spend on a half-block of bytes.
  localparam int Phases = 16 / DotWidth;
  localparam int RowGroups = MatrixAccumulatorRows / MatrixRowsPerCycle;
  // Groups of rows whose sums may be on their way to the scratchpad: two tiles, or a pipeline's worth.
  localparam int FinishedGroups = greater(2 * RowGroups, 8);
  // Cycles from a scratchpad read's grant to its data.
  localparam int SpadLatency = 2;

  typedef logic [31:0] f32_t;
  typedef logic [511:0] line_t;
  // Two consecutive lines: the width of the scratchpad and of the vector unit.
  typedef logic [Lanes-1:0][31:0] group_t;
  typedef logic [Lanes-1:0] lane_mask_t;
  // One bit for each 16 bits of a group.
  typedef logic [2*Lanes-1:0] strobes_t;
  typedef logic [19:0] count_t;
  typedef logic [4:0] burst_lines_t;
  typedef logic [SpadLineBits-1:0] spad_line_t;
  typedef logic [SpadLineBits+3:0] spad_word_t;
  typedef logic [DramLineBits-1:0] dram_line_t;
  typedef logic [SequencerAddressBits:0] dram_size_t;
  typedef logic [greater($clog2(RowGroups), 1)-1:0] row_group_t;
  typedef logic [greater($clog2(MatrixRowsPerCycle), 1)-1:0] row_lane_t;
  typedef logic [greater($clog2(MatrixAccumulatorRows), 1)-1:0] batch_row_t;
  typedef logic [$clog2(StreamLines):0] stream_count_t;
  typedef logic [8:0] weight_t;
  // A signed factor, or a shift.
  typedef logic [9:0] scale_t;
  // What either multiplies by.
  typedef logic [MaxShift+1:0] factor_t;
  typedef logic [47:0] sum_t;

  // Counts of instructions wrap. The issue stage keeps those that are compared within half their range.
  localparam int SemaphoreBits = 20;
  typedef logic [SemaphoreBits-1:0] semaphore_t;
  typedef semaphore_t [Units-1:0] semaphores_t;

  // Clients of the scratchpad and of the read port, in order of priority.
  localparam int ReaderSequencer = 0, ReaderMatrix = 1, ReaderStore = 2, ReaderFetch = 3, ReaderVector = 4;
  localparam int Readers = 5;
  localparam int WriterLoad = 0, WriterMatrix = 1, WriterStore = 2, WriterVector = 3;
  localparam int Writers = 4;
  localparam int PortProgram = 0, PortLoad = 1, PortFetch = 2;
  localparam int PortClients = 3;

  typedef struct packed {
    logic       valid;
    spad_line_t line;
  } spad_read_t;

  typedef struct packed {
    logic       valid;
    spad_line_t line;
    strobes_t   strobes;
  } spad_write_t;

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
    fields_t                                    fields;
    logic [31:0]                                index;
    logic [3:0]                                 fault;
    logic                                       empty;
    logic [Slots-1:0][SequencerAddressBits-1:0] addresses;
    count_t                                     rows;
    count_t                                     cols;
    logic [31:0]                                extra;
    count_t                                     tiles;
    count_t                                     tile_lines;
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

  typedef struct packed {
    logic [1:0]  mode;
    spad_word_t  address;
    // In bytes, or the constant.
    logic [31:0] stride;
  } operand_t;

  typedef struct packed {
    logic           empty;
    logic [7:0]     opcode;
    logic [2:0]     choice;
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

  // One slice of a tile, for one group of rows.
  typedef struct packed {
    format_t    format;
    logic       transposed;
    // From 1 to 64.
    logic [6:0] inputs;
    logic       odd_slice, first_slice, last_slice, last_group;
    row_group_t group;
  } slice_t;

  // The settings of a row decoder's multiplexers. A trellis code's first half-block has the even places of its path.
  typedef enum logic [1:0] {LowOfPlane, LowOfPair, LowOfEvenPlace, LowOfOddPlace} low_source_e;
  typedef enum logic [1:0] {FromPlane, FromEvenBit, FromOddBit, FromFirstLevel} bit_source_e;
  typedef enum logic [1:0] {TopOfPair, TopOfFirstHalf, TopOfSecondHalf, TopOfFirstLevel} top_source_e;
  typedef enum logic [1:0] {CodeOfWords, CodeOfBytes, CodeOfEarlyLevels, CodeOfLateLevels} code_source_e;

  typedef struct packed {
    // For bits 1:0 of an index, and for its bits 4, 3 and 2.
    low_source_e       low;
    bit_source_e [4:2] bits;
    top_source_e       top;
    code_source_e      code;
    logic              is_signed;
    logic [5:2]        first_level;
  } decoding_t;

  // What the multiplier array does with the products of a half-block.
  typedef struct packed {
    logic       wide, shifts, starts_sum, ends_sum;
    row_group_t group;
  } accumulate_t;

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

  // One cycle's work for the vector lanes.
  typedef struct packed {
    logic       starts_row, ends_row, ends_step, writes;
    lane_mask_t columns;
    // The first lane of those that the special-function lanes take.
    logic [4:0] part;
    // Where an unaligned copy's words start in their lines.
    logic [3:0] src_word, dst_word;
    spad_line_t dst;
    lane_mask_t written;
  } step_t;

  typedef enum logic [1:0] {
    AdderSum,
    AdderMin,
    AdderMax,
    AdderSecond
  } adder_op_e;

  function automatic logic reached(semaphores_t completed, semaphores_t thresholds);
    reached = 1'b1;
    for (int unit = 0; unit < Units; unit++) begin
      if ($signed(semaphore_t'(completed[unit] - thresholds[unit])) < 0) reached = 1'b0;
    end
  endfunction

  // `count` divided by a power of two, rounded up.
  function automatic count_t pieces(count_t count, int shift);
    return count_t'((21'(count) + 21'((1 << shift) - 1)) >> shift);
  endfunction

  // The first `count` lanes, or all of them.
  function automatic lane_mask_t first_lanes(count_t count);
    return count >= count_t'(Lanes) ? '1 : ~(lane_mask_t'('1) << count[4:0]);
  endfunction

  function automatic strobes_t word_strobes(lane_mask_t words);
    for (int lane = 0; lane < Lanes; lane++) word_strobes[2*lane+:2] = {2{words[lane]}};
  endfunction

  // A place in the stream buffer, some lines on.
  function automatic stream_count_t stream_after(stream_count_t place, stream_count_t lines);
    stream_count_t sum;
    sum = place + lines;
    return sum >= stream_count_t'(StreamLines) ? sum - stream_count_t'(StreamLines) : sum;
  endfunction
endpackage
