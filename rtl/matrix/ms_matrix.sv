// The matrix unit, with the fetch and the stream buffer that feed it. Wiring only.
module ms_matrix
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic          clk_i,
  input  logic          rst_ni,
  input  logic          fetch_valid_i,
  input  fetch_t        fetch_command_i,
  output logic          fetch_pop_o,
  input  logic          valid_i,
  input  matrix_t       command_i,
  output logic          pop_o,
  output logic          complete_o,

  output read_request_t request_o,
  input  logic          grant_i,
  input  logic          beat_valid_i,
  input  read_beat_t    beat_i,
  input  group_t        beat_data_i,
  output spad_read_t    fetch_read_o,
  input  logic          fetch_read_grant_i,
  output spad_read_t    spad_read_o,
  input  logic          spad_read_grant_i,
  input  group_t        spad_data_i,
  output spad_write_t   spad_write_o,
  output group_t        spad_data_o,
  input  logic          spad_write_grant_i,

  output logic          busy_o,
  output logic          multiplying_o,
  output logic          stream_full_o,
  output logic          stream_wrapped_o
);
  logic fetch_started, room, reserve, fill_valid, stream_read;
  logic group_scales_valid, group_scales_pop, row_scales_valid, row_scales_pop;
  burst_lines_t reserve_lines;
  read_beat_t fill;
  group_t fill_data;
  stream_count_t available;
  logic [5:0] read_first, free_lines;
  logic [1:0] read_offsets[ReadSlots];
  line_t stream_lines[ReadSlots], group_scales, row_scales;

  ms_weight_fetch u_fetch (
    .clk_i, .rst_ni, .valid_i(fetch_valid_i), .command_i(fetch_command_i), .pop_o(fetch_pop_o),
    .started_o(fetch_started), .request_o, .grant_i, .beat_valid_i, .beat_i, .beat_data_i,
    .spad_read_o(fetch_read_o), .spad_grant_i(fetch_read_grant_i), .spad_data_i,
    .room_i(room), .reserve_o(reserve), .lines_o(reserve_lines), .blocked_o(stream_full_o),
    .fill_valid_o(fill_valid), .fill_o(fill), .fill_data_o(fill_data)
  );

  ms_stream_buffer u_stream_buffer (
    .clk_i, .rst_ni, .reserve_lines_i(reserve_lines), .room_o(room), .reserve_i(reserve),
    .fill_valid_i(fill_valid), .fill_i(fill), .fill_data_i(fill_data), .available_o(available),
    .read_i(stream_read), .read_first_i(read_first), .read_offsets_i(read_offsets), .read_data_o(stream_lines),
    .free_lines_i(free_lines), .wrapped_o(stream_wrapped_o),
    .group_scales_valid_o(group_scales_valid), .group_scales_o(group_scales), .group_scales_pop_i(group_scales_pop),
    .row_scales_valid_o(row_scales_valid), .row_scales_o(row_scales), .row_scales_pop_i(row_scales_pop)
  );

  // A product starts only after its fetch has, so it inherits the fetch's waits.
  logic none_fetched, unused_fetched_full;

  ms_tally #(.Most(SequencerQueueInstructions)) u_fetched (
    .clk_i, .rst_ni, .up_i(fetch_started), .down_i(pop_o), .full_o(unused_fetched_full), .empty_o(none_fetched)
  );

  spad_read_t input_read, step_read;
  logic input_grant, slice_room, sums_full, no_sums, ends_group, walked_row_valid, row_valid, row_pop;
  row_lane_t lane;
  slice_t walked_slice, slice;
  tile_row_t walked_row, row;

  assign spad_read_o = step_read.valid ? step_read : input_read;
  assign input_grant = spad_read_grant_i && !step_read.valid;

  ms_matrix_walker u_walker (
    .clk_i, .rst_ni, .valid_i(valid_i && !none_fetched), .command_i, .pop_o,
    .slice_room_i(slice_room), .sums_room_i(!sums_full), .read_o(input_read), .grant_i(input_grant),
    .lane_o(lane), .ends_group_o(ends_group), .slice_o(walked_slice),
    .tile_row_valid_o(walked_row_valid), .tile_row_o(walked_row)
  );

  logic slice_valid, slice_pop, ends_half, high_bytes;
  logic [2:0] line, ended_q;
  logic [1:0] half;
  logic [15:0][7:0] scales, later_scales;
  logic [15:0][15:0] inputs[MatrixRowsPerCycle], later_inputs[MatrixRowsPerCycle];
  weight_t [15:0] weights[16];
  accumulate_t accumulate, later_accumulate;

  ms_activations u_activations (
    .clk_i, .rst_ni, .room_o(slice_room), .read_i(input_grant), .lane_i(lane), .ends_group_i(ends_group),
    .slice_i(walked_slice), .spad_data_i, .valid_o(slice_valid), .slice_o(slice), .pop_i(slice_pop),
    .take_i(ends_half), .half_i(half), .inputs_o(inputs)
  );

  ms_slice_reader u_slice_reader (
    .clk_i, .rst_ni, .valid_i(slice_valid), .slice_i(slice), .pop_o(slice_pop), .available_i(available),
    .read_o(stream_read), .read_first_o(read_first), .read_offsets_o(read_offsets), .free_lines_o(free_lines),
    .group_scales_valid_i(group_scales_valid), .group_scales_i(group_scales), .group_scales_pop_o(group_scales_pop),
    .line_o(line), .ends_half_o(ends_half), .half_o(half), .scales_o(scales), .accumulate_o(accumulate)
  );

  ms_weight_decoder u_weight_decoder (
    .clk_i, .read_i(stream_read), .line_i(line), .ends_half_i(ends_half), .format_i(slice.format),
    .transposed_i(slice.transposed), .second_half_i(half[0]), .lines_i(stream_lines), .scales_i(scales),
    .high_bytes_i(high_bytes), .weights_o(weights)
  );

  // The rest of a half-block keeps pace with its weights.
  ms_delay #(.Width($bits(accumulate) + $bits(scales)), .Cycles(3)) u_decoding (
    .clk_i, .enable_i(1'b1), .data_i({accumulate, scales}), .data_o({later_accumulate, later_scales})
  );

  for (genvar row_lane = 0; row_lane < MatrixRowsPerCycle; row_lane++) begin : g_row
    ms_delay #(.Width(16 * 16), .Cycles(2)) u_inputs (
      .clk_i, .enable_i(ended_q[1:0] != '0), .data_i(inputs[row_lane]), .data_o(later_inputs[row_lane])
    );
  end

  always_ff @(posedge clk_i) ended_q <= rst_ni ? {ended_q[1:0], ends_half} : '0;

  sum_t [MatrixRowsPerCycle-1:0][15:0] finished_sums, sums;
  logic finished, sums_valid, sums_pop, draining;

  ms_array u_array (
    .clk_i, .rst_ni, .start_i(ended_q[2]), .accumulate_i(later_accumulate), .scales_i(later_scales),
    .inputs_i(later_inputs), .weights_i(weights), .high_bytes_o(high_bytes), .active_o(multiplying_o),
    .finished_o(finished), .sums_o(finished_sums)
  );

  ms_tally #(.Most(FinishedGroups)) u_sums_room (
    .clk_i, .rst_ni, .up_i(walked_row_valid && walked_row.ends_group), .down_i(row_pop && row.ends_group),
    .full_o(sums_full), .empty_o(no_sums)
  );

  ms_fifo #(.Width($bits(sums)), .Depth(FinishedGroups)) u_sums (
    .clk_i, .rst_ni, .push_i(finished), .data_i(finished_sums), .pop_i(sums_pop), .valid_o(sums_valid), .data_o(sums)
  );

  ms_fifo #(.Width($bits(row)), .Depth(FinishedGroups * MatrixRowsPerCycle)) u_rows (
    .clk_i, .rst_ni, .push_i(walked_row_valid), .data_i(walked_row), .pop_i(row_pop), .valid_o(row_valid), .data_o(row)
  );

  ms_drain u_drain (
    .clk_i, .rst_ni, .row_valid_i(row_valid), .row_i(row), .row_pop_o(row_pop),
    .sums_valid_i(sums_valid), .sums_i(sums), .sums_pop_o(sums_pop),
    .row_scales_valid_i(row_scales_valid), .row_scales_i(row_scales), .row_scales_pop_o(row_scales_pop),
    .read_o(step_read), .read_grant_i(spad_read_grant_i && step_read.valid), .read_data_i(spad_data_i[15:0]),
    .write_o(spad_write_o), .write_data_o(spad_data_o[15:0]), .write_grant_i(spad_write_grant_i),
    .complete_o, .busy_o(draining)
  );

  assign spad_data_o[31:16] = '0;
  assign busy_o = valid_i || !no_sums || draining;
endmodule
