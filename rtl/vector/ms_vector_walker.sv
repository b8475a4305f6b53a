// Walks a vector instruction by row and step, and reads what each step needs that the operands' buffers do
// not hold. A step fires with its last read.
module ms_vector_walker
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic            clk_i,
  input  logic            rst_ni,
  input  logic            start_i,
  input  vector_t         command_i,
  output logic            walking_o,
  // A copy whose rows do not all start on lines moves 16 words a step.
  output logic            unaligned_o,

  output spad_read_t      read_o,
  input  logic            grant_i,
  // The operands that a granted read is for, and each operand's place in its buffer.
  output logic [2:0]      fills_o,
  output logic [2:0][4:0] entries_o,
  output logic [2:0][4:0] words_o,

  input  logic            room_i,
  // `topk` passes over a row until it marks it, and waits for the outcome of each pass.
  input  logic            marking_i,
  input  logic            resume_i,
  output logic            fire_o,
  output step_t           step_o
);
  localparam int SpecialLanes = ms_machine_pkg::VectorSpecialLanes;
  localparam int BufferedCols = 32 * Lanes;

  logic reduces, ranks, finds, widens, halves_out;
  assign reduces = command_i.opcode == OpReduce;
  assign ranks = command_i.opcode == OpTopk;
  assign finds = command_i.opcode == OpFind;
  assign widens = command_i.opcode == OpConvert && command_i.choice == 3'(ConvertWiden);
  assign halves_out = command_i.opcode == OpQuantize || (command_i.opcode == OpConvert && !widens);

  count_t rows_left_q, col_q, cols_left_q, step_cols;
  spad_word_t dst_q, dst;
  logic [4:0] part_q;
  logic [1:0] rest_q;
  logic first_row_q, held_q, active, ends_step, ends_row, next_row;

  assign step_cols = unaligned_o ? count_t'(Lanes / 2) : count_t'(Lanes);
  assign ends_step = command_i.opcode != OpSpecial || part_q == 5'(Lanes - SpecialLanes)
      || count_t'(part_q) + count_t'(SpecialLanes) >= cols_left_q;
  assign ends_row = ends_step && cols_left_q <= step_cols;
  assign next_row = fire_o && ends_row && (!ranks || marking_i);
  assign active = walking_o && !held_q;

  logic [2:0] needed, chosen, fetched_q;
  logic [2:0][2:0] equal_q;
  spad_word_t addresses[3];

  for (genvar index = 0; index < 3; index++) begin : g_operand
    operand_t operand;
    spad_word_t row_q, next;
    logic buffered_q, new_group_q, repeated, wanted;

    assign operand = command_i.operands[index];
    assign next = row_q + spad_word_t'(operand.stride >> 2);
    assign repeated = (equal_q[index] & 3'((1 << index) - 1)) != '0;
    assign words_o[index] = row_q[4:0];
    assign entries_o[index] = buffered_q && !unaligned_o ? col_q[9:5] : '0;

    always_comb begin
      if (operand.mode == SourceColumn) begin
        addresses[index] = row_q & ~spad_word_t'(Lanes - 1);
        wanted = col_q == '0 && new_group_q && rows_left_q != '0;
      end else begin
        addresses[index] = row_q + spad_word_t'(widens ? col_q >> 1 : col_q);
        wanted = operand.mode == SourceFull && (first_row_q || !buffered_q || unaligned_o);
      end
    end
    assign needed[index] = wanted && part_q == '0 && !repeated && !fetched_q[index];

    always_ff @(posedge clk_i) begin
      if (start_i) begin
        row_q       <= operand.address;
        new_group_q <= 1'b1;
        buffered_q  <= operand.mode == SourceFull && operand.stride == '0 && command_i.cols <= count_t'(BufferedCols);
        for (int other = 0; other < 3; other++) equal_q[index][other] <= operand == command_i.operands[other];
      end else if (next_row) begin
        row_q       <= next;
        new_group_q <= next >> 5 != row_q >> 5;
      end
    end
  end

  logic [1:0] reader;
  assign reader = needed[0] ? 2'd0 : needed[1] ? 2'd1 : 2'd2;
  assign chosen = grant_i ? 3'b001 << reader : '0;
  assign read_o = '{valid: active && needed != '0, line: addresses[reader][SpadLineBits+3:4]};
  assign fills_o = grant_i ? equal_q[reader] : '0;
  // The halving tree takes a row every four cycles.
  assign fire_o = active && needed == chosen && room_i && !(reduces && ends_row && rest_q != '0);

  lane_mask_t kept, columns, written;

  ms_band u_band (
    .clk_i, .start_i, .next_row_i(next_row), .last_i(command_i.band_last), .width_i(command_i.number),
    .band_rows_i(command_i.band_rows), .col_i(col_q), .kept_o(kept)
  );

  assign dst = dst_q + (reduces ? '0 : spad_word_t'(halves_out ? col_q >> 1 : col_q));
  assign columns = first_lanes(cols_left_q) & (unaligned_o ? 32'h0000_ffff : '1);
  assign written = (reduces ? 32'd1 : command_i.opcode == OpMask ? columns & ~kept : columns) << dst[3:0];
  assign step_o = '{
    starts_row: col_q == '0,
    ends_row: finds ? rows_left_q == '0 : ends_row,
    ends_step: ends_step,
    writes: reduces ? ends_row : ranks ? marking_i : ends_step,
    columns: columns, part: part_q, src_word: addresses[0][3:0], dst_word: dst[3:0],
    dst: dst[SpadLineBits+3:4], written: written
  };

  logic unused_command;
  assign unused_command = command_i.empty;

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      {col_q, part_q, fetched_q, rest_q, held_q} <= '0;
      rows_left_q <= command_i.rows;
      cols_left_q <= command_i.cols;
      dst_q       <= command_i.dst;
      first_row_q <= 1'b1;
      unaligned_o <= command_i.opcode == OpCopy && ((command_i.dst[3:0] | command_i.dst_stride[3:0]) != '0
          || (command_i.operands[0].mode == SourceFull
              && (command_i.operands[0].address[3:0] | command_i.operands[0].stride[5:2]) != '0));
    end else begin
      fetched_q <= fire_o ? '0 : fetched_q | chosen;
      rest_q    <= fire_o && ends_row ? 2'd3 : rest_q - 2'(rest_q != '0);
      held_q    <= (fire_o && ends_row && ranks) || (held_q && !resume_i);
      if (fire_o) part_q <= ends_step ? '0 : part_q + 5'(SpecialLanes);
      if (fire_o && ends_step) begin
        col_q       <= ends_row ? '0 : col_q + step_cols;
        cols_left_q <= ends_row ? command_i.cols : cols_left_q - step_cols;
      end
      if (next_row) begin
        rows_left_q <= rows_left_q - 1'b1;
        dst_q       <= dst_q + command_i.dst_stride;
        first_row_q <= 1'b0;
      end
    end
    // `find` takes one step more than it has rows, to write the count.
    if (!rst_ni) walking_o <= 1'b0;
    else walking_o <= start_i || (walking_o && !(next_row && rows_left_q == count_t'(!finds)));
  end
endmodule
