// What each unit needs of a checked operation. The checks let addresses and strides be cut to size: a
// stride that loses bits belongs to an operand of one row.
module ms_commands
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  operation_t operation_i,
  output load_t      load_o,
  output fetch_t     fetch_o,
  output matrix_t    matrix_o,
  output vector_t    vector_o,
  output store_t     store_o
);
  // The last slot may lie in either memory.
  localparam int FarBits = greater(M.dram_line_bits, M.spad_line_bits);
  localparam spad_word_t WordMask = ~(spad_word_t'('1) << M.spad_line_bits + 4);

  fields_t fields;
  spad_word_t words[Slots], word_strides[Slots];
  spad_line_t lines[2], line_strides[2];
  dram_line_t far, far_stride;
  logic unused_operation;

  assign fields = operation_i.fields;
  assign far = cut_dram(dram_line_t'(operation_i.addresses[3] >> 6), FarBits);
  assign far_stride = cut_dram(dram_line_t'(fields.slots[3].stride[31:6]), FarBits);
  assign unused_operation = ^{fields, operation_i.index, operation_i.fault, operation_i.units};

  for (genvar slot = 0; slot < Slots; slot++) begin : g_slot
    assign words[slot] = spad_word_t'(operation_i.addresses[slot] >> 2) & WordMask;
    assign word_strides[slot] = spad_word_t'(fields.slots[slot].stride >> 2) & WordMask;
    if (slot < 2) begin : g_lines
      assign lines[slot] = spad_line_t'(words[slot] >> 4);
      assign line_strides[slot] = spad_line_t'(word_strides[slot] >> 4);
    end
  end

  assign load_o = '{
    empty: operation_i.empty, dst: lines[0], dst_stride: line_strides[0], src: far, src_stride: far_stride,
    rows: operation_i.rows, cols: operation_i.cols
  };

  // A transposed product takes one half-block of every tile in each pass, and no row scales.
  assign fetch_o = '{
    empty: operation_i.empty, format: fields.format, transposed: fields.transposed, in_dram: fields.in_dram,
    address: cut_dram(far + dram_line_t'(fields.transposed), FarBits), stride: far_stride, rows: operation_i.rows,
    passes: fields.transposed ? pieces(operation_i.cols, 4) : count_t'(1), runs: operation_i.tiles,
    run_lines: fields.transposed ? count_t'(block_lines(fields.format)) >> 1 : operation_i.tile_lines
  };

  assign matrix_o = '{
    empty: operation_i.empty, format: fields.format, transposed: fields.transposed,
    dst: lines[0], dst_stride: line_strides[0], src: lines[1], src_stride: line_strides[1],
    step: words[2], step_stride: word_strides[2],
    rows: operation_i.rows, inputs: count_t'(operation_i.extra), outputs: operation_i.cols
  };

  assign store_o = '{
    empty: operation_i.empty, packs: fields.opcode == OpPack, format: fields.format,
    in_dram: fields.in_dram, dst: far, dst_stride: far_stride, src: lines[1], src_stride: line_strides[1],
    scale: words[2], scale_stride: word_strides[2], rows: operation_i.rows, cols: operation_i.cols,
    first: count_t'(operation_i.extra), last_slot: count_t'(fields.number) - 1'b1,
    first_tile: cut_dram(far + operation_i.first_tile, FarBits)
  };

  vector_work_t work;
  operand_t [2:0] operands;
  logic is_binary, unaligned;
  logic [7:0] turn_cols;

  assign is_binary = fields.opcode == OpBinary;
  // A copy whose rows do not all start on lines moves a word a step.
  assign unaligned = fields.opcode == OpCopy && ((words[0][3:0] | word_strides[0][3:0]) != '0
      || (fields.slots[3].mode == SourceFull && (words[3][3:0] | word_strides[3][3:0]) != '0));

  always_comb begin
    work = '{
      op: AdderSum, choice: fields.choice, negates: is_binary && fields.choice == BinarySub,
      quantizes: fields.opcode == OpQuantize, masks: fields.opcode == OpMask, lists: fields.opcode == OpFind,
      narrows: fields.opcode == OpConvert && fields.choice == 3'(ConvertNarrow),
      widens: fields.opcode == OpConvert && fields.choice == 3'(ConvertWiden),
      magnitude: fields.opcode == OpReduce && fields.choice inside {3'(ReducePeak), 3'(ReduceStep)},
      reduces: fields.opcode == OpReduce, ranks: fields.opcode == OpTopk, special: fields.opcode == OpSpecial
    };
    if (is_binary && fields.choice == BinaryMin) work.op = AdderMin;
    if ((is_binary && fields.choice == BinaryMax) || (work.reduces && fields.choice != 3'(ReduceSum))) work.op = AdderMax;
    if (fields.opcode inside {OpCopy, OpMask, OpTopk, OpFind}) work.op = AdderSecond;

    if (unaligned || work.lists) turn_cols = 8'd1;
    else if (work.special || work.ranks) turn_cols = 8'(M.side_cols);
    else turn_cols = work.reduces ? 8'(Group * M.slices) : 8'(M.vector_lanes);
  end

  function automatic operand_mode_e mode_of(int slot);
    if (fields.slots[slot].mode == SourceConstant) return OperandConstant;
    if (fields.slots[slot].mode == SourceColumn) return work.reduces ? OperandRereadColumn : OperandColumn;
    if (unaligned) return OperandWords;
    // Only steps that take whole reads of f32 can use the buffer.
    if (work.special || work.ranks || work.widens || fields.slots[slot].stride != '0) return OperandRows;
    return operation_i.cols <= count_t'(BroadcastCols) ? OperandBroadcast : OperandRows;
  endfunction

  function automatic logic equal(int slot, int other);
    return {fields.slots[slot].mode, words[slot], fields.slots[slot].stride}
        == {fields.slots[other].mode, words[other], fields.slots[other].stride};
  endfunction

  for (genvar slot = 1; slot < Slots; slot++) begin : g_operand
    assign operands[slot-1] = '{
      mode: mode_of(slot), leader: equal(slot, 1) ? 2'd0 : equal(slot, 2) ? 2'd1 : 2'd2,
      address: words[slot], stride: fields.slots[slot].stride
    };
  end

  assign vector_o = '{
    empty: operation_i.empty, work: work, turn_cols: turn_cols,
    dst: words[0], dst_stride: word_strides[0], operands: operands,
    rows: operation_i.rows, cols: operation_i.cols,
    number: fields.number, band_rows: fields.band_rows, band_last: operation_i.extra
  };
endmodule
