// What each unit needs of a checked operation. The checks let addresses and strides be cut to size: a
// stride that loses bits belongs to an operand of one row.
module ms_commands
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  operation_t operation_i,
  output load_t      load_o,
  output fetch_t     fetch_o,
  output matrix_t    matrix_o,
  output vector_t    vector_o,
  output store_t     store_o
);
  fields_t fields;
  spad_word_t words[Slots], word_strides[Slots];
  spad_line_t lines[2], line_strides[2];
  dram_line_t far, far_stride;
  operand_t [2:0] operands;
  logic unused_operation;

  assign fields = operation_i.fields;
  assign far = dram_line_t'(operation_i.addresses[3] >> 6);
  assign far_stride = dram_line_t'(fields.slots[3].stride[31:6]);
  assign unused_operation = ^{fields, operation_i.index, operation_i.fault};

  for (genvar slot = 0; slot < Slots; slot++) begin : g_slot
    assign words[slot] = spad_word_t'(operation_i.addresses[slot] >> 2);
    assign word_strides[slot] = spad_word_t'(fields.slots[slot].stride >> 2);
    if (slot < 2) begin : g_lines
      assign lines[slot] = words[slot][SpadLineBits+3:4];
      assign line_strides[slot] = word_strides[slot][SpadLineBits+3:4];
    end
    if (slot > 0) begin : g_operand
      assign operands[slot-1] = {fields.slots[slot].mode, words[slot], fields.slots[slot].stride};
    end
  end

  assign load_o = '{
    empty: operation_i.empty, dst: lines[0], dst_stride: line_strides[0], src: far, src_stride: far_stride,
    rows: operation_i.rows, cols: operation_i.cols
  };

  // A transposed product takes one half-block of every tile in each pass, and no row scales.
  assign fetch_o = '{
    empty: operation_i.empty, format: fields.format, transposed: fields.transposed, in_dram: fields.in_dram,
    address: far + dram_line_t'(fields.transposed), stride: far_stride, rows: operation_i.rows,
    passes: fields.transposed ? pieces(operation_i.cols, 4) : count_t'(1), runs: operation_i.tiles,
    run_lines: fields.transposed ? count_t'(block_lines(fields.format)) >> 1 : operation_i.tile_lines
  };

  assign matrix_o = '{
    empty: operation_i.empty, format: fields.format, transposed: fields.transposed,
    dst: lines[0], dst_stride: line_strides[0], src: lines[1], src_stride: line_strides[1],
    step: words[2], step_stride: word_strides[2],
    rows: operation_i.rows, inputs: count_t'(operation_i.extra), outputs: operation_i.cols
  };

  assign vector_o = '{
    empty: operation_i.empty, opcode: fields.opcode, choice: fields.choice,
    dst: words[0], dst_stride: word_strides[0], operands: operands,
    rows: operation_i.rows, cols: operation_i.cols,
    number: fields.number, band_rows: fields.band_rows, band_last: operation_i.extra
  };

  assign store_o = '{
    empty: operation_i.empty, packs: fields.opcode == OpPack, format: fields.format,
    in_dram: fields.in_dram, dst: far, dst_stride: far_stride, src: lines[1], src_stride: line_strides[1],
    scale: words[2], scale_stride: word_strides[2], rows: operation_i.rows, cols: operation_i.cols,
    first: count_t'(operation_i.extra), last_slot: count_t'(fields.number) - 1'b1,
    first_tile: far + dram_line_t'(operation_i.extra[19:4]) * far_stride
  };
endmodule
