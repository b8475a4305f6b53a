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

  localparam int HpPorts = 4;
  localparam int WordBits = 128;
  localparam int LineWords = 4;
  // The processing system cuts any burst at 16 words, so there is no gain in longer ones.
  localparam int PieceLines = 4;
  // No AXI burst may cross 4 KiB.
  localparam int BoundaryBits = 12 - 6;
  localparam int PageLineBits = PageBits - 6;
  localparam int PhysicalBits = FrameBits + PageBits;
  // Pieces of reads that may be under way. The core's own limit, which covers 700 ns on `kv260`, comes first.
  localparam int ReadPieces = 48;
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
