// Asserts the rules of AXI4 and of an HP port for the bursts of one direction, all with one ID. For simulation only.
module ms_burst_rules
  import ms_bridge_pkg::*;
#(
  // Of a data beat, without its LAST.
  parameter int Width = 1,
  parameter int AddressBits = PhysicalBits,
  parameter int BeatBytes = WordBits / 8,
  // The most that may be under way.
  parameter int Bursts = 256
) (
  input  logic                   clk_i,
  input  logic                   rst_ni,
  input  logic                   address_valid_i,
  input  logic                   address_ready_i,
  input  logic [AddressBits-1:0] address_i,
  input  logic [7:0]             length_i,
  input  logic                   data_valid_i,
  input  logic                   data_ready_i,
  input  logic [Width-1:0]       data_i,
  input  logic                   last_i,
  // Bursts since the reset whose address, and whose last beat, have been taken.
  output logic [31:0]            addressed_o,
  output logic [31:0]            ended_o
);
`ifndef SYNTHESIS
  localparam int IndexBits = $clog2(Bursts);

  // Write data may come before its address, so each side's lengths are kept until the other has caught up.
  logic [7:0] promised_q[2**IndexBits], delivered_q[2**IndexBits], beat_q;
  logic [31:0] matched_q;
  logic comparable, lengths_agree;

  ms_channel_rules #(.Width(AddressBits + 8)) u_address (
    .clk_i, .rst_ni, .valid_i(address_valid_i), .ready_i(address_ready_i), .payload_i({address_i, length_i})
  );
  ms_channel_rules #(.Width(Width + 1)) u_data (
    .clk_i, .rst_ni, .valid_i(data_valid_i), .ready_i(data_ready_i), .payload_i({data_i, last_i})
  );

  assign comparable = matched_q != addressed_o && matched_q != ended_o;
  assign lengths_agree = promised_q[matched_q[IndexBits-1:0]] == delivered_q[matched_q[IndexBits-1:0]];

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {addressed_o, ended_o, matched_q, beat_q} <= '0;
    end else begin
      if (address_valid_i && address_ready_i) begin
        promised_q[addressed_o[IndexBits-1:0]] <= length_i;
        addressed_o <= addressed_o + 1;
      end
      if (data_valid_i && data_ready_i) begin
        delivered_q[ended_o[IndexBits-1:0]] <= beat_q;
        beat_q  <= last_i ? '0 : beat_q + 1'b1;
        ended_o <= ended_o + 32'(last_i);
      end
      matched_q <= matched_q + 32'(comparable);
    end
  end

  AlignedToWords: assert property (@(posedge clk_i) rst_ni && address_valid_i |-> address_i[$clog2(BeatBytes)-1:0] == '0);
  AtMostSixteenBeats: assert property (@(posedge clk_i) rst_ni |-> beat_q < 16 && (!address_valid_i || length_i < 16));
  WithinFourKiB: assert property (
    @(posedge clk_i) rst_ni && address_valid_i |-> 32'(address_i[11:0]) + BeatBytes * 32'(length_i) < 4096
  );
  LastEndsTheBurst: assert property (@(posedge clk_i) rst_ni && comparable |-> lengths_agree);
`endif
endmodule
