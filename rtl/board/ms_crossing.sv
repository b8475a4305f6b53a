// A queue between two unrelated clocks. A side may be reset only while the other is at rest, and must not be
// released before it has seen the other's reset; `ms_supervisor` and `ms_halt` see to that.
module ms_crossing #(
  parameter int Width     = 1,
  // LUTs that serve as memory are this deep anyway.
  parameter int IndexBits = 5,
  parameter int Slack     = ms_bridge_pkg::Slack
) (
  input  logic             push_clk_i,
  input  logic             push_rst_ni,
  input  logic             push_i,
  input  logic [Width-1:0] data_i,
  // For `Slack` more entries.
  output logic             room_o,

  input  logic             pop_clk_i,
  input  logic             pop_rst_ni,
  input  logic             pop_i,
  output logic             valid_o,
  output logic [Width-1:0] data_o
);
  typedef logic [IndexBits:0] pointer_t;

  (* ram_style = "distributed" *) logic [Width-1:0] entries_q[2**IndexBits];
  pointer_t written, written_gray_seen, read, read_gray, read_gray_seen, read_seen_q, held, unused_written_gray;
  logic refill, unused_lap;

  ms_gray_pointer #(.Width(IndexBits + 1)) u_written (
    .clk_i(push_clk_i), .rst_ni(push_rst_ni), .step_i(push_i), .count_o(written), .gray_o(unused_written_gray),
    .far_clk_i(pop_clk_i), .far_gray_o(written_gray_seen)
  );

  ms_gray_pointer #(.Width(IndexBits + 1)) u_read (
    .clk_i(pop_clk_i), .rst_ni(pop_rst_ni), .step_i(refill), .count_o(read), .gray_o(read_gray),
    .far_clk_i(push_clk_i), .far_gray_o(read_gray_seen)
  );

  assign held = written - read_seen_q;
  assign refill = read_gray != written_gray_seen && (!valid_o || pop_i);
  assign unused_lap = read[IndexBits];

  always_ff @(posedge push_clk_i) begin
    if (push_i) entries_q[written[IndexBits-1:0]] <= data_i;
    for (int place = 0; place <= IndexBits; place++) read_seen_q[place] <= push_rst_ni && ^(read_gray_seen >> place);
    room_o <= push_rst_ni && held < pointer_t'(2 ** IndexBits - Slack);
  end

  always_ff @(posedge pop_clk_i) begin
    if (refill) data_o <= entries_q[read[IndexBits-1:0]];
    valid_o <= pop_rst_ni && (refill || (valid_o && !pop_i));
  end

`ifndef SYNTHESIS
  NoOverflow: assert property (@(posedge push_clk_i) !(push_rst_ni && push_i && held[IndexBits]));
  NoUnderflow: assert property (@(posedge pop_clk_i) !(pop_rst_ni && pop_i && !valid_o));
`endif
endmodule
