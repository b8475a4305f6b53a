// Walks a product by batch, tile, slice and row, and reads each row's activations for the slice.
module ms_matrix_walker
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic         clk_i,
  input  logic         rst_ni,
  input  logic         valid_i,
  input  matrix_t      command_i,
  output logic         pop_o,

  input  logic         slice_room_i,
  input  logic         sums_room_i,
  output spad_access_t read_o,
  input  logic         grant_i,
  // These four describe the read that is granted. Through a port of one line, a row of a slice may take a second.
  output row_lane_t    lane_o,
  output logic         second_line_o,
  output logic         ends_group_o,
  output slice_t       slice_o,
  output logic         tile_row_valid_o,
  output tile_row_t    tile_row_o
);
  localparam count_t SliceInputs = 64;
  localparam count_t TileOutputs = 16;
  localparam count_t BatchRows = count_t'(M.matrix_accumulator_rows);
  localparam batch_row_t RowMask = batch_row_t'(2 ** $clog2(M.matrix_accumulator_rows) - 1);

  // Where a row's operands are.
  typedef struct packed {
    spad_line_t src, dst;
    spad_word_t step;
  } row_t;

  logic walking_q, ends_row, next_row, last_row, last_slice, last_tile, last_batch, skip;
  logic first_slice_q, first_tile_q, last_of_group, unused_left;
  count_t rows_left, inputs_left, outputs_left;
  spad_line_t slice_q, tile_q;
  batch_row_t row_q, rows_begun_q;
  logic [6:0] inputs;
  row_t at_q, batch_q, next;

  assign inputs = last_slice ? 7'(inputs_left) : 7'(SliceInputs);
  assign ends_row = M.port_lines > 1 || second_line_o || inputs <= 7'(Group);
  assign next_row = grant_i && ends_row;
  assign last_row = ((rows_begun_q ^ batch_row_t'(last_batch ? rows_left : BatchRows)) & RowMask) == '0;
  assign next = {at_q.src + command_i.src_stride, at_q.dst + command_i.dst_stride, at_q.step + command_i.step_stride};
  assign unused_left = ^{inputs_left, outputs_left};

  ms_countdown u_inputs (
    .clk_i, .load_i(!walking_q), .total_i(command_i.inputs), .step_i(SliceInputs), .advance_i(next_row && last_row),
    .left_o(inputs_left), .last_o(last_slice)
  );
  ms_countdown u_outputs (
    .clk_i, .load_i(!walking_q), .total_i(command_i.outputs), .step_i(TileOutputs),
    .advance_i(next_row && last_row && last_slice), .left_o(outputs_left), .last_o(last_tile)
  );
  ms_countdown u_rows (
    .clk_i, .load_i(!walking_q), .total_i(command_i.rows), .step_i(BatchRows),
    .advance_i(next_row && last_row && last_slice && last_tile), .left_o(rows_left), .last_o(last_batch)
  );

  assign lane_o = row_lane_t'(row_q) & row_lane_t'(M.matrix_rows_per_cycle - 1);
  assign last_of_group = last_row || lane_o == row_lane_t'(M.matrix_rows_per_cycle - 1);
  assign ends_group_o = ends_row && last_of_group;
  assign read_o = '{
    valid: walking_q && slice_room_i && (sums_room_i || !last_slice),
    line: cut_line(at_q.src + (slice_q << 1 | spad_line_t'(second_line_o)), M.spad_line_bits)
  };
  // The blocks of a plain matrix are whole, whatever the number of inputs.
  assign slice_o = '{
    format: command_i.format, transposed: command_i.transposed, inputs: inputs,
    last_half: 2'((inputs - 1'b1) >> 4) | 2'(!command_i.transposed),
    odd_slice: slice_q[0], first_slice: first_slice_q, last_slice: last_slice, last_group: last_row,
    group: (row_q & RowMask) >> $clog2(M.matrix_rows_per_cycle)
  };

  assign skip = valid_i && command_i.empty && sums_room_i;
  assign tile_row_valid_o = skip || (next_row && last_slice);
  assign tile_row_o = '{
    empty: command_i.empty, transposed: command_i.transposed, first_tile: first_tile_q,
    ends_group: command_i.empty || last_of_group, ends_tile: last_row,
    ends_instruction: command_i.empty || (last_row && last_tile && last_batch),
    lane: lane_o, row: row_q & RowMask, outputs: last_tile ? 5'(outputs_left) : 5'(TileOutputs),
    dst: cut_line(at_q.dst + tile_q, M.spad_line_bits),
    step: {cut_line(spad_line_t'(at_q.step >> 4), M.spad_line_bits), at_q.step[3:0]}
  };
  assign pop_o = tile_row_valid_o && tile_row_o.ends_instruction;

  always_ff @(posedge clk_i) begin
    if (!walking_q) begin
      {row_q, slice_q, tile_q} <= '0;
      {first_slice_q, first_tile_q, rows_begun_q} <= {2'b11, batch_row_t'(1)};
      at_q    <= {command_i.src, command_i.dst, command_i.step};
      batch_q <= {command_i.src, command_i.dst, command_i.step};
    end else if (next_row) begin
      {row_q, rows_begun_q} <= last_row ? {batch_row_t'(0), batch_row_t'(1)} : {rows_begun_q, rows_begun_q + 1'b1};
      at_q  <= !last_row || (last_slice && last_tile) ? next : batch_q;
      if (last_row) {first_slice_q, slice_q} <= {last_slice, last_slice ? '0 : slice_q + 1'b1};
      if (last_row && last_slice) {first_tile_q, tile_q} <= {last_tile, last_tile ? '0 : tile_q + 1'b1};
      if (last_row && last_slice && last_tile) batch_q <= next;
    end
    second_line_o <= M.port_lines == 1 && walking_q && (grant_i ? !ends_row : second_line_o);
    walking_q     <= rst_ni && valid_i && !command_i.empty && !pop_o;
  end
endmodule
