// The vector unit. It runs one instruction at a time, through a pipeline that never stalls: a step fires only
// when there is room for its result in the queue before the scratchpad's write port.
module ms_vector
  import ms_isa_pkg::*;
  import ms_f32_pkg::*;
  import ms_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,
  input  logic        valid_i,
  input  vector_t     command_i,
  output logic        complete_o,

  output spad_read_t  spad_read_o,
  input  logic        spad_read_grant_i,
  input  group_t      spad_data_i,
  output spad_write_t spad_write_o,
  output group_t      spad_data_o,
  input  logic        spad_write_grant_i
);
  localparam int Results = 32;
  // Cycles from a step's firing until its operands, its products and its sums are ready.
  localparam int AtOperands = 4, AtProducts = 6, AtSums = 7;

  logic [7:0] opcode;
  logic [2:0] choice;
  logic begun_q, start, walking, unaligned, fire, no_room, drained, marking, resume, retire;
  logic [2:0] fills;
  logic [2:0][4:0] entries, words;
  logic [AtSums:1] valid_q;
  step_t fired, step;

  assign {opcode, choice} = {command_i.opcode, command_i.choice};
  assign start = valid_i && !begun_q && !command_i.empty;
  assign complete_o = valid_i && (command_i.empty || (begun_q && !walking && drained));

  always_ff @(posedge clk_i) begin
    begun_q <= rst_ni && valid_i && !complete_o;
    valid_q <= begun_q ? {valid_q[AtSums-1:1], fire} : '0;
  end

  ms_vector_walker u_walker (
    .clk_i, .rst_ni, .start_i(start), .command_i, .walking_o(walking), .unaligned_o(unaligned),
    .read_o(spad_read_o), .grant_i(spad_read_grant_i), .fills_o(fills), .entries_o(entries), .words_o(words),
    .room_i(!no_room), .marking_i(marking), .resume_i(resume), .fire_o(fire), .step_o(fired)
  );

  ms_tally #(.Most(Results)) u_room (
    .clk_i, .rst_ni, .up_i(fire && fired.writes), .down_i(retire), .full_o(no_room), .empty_o(drained)
  );

  ms_delay #(.Width($bits(step_t)), .Cycles(AtOperands)) u_step (
    .clk_i, .enable_i(begun_q), .data_i(fired), .data_o(step)
  );

  group_t operands[3];

  for (genvar index = 0; index < 3; index++) begin : g_operand
    ms_operand u_operand (
      .clk_i, .mode_i(command_i.operands[index].mode), .constant_i(command_i.operands[index].stride),
      .fill_i(fills[index]), .entry_i(entries[index]), .word_i(words[index]), .spad_data_i,
      .take_i(valid_q[AtOperands-1]), .value_o(operands[index])
    );
  end

  // The lanes. In a reduction, one whose column is beyond the row or already found keeps what it has.
  logic ranks, reduces, computes, accumulates, magnitude_q, ends_row, ends_step, marked;
  logic [4:0] part;
  lane_mask_t found, columns_q, counted;
  adder_op_e adder_op, tree_op_q;
  f32_t sums[Lanes];

  assign ranks = opcode == OpTopk;
  assign reduces = opcode == OpReduce || ranks;
  assign computes = reduces || opcode inside {OpBinary, OpMuladd, OpSpecial, OpQuantize};

  always_comb begin
    adder_op = AdderSum;
    if (opcode == OpBinary && choice == BinaryMin) adder_op = AdderMin;
    if (opcode == OpBinary && choice == BinaryMax) adder_op = AdderMax;
    if (ranks || (opcode == OpReduce && choice != 3'(ReduceSum))) adder_op = AdderMax;
  end

  assign counted = ranks ? columns_q & ~found : columns_q;

  // The adders are the core's deepest logic, so all that controls them comes straight from registers.
  always_ff @(posedge clk_i) begin
    columns_q   <= step.columns;
    tree_op_q   <= adder_op;
    magnitude_q <= opcode == OpReduce && choice inside {3'(ReducePeak), 3'(ReduceStep)};
  end

  ms_delay #(.Cycles(AtProducts - AtOperands)) u_accumulates (
    .clk_i, .enable_i(1'b1), .data_i(reduces && !step.starts_row), .data_o(accumulates)
  );
  ms_delay #(.Width(8), .Cycles(AtSums - AtOperands)) u_ends (
    .clk_i, .enable_i(1'b1), .data_i({step.ends_row, step.ends_step, ranks && step.writes, step.part}),
    .data_o({ends_row, ends_step, marked, part})
  );

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    adder_op_e op_q;
    always_ff @(posedge clk_i) op_q <= counted[lane] ? adder_op : AdderSecond;

    ms_lane u_lane (
      .clk_i, .multiply_i(computes && valid_q[AtOperands+:2] != '0), .invert_b_i(opcode == OpQuantize),
      .negate_c_i(opcode == OpBinary && choice == BinarySub),
      .a_i(operands[0][lane]), .b_i(operands[1][lane]), .c_i(operands[2][lane]),
      .add_i(computes && valid_q[AtProducts]), .op_i(op_q), .magnitude_i(magnitude_q),
      .accumulate_i(accumulates), .result_o(sums[lane])
    );
  end

  logic reduced_valid, special_valid, marks_valid;
  f32_t reduced;
  f32_t [15:0] rotated;
  group_t special;
  lane_mask_t marks;

  ms_halving_tree u_tree (
    .clk_i, .rst_ni, .op_i(tree_op_q), .valid_i(begun_q && reduces && valid_q[AtSums] && ends_row && !marked),
    .partials_i(sums), .valid_o(reduced_valid), .result_o(reduced)
  );

  ms_special u_special (
    .clk_i, .clear_i(!begun_q), .function_i(choice), .valid_i(opcode == OpSpecial && valid_q[AtSums]),
    .part_i(part), .ends_step_i(ends_step), .arguments_i(sums), .valid_o(special_valid), .results_o(special)
  );

  ms_topk u_topk (
    .clk_i, .clear_i(!begun_q), .count_i(command_i.number), .cols_i(command_i.cols),
    .valid_i(ranks && valid_q[AtOperands]), .ends_row_i(step.ends_row), .columns_i(step.columns),
    .values_i(operands[0]), .found_o(found), .greatest_valid_i(ranks && reduced_valid), .greatest_i(reduced),
    .marking_o(marking), .resume_o(resume), .marks_valid_o(marks_valid), .marks_o(marks)
  );

  ms_rotator u_rotator (.words_i(operands[0]), .from_i(step.src_word), .to_i(step.dst_word), .line_o(rotated));

  // `find` writes each row's number after those found so far, and at last their count before them.
  count_t row_q, listed_q;
  spad_word_t list_word;
  logic listed;

  assign listed = !step.ends_row && operands[0][0] != '0;
  assign list_word = command_i.dst + (step.ends_row ? '0 : spad_word_t'(listed_q) + 1'b1);

  always_ff @(posedge clk_i) begin
    if (!begun_q) {row_q, listed_q} <= '0;
    else if (valid_q[AtOperands]) {row_q, listed_q} <= {row_q + 1'b1, listed_q + count_t'(listed)};
  end

  // Results and their places queue separately, since each instruction has its own latency.
  logic result_valid, halves, result_present, unused_place_present;
  group_t result;
  logic [Lanes-1:0][15:0] halves_result;
  spad_line_t line, head_line;
  lane_mask_t written, head_written;

  assign halves = opcode == OpQuantize || (opcode == OpConvert && choice == 3'(ConvertNarrow));

  always_comb begin
    {line, written} = {step.dst, step.written};
    result_valid = valid_q[AtOperands];
    result = operands[0];
    halves_result = '0;
    unique case (opcode)
      OpBinary, OpMuladd: begin
        result_valid = valid_q[AtSums];
        for (int lane = 0; lane < Lanes; lane++) result[lane] = sums[lane];
      end
      OpQuantize: begin
        result_valid = valid_q[AtSums];
        for (int lane = 0; lane < Lanes; lane++) halves_result[lane] = biased_int16(sums[lane]);
      end
      OpConvert: begin
        for (int lane = 0; lane < Lanes; lane++) begin
          if (halves) halves_result[lane] = narrow(operands[0][lane]);
          else result[lane] = widen(operands[0][lane/2][16*(lane%2)+:16]);
        end
      end
      OpSpecial: begin
        result_valid = special_valid;
        result = special;
      end
      OpReduce: begin
        result_valid = reduced_valid;
        result[15:0] = {16{choice == 3'(ReduceStep) ? step_for(reduced[30:23]) : reduced}};
      end
      OpTopk: begin
        result_valid = marks_valid;
        for (int lane = 0; lane < Lanes; lane++) result[lane] = marks[lane] ? One : '0;
      end
      OpFind: begin
        result[15:0] = {16{12'd0, step.ends_row ? listed_q : row_q}};
        line = list_word[SpadLineBits+3:4];
        written = lane_mask_t'(listed || step.ends_row) << list_word[3:0];
      end
      default: if (unaligned) result = {2{rotated}};
    endcase
    if (halves) result[15:0] = halves_result;
  end

  ms_fifo #(.Width($bits(line) + Lanes), .Depth(Results)) u_places (
    .clk_i, .rst_ni, .push_i(begun_q && valid_q[AtOperands] && step.writes), .data_i({line, written}),
    .pop_i(retire), .valid_o(unused_place_present), .data_o({head_line, head_written})
  );

  ms_fifo #(.Width($bits(group_t)), .Depth(Results)) u_results (
    .clk_i, .rst_ni, .push_i(begun_q && result_valid), .data_i(result),
    .pop_i(retire), .valid_o(result_present), .data_o(spad_data_o)
  );

  assign spad_write_o = '{
    valid: result_present && head_written != '0,
    line: head_line,
    strobes: halves ? strobes_t'(head_written) : word_strobes(head_written)
  };
  assign retire = spad_write_grant_i || (result_present && head_written == '0);
endmodule
