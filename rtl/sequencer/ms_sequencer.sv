// Runs a program: reads an instruction, decodes it, resolves its terms, checks it and issues it.
//
// Registers are written in the resolve stage, which takes a new instruction only when it is empty. That
// sets the pace of two cycles and leaves nothing to forward. Faults and waits take effect at issue.
module ms_sequencer
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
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
  input  line_t [M.read_lines-1:0]   beat_data_i,
  output spad_access_t               spad_read_o,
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
  logic running_q, initialising_q, awaiting_word_q;
  logic fetched_valid_q, word_valid_q, decoded_valid_q, resolved_valid_q;
  logic fetch, take, decode, resolve, execute, flowing;

  // Read. The end of a loop's body takes a turn of its own, to set the index register.
  typedef struct packed {
    logic [31:0] index;
    logic        sets_index;
    register_t   index_register;
    count_t      iteration;
  } turn_t;

  turn_t turn, fetched_turn_q, word_turn_q, decoded_turn_q, resolved_turn_q;
  logic [31:0] keep;
  logic finished, repeats, present, loop_ahead, bad_loop, enter;
  line_t fetched, word_q;
  fields_t fields, decoded_q, resolved_q;
  logic [63:0] values_q[Terms];

  assign loop_ahead = (word_valid_q && !word_turn_q.sets_index && word_q[7:0] == OpLoop)
      || (decoded_valid_q && decoded_q.opcode == OpLoop) || (resolved_valid_q && resolved_q.opcode == OpLoop);
  assign fetch = running_q && !finished && !loop_ahead && (turn.sets_index || present) && !fetched_valid_q;
  assign take = fetched_valid_q && (!word_valid_q || decode);

  ms_loop_buffer #(.M(M)) u_loop_buffer (
    .clk_i, .start_i, .running_i(running_q), .program_line_i, .program_length_i, .keep_i(keep),
    .index_i(turn.index), .present_o(present), .read_i(!fetched_valid_q), .word_o(fetched),
    .request_o, .grant_i, .beat_valid_i, .beat_two_lines_i, .beat_data_i
  );

  ms_loops #(.LongestBody(M.sequencer_loop_buffer_instructions)) u_loops (
    .clk_i, .start_i, .program_length_i, .next_o(turn.index), .keep_o(keep), .finished_o(finished),
    .advance_i(fetch), .at_body_end_o(turn.sets_index), .repeats_o(repeats),
    .index_register_o(turn.index_register), .iteration_o(turn.iteration),
    .measure_i(resolve), .length_i(decoded_q.number), .enter_i(enter), .index_register_i(resolved_q.reg_id),
    .count_i(count_t'(values_q[TermRows])), .bad_loop_o(bad_loop)
  );

  always_ff @(posedge clk_i) begin
    if (!fetched_valid_q) fetched_turn_q <= turn;
    if (take) {word_q, word_turn_q} <= {fetched, fetched_turn_q};
  end

  // Decode.
  term64_t terms[Terms], terms_q[Terms];
  logic [3:0] decode_fault, decoded_fault_q, resolved_fault_q;

  assign decode = word_valid_q && (!decoded_valid_q || resolve);

  ms_decoder u_decoder (.word_i(word_q), .fields_o(fields), .terms_o(terms), .fault_o(decode_fault));

  always_ff @(posedge clk_i) begin
    if (decode) begin
      {decoded_q, decoded_fault_q, decoded_turn_q} <= {fields, decode_fault, word_turn_q};
      terms_q <= terms;
      if (word_turn_q.sets_index) {decoded_q.opcode, decoded_q.reg_id} <= {OpSync, word_turn_q.index_register};
    end
  end

  // Resolve, and carry out what concerns only registers.
  logic [63:0] result, other_q, written;
  logic [LatencyScratchpad:1] word_arriving;
  logic [LatencyScalarMultiply-1:1] multiplied_q;
  logic [3:0] word_in_line_q;
  register_t initialised_q, destination;
  logic multiplies_q, computes_q, write, unused_turn;

  assign resolve = decoded_valid_q && !resolved_valid_q && !awaiting_word_q && !initialising_q;
  assign execute = resolved_valid_q && flowing && (!multiplies_q || multiplied_q[LatencyScalarMultiply-1]);
  assign enter = execute && resolved_q.opcode == OpLoop;
  assign unused_turn = ^{resolved_turn_q.index_register, resolved_turn_q.iteration};

  for (genvar term = 0; term < Terms; term++) begin : g_term
    logic [63:0] base;

    ms_register_file #(.Width(64), .Depth(Registers)) u_registers (
      .clk_i, .read_index_i(terms_q[term].reg_id), .read_data_o(base),
      .write_i(write), .write_index_i(destination), .write_data_i(written)
    );

    always_ff @(posedge clk_i) if (resolve) values_q[term] <= base + terms_q[term].offset;
  end

  ms_scalar_alu u_alu (
    .clk_i, .multiplies_i(multiplies_q), .function_i(resolved_q.choice), .a_i(values_q[2]), .b_i(values_q[3]),
    .result_o(result)
  );

  // A resolved instruction may write its register in every cycle until it executes, since nothing reads one meanwhile.
  assign destination = initialising_q ? initialised_q : resolved_q.reg_id;
  assign written = computes_q ? result : word_arriving[LatencyScratchpad] ? 64'(spad_data_i[word_in_line_q]) : other_q;
  assign write = initialising_q || (resolved_q.reg_id != '0 && (word_arriving[LatencyScratchpad] || (resolved_valid_q
      && (computes_q || resolved_turn_q.sets_index || (resolved_q.opcode == OpLoop && count_t'(values_q[TermRows]) != '0)))));

  always_ff @(posedge clk_i) begin
    multiplied_q <= resolved_valid_q ? multiplied_q << 1 | $bits(multiplied_q)'(1) : '0;
    if (!running_q) begin
      {other_q, computes_q, multiplies_q} <= '0;
    end else if (initialising_q) begin
      other_q <= initialised_q < register_t'(Arguments) ? arguments_i[3'(initialised_q)] : '0;
    end else if (resolve) begin
      other_q      <= decoded_turn_q.sets_index ? 64'(decoded_turn_q.iteration) : '0;
      computes_q   <= decoded_q.opcode == OpReg;
      multiplies_q <= decoded_q.opcode == OpReg && decoded_q.choice == ScalarMul;
    end
    if (resolve) {resolved_q, resolved_fault_q, resolved_turn_q} <= {decoded_q, decoded_fault_q, decoded_turn_q};
  end

  // Check and issue.
  logic checking, checked, faulty, sound, ready, units_idle;

  ms_checker #(.M(M)) u_checker (
    .clk_i, .clear_i(!running_q), .enable_i(flowing), .read_only_bytes_i, .total_bytes_i,
    .valid_i(execute && !resolved_turn_q.sets_index), .fields_i(resolved_q), .index_i(resolved_turn_q.index),
    .values_i(values_q), .decode_fault_i(resolved_fault_q), .bad_loop_i(bad_loop),
    .busy_o(checking), .valid_o(checked), .operation_o
  );

  assign faulty = running_q && checked && operation_o.fault != '0;
  assign sound = running_q && checked && operation_o.fault == '0;
  assign issue_o = sound && ready;
  assign flowing = !checked || issue_o;

  ms_issue #(.Depth(M.sequencer_queue_instructions)) u_issue (
    .clk_i, .rst_ni, .valid_i(sound), .units_i(operation_o.units), .waits_i(operation_o.fields.waits),
    .fetch_waits_i(operation_o.fields.fetch_waits), .ready_o(ready),
    .push_o, .thresholds_o, .fetch_thresholds_o, .complete_i, .completed_o, .full_o, .idle_o(units_idle)
  );

  // A `read` has the first claim on the scratchpad, so it needs no grant.
  ms_stages #(.Cycles(LatencyScratchpad)) u_word (
    .clk_i, .rst_ni(running_q), .valid_i(spad_read_o.valid), .valid_o(word_arriving)
  );

  always_ff @(posedge clk_i) begin
    spad_read_o <= '{
      valid: rst_ni && issue_o && operation_o.fields.opcode == OpRead, line: spad_line_t'(operation_o.addresses[1] >> 6)
    };
    if (issue_o) word_in_line_q <= operation_o.addresses[1][5:2];
    if (!running_q) begin
      {fetched_valid_q, word_valid_q, decoded_valid_q, resolved_valid_q, awaiting_word_q, initialised_q} <= '0;
      initialising_q <= 1'b1;
    end else begin
      fetched_valid_q  <= (fetch && (!turn.sets_index || repeats)) || (fetched_valid_q && !take);
      word_valid_q     <= take || (word_valid_q && !decode);
      decoded_valid_q  <= decode || (decoded_valid_q && !resolve);
      resolved_valid_q <= resolve || (resolved_valid_q && !execute);
      awaiting_word_q  <= (execute && resolved_q.opcode == OpRead) || (awaiting_word_q && !word_arriving[LatencyScratchpad]);
      initialised_q    <= initialised_q + register_t'(initialising_q);
      if (initialised_q == register_t'(LatencyStart - 1)) initialising_q <= 1'b0;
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
      running_q <= !finished || fetched_valid_q || word_valid_q || decoded_valid_q || resolved_valid_q || checking;
    end else if (units_idle && port_idle_i) begin
      busy_o <= 1'b0;
    end
  end

`ifndef SYNTHESIS
  NothingResolvesDuringARead: assert property (@(posedge clk_i) !(rst_ni && running_q && word_arriving != '0 && resolved_valid_q));
  BeatsOnlyWhileBusy: assert property (@(posedge clk_i) !(rst_ni && beat_valid_i && !busy_o));
`endif
endmodule
