// Walks a vector instruction by batch of rows, pass, turn, row and part, and reads what each step needs that the operands
// do not hold. A step fires with its last read.
//
// Only a reduction has more than one row in a batch, or more than one part. Its rows take turns in the pipelined adders,
// so that each row's terms are still added in their order.
module ms_vector_walker
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_vector_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic                clk_i,
  input  logic                rst_ni,
  input  logic                valid_i,
  input  vector_t             command_i,
  output logic                pop_o,

  output spad_access_t [2:0]  reads_o,
  input  logic [2:0]          grants_i,
  // The operands that the granted reads are for.
  output logic [2:0]          fills_o,

  input  logic                room_i,
  output logic                fire_o,
  output step_t               step_o,
  output operand_step_t [2:0] operands_o,
  // A cycle later.
  output band_t               band_o
);
  localparam int Lanes = M.vector_lanes;
  // From one step of a row until the next can have its partial results.
  localparam int Ring = M.slices * LatencyF32Add;
  localparam spad_word_t WordMask = ~(spad_word_t'('1) << M.spad_line_bits + 4);

  vector_work_t work;
  count_t cols_left, rows_left, unused_passes_left, batch_rows, marks, marks_q, turn_col_q, col;
  spad_word_t dst_q, batch_dst_q, next_dst;
  logic [4:0] row_q, slot_q, rest_q, rest;
  logic [1:0] part_q;
  logic walking_q, rested_q, closing_q, first_turn_q, first_pass_q, first_row_q, first_batch_q, unused_counts;
  logic last_part, last_row, last_turn, last_search, marking_q, last_pass, last_batch;
  logic ends_turn, ends_pass, ends_batch, ends_rows, next_row, rewinds;

  assign work = command_i.work;
  assign batch_rows = work.reduces ? count_t'(M.interleaved_rows) : count_t'(1);
  assign marks = command_i.number < 32'(command_i.cols) ? count_t'(command_i.number) : command_i.cols;
  assign col = turn_col_q | count_t'(part_q) << $clog2(Lanes);
  assign unused_counts = ^{cols_left, rows_left};

  assign last_part = !work.reduces || part_q == 2'(M.group_steps - 1);
  assign last_row = row_q + 1'b1 == 5'(last_batch ? rows_left : batch_rows);
  assign last_pass = !work.ranks || marking_q;
  assign ends_turn = last_part && last_row;
  assign ends_pass = ends_turn && last_turn;
  assign ends_batch = ends_pass && last_pass;
  assign ends_rows = ends_batch && last_batch;
  // After a row's part of a turn comes the next row, or the batch's first again.
  assign next_row = !last_row || ends_batch;
  assign rewinds = M.interleaved_rows > 1 && !next_row;

  ms_countdown u_cols (
    .clk_i, .load_i(!walking_q), .total_i(command_i.cols), .step_i(count_t'(command_i.turn_cols)),
    .advance_i(fire_o && ends_turn), .left_o(cols_left), .last_o(last_turn)
  );
  ms_countdown u_searches (
    .clk_i, .load_i(!walking_q), .total_i(marks), .step_i(count_t'(1)), .advance_i(fire_o && ends_pass && !marking_q),
    .left_o(unused_passes_left), .last_o(last_search)
  );
  ms_countdown u_rows (
    .clk_i, .load_i(!walking_q), .total_i(command_i.rows), .step_i(batch_rows), .advance_i(fire_o && ends_batch),
    .left_o(rows_left), .last_o(last_batch)
  );

  logic [2:0] needed, fetched_q;

  for (genvar index = 0; index < 3; index++) begin : g_operand
    operand_t operand;
    spad_word_t at_q, batch_q, next, address;
    logic is_column, wanted, new_words_q;

    assign operand = command_i.operands[index];
    assign is_column = operand.mode inside {OperandColumn, OperandRereadColumn};
    assign next = (at_q + spad_word_t'(operand.stride >> 2)) & WordMask;
    assign address = at_q + (is_column ? '0 : spad_word_t'(col) >> (work.widens && index == 2));

    always_comb begin
      unique case (operand.mode)
        OperandConstant:  wanted = 1'b0;
        OperandColumn:    wanted = new_words_q;
        OperandBroadcast: wanted = first_row_q;
        default:          wanted = 1'b1;
      endcase
    end

    assign needed[index] = wanted && operand.leader == 2'(index) && !fetched_q[index] && !command_i.empty && !closing_q;
    assign reads_o[index] = '{valid: walking_q && needed[index], line: cut_line(spad_line_t'(address >> 4), M.spad_line_bits)};
    assign fills_o[index] = grants_i[operand.leader];
    assign operands_o[index] = '{
      is_row: operand.mode inside {OperandRows, OperandBroadcast}, is_word: is_column || operand.mode == OperandWords,
      buffered: operand.mode == OperandBroadcast, keeps: operand.mode == OperandBroadcast && first_row_q,
      entry: 7'(col >> $clog2(Lanes)) & 7'(BroadcastCols / Lanes - 1), word: address[3:0], constant: operand.stride
    };

    always_ff @(posedge clk_i) begin
      if (!walking_q) begin
        {at_q, batch_q, new_words_q} <= {operand.address, operand.address, 1'b1};
      end else if (fire_o) begin
        if (last_part && (next_row || rewinds)) at_q <= rewinds ? batch_q : next;
        if (ends_batch) batch_q <= next;
        new_words_q <= ends_batch && (next ^ at_q) >> $clog2(M.column_words) != '0;
      end
    end
  end

  assign fire_o = walking_q && (needed & ~grants_i) == '0 && room_i && rested_q;
  assign pop_o = fire_o && step_o.ends_instruction;
  assign next_dst = work.lists ? dst_q : (dst_q + command_i.dst_stride) & WordMask;

  // The idle cycles after this step.
  always_comb begin
    rest = '0;
    if (work.lists && ends_rows) rest = 5'(ListPause);
    // A reduction's last step passes through every slice, and nothing may overtake it.
    if (work.reduces && ends_rows) rest = 5'(Ring - LatencyF32Add);
    if (work.reduces && ends_turn && !last_turn && slot_q < 5'(Ring)) rest = 5'(Ring - 1) - slot_q;
    if (command_i.empty || closing_q) rest = '0;
  end

  function automatic logic [7:0] step_cols();
    logic [7:0] turn_cols, earlier;
    turn_cols = last_turn ? 8'(cols_left) : command_i.turn_cols;
    earlier = 8'(part_q) << $clog2(Lanes);
    if (turn_cols <= earlier) return '0;
    return turn_cols - earlier < 8'(Lanes) ? turn_cols - earlier : 8'(Lanes);
  endfunction

  assign step_o = '{
    work: command_i.empty ? '0 : work,
    first_turn: first_turn_q, last_turn: last_turn, first_pass: first_pass_q, last_pass: last_pass,
    yields: command_i.empty || !work.reduces || last_turn, writes: !command_i.empty && last_part && last_pass,
    closes: closing_q, ends_instruction: command_i.empty || (work.lists ? closing_q : ends_rows),
    slot: slot_q, part: part_q, cols: step_cols(), marks: marks_q,
    dst: (dst_q + (work.reduces ? '0 : spad_word_t'(col) >> (work.quantizes || work.narrows))) & WordMask
  };

  ms_band u_band (
    .clk_i, .load_i(!walking_q), .next_row_i(fire_o && ends_batch), .last_i(command_i.band_last), .width_i(command_i.number),
    .band_rows_i(command_i.band_rows), .col_i(col & ~count_t'(WordsPerLine - 1)), .band_o
  );

  always_ff @(posedge clk_i) begin
    if (!walking_q) begin
      {turn_col_q, row_q, slot_q, part_q, fetched_q, closing_q} <= '0;
      {first_turn_q, first_pass_q, first_row_q} <= '1;
      {dst_q, batch_dst_q, marks_q} <= {command_i.dst, command_i.dst, marks};
      marking_q <= command_i.number == '0;
    end else begin
      fetched_q <= fire_o ? '0 : fetched_q | grants_i;
      if (fire_o) begin
        part_q <= last_part || M.group_steps == 1 ? '0 : part_q + 1'b1;
        slot_q <= ends_turn ? '0 : slot_q + 1'b1;
        if (last_part) begin
          row_q <= last_row ? '0 : row_q + 1'b1;
          if (next_row || rewinds) dst_q <= rewinds ? batch_dst_q : next_dst;
          // The first row is over with the first batch, and comes again with each of that batch's turns.
          first_row_q <= !next_row && first_batch_q;
        end
        if (ends_turn) {first_turn_q, turn_col_q} <= {last_turn, last_turn ? '0 : turn_col_q + count_t'(command_i.turn_cols)};
        if (ends_pass) {first_pass_q, marking_q} <= {last_pass, marking_q ? marks_q == '0 : last_search};
        if (ends_batch) batch_dst_q <= next_dst;
        if (ends_rows) closing_q <= 1'b1;
      end
    end
    first_batch_q <= !walking_q || (first_batch_q && !(fire_o && ends_batch));
    if (!rst_ni) begin
      {walking_q, rest_q, rested_q} <= {6'd0, 1'b1};
    end else begin
      walking_q <= valid_i && !pop_o;
      if (fire_o) {rest_q, rested_q} <= {rest, rest == '0};
      else if (!rested_q) {rest_q, rested_q} <= {rest_q - 1'b1, rest_q == 5'd1};
    end
  end

`ifndef SYNTHESIS
  CommandHoldsStill: assert property (@(posedge clk_i) !(rst_ni && walking_q && !valid_i));
`endif
endmodule
