// Asserts AXI's rules on one port, of the bridge and of whatever answers it. For simulation only.
module ms_port_rules
  import ms_bridge_pkg::*;
#(
  // An HP port's by default.
  parameter int AddressBits = PhysicalBits,
  parameter int DataBits = WordBits,
  // In a beat.
  parameter int ReadBytes = DataBits / 8,
  parameter int WriteBytes = DataBits / 8,
  // The most that may be under way in each direction.
  parameter int Bursts = 256
) (
  input logic                   clk_i,
  input logic                   rst_ni,
  // The bridge is resetting itself, which the port knows nothing of.
  input logic                   stopped_i,
  input logic                   ar_valid_i,
  input logic                   ar_ready_i,
  input logic [AddressBits-1:0] ar_address_i,
  input logic [7:0]             ar_length_i,
  input logic                   r_valid_i,
  input logic                   r_last_i,
  input logic                   aw_valid_i,
  input logic                   aw_ready_i,
  input logic [AddressBits-1:0] aw_address_i,
  input logic [7:0]             aw_length_i,
  input logic                   w_valid_i,
  input logic                   w_ready_i,
  input logic [DataBits-1:0]    w_data_i,
  input logic [DataBits/8-1:0]  w_strobes_i,
  input logic                   w_last_i,
  input logic                   b_valid_i
);
`ifndef SYNTHESIS
  logic [31:0] reads_addressed, reads_ended, writes_addressed, writes_ended, responses_q;

  ms_burst_rules #(.AddressBits(AddressBits), .BeatBytes(ReadBytes), .Bursts(Bursts)) u_reads (
    .clk_i, .rst_ni, .address_valid_i(ar_valid_i), .address_ready_i(ar_ready_i), .address_i(ar_address_i),
    .length_i(ar_length_i), .data_valid_i(r_valid_i), .data_ready_i(1'b1), .data_i(1'b0), .last_i(r_last_i),
    .addressed_o(reads_addressed), .ended_o(reads_ended)
  );

  ms_burst_rules #(
    .Width(DataBits + DataBits / 8), .AddressBits(AddressBits), .BeatBytes(WriteBytes), .Bursts(Bursts)
  ) u_writes (
    .clk_i, .rst_ni, .address_valid_i(aw_valid_i), .address_ready_i(aw_ready_i), .address_i(aw_address_i),
    .length_i(aw_length_i), .data_valid_i(w_valid_i), .data_ready_i(w_ready_i), .data_i({w_data_i, w_strobes_i}),
    .last_i(w_last_i), .addressed_o(writes_addressed), .ended_o(writes_ended)
  );

  always_ff @(posedge clk_i) responses_q <= rst_ni ? responses_q + 32'(b_valid_i) : '0;

  DataFollowsAddress: assert property (@(posedge clk_i) rst_ni && r_valid_i |-> reads_addressed != reads_ended);
  ResponseFollowsBurst: assert property (
    @(posedge clk_i) rst_ni && b_valid_i |-> responses_q != writes_addressed && responses_q != writes_ended
  );
  NothingAbandoned: assert property (
    @(posedge clk_i) rst_ni && stopped_i |-> !ar_valid_i && !aw_valid_i && !w_valid_i
        && reads_addressed == reads_ended && writes_addressed == responses_q && writes_ended == responses_q
  );
`endif
endmodule
