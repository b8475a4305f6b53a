// A queue in a RAM. An entry reaches the head `Latency` cycles after its push: two through the RAM, and the rest through
// registers behind it. There is no `full`: whoever pushes has reserved the room.
module ms_fifo #(
  parameter int Width   = 1,
  parameter int Depth   = 2,
  parameter int Latency = ms_machine_pkg::LatencyFifo
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  input  logic             push_i,
  input  logic [Width-1:0] data_i,
  input  logic             pop_i,
  output logic             valid_o,
  output logic [Width-1:0] data_o
);
  localparam int IndexBits = ms_pkg::index_bits(Depth);
  // The RAM's own output is the first.
  localparam int Stages = Latency - 1;

  logic [IndexBits:0] write_q, read_q;
  logic [Stages-1:0] valid_q, moves;
  logic refill;

  assign refill = write_q != read_q && moves[0];

  for (genvar stage = 0; stage < Stages; stage++) begin : g_stage
    logic [Width-1:0] data;
    assign moves[stage] = pop_i || valid_q[Stages-1:stage] != '1;

    if (stage == 0) begin : g_ram
      ms_ram #(.Width(Width), .Depth(2 ** IndexBits)) u_entries (
        .clk_i, .read_i(refill), .read_index_i(read_q[IndexBits-1:0]), .read_data_o(data),
        .write_i(push_i), .write_index_i(write_q[IndexBits-1:0]), .write_data_i(data_i)
      );
    end else begin : g_register
      always_ff @(posedge clk_i) if (moves[stage] && valid_q[stage-1]) data <= g_stage[stage-1].data;
    end
  end

  assign valid_o = valid_q[Stages-1];
  assign data_o = g_stage[Stages-1].data;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {write_q, read_q, valid_q} <= '0;
    end else begin
      if (push_i) write_q <= write_q + 1'b1;
      if (refill) read_q <= read_q + 1'b1;
      valid_q <= moves & (valid_q << 1 | Stages'(refill)) | ~moves & valid_q;
    end
  end

`ifndef SYNTHESIS
  NoOverflow: assert property (@(posedge clk_i) !(rst_ni && push_i && (write_q ^ read_q) == 1 << IndexBits));
  NoUnderflow: assert property (@(posedge clk_i) !(rst_ni && pop_i && !valid_o));
`endif
endmodule
