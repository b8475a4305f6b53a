// The Verilated core's pins. It follows harness.cpp, and pins.rs mirrors the two structs.

struct Inputs {
  uint64_t program_line, read_only_bytes, total_bytes;
  int64_t arguments[8];
  uint32_t program_length, first_profiled, assignment;
  uint8_t dump, reset, start, counter_select, read_ready, read_data_valid, write_ready, write_answered;
  uint8_t read_data[128];
};

struct Outputs {
  uint64_t counter, read_line, write_line;
  uint64_t written_strobes[4];
  uint32_t written_line, issued_index, fault_index;
  uint8_t issued, issued_to, complete, written_by, written_data[512];
  uint8_t failed, busy, fault, read_valid, read_lines, write_valid, write_lines, write_last;
  uint8_t write_strobes[16], write_data[128];
};

// One rising edge. No output depends on an input within a cycle, so the outputs hold until the next call.
EXPORT void ms_tick(Simulation* simulation, const Inputs* in, Outputs* out) {
  Verilated::threadContextp(&simulation->context);
  Vtop& core = *simulation->top;
  static_assert(sizeof core.arguments_i == sizeof in->arguments && sizeof core.read_data_i <= sizeof in->read_data);
  static_assert(sizeof core.write_data_o <= sizeof out->write_data && sizeof core.written_data_o <= sizeof out->written_data);

  if (in->reset) {
    // An assertion that failed in one program says nothing of the next.
    simulation->context.gotError(false);
    simulation->context.gotFinish(false);
  }
  core.rst_ni = !in->reset;
  core.start_i = in->start;
  if (in->start) {
    core.program_line_i = in->program_line;
    core.program_length_i = in->program_length;
    core.first_profiled_i = in->first_profiled;
    core.read_only_bytes_i = in->read_only_bytes;
    core.total_bytes_i = in->total_bytes;
    std::memcpy(&core.arguments_i, in->arguments, sizeof core.arguments_i);
  }
  core.assignment_i = in->assignment;
  core.counter_select_i = in->counter_select;
  core.read_ready_i = in->read_ready;
  core.read_data_valid_i = in->read_data_valid;
  if (in->read_data_valid) std::memcpy(&core.read_data_i, in->read_data, sizeof core.read_data_i);
  core.write_ready_i = in->write_ready;
  core.write_answered_i = in->write_answered;

  core.clk_i = false;
  simulation->settle(in->dump);
  core.clk_i = true;
  simulation->settle(in->dump);

  out->failed = simulation->context.gotError();
  out->busy = core.busy_o;
  out->fault = core.fault_o;
  out->fault_index = core.fault_index_o;
  out->issued = core.issued_o;
  out->issued_to = core.issued_to_o;
  out->issued_index = core.issued_index_o;
  out->complete = core.complete_o;
  out->written_by = core.written_by_o;
  if (core.written_by_o) {
    out->written_line = core.written_line_o;
    std::memcpy(out->written_strobes, &core.written_strobes_o, sizeof core.written_strobes_o);
    std::memcpy(out->written_data, &core.written_data_o, sizeof core.written_data_o);
  }
  out->counter = core.counter_o;
  out->read_valid = core.read_valid_o;
  out->read_line = core.read_line_o;
  out->read_lines = core.read_lines_o;
  out->write_valid = core.write_valid_o;
  if (core.write_valid_o) {
    out->write_line = core.write_line_o;
    out->write_lines = core.write_lines_o;
    out->write_last = core.write_last_o;
    std::memcpy(out->write_strobes, &core.write_strobes_o, sizeof core.write_strobes_o);
    std::memcpy(out->write_data, &core.write_data_o, sizeof core.write_data_o);
  }
}
