// Holds the activations of the next few slices, so that the multipliers do not wait for the scratchpad.
module ms_activations
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M     = DefaultMachine,
  localparam int       Lines = lesser(M.port_lines, 2)
) (
  input  logic              clk_i,
  input  logic              rst_ni,
  output logic              room_o,
  input  logic              read_i,
  input  row_lane_t         lane_i,
  input  logic              second_line_i,
  input  logic              ends_group_i,
  input  slice_t            slice_i,
  input  line_t [Lines-1:0] spad_data_i,

  output logic              valid_o,
  output slice_t            slice_o,
  input  logic              pop_i,
  // A cycle later, a half-block's worth for each row. Inputs beyond the product's last are zero.
  input  logic              take_i,
  input  logic [ 1:0]       half_i,
  output logic [M.matrix_rows_per_cycle-1:0][15:0][15:0] inputs_o
);
  // With the queue's own cycles, a slice is offered as soon as its last row is held.
  localparam int SliceDelay = LatencyRead - LatencyFifo;

  logic [LatencyScratchpad:1] reading;
  logic [SliceDelay:1] queueing;
  logic [$clog2(HeldGroups)-1:0] write_q, read_q;
  row_lane_t lane;
  slice_t slice;
  logic arrived, second_line, ends_group, full, unused_empty, unused_stages;

  ms_tally #(.Most(HeldGroups)) u_room (
    .clk_i, .rst_ni, .up_i(read_i && ends_group_i), .down_i(pop_i), .full_o(full), .empty_o(unused_empty)
  );
  assign room_o = !full;

  ms_stages #(.Cycles(LatencyScratchpad)) u_reading (.clk_i, .rst_ni, .valid_i(read_i), .valid_o(reading));
  ms_delay #(.Width($bits(lane) + 2), .Cycles(LatencyScratchpad)) u_read (
    .clk_i, .enable_i(1'b1), .data_i({lane_i, second_line_i, ends_group_i}), .data_o({lane, second_line, ends_group})
  );
  assign arrived = reading[LatencyScratchpad];

  ms_stages #(.Cycles(SliceDelay)) u_queueing (.clk_i, .rst_ni, .valid_i(read_i && ends_group_i), .valid_o(queueing));
  ms_delay #(.Width($bits(slice_t)), .Cycles(SliceDelay)) u_slice (.clk_i, .enable_i(1'b1), .data_i(slice_i), .data_o(slice));
  ms_fifo #(.Width($bits(slice_t)), .Depth(HeldGroups)) u_slices (
    .clk_i, .rst_ni, .push_i(queueing[SliceDelay]), .data_i(slice), .pop_i, .valid_o, .data_o(slice_o)
  );
  assign unused_stages = ^{reading, queueing};

  for (genvar row = 0; row < M.matrix_rows_per_cycle; row++) begin : g_row
    logic [3:0][15:0][15:0] halves;
    logic [15:0][15:0] half, inputs_q;
    logic writes;

    assign writes = arrived && lane == row_lane_t'(row);

    if (Lines == 2) begin : g_slices
      logic unused_second_line;
      assign unused_second_line = second_line;
      ms_register_file #(.Width($bits(halves)), .Depth(HeldGroups)) u_slices (
        .clk_i, .read_index_i(read_q), .read_data_o(halves),
        .write_i(writes), .write_index_i(write_q), .write_data_i(spad_data_i)
      );
    end else begin : g_lines
      line_t line;
      assign halves = {2{line}};
      ms_register_file #(.Width($bits(line_t)), .Depth(2 * HeldGroups)) u_lines (
        .clk_i, .read_index_i({read_q, half_i[1]}), .read_data_o(line),
        .write_i(writes), .write_index_i({write_q, second_line}), .write_data_i(spad_data_i)
      );
    end

    assign half = halves[half_i];
    assign inputs_o[row] = inputs_q;

    for (genvar col = 0; col < 16; col++) begin : g_col
      always_ff @(posedge clk_i) begin
        if (take_i) inputs_q[col] <= {1'b0, half_i, 4'(col)} < slice_o.inputs ? half[col] : '0;
      end
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {write_q, read_q} <= '0;
    end else begin
      if (arrived && ends_group) write_q <= write_q + 1'b1;
      if (pop_i) read_q <= read_q + 1'b1;
    end
  end
endmodule
