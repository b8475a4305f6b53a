// The board top's registers, generated from crates/drivers/src/kv260/registers.rs by `cargo xtask bless`.
package ms_registers_pkg;
  // Bits of a register's offset.
  localparam int OffsetBits = 14;
  // Bits of an address within a page.
  localparam int PageBits = 21;
  // Bits of a frame's number. With those they reach the upper DDR, which starts at 32 GiB.
  localparam int FrameBits = 15;
  // Entries in the page table.
  localparam int Pages = 2048;
  // Words of the machine's text, which spaces fill up.
  localparam int MachineWords = 256;

  typedef logic [OffsetBits-1:0] offset_t;

  // Reads as "MILL".
  localparam offset_t RegisterIdentity = 'h0;
  // The version of this layout.
  localparam offset_t RegisterLayoutVersion = 'h4;
  // The version of the instruction set.
  localparam offset_t RegisterIsaVersion = 'h8;
  // Takes a command.
  localparam offset_t RegisterCommand = 'hc;
  // Busy, and done.
  localparam offset_t RegisterStatus = 'h10;
  // While this is 1, the interrupt follows the status's done bit.
  localparam offset_t RegisterInterruptEnable = 'h14;
  // The last program's fault code, or 0.
  localparam offset_t RegisterFault = 'h18;
  // The index of the instruction at fault.
  localparam offset_t RegisterFaultIndex = 'h1c;
  // Why the bridge stopped the last program, or 0. Its bytes are the code, the port and the port's response.
  localparam offset_t RegisterError = 'h20;
  // The line of DRAM that was unmapped.
  localparam offset_t RegisterErrorLine = 'h24;
  // The line of DRAM at which the program starts.
  localparam offset_t RegisterProgramLine = 'h28;
  // Its length in instructions.
  localparam offset_t RegisterProgramLength = 'h2c;
  // The length of the image, in 64 bits.
  localparam offset_t RegisterReadOnlyBytes = 'h30;
  // The length of all DRAM, in 64 bits.
  localparam offset_t RegisterTotalBytes = 'h38;
  // The 8 arguments, of 64 bits each.
  localparam offset_t RegisterArguments = 'h40;
  // The first instruction of the window whose cycles are counted by operator.
  localparam offset_t RegisterFirstProfiled = 'h80;
  // Assigns an instruction to the operator in its low byte. The higher bytes give its place in that window.
  localparam offset_t RegisterAssignment = 'h84;
  // Which ports the bridge uses, and how it deals bursts to them. A reset command leaves it.
  localparam offset_t RegisterArrangement = 'h88;
  // Cycles of the ports' clock in which the core was busy. This and the next two wrap, and are read between programs.
  localparam offset_t RegisterPortRunning = 'h90;
  // Those in which a read was unanswered.
  localparam offset_t RegisterPortReading = 'h94;
  // Those in which a write was.
  localparam offset_t RegisterPortWriting = 'h98;
  // The machine's parameters, as text of the form KEY=VALUE. A word has its first character highest.
  localparam offset_t RegisterMachine = 'h400;
  // The last program's 128 counters, of 64 bits each. The operators' cycles are the upper 64.
  localparam offset_t RegisterCounters = 'h800;
  // The page table: each page's frame, and whether it is mapped.
  localparam offset_t RegisterPages = 'h2000;

  // "MILL".
  localparam logic [31:0] Identity = 32'h4d494c4c;
  // Changes whenever a register does.
  localparam logic [31:0] LayoutVersion = 32'h2;
  // Runs the program, unless the board is busy.
  localparam logic [31:0] CommandStart = 32'h1;
  // Abandons any program, lets the bursts under way end, and resets the core. The page table stays.
  localparam logic [31:0] CommandReset = 32'h2;
  // A program or a reset is under way.
  localparam logic [31:0] StatusBusy = 32'h1;
  // The last command has been carried out.
  localparam logic [31:0] StatusDone = 32'h2;
  // Each port reads its own quarter of every row of DRAM.
  localparam logic [31:0] ArrangementDealRows = 32'h1;
  // HPC0 takes HP1's place.
  localparam logic [31:0] ArrangementUseHpc = 32'h2;
  // Is set beside the frame of a page that is mapped.
  localparam logic [31:0] PageMapped = 32'h80000000;

  // A port refused a read.
  localparam logic [2:0] ErrorBusRead = 3'd1;
  // A port refused a write.
  localparam logic [2:0] ErrorBusWrite = 3'd2;
  // The core read a page that is not mapped.
  localparam logic [2:0] ErrorUnmappedRead = 3'd3;
  // The core wrote one.
  localparam logic [2:0] ErrorUnmappedWrite = 3'd4;

  localparam logic [MachineWords-1:0][31:0] MachineText = {
    "sequencer.queue_instructions=64 ",
    "sequencer.loop_buffer_instructions=256 ",
    "sequencer.address_bits=32 ",
    "matrix.weights_per_cycle=256 ",
    "matrix.rows_per_cycle=2 ",
    "matrix.accumulator_rows=64 ",
    "matrix.output_lanes=4 ",
    "vector.lanes=32 ",
    "vector.special_lanes=4 ",
    "scratchpad.bytes=1048576 ",
    "scratchpad.read_ports=1 ",
    "stream_buffer.bytes=1048576 ",
    "stream_buffer.read_bytes_per_cycle=256 ",
    "memory.read_bytes_per_cycle=128 ",
    "memory.write_bytes_per_cycle=128 ",
    "memory.burst_bytes=256 ",
    "memory.bursts_in_flight=32 ",
    {555{" "}}
  };
endpackage
