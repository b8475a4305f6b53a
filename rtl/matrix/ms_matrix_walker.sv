// Walks a product by batch, tile, slice and row, and reads each row's activations for the slice.
module ms_matrix_walker
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,
  input  logic       valid_i,
  input  matrix_t    command_i,
  output logic       pop_o,

  input  logic       slice_room_i,
  input  logic       sums_room_i,
  output spad_read_t read_o,
  input  logic       grant_i,
  // These three describe the read that is granted.
  output row_lane_t  lane_o,
  output logic       ends_group_o,
  output slice_t     slice_o,
  output logic       tile_row_valid_o,
  output tile_row_t  tile_row_o
);
  localparam count_t SliceInputs = 64;
  localparam count_t TileOutputs = 16;

  // Where a row's operands are.
  typedef struct packed {
    spad_line_t src, dst;
    spad_word_t step;
  } row_t;

  logic walking_q, last_row, last_slice, last_tile, last_batch, skip;
  count_t rows_left_q, input_q, output_q, inputs_left, outputs_left;
  batch_row_t row_q;
  row_t at_q, batch_q, next;

  assign inputs_left = command_i.inputs - input_q;
  assign outputs_left = command_i.outputs - output_q;
  assign last_batch = rows_left_q <= count_t'(MatrixAccumulatorRows);
  assign last_row = row_q == (last_batch ? batch_row_t'(rows_left_q - 1'b1) : batch_row_t'(MatrixAccumulatorRows - 1));
  assign last_slice = inputs_left <= SliceInputs;
  assign last_tile = outputs_left <= TileOutputs;
  assign next = {at_q.src + command_i.src_stride, at_q.dst + command_i.dst_stride, at_q.step + command_i.step_stride};

  assign lane_o = row_lane_t'(row_q) & row_lane_t'(MatrixRowsPerCycle - 1);
  assign ends_group_o = last_row || lane_o == row_lane_t'(MatrixRowsPerCycle - 1);
  assign read_o = '{
    valid: walking_q && slice_room_i && (sums_room_i || !last_slice),
    line: at_q.src + spad_line_t'(input_q >> 5)
  };
  assign slice_o = '{
    format: command_i.format, transposed: command_i.transposed, inputs: last_slice ? 7'(inputs_left) : 7'(SliceInputs),
    odd_slice: input_q[6], first_slice: input_q == '0, last_slice: last_slice, last_group: last_row,
    group: row_group_t'(row_q >> $clog2(MatrixRowsPerCycle))
  };

  assign skip = valid_i && command_i.empty && sums_room_i;
  assign tile_row_valid_o = skip || (grant_i && last_slice);
  assign tile_row_o = '{
    empty: command_i.empty, transposed: command_i.transposed, first_tile: output_q == '0,
    ends_group: command_i.empty || ends_group_o, ends_tile: last_row,
    ends_instruction: command_i.empty || (last_row && last_tile && last_batch),
    lane: lane_o, row: row_q, outputs: last_tile ? 5'(outputs_left) : 5'(TileOutputs),
    dst: at_q.dst + spad_line_t'(output_q >> 4), step: at_q.step
  };
  assign pop_o = tile_row_valid_o && tile_row_o.ends_instruction;

  always_ff @(posedge clk_i) begin
    if (!walking_q) begin
      {row_q, input_q, output_q} <= '0;
      rows_left_q <= command_i.rows;
      at_q        <= {command_i.src, command_i.dst, command_i.step};
      batch_q     <= {command_i.src, command_i.dst, command_i.step};
    end else if (grant_i && !last_row) begin
      row_q <= row_q + 1'b1;
      at_q  <= next;
    end else if (grant_i) begin
      row_q   <= '0;
      at_q    <= batch_q;
      input_q <= last_slice ? '0 : input_q + SliceInputs;
      if (last_slice) output_q <= last_tile ? '0 : output_q + TileOutputs;
      if (last_slice && last_tile) begin
        rows_left_q <= rows_left_q - count_t'(MatrixAccumulatorRows);
        at_q        <= next;
        batch_q     <= next;
      end
    end
    if (!rst_ni) walking_q <= 1'b0;
    else walking_q <= valid_i && !command_i.empty && !pop_o;
  end
endmodule
