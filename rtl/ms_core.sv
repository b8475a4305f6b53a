// The Millstream core. Wiring only; docs/rtl.md describes its ports.
module ms_core
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic                             clk_i,
  // Synchronous.
  input  logic                             rst_ni,

  // A start is taken when the core is not busy. The inputs below it must hold still until it is done.
  input  logic                             start_i,
  input  dram_line_t                       program_line_i,
  input  logic [31:0]                      program_length_i,
  input  logic [Arguments-1:0][63:0]       arguments_i,
  input  dram_size_t                       read_only_bytes_i,
  input  dram_size_t                       total_bytes_i,
  input  logic [31:0]                      first_profiled_i,
  output logic                             busy_o,
  output logic [3:0]                       fault_o,
  output logic [31:0]                      fault_index_o,

  // Between programs.
  input  assignment_t                      assignment_i,
  input  logic [6:0]                       counter_select_i,
  output counter_t                         counter_o,

  // The trace of the previous cycle: what was issued, what completed, and which unit wrote the scratchpad.
  output logic                             issued_o,
  output logic [Units-1:0]                 issued_to_o,
  output logic [31:0]                      issued_index_o,
  output logic [Units-1:0]                 complete_o,
  output logic [Units-1:0]                 written_by_o,
  output spad_line_t                       written_line_o,
  output line_strobes_t [M.port_lines-1:0] written_strobes_o,
  output line_t [M.port_lines-1:0]         written_data_o,

  output logic                             read_valid_o,
  input  logic                             read_ready_i,
  output dram_line_t                       read_line_o,
  output burst_lines_t                     read_lines_o,
  input  logic                             read_data_valid_i,
  input  logic [512*M.read_lines-1:0]      read_data_i,

  output logic                             write_valid_o,
  input  logic                             write_ready_i,
  output dram_line_t                       write_line_o,
  output burst_lines_t                     write_lines_o,
  output logic                             write_last_o,
  output logic [512*M.write_lines-1:0]     write_data_o,
  output logic [64*M.write_lines-1:0]      write_strobes_o,
  input  logic                             write_answered_i
);
  localparam int Ports = M.scratchpad_read_ports;
  localparam int VectorLines = greater(M.vector_lanes / WordsPerLine, 1);
  typedef line_t [M.port_lines-1:0] port_data_t;
  typedef line_strobes_t [M.port_lines-1:0] port_strobes_t;

  spad_access_t [Readers-1:0] spad_reads;
  spad_access_t [Writers-1:0] spad_writes;
  spad_port_t [Readers-1:0] spad_ports;
  port_data_t spad_data[Ports], spad_write_data[Writers];
  port_strobes_t spad_strobes[Writers];
  logic [Readers-1:0] read_grants;
  logic [Writers-1:0] write_grants;
  logic cleared, running, start, issue, unused_first_reader;

  assign busy_o = running || !cleared;
  assign start = start_i && !busy_o;
  assign unused_first_reader = ^spad_ports;

  ms_scratchpad #(.M(M)) u_scratchpad (
    .clk_i, .rst_ni, .cleared_o(cleared),
    .reads_i(spad_reads), .read_grants_o(read_grants), .read_ports_o(spad_ports), .read_data_o(spad_data),
    .writes_i(spad_writes), .write_strobes_i(spad_strobes), .write_data_i(spad_write_data), .write_grants_o(write_grants),
    .written_line_o, .written_strobes_o, .written_data_o
  );

  // What the port that each of the other readers had brings it.
  for (genvar reader = ReaderSteps; reader < ReaderVector; reader++) begin : g_reader
    localparam int Lines = reader == ReaderSteps ? 1 : reader == ReaderStore ? M.write_lines : M.fill_lines;
    line_t [Lines-1:0] data;
    assign data = spad_data[Ports == 1 ? '0 : index_bits(Ports)'(spad_ports[reader])][Lines-1:0];
  end

  read_request_t requests[PortClients];
  logic [PortClients-1:0] grants, beat_valid;
  read_beat_t beat;
  line_t [M.read_lines-1:0] beat_data;
  logic port_idle;

  ms_read_port #(.M(M)) u_read_port (
    .clk_i, .rst_ni, .requests_i(requests), .grants_o(grants),
    .beat_valid_o(beat_valid), .beat_o(beat), .beat_data_o(beat_data), .idle_o(port_idle),
    .read_valid_o, .read_ready_i, .read_line_o, .read_lines_o, .read_data_valid_i, .read_data_i
  );

  operation_t operation;
  semaphores_t thresholds, fetch_thresholds, completed;
  logic [Units-1:0] push, pop, valid, complete, full, busy;

  ms_sequencer #(.M(M)) u_sequencer (
    .clk_i, .rst_ni, .start_i(start), .program_line_i, .program_length_i, .arguments_i,
    .read_only_bytes_i, .total_bytes_i, .port_idle_i(port_idle), .busy_o(running), .fault_o, .fault_index_o,
    .request_o(requests[PortProgram]), .grant_i(grants[PortProgram]), .beat_valid_i(beat_valid[PortProgram]),
    .beat_two_lines_i(beat.two_lines), .beat_data_i(beat_data),
    .spad_read_o(spad_reads[ReaderSequencer]), .spad_data_i(spad_data[0][0]),
    .operation_o(operation), .issue_o(issue), .push_o(push), .thresholds_o(thresholds),
    .fetch_thresholds_o(fetch_thresholds), .complete_i(complete), .completed_o(completed), .full_o(full)
  );

  load_t issued_load, load;
  fetch_t issued_fetch, fetch;
  matrix_t issued_matrix, matrix;
  vector_t issued_vector, vector;
  store_t issued_store, store;
  logic fetch_valid, fetch_pop;

  ms_commands #(.M(M)) u_commands (
    .operation_i(operation), .load_o(issued_load), .fetch_o(issued_fetch), .matrix_o(issued_matrix),
    .vector_o(issued_vector), .store_o(issued_store)
  );

  ms_queue #(.Width($bits(load_t)), .Depth(M.sequencer_queue_instructions)) u_load_queue (
    .clk_i, .rst_ni, .completed_i(completed), .push_i(push[UnitLoad]), .thresholds_i(thresholds),
    .command_i(issued_load), .pop_i(pop[UnitLoad]), .valid_o(valid[UnitLoad]), .command_o(load)
  );
  ms_queue #(.Width($bits(fetch_t)), .Depth(M.sequencer_queue_instructions)) u_fetch_queue (
    .clk_i, .rst_ni, .completed_i(completed), .push_i(push[UnitMatrix]), .thresholds_i(fetch_thresholds),
    .command_i(issued_fetch), .pop_i(fetch_pop), .valid_o(fetch_valid), .command_o(fetch)
  );
  ms_queue #(.Width($bits(matrix_t)), .Depth(M.sequencer_queue_instructions)) u_matrix_queue (
    .clk_i, .rst_ni, .completed_i(completed), .push_i(push[UnitMatrix]), .thresholds_i(thresholds),
    .command_i(issued_matrix), .pop_i(pop[UnitMatrix]), .valid_o(valid[UnitMatrix]), .command_o(matrix)
  );
  ms_queue #(.Width($bits(vector_t)), .Depth(M.sequencer_queue_instructions)) u_vector_queue (
    .clk_i, .rst_ni, .completed_i(completed), .push_i(push[UnitVector]), .thresholds_i(thresholds),
    .command_i(issued_vector), .pop_i(pop[UnitVector]), .valid_o(valid[UnitVector]), .command_o(vector)
  );
  ms_queue #(.Width($bits(store_t)), .Depth(M.sequencer_queue_instructions)) u_store_queue (
    .clk_i, .rst_ni, .completed_i(completed), .push_i(push[UnitStore]), .thresholds_i(thresholds),
    .command_i(issued_store), .pop_i(pop[UnitStore]), .valid_o(valid[UnitStore]), .command_o(store)
  );

  line_strobes_t [1:0] load_strobes;
  logic unused_load_strobes;

  ms_load #(.M(M)) u_load (
    .clk_i, .rst_ni, .valid_i(valid[UnitLoad]), .command_i(load), .pop_o(pop[UnitLoad]),
    .complete_o(complete[UnitLoad]), .busy_o(busy[UnitLoad]),
    .request_o(requests[PortLoad]), .grant_i(grants[PortLoad]), .beat_valid_i(beat_valid[PortLoad]), .beat_i(beat),
    .write_o(spad_writes[WriterLoad]), .strobes_o(load_strobes)
  );
  assign spad_write_data[WriterLoad] = port_data_t'(beat_data);
  assign spad_strobes[WriterLoad] = port_strobes_t'(load_strobes);
  assign unused_load_strobes = ^load_strobes;

  line_t drained;
  line_strobes_t drained_strobes;
  logic multiplying, draining, stream_full, stream_wrapped, stream_fill, stream_read;

  ms_matrix #(.M(M)) u_matrix (
    .clk_i, .rst_ni, .fetch_valid_i(fetch_valid), .fetch_command_i(fetch), .fetch_pop_o(fetch_pop),
    .valid_i(valid[UnitMatrix]), .command_i(matrix), .pop_o(pop[UnitMatrix]), .complete_o(complete[UnitMatrix]),
    .request_o(requests[PortFetch]), .grant_i(grants[PortFetch]), .beat_valid_i(beat_valid[PortFetch]),
    .beat_i(beat), .beat_data_i(beat_data),
    .fetch_read_o(spad_reads[ReaderFetch]), .fetch_grant_i(read_grants[ReaderFetch]), .fetch_data_i(g_reader[ReaderFetch].data),
    .input_read_o(spad_reads[ReaderInputs]), .input_grant_i(read_grants[ReaderInputs]), .input_data_i(g_reader[ReaderInputs].data),
    .step_read_o(spad_reads[ReaderSteps]), .step_grant_i(read_grants[ReaderSteps]), .step_data_i(g_reader[ReaderSteps].data),
    .spad_write_o(spad_writes[WriterMatrix]), .spad_strobes_o(drained_strobes), .spad_data_o(drained),
    .spad_write_grant_i(write_grants[WriterMatrix]),
    .busy_o(busy[UnitMatrix]), .multiplying_o(multiplying), .draining_o(draining), .stream_full_o(stream_full),
    .stream_wrapped_o(stream_wrapped), .stream_fill_o(stream_fill), .stream_read_o(stream_read)
  );
  assign spad_write_data[WriterMatrix] = port_data_t'(drained);
  assign spad_strobes[WriterMatrix] = port_strobes_t'(drained_strobes);

  f32_t [WordsPerLine*VectorLines-1:0] vector_operands[Ports], vector_result;
  line_strobes_t [VectorLines-1:0] vector_strobes;
  logic vector_stepping, side_working;

  for (genvar port = 0; port < Ports; port++) begin : g_port
    assign vector_operands[port] = spad_data[port][VectorLines-1:0];
  end

  ms_vector #(.M(M)) u_vector (
    .clk_i, .rst_ni, .valid_i(valid[UnitVector]), .command_i(vector), .pop_o(pop[UnitVector]),
    .complete_o(complete[UnitVector]), .busy_o(busy[UnitVector]), .stepping_o(vector_stepping), .side_working_o(side_working),
    .spad_reads_o(spad_reads[ReaderVector+:3]), .spad_read_grants_i(read_grants[ReaderVector+:3]),
    .spad_ports_i(spad_ports[ReaderVector+:3]), .spad_data_i(vector_operands),
    .spad_write_o(spad_writes[WriterVector]), .spad_strobes_o(vector_strobes), .spad_data_o(vector_result),
    .spad_write_grant_i(write_grants[WriterVector])
  );
  assign spad_write_data[WriterVector] = port_data_t'(vector_result);
  assign spad_strobes[WriterVector] = port_strobes_t'(vector_strobes);

  line_strobes_t [M.write_lines-1:0] store_strobes;

  ms_store #(.M(M)) u_store (
    .clk_i, .rst_ni, .valid_i(valid[UnitStore]), .command_i(store), .pop_o(pop[UnitStore]),
    .complete_o(complete[UnitStore]), .busy_o(busy[UnitStore]),
    .spad_read_o(spad_reads[ReaderStore]), .spad_read_grant_i(read_grants[ReaderStore]), .spad_data_i(g_reader[ReaderStore].data),
    .spad_write_o(spad_writes[WriterStore]), .spad_write_grant_i(write_grants[WriterStore]),
    .data_o(write_data_o), .strobes_o(store_strobes),
    .write_valid_o, .write_ready_i, .write_line_o, .write_lines_o, .write_last_o, .write_answered_i
  );
  assign spad_write_data[WriterStore] = port_data_t'(write_data_o);
  assign spad_strobes[WriterStore] = port_strobes_t'(store_strobes);

  for (genvar pair = 0; pair < 32 * M.write_lines; pair++) begin : g_strobe
    assign write_strobes_o[2*pair+:2] = {2{store_strobes[pair/32][pair%32]}};
  end

  logic was_running_q, started_q;
  logic [Readers-1:0] read_grants_q;
  logic [2:0] vector_asks;

  always_ff @(posedge clk_i) begin
    {issued_o, issued_to_o, issued_index_o, complete_o} <= {issue, push, operation.index, complete};
    {was_running_q, started_q, read_grants_q} <= {running, start, read_grants};
    written_by_o[UnitLoad]   <= write_grants[WriterLoad];
    written_by_o[UnitMatrix] <= write_grants[WriterMatrix];
    written_by_o[UnitVector] <= write_grants[WriterVector];
    written_by_o[UnitStore]  <= write_grants[WriterStore];
  end

  for (genvar index = 0; index < 3; index++) begin : g_vector_ask
    assign vector_asks[index] = spad_reads[ReaderVector+index].valid;
  end

  counter_t operator_cycles;

  ms_profiler #(.M(M)) u_profiler (
    .clk_i, .rst_ni, .assignment_i, .first_profiled_i, .start_i(started_q), .running_i(was_running_q),
    .issued_to_i(issued_to_o), .index_i(issued_index_o), .complete_i(complete_o),
    .select_i(operator_t'(counter_select_i)), .cycles_o(operator_cycles)
  );

  // The order is that of `millstream_isa::Counters`.
  localparam int Events = 24, ScratchpadReads = 16;
  logic [Events-1:0] happened;
  logic [Events-1:0][2:0] events;

  assign happened = {
    issue, side_working, vector_stepping, draining, stream_read, stream_fill, write_grants != '0, 1'b0,
    write_valid_o && write_ready_i, beat_valid != '0, push != '0, stream_wrapped, stream_full, multiplying,
    vector_asks != '0 && read_grants[ReaderVector+:3] == '0, full, busy, running
  };

  always_comb begin
    for (int index = 0; index < Events; index++) events[index] = 3'(happened[index]);
    events[ScratchpadReads] = Ports == 1 ? 3'(read_grants_q != '0) : 3'($countones(read_grants_q));
  end

  ms_counters #(.Events(Events)) u_counters (
    .clk_i, .clear_i(start || !rst_ni), .events_i(events), .select_i(counter_select_i),
    .operator_cycles_i(operator_cycles), .count_o(counter_o)
  );
endmodule
