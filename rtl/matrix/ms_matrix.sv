// The matrix unit, with the fetch and the stream buffer that feed it. Wiring only.
module ms_matrix
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic                     clk_i,
  input  logic                     rst_ni,
  input  logic                     fetch_valid_i,
  input  fetch_t                   fetch_command_i,
  output logic                     fetch_pop_o,
  input  logic                     valid_i,
  input  matrix_t                  command_i,
  output logic                     pop_o,
  output logic                     complete_o,

  output read_request_t            request_o,
  input  logic                     grant_i,
  input  logic                     beat_valid_i,
  input  read_beat_t               beat_i,
  input  line_t [M.read_lines-1:0] beat_data_i,

  // Its three readers of the scratchpad.
  output spad_access_t             fetch_read_o,
  input  logic                     fetch_grant_i,
  input  line_t [M.fill_lines-1:0] fetch_data_i,
  output spad_access_t             input_read_o,
  input  logic                     input_grant_i,
  input  line_t [M.fill_lines-1:0] input_data_i,
  output spad_access_t             step_read_o,
  input  logic                     step_grant_i,
  input  line_t                    step_data_i,

  output spad_access_t             spad_write_o,
  output line_strobes_t            spad_strobes_o,
  output line_t                    spad_data_o,
  input  logic                     spad_write_grant_i,

  output logic                     busy_o,
  output logic                     multiplying_o,
  output logic                     draining_o,
  output logic                     stream_full_o,
  output logic                     stream_wrapped_o,
  output logic                     stream_fill_o,
  output logic                     stream_read_o
);
  localparam int Rows = M.matrix_rows_per_cycle;

  logic fetch_started, room, reserve, burst_arrived, frees, group_scales_pop, row_scales_valid, row_scales_pop;
  burst_lines_t reserve_lines;
  read_beat_t fill;
  logic [3:0] available;
  stream_read_t stream_read;
  freed_t freed;
  line_t [M.read_slots-1:0] stream_lines, arrived_lines;
  line_t group_scales, row_scales;

  ms_weight_fetch #(.M(M)) u_fetch (
    .clk_i, .rst_ni, .valid_i(fetch_valid_i), .command_i(fetch_command_i), .pop_o(fetch_pop_o),
    .started_o(fetch_started), .request_o, .grant_i, .beat_valid_i, .beat_i,
    .spad_read_o(fetch_read_o), .spad_grant_i(fetch_grant_i),
    .room_i(room), .reserve_o(reserve), .lines_o(reserve_lines), .blocked_o(stream_full_o),
    .fill_valid_o(stream_fill_o), .fill_o(fill), .burst_arrived_i(burst_arrived)
  );

  ms_stream_buffer #(.M(M)) u_stream_buffer (
    .clk_i, .rst_ni, .room_o(room), .reserve_i(reserve), .reserve_lines_i(reserve_lines),
    .fill_valid_i(stream_fill_o), .from_dram_i(beat_valid_i), .fill_i(fill), .dram_data_i(beat_data_i),
    .spad_data_i(fetch_data_i), .burst_arrived_o(burst_arrived), .available_o(available),
    .read_i(stream_read), .read_data_o(stream_lines), .frees_i(frees), .freed_i(freed), .wrapped_o(stream_wrapped_o),
    .group_scales_o(group_scales), .group_scales_pop_i(group_scales_pop),
    .row_scales_valid_o(row_scales_valid), .row_scales_o(row_scales), .row_scales_pop_i(row_scales_pop)
  );
  assign stream_read_o = stream_read.valid;

  // A product starts only after its fetch has, so it inherits the fetch's waits.
  logic none_fetched, unused_fetched_full;

  ms_tally #(.Most(M.sequencer_queue_instructions)) u_fetched (
    .clk_i, .rst_ni, .up_i(fetch_started), .down_i(pop_o), .full_o(unused_fetched_full), .empty_o(none_fetched)
  );

  logic slice_room, sums_full, no_sums, second_line, ends_group, walked_row_valid, row_valid, row_pop;
  row_lane_t lane;
  slice_t walked_slice, slice;
  tile_row_t walked_row, row;

  ms_matrix_walker #(.M(M)) u_walker (
    .clk_i, .rst_ni, .valid_i(valid_i && !none_fetched), .command_i, .pop_o,
    .slice_room_i(slice_room), .sums_room_i(!sums_full), .read_o(input_read_o), .grant_i(input_grant_i),
    .lane_o(lane), .second_line_o(second_line), .ends_group_o(ends_group), .slice_o(walked_slice),
    .tile_row_valid_o(walked_row_valid), .tile_row_o(walked_row)
  );

  logic slice_valid, slice_pop, ends_half;
  logic [1:0] half;
  logic [Rows-1:0][15:0][15:0] inputs, gathered_inputs;
  half_block_t half_block, arrived_half_block, gathered_half_block_q;

  ms_activations #(.M(M)) u_activations (
    .clk_i, .rst_ni, .room_o(slice_room), .read_i(input_grant_i), .lane_i(lane), .second_line_i(second_line),
    .ends_group_i(ends_group), .slice_i(walked_slice), .spad_data_i(input_data_i),
    .valid_o(slice_valid), .slice_o(slice), .pop_i(slice_pop), .take_i(slice_valid), .half_i(half), .inputs_o(inputs)
  );

  ms_slice_reader #(.M(M)) u_slice_reader (
    .clk_i, .rst_ni, .valid_i(slice_valid), .slice_i(slice), .pop_o(slice_pop), .available_i(available),
    .read_o(stream_read), .frees_o(frees), .freed_o(freed),
    .ends_half_o(ends_half), .half_o(half), .half_block_o(half_block)
  );

  // The rest of a half-block keeps pace with its lines, which take three cycles through the stream buffer.
  logic [LatencyGather:1] ended;
  logic [2:0] arrived_line;
  logic arrived;

  ms_stages #(.Cycles(LatencyGather)) u_ended (.clk_i, .rst_ni, .valid_i(ends_half), .valid_o(ended));
  ms_delay #(.Width($bits(half_block) + 4), .Cycles(LatencyGather - 1)) u_reading (
    .clk_i, .enable_i(1'b1), .data_i({stream_read.valid, stream_read.line, half_block}),
    .data_o({arrived, arrived_line, arrived_half_block})
  );
  ms_delay #(.Width($bits(stream_lines)), .Cycles(LatencyGather - 4)) u_deeper (
    .clk_i, .enable_i(1'b1), .data_i(stream_lines), .data_o(arrived_lines)
  );
  ms_delay #(.Width($bits(inputs)), .Cycles(LatencyGather - 1)) u_inputs (
    .clk_i, .enable_i(ended != '0), .data_i(inputs), .data_o(gathered_inputs)
  );
  always_ff @(posedge clk_i) gathered_half_block_q <= arrived_half_block;
  assign group_scales_pop = ended[LatencyGather] && gathered_half_block_q.ends_scales;

  logic [index_bits(16/M.dots)-1:0] phase;
  logic [15:0][2:0] starts;
  weight_t [15:0] weights[M.dots];
  sum_t [Rows-1:0][15:0] finished_sums, sums;
  logic high_bytes_next, finished, sums_valid, sums_pop, drain_busy;

  ms_weight_decoder #(.M(M)) u_weight_decoder (
    .clk_i, .arrived_i(arrived), .line_i(arrived_line), .lines_i(arrived_lines), .format_i(arrived_half_block.format),
    .transposed_i(arrived_half_block.transposed), .second_half_i(arrived_half_block.second_half),
    .gathered_i(ended[LatencyGather]), .active_i(multiplying_o), .phase_i(phase), .starts_i(starts),
    .high_bytes_next_i(high_bytes_next), .weights_o(weights)
  );

  ms_array #(.M(M)) u_array (
    .clk_i, .rst_ni, .start_i(ended[LatencyGather]), .half_block_i(gathered_half_block_q), .group_scales_i(group_scales),
    .inputs_i(gathered_inputs), .active_o(multiplying_o), .phase_o(phase), .starts_o(starts),
    .high_bytes_next_o(high_bytes_next), .weights_i(weights), .finished_o(finished), .sums_o(finished_sums)
  );

  ms_tally #(.Most(M.drain_groups)) u_sums_room (
    .clk_i, .rst_ni, .up_i(walked_row_valid && walked_row.ends_group), .down_i(row_pop && row.ends_group),
    .full_o(sums_full), .empty_o(no_sums)
  );

  ms_fifo #(.Width($bits(sums)), .Depth(M.drain_groups)) u_sums (
    .clk_i, .rst_ni, .push_i(finished), .data_i(finished_sums), .pop_i(sums_pop), .valid_o(sums_valid), .data_o(sums)
  );

  ms_fifo #(.Width($bits(row)), .Depth(M.drain_groups * Rows), .Latency(LatencyQueue)) u_rows (
    .clk_i, .rst_ni, .push_i(walked_row_valid), .data_i(walked_row), .pop_i(row_pop), .valid_o(row_valid), .data_o(row)
  );

  ms_drain #(.M(M)) u_drain (
    .clk_i, .rst_ni, .row_valid_i(row_valid), .row_i(row), .row_pop_o(row_pop),
    .sums_valid_i(sums_valid), .sums_i(sums), .sums_pop_o(sums_pop),
    .row_scales_valid_i(row_scales_valid), .row_scales_i(row_scales), .row_scales_pop_o(row_scales_pop),
    .read_o(step_read_o), .read_grant_i(step_grant_i), .read_data_i(step_data_i),
    .write_o(spad_write_o), .write_strobes_o(spad_strobes_o), .write_data_o(spad_data_o),
    .write_grant_i(spad_write_grant_i), .complete_o, .taking_o(draining_o), .busy_o(drain_busy)
  );

  assign busy_o = valid_i || !no_sums || drain_busy;
endmodule
