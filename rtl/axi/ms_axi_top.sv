// The core for any design with AXI: one clock, AXI4-Lite registers, an interrupt, and one AXI4 master with a single ID.
// Wiring only. No output depends on an input within a cycle. The buses have AMBA's names, by which tools find them.
module ms_axi_top
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_registers_pkg::*;
  import ms_bridge_pkg::*;
#(
  parameter  machine_t               M           = DefaultMachine,
  // Of the master's addresses.
  parameter  int                     AddressBits = M.sequencer_address_bits,
  // Where the core's address 0 lies on the bus: a multiple of 4 KiB.
  parameter  logic [AddressBits-1:0] BaseAddress = '0,
  localparam int                     BusLines    = greater(M.read_lines, M.write_lines),
  localparam int                     DataBits    = 512 * BusLines
) (
  input  logic                       clk_i,
  // Synchronous, and held for 16 cycles.
  input  logic                       rst_ni,
  output logic                       interrupt_o,

  input  logic                       s_axi_awvalid,
  output logic                       s_axi_awready,
  input  logic [$bits(offset_t)-1:0] s_axi_awaddr,
  input  logic                       s_axi_wvalid,
  output logic                       s_axi_wready,
  input  logic [31:0]                s_axi_wdata,
  input  logic [3:0]                 s_axi_wstrb,
  output logic                       s_axi_bvalid,
  input  logic                       s_axi_bready,
  output logic [1:0]                 s_axi_bresp,
  input  logic                       s_axi_arvalid,
  output logic                       s_axi_arready,
  input  logic [$bits(offset_t)-1:0] s_axi_araddr,
  output logic                       s_axi_rvalid,
  input  logic                       s_axi_rready,
  output logic [31:0]                s_axi_rdata,
  output logic [1:0]                 s_axi_rresp,

  output logic                       m_axi_arvalid,
  input  logic                       m_axi_arready,
  output logic [AddressBits-1:0]     m_axi_araddr,
  output logic [7:0]                 m_axi_arlen,
  output logic [2:0]                 m_axi_arsize,
  output logic [1:0]                 m_axi_arburst,
  output logic [3:0]                 m_axi_arcache,
  output logic [2:0]                 m_axi_arprot,
  input  logic                       m_axi_rvalid,
  output logic                       m_axi_rready,
  input  logic [DataBits-1:0]        m_axi_rdata,
  input  logic [1:0]                 m_axi_rresp,
  input  logic                       m_axi_rlast,

  output logic                       m_axi_awvalid,
  input  logic                       m_axi_awready,
  output logic [AddressBits-1:0]     m_axi_awaddr,
  output logic [7:0]                 m_axi_awlen,
  output logic [2:0]                 m_axi_awsize,
  output logic [1:0]                 m_axi_awburst,
  output logic [3:0]                 m_axi_awcache,
  output logic [2:0]                 m_axi_awprot,
  output logic                       m_axi_wvalid,
  input  logic                       m_axi_wready,
  output logic [DataBits-1:0]        m_axi_wdata,
  output logic [DataBits/8-1:0]      m_axi_wstrb,
  output logic                       m_axi_wlast,
  input  logic                       m_axi_bvalid,
  output logic                       m_axi_bready,
  input  logic [1:0]                 m_axi_bresp
);
  localparam logic [1:0] Okay = 2'b00, Incrementing = 2'b01;
  // Normal memory, and not bufferable: a write is answered only when the host can see it.
  localparam logic [3:0] Cache = 4'b0010;
  // Unprivileged data that is not secure.
  localparam logic [2:0] Protection = 3'b010;

  if (BaseAddress[11:0] != '0 || AddressBits < M.sequencer_address_bits) begin : g_refusal
    $error("BaseAddress must be a multiple of 4 KiB, and AddressBits at least the machine's sequencer.address_bits");
  end

  assign {s_axi_bresp, s_axi_rresp} = {2{Okay}};
  assign {m_axi_arsize, m_axi_awsize} = {3'($clog2(LineBytes * M.read_lines)), 3'($clog2(LineBytes * M.write_lines))};
  assign {m_axi_arburst, m_axi_arcache, m_axi_arprot} = {Incrementing, Cache, Protection};
  assign {m_axi_awburst, m_axi_awcache, m_axi_awprot} = {Incrementing, Cache, Protection};
  assign {m_axi_rready, m_axi_bready} = '1;

  logic start, reset, busy, done, core_busy, core_rst_n, unused_bridge_rst_n, stop, stopped, failed;
  failure_t failure, bus_failure;
  page_write_t unused_page_write;
  arrangement_t unused_arrangement;
  assignment_t assignment;
  dram_line_t program_line;
  dram_size_t read_only_bytes, total_bytes;
  logic [Arguments-1:0][63:0] arguments;
  logic [31:0] program_length, first_profiled, fault_index;
  logic [3:0] fault;
  logic [6:0] counter_select;
  counter_t counter;

  ms_registers #(.LineBits(M.dram_line_bits), .Text(ms_machine_text_pkg::machine_text(M))) u_registers (
    .clk_i, .rst_ni, .interrupt_o,
    .aw_valid_i(s_axi_awvalid), .aw_ready_o(s_axi_awready), .aw_address_i(s_axi_awaddr),
    .w_valid_i(s_axi_wvalid), .w_ready_o(s_axi_wready), .w_data_i(s_axi_wdata), .w_strobes_i(s_axi_wstrb),
    .b_valid_o(s_axi_bvalid), .b_ready_i(s_axi_bready),
    .ar_valid_i(s_axi_arvalid), .ar_ready_o(s_axi_arready), .ar_address_i(s_axi_araddr),
    .r_valid_o(s_axi_rvalid), .r_ready_i(s_axi_rready), .r_data_o(s_axi_rdata),
    .start_o(start), .reset_o(reset), .program_line_o(program_line), .program_length_o(program_length),
    .arguments_o(arguments), .read_only_bytes_o(read_only_bytes), .total_bytes_o(total_bytes),
    .first_profiled_o(first_profiled), .assignment_o(assignment),
    .arrangement_o(unused_arrangement), .port_cycles_i('0),
    .page_write_o(unused_page_write), .busy_i(busy), .done_i(done), .fault_i(fault), .fault_index_i(fault_index),
    .failure_i(failure), .counter_select_o(counter_select), .counter_i(counter)
  );

  // The board's handshake between two clocks serves for one as well.
  ms_supervisor u_supervisor (
    .clk_i, .rst_ni, .start_i(start), .reset_i(reset), .busy_o(busy), .done_o(done), .failure_o(failure),
    .core_rst_no(core_rst_n), .core_busy_i(core_busy), .bridge_rst_no(unused_bridge_rst_n),
    .stop_o(stop), .stopped_i(stopped), .failed_i(failed), .failure_i(bus_failure)
  );

  logic read_valid, read_ready, read_data_valid, write_valid, write_ready, write_last, write_answered;
  dram_line_t read_line, write_line;
  burst_lines_t read_lines, write_lines;
  logic [512*M.read_lines-1:0] read_data;
  logic [512*M.write_lines-1:0] write_data;
  logic [64*M.write_lines-1:0] write_strobes;

  /* verilator lint_off PINCONNECTEMPTY */
  ms_core #(.M(M)) u_core (
    .clk_i, .rst_ni(core_rst_n), .start_i(start), .program_line_i(program_line), .program_length_i(program_length),
    .arguments_i(arguments), .read_only_bytes_i(read_only_bytes), .total_bytes_i(total_bytes), .busy_o(core_busy),
    .first_profiled_i(first_profiled), .assignment_i(assignment),
    .fault_o(fault), .fault_index_o(fault_index), .counter_select_i(counter_select), .counter_o(counter),
    .issued_o(), .issued_to_o(), .issued_index_o(), .complete_o(),
    .written_by_o(), .written_line_o(), .written_strobes_o(), .written_data_o(),
    .read_valid_o(read_valid), .read_ready_i(read_ready), .read_line_o(read_line), .read_lines_o(read_lines),
    .read_data_valid_i(read_data_valid), .read_data_i(read_data),
    .write_valid_o(write_valid), .write_ready_i(write_ready), .write_line_o(write_line), .write_lines_o(write_lines),
    .write_last_o(write_last), .write_data_o(write_data), .write_strobes_o(write_strobes),
    .write_answered_i(write_answered)
  );
  /* verilator lint_on PINCONNECTEMPTY */

  logic running, halt, reads_quiet, writes_quiet;
  logic [1:0] read_error, write_error;

  assign running = rst_ni && !stopped;

  // The master is its port 0.
  ms_halt u_halt (
    .clk_i, .rst_ni, .stop_i(stop), .stopped_o(stopped), .failed_o(failed), .failure_o(bus_failure), .halt_o(halt),
    .quiet_i(reads_quiet && writes_quiet),
    .read_errors_i((2 * HpPorts)'(read_error)), .read_unmapped_i(1'b0), .read_line_i('0),
    .write_errors_i((2 * HpPorts)'(write_error)), .write_unmapped_i(1'b0), .write_line_i('0)
  );

  ms_axi_reader #(.M(M), .BusLines(BusLines), .AddressBits(AddressBits), .BaseAddress(BaseAddress)) u_reader (
    .clk_i, .rst_ni(running), .halt_i(halt), .quiet_o(reads_quiet), .error_o(read_error),
    .read_valid_i(read_valid), .read_ready_o(read_ready), .read_line_i(read_line), .read_lines_i(read_lines),
    .read_data_valid_o(read_data_valid), .read_data_o(read_data),
    .ar_valid_o(m_axi_arvalid), .ar_ready_i(m_axi_arready), .ar_address_o(m_axi_araddr), .ar_length_o(m_axi_arlen),
    .r_valid_i(m_axi_rvalid), .r_data_i(m_axi_rdata), .r_response_i(m_axi_rresp), .r_last_i(m_axi_rlast)
  );

  ms_axi_writer #(.M(M), .BusLines(BusLines), .AddressBits(AddressBits), .BaseAddress(BaseAddress)) u_writer (
    .clk_i, .rst_ni(running), .halt_i(halt), .quiet_o(writes_quiet), .error_o(write_error),
    .write_valid_i(write_valid), .write_ready_o(write_ready), .write_line_i(write_line), .write_lines_i(write_lines),
    .write_last_i(write_last), .write_data_i(write_data), .write_strobes_i(write_strobes),
    .write_answered_o(write_answered),
    .aw_valid_o(m_axi_awvalid), .aw_ready_i(m_axi_awready), .aw_address_o(m_axi_awaddr), .aw_length_o(m_axi_awlen),
    .w_valid_o(m_axi_wvalid), .w_ready_i(m_axi_wready), .w_data_o(m_axi_wdata), .w_strobes_o(m_axi_wstrb),
    .w_last_o(m_axi_wlast), .b_valid_i(m_axi_bvalid), .b_response_i(m_axi_bresp)
  );

`ifndef SYNTHESIS
  ms_port_rules #(
    .AddressBits(AddressBits), .DataBits(DataBits), .ReadBytes(LineBytes * M.read_lines),
    .WriteBytes(LineBytes * M.write_lines), .Bursts(2 * M.memory_bursts_in_flight + 8)
  ) u_rules (
    .clk_i, .rst_ni, .stopped_i(stopped),
    .ar_valid_i(m_axi_arvalid), .ar_ready_i(m_axi_arready), .ar_address_i(m_axi_araddr), .ar_length_i(m_axi_arlen),
    .r_valid_i(m_axi_rvalid), .r_last_i(m_axi_rlast),
    .aw_valid_i(m_axi_awvalid), .aw_ready_i(m_axi_awready), .aw_address_i(m_axi_awaddr), .aw_length_i(m_axi_awlen),
    .w_valid_i(m_axi_wvalid), .w_ready_i(m_axi_wready), .w_data_i(m_axi_wdata), .w_strobes_i(m_axi_wstrb),
    .w_last_i(m_axi_wlast), .b_valid_i(m_axi_bvalid)
  );
`endif
endmodule
