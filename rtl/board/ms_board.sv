// The core on a Zynq UltraScale+: its registers, and its bridge to the memory's ports. Wiring only; docs/board.md has
// the rest. No output depends on an input within a cycle.
module ms_board
  import ms_isa_pkg::*;
  import ms_pkg::*;
  import ms_registers_pkg::*;
  import ms_bridge_pkg::*;
(
  // The core and the registers. The two resets are synchronous, and overlap for 16 cycles of the slower clock.
  input  logic                     clk_i,
  input  logic                     rst_ni,
  output logic                     interrupt_o,

  input  logic                     lite_aw_valid_i,
  output logic                     lite_aw_ready_o,
  input  offset_t                  lite_aw_address_i,
  input  logic                     lite_w_valid_i,
  output logic                     lite_w_ready_o,
  input  logic [31:0]              lite_w_data_i,
  input  logic [ 3:0]              lite_w_strobes_i,
  output logic                     lite_b_valid_o,
  input  logic                     lite_b_ready_i,
  input  logic                     lite_ar_valid_i,
  output logic                     lite_ar_ready_o,
  input  offset_t                  lite_ar_address_i,
  output logic                     lite_r_valid_o,
  input  logic                     lite_r_ready_i,
  output logic [31:0]              lite_r_data_o,

  // HP0 to HP3, and HPC0. Every burst is INCR, of 128-bit beats, with ID 0. RREADY and BREADY are always high.
  input  logic                     hp_clk_i,
  input  logic                     hp_rst_ni,

  output logic [AllPorts-1:0]      ar_valid_o,
  input  logic [AllPorts-1:0]      ar_ready_i,
  output physical_t [AllPorts-1:0] ar_address_o,
  output logic [AllPorts-1:0][7:0] ar_length_o,
  input  logic [AllPorts-1:0]      r_valid_i,
  input  word_t [AllPorts-1:0]     r_data_i,
  input  logic [AllPorts-1:0][1:0] r_response_i,
  input  logic [AllPorts-1:0]      r_last_i,

  output logic [AllPorts-1:0]      aw_valid_o,
  input  logic [AllPorts-1:0]      aw_ready_i,
  output physical_t [AllPorts-1:0] aw_address_o,
  output logic [AllPorts-1:0][7:0] aw_length_o,
  output logic [AllPorts-1:0]      w_valid_o,
  input  logic [AllPorts-1:0]      w_ready_i,
  output word_t [AllPorts-1:0]     w_data_o,
  output logic [AllPorts-1:0][15:0] w_strobes_o,
  output logic [AllPorts-1:0]      w_last_o,
  input  logic [AllPorts-1:0]      b_valid_i,
  input  logic [AllPorts-1:0][1:0] b_response_i
);
  logic start, reset, busy, done, core_busy, core_rst_n, bridge_rst_n, stop, stopped, failed;
  failure_t failure, hp_failure;
  page_write_t page_write;
  arrangement_t arrangement, hp_arrangement;
  port_cycles_t port_cycles;
  assignment_t assignment;
  dram_line_t program_line;
  dram_size_t read_only_bytes, total_bytes;
  logic [Arguments-1:0][63:0] arguments;
  logic [31:0] program_length, first_profiled, fault_index;
  logic [3:0] fault;
  logic [6:0] counter_select;
  counter_t counter;

  ms_registers u_registers (
    .clk_i, .rst_ni, .interrupt_o,
    .aw_valid_i(lite_aw_valid_i), .aw_ready_o(lite_aw_ready_o), .aw_address_i(lite_aw_address_i),
    .w_valid_i(lite_w_valid_i), .w_ready_o(lite_w_ready_o), .w_data_i(lite_w_data_i), .w_strobes_i(lite_w_strobes_i),
    .b_valid_o(lite_b_valid_o), .b_ready_i(lite_b_ready_i),
    .ar_valid_i(lite_ar_valid_i), .ar_ready_o(lite_ar_ready_o), .ar_address_i(lite_ar_address_i),
    .r_valid_o(lite_r_valid_o), .r_ready_i(lite_r_ready_i), .r_data_o(lite_r_data_o),
    .start_o(start), .reset_o(reset), .program_line_o(program_line), .program_length_o(program_length),
    .arguments_o(arguments), .read_only_bytes_o(read_only_bytes), .total_bytes_o(total_bytes),
    .first_profiled_o(first_profiled), .assignment_o(assignment), .arrangement_o(arrangement), .port_cycles_i(port_cycles),
    .page_write_o(page_write), .busy_i(busy), .done_i(done), .fault_i(fault), .fault_index_i(fault_index),
    .failure_i(failure), .counter_select_o(counter_select), .counter_i(counter)
  );

  ms_supervisor u_supervisor (
    .clk_i, .rst_ni, .start_i(start), .reset_i(reset), .busy_o(busy), .done_o(done), .failure_o(failure),
    .core_rst_no(core_rst_n), .core_busy_i(core_busy), .bridge_rst_no(bridge_rst_n),
    .stop_o(stop), .stopped_i(stopped), .failed_i(failed), .failure_i(hp_failure)
  );

  logic read_valid, read_ready, read_data_valid, write_valid, write_ready, write_last, write_answered;
  dram_line_t read_line, write_line;
  logic unused_lines;
  burst_lines_t read_lines, write_lines;
  logic [512*ReadLines-1:0] read_data;
  logic [512*WriteLines-1:0] write_data;
  logic [64*WriteLines-1:0] write_strobes;

  /* verilator lint_off PINCONNECTEMPTY */
  ms_core u_core (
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

  logic core_busy_q, hp_running, halt, reads_quiet, writes_quiet, read_unmapped, write_unmapped;
  logic [HpPorts-1:0][1:0] read_errors, write_errors;
  board_line_t unmapped_read_line, unmapped_write_line;

  assign unused_lines = ^{read_line, write_line};
  assign hp_running = hp_rst_ni && !stopped;

  // Its bits may cross apart, since nothing uses them until a later write has started a program.
  ms_sync #(.Width($bits(arrangement))) u_arrangement (.clk_i(hp_clk_i), .level_i(arrangement), .level_o(hp_arrangement));

  ms_port_meter u_meter (
    .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .running_i(core_busy_q), .reading_i(!reads_quiet), .writing_i(!writes_quiet),
    .cycles_o(port_cycles)
  );
  always_ff @(posedge clk_i) core_busy_q <= core_busy;

  offer_t [HpPorts-1:0] link_offers;
  answer_t [HpPorts-1:0] link_answers;
  offer_t [AllPorts-1:0] offers;
  answer_t [AllPorts-1:0] answers;
  logic [HpPorts-1:0] ar_valid, ar_ready, r_valid, r_last, aw_valid, aw_ready, w_valid, w_ready, w_last, b_valid;
  physical_t [HpPorts-1:0] ar_address, aw_address;
  logic [HpPorts-1:0][7:0] ar_length, aw_length;
  word_t [HpPorts-1:0] r_data, w_data;
  logic [HpPorts-1:0][15:0] w_strobes;
  logic [HpPorts-1:0][1:0] r_response, b_response;

  for (genvar n = 0; n < HpPorts; n++) begin : g_link
    assign link_offers[n] = {
      ar_valid[n], aw_valid[n], w_valid[n], w_last[n], ar_address[n], aw_address[n], ar_length[n], aw_length[n], w_data[n],
      w_strobes[n]
    };
    assign {
      ar_ready[n], r_valid[n], r_last[n], aw_ready[n], w_ready[n], b_valid[n], r_data[n], r_response[n], b_response[n]
    } = link_answers[n];
  end

  ms_port_switch u_switch (
    .use_hpc_i(hp_arrangement.use_hpc), .offers_i(link_offers), .answers_o(link_answers), .offers_o(offers), .answers_i(answers)
  );

  for (genvar n = 0; n < AllPorts; n++) begin : g_port
    assign {
      ar_valid_o[n], aw_valid_o[n], w_valid_o[n], w_last_o[n], ar_address_o[n], aw_address_o[n], ar_length_o[n],
      aw_length_o[n], w_data_o[n], w_strobes_o[n]
    } = offers[n];
    assign answers[n] = {
      ar_ready_i[n], r_valid_i[n], r_last_i[n], aw_ready_i[n], w_ready_i[n], b_valid_i[n], r_data_i[n], r_response_i[n],
      b_response_i[n]
    };
  end

  ms_halt u_halt (
    .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .stop_i(stop), .stopped_o(stopped), .failed_o(failed),
    .failure_o(hp_failure), .halt_o(halt), .quiet_i(reads_quiet && writes_quiet),
    .read_errors_i(read_errors), .read_unmapped_i(read_unmapped), .read_line_i(unmapped_read_line),
    .write_errors_i(write_errors), .write_unmapped_i(write_unmapped), .write_line_i(unmapped_write_line)
  );

  ms_reader u_reader (
    .clk_i, .rst_ni(bridge_rst_n), .page_write_i(page_write),
    .read_valid_i(read_valid), .read_ready_o(read_ready), .read_line_i(board_line_t'(read_line)), .read_lines_i(read_lines),
    .read_data_valid_o(read_data_valid), .read_data_o(read_data),
    .hp_clk_i, .hp_rst_ni(hp_running), .deal_rows_i(hp_arrangement.deal_rows), .halt_i(halt),
    .quiet_o(reads_quiet), .errors_o(read_errors),
    .unmapped_o(read_unmapped), .unmapped_line_o(unmapped_read_line),
    .ar_valid_o(ar_valid), .ar_ready_i(ar_ready), .ar_address_o(ar_address), .ar_length_o(ar_length),
    .r_valid_i(r_valid), .r_data_i(r_data), .r_response_i(r_response), .r_last_i(r_last)
  );

  ms_writer u_writer (
    .clk_i, .rst_ni(bridge_rst_n), .page_write_i(page_write),
    .write_valid_i(write_valid), .write_ready_o(write_ready), .write_line_i(board_line_t'(write_line)), .write_lines_i(write_lines),
    .write_last_i(write_last), .write_data_i(write_data), .write_strobes_i(write_strobes),
    .write_answered_o(write_answered),
    .hp_clk_i, .hp_rst_ni(hp_running), .deal_rows_i(hp_arrangement.deal_rows), .halt_i(halt),
    .quiet_o(writes_quiet), .errors_o(write_errors),
    .unmapped_o(write_unmapped), .unmapped_line_o(unmapped_write_line),
    .aw_valid_o(aw_valid), .aw_ready_i(aw_ready), .aw_address_o(aw_address), .aw_length_o(aw_length),
    .w_valid_o(w_valid), .w_ready_i(w_ready), .w_data_o(w_data), .w_strobes_o(w_strobes), .w_last_o(w_last),
    .b_valid_i(b_valid), .b_response_i(b_response)
  );

`ifndef SYNTHESIS
  // These watch through the bridge's own resets, as the ports do.
  for (genvar port = 0; port < AllPorts; port++) begin : g_rules
    ms_port_rules u_rules (
      .clk_i(hp_clk_i), .rst_ni(hp_rst_ni), .stopped_i(stopped),
      .ar_valid_i(ar_valid_o[port]), .ar_ready_i(ar_ready_i[port]), .ar_address_i(ar_address_o[port]),
      .ar_length_i(ar_length_o[port]), .r_valid_i(r_valid_i[port]), .r_last_i(r_last_i[port]),
      .aw_valid_i(aw_valid_o[port]), .aw_ready_i(aw_ready_i[port]), .aw_address_i(aw_address_o[port]),
      .aw_length_i(aw_length_o[port]), .w_valid_i(w_valid_o[port]), .w_ready_i(w_ready_i[port]),
      .w_data_i(w_data_o[port]), .w_strobes_i(w_strobes_o[port]), .w_last_i(w_last_o[port]),
      .b_valid_i(b_valid_i[port])
    );
  end
`endif
endmodule
