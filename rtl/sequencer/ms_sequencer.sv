// Runs a program: reads an instruction, decodes it, resolves its terms, checks it and issues it.
//
// Registers are written in the resolve stage, which takes a new instruction only when it is empty. That
// sets the pace of two cycles and leaves nothing to forward. Faults and waits take effect at issue.
module ms_sequencer
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic                       clk_i,
  input  logic                       rst_ni,
  input  logic                       start_i,
  input  dram_line_t                 program_line_i,
  input  logic [         31:0]       program_length_i,
  input  logic [Arguments-1:0][63:0] arguments_i,
  input  dram_size_t                 read_only_bytes_i,
  input  dram_size_t                 total_bytes_i,
  input  logic                       port_idle_i,
  output logic                       busy_o,
  output logic [          3:0]       fault_o,
  output logic [         31:0]       fault_index_o,

  output read_request_t              request_o,
  input  logic                       grant_i,
  input  logic                       beat_valid_i,
  input  logic                       beat_two_lines_i,
  input  group_t                     beat_data_i,
  output spad_read_t                 spad_read_o,
  input  logic                       spad_grant_i,
  input  logic [         15:0][31:0] spad_data_i,

  output operation_t                 operation_o,
  output logic                       issue_o,
  output logic [    Units-1:0]       push_o,
  output semaphores_t                thresholds_o,
  output semaphores_t                fetch_thresholds_o,
  input  logic [    Units-1:0]       complete_i,
  output semaphores_t                completed_o,
  output logic [    Units-1:0]       full_o
);
  logic running_q, initialising_q, reading_q, product_ready_q;
  logic word_valid_q, decoded_valid_q, resolved_valid_q;
  logic fetch, decode, resolve, execute, flowing;

  // Read. The end of a loop's body takes a turn of its own, to set the index register.
  logic [31:0] next, keep, word_index_q;
  logic finished, at_body_end, repeats, present, loop_ahead, word_sets_index_q, bad_loop, enter;
  register_t index_register, word_register_q;
  count_t iteration, word_iteration_q;
  line_t word;
  fields_t fields, decoded_q, resolved_q;
  logic [63:0] values_q[Terms];

  assign loop_ahead = (word_valid_q && !word_sets_index_q && word[7:0] == OpLoop)
      || (decoded_valid_q && decoded_q.opcode == OpLoop) || (resolved_valid_q && resolved_q.opcode == OpLoop);
  assign fetch = running_q && !finished && !loop_ahead && (at_body_end || present) && (!word_valid_q || decode);

  ms_loop_buffer u_loop_buffer (
    .clk_i, .start_i, .running_i(running_q), .program_line_i, .program_length_i, .keep_i(keep),
    .index_i(next), .present_o(present), .read_i(fetch), .word_o(word),
    .request_o, .grant_i, .beat_valid_i, .beat_two_lines_i, .beat_data_i
  );

  ms_loops u_loops (
    .clk_i, .start_i, .program_length_i, .next_o(next), .keep_o(keep), .finished_o(finished),
    .advance_i(fetch), .at_body_end_o(at_body_end), .repeats_o(repeats),
    .index_register_o(index_register), .iteration_o(iteration),
    .enter_i(enter), .index_register_i(resolved_q.reg_id), .count_i(count_t'(values_q[TermRows])),
    .length_i(resolved_q.number), .bad_loop_o(bad_loop)
  );

  always_ff @(posedge clk_i) begin
    if (fetch) begin
      word_index_q      <= next;
      word_sets_index_q <= at_body_end;
      word_register_q   <= index_register;
      word_iteration_q  <= iteration;
    end
  end

  // Decode.
  term64_t terms[Terms], terms_q[Terms];
  logic [3:0] decode_fault, decoded_fault_q, resolved_fault_q;
  logic [31:0] decoded_index_q, resolved_index_q;
  logic decoded_sets_index_q, resolved_sets_index_q;
  count_t decoded_iteration_q, resolved_iteration_q;

  assign decode = word_valid_q && (!decoded_valid_q || resolve);

  ms_decoder u_decoder (.word_i(word), .fields_o(fields), .terms_o(terms), .fault_o(decode_fault));

  always_ff @(posedge clk_i) begin
    if (decode) begin
      decoded_q            <= fields;
      terms_q              <= terms;
      decoded_fault_q      <= decode_fault;
      decoded_index_q      <= word_index_q;
      decoded_sets_index_q <= word_sets_index_q;
      decoded_iteration_q  <= word_iteration_q;
      if (word_sets_index_q) {decoded_q.opcode, decoded_q.reg_id} <= {OpSync, word_register_q};
    end
  end

  // Resolve, and carry out what concerns only registers.
  logic [63:0] registers_q[Registers];
  logic [63:0] result, written;
  logic [SpadLatency-1:0] word_arriving_q;
  logic [3:0] word_in_line_q;
  register_t initialised_q, destination;
  logic write;

  assign resolve = decoded_valid_q && !resolved_valid_q && !reading_q && !initialising_q;
  assign execute = resolved_valid_q && flowing
      && (resolved_q.opcode != OpReg || resolved_q.choice != ScalarMul || product_ready_q);
  assign enter = execute && resolved_q.opcode == OpLoop && !bad_loop;

  for (genvar term = 0; term < Terms; term++) begin : g_term
    always_ff @(posedge clk_i) begin
      if (resolve) values_q[term] <= registers_q[terms_q[term].reg_id] + terms_q[term].offset;
    end
  end

  ms_scalar_alu u_alu (.clk_i, .function_i(resolved_q.choice), .a_i(values_q[2]), .b_i(values_q[3]), .result_o(result));

  always_comb begin
    destination = resolved_q.reg_id;
    written = '0;
    write = 1'b1;
    if (initialising_q) begin
      destination = initialised_q;
      if (initialised_q != '0 && initialised_q <= register_t'(Arguments)) written = arguments_i[3'(initialised_q-1'b1)];
    end else begin
      if (word_arriving_q[SpadLatency-1]) written = 64'(spad_data_i[word_in_line_q]);
      else if (resolved_sets_index_q) {write, written} = {execute, 64'(resolved_iteration_q)};
      else if (resolved_q.opcode == OpReg) {write, written} = {execute, result};
      else write = enter && count_t'(values_q[TermRows]) != '0;
      write &= destination != '0;
    end
  end

  always_ff @(posedge clk_i) begin
    if (write) registers_q[destination] <= written;
    if (resolve) begin
      resolved_q            <= decoded_q;
      resolved_fault_q      <= decoded_fault_q;
      resolved_index_q      <= decoded_index_q;
      resolved_sets_index_q <= decoded_sets_index_q;
      resolved_iteration_q  <= decoded_iteration_q;
    end
    product_ready_q <= resolved_valid_q;
  end

  // Check and issue.
  logic checking, checked, faulty, sound, ready, reads, units_idle;

  ms_checker u_checker (
    .clk_i, .clear_i(!running_q), .enable_i(flowing), .read_only_bytes_i, .total_bytes_i,
    .valid_i(execute && !resolved_sets_index_q), .fields_i(resolved_q), .index_i(resolved_index_q),
    .values_i(values_q), .decode_fault_i(resolved_fault_q), .bad_loop_i(bad_loop),
    .busy_o(checking), .valid_o(checked), .operation_o
  );

  assign faulty = running_q && checked && operation_o.fault != '0;
  assign sound = running_q && checked && operation_o.fault == '0;
  assign reads = operation_o.fields.opcode == OpRead;
  assign issue_o = sound && ready;
  assign spad_read_o = '{valid: issue_o && reads, line: spad_line_t'(operation_o.addresses[1] >> 6)};
  assign flowing = !checked || issue_o;

  ms_issue u_issue (
    .clk_i, .rst_ni, .valid_i(sound), .opcode_i(operation_o.fields.opcode), .waits_i(operation_o.fields.waits),
    .fetch_waits_i(operation_o.fields.fetch_waits), .ready_o(ready),
    .push_o, .thresholds_o, .fetch_thresholds_o, .complete_i, .completed_o, .full_o, .idle_o(units_idle)
  );

  always_ff @(posedge clk_i) begin
    if (spad_grant_i) word_in_line_q <= operation_o.addresses[1][5:2];
    if (!running_q) begin
      {word_valid_q, decoded_valid_q, resolved_valid_q, reading_q, word_arriving_q} <= '0;
      initialising_q <= 1'b1;
      initialised_q  <= '0;
    end else begin
      word_valid_q     <= (fetch && (!at_body_end || repeats)) || (word_valid_q && !decode);
      decoded_valid_q  <= decode || (decoded_valid_q && !resolve);
      resolved_valid_q <= resolve || (resolved_valid_q && !execute);
      reading_q        <= (execute && resolved_q.opcode == OpRead) || (reading_q && !word_arriving_q[SpadLatency-1]);
      word_arriving_q  <= {word_arriving_q[SpadLatency-2:0], spad_grant_i};
      initialised_q    <= initialised_q + register_t'(initialising_q);
      if (initialised_q == '1) initialising_q <= 1'b0;
    end
  end

  // After the last instruction or a fault, what has been issued runs to its end.
  always_ff @(posedge clk_i) begin
    if (!rst_ni || start_i) begin
      running_q     <= rst_ni;
      busy_o        <= rst_ni;
      fault_o       <= '0;
      fault_index_o <= '0;
    end else if (faulty) begin
      running_q     <= 1'b0;
      fault_o       <= operation_o.fault;
      fault_index_o <= operation_o.index;
    end else if (running_q) begin
      running_q <= !finished || word_valid_q || decoded_valid_q || resolved_valid_q || checking;
    end else if (units_idle && port_idle_i) begin
      busy_o <= 1'b0;
    end
  end
endmodule
