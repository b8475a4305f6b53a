// Holds the activations of the next few slices, so that the multipliers do not wait for the scratchpad.
module ms_activations
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic              clk_i,
  input  logic              rst_ni,
  output logic              room_o,
  input  logic              read_i,
  input  row_lane_t         lane_i,
  input  logic              ends_group_i,
  input  slice_t            slice_i,
  input  group_t            spad_data_i,

  output logic              valid_o,
  output slice_t            slice_o,
  input  logic              pop_i,
  // A cycle later, a half-block's worth for each row. Inputs beyond the product's last are zero.
  input  logic              take_i,
  input  logic [ 1:0]       half_i,
  output logic [15:0][15:0] inputs_o[MatrixRowsPerCycle]
);
  localparam int Depth = 4;

  logic [SpadLatency-1:0] reading_q;
  logic [$clog2(Depth)-1:0] write_q, read_q;
  row_lane_t lane;
  logic ends_group, full, unused_empty;

  ms_tally #(.Most(Depth)) u_room (
    .clk_i, .rst_ni, .up_i(read_i && ends_group_i), .down_i(pop_i), .full_o(full), .empty_o(unused_empty)
  );
  assign room_o = !full;

  ms_delay #(.Width($bits(lane) + 1), .Cycles(SpadLatency)) u_reading (
    .clk_i, .enable_i(1'b1), .data_i({lane_i, ends_group_i}), .data_o({lane, ends_group})
  );

  // The queue's two cycles make up the rest of the scratchpad's latency.
  slice_t slice_q;
  logic push_q;

  ms_fifo #(.Width($bits(slice_t)), .Depth(Depth)) u_slices (
    .clk_i, .rst_ni, .push_i(push_q), .data_i(slice_q), .pop_i, .valid_o, .data_o(slice_o)
  );

  for (genvar row = 0; row < MatrixRowsPerCycle; row++) begin : g_row
    logic [3:0][15:0][15:0] slices_q[Depth];

    always_ff @(posedge clk_i) begin
      if (reading_q[SpadLatency-1] && lane == row_lane_t'(row)) slices_q[write_q] <= spad_data_i;
    end

    logic [15:0][15:0] half, inputs_q;
    assign half = slices_q[read_q][half_i];
    assign inputs_o[row] = inputs_q;

    always_ff @(posedge clk_i) begin
      if (take_i) begin
        for (int col = 0; col < 16; col++) inputs_q[col] <= {1'b0, half_i, 4'(col)} < slice_o.inputs ? half[col] : '0;
      end
    end
  end

  always_ff @(posedge clk_i) begin
    slice_q <= slice_i;
    if (!rst_ni) begin
      {reading_q, write_q, read_q, push_q} <= '0;
    end else begin
      reading_q <= {reading_q[SpadLatency-2:0], read_i};
      push_q    <= read_i && ends_group_i;
      if (reading_q[SpadLatency-1] && ends_group) write_q <= write_q + 1'b1;
      if (pop_i) read_q <= read_q + 1'b1;
    end
  end
endmodule
