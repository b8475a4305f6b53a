// The sizes of a Zynq UltraScale+'s memory ports, and the types that pass through the bridge.
package ms_bridge_pkg;
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_registers_pkg::*;

  // A board holds the package's own machine, since its registers describe that one.
  localparam int ReadLines = DefaultMachine.read_lines;
  localparam int WriteLines = DefaultMachine.write_lines;
  localparam int DramLineBits = DefaultMachine.dram_line_bits;
  typedef logic [DramLineBits-1:0] board_line_t;

  // The ports in use at a time. The last of all the ports is HPC0, which can take HP1's place.
  localparam int HpPorts = 4;
  localparam int AllPorts = HpPorts + 1;
  localparam int WordBits = 128;
  localparam int LineWords = 4;
  // The processing system cuts any burst at 16 words, so there is no gain in longer ones.
  localparam int PieceLines = 4;
  // No AXI burst may cross 4 KiB.
  localparam int BoundaryBits = 12 - 6;
  localparam int PageLineBits = PageBits - 6;
  localparam int PhysicalBits = FrameBits + PageBits;
  // Pieces of reads that may be under way. With rows dealt, most of the core's 32 bursts are two.
  localparam int ReadPieces = 64;
  // What a queue that says it has room still takes, from the pipeline before it.
  localparam int Slack = 8;

  typedef logic [$clog2(HpPorts)-1:0] hp_port_t;
  typedef logic [WordBits-1:0] word_t;
  typedef logic [$clog2(PieceLines):0] piece_lines_t;
  typedef logic [PhysicalBits-1:0] physical_t;
  typedef logic [PhysicalBits-7:0] physical_line_t;

  typedef struct packed {
    logic                        valid;
    logic [$clog2(Pages)-1:0]    page;
    logic                        mapped;
    logic [FrameBits-1:0]        frame;
  } page_write_t;

  // crates/isa/src/machine/zynq.rs describes these.
  typedef struct packed {logic use_hpc, deal_rows;} arrangement_t;

  // Cycles of the ports' clock: while the core runs, while a read is unanswered, and while a write is. They wrap.
  typedef struct packed {logic [31:0] running, reading, writing;} port_cycles_t;

  // What the bridge drives of a port, and what the port does.
  typedef struct packed {
    logic        ar_valid, aw_valid, w_valid, w_last;
    physical_t   ar_address, aw_address;
    logic [7:0]  ar_length, aw_length;
    word_t       w_data;
    logic [15:0] w_strobes;
  } offer_t;

  typedef struct packed {
    logic       ar_ready, r_valid, r_last, aw_ready, w_ready, b_valid;
    word_t      r_data;
    logic [1:0] r_response, b_response;
  } answer_t;

  // One AXI burst.
  typedef struct packed {
    physical_line_t line;
    piece_lines_t   lines;
  } piece_t;

  typedef struct packed {
    logic [63:0] strobes;
    line_t       data;
  } strobed_line_t;

  typedef struct packed {
    board_line_t                     line;
    logic                           two_lines, ends_burst;
    strobed_line_t [WriteLines-1:0] lines;
  } write_beat_t;

  // Why the bridge stopped the core. A code of zero means that it did not.
  typedef struct packed {
    logic [2:0] code;
    hp_port_t   port;
    logic [1:0] response;
    // Of an unmapped access.
    board_line_t line;
  } failure_t;

  // AxLEN
  function automatic logic [7:0] axi_length(piece_lines_t lines);
    return {4'd0, 2'(lines - 1'b1), 2'b11};
  endfunction
endpackage
