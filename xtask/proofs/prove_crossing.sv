// Whatever its two clocks do, a crossing never overflows, gives its entries in order, and changes one bit of a pointer
// at a time. Both sides start in reset, for long enough to see each other's.
module prove_crossing (
  input logic push_clk_i,
  input logic pop_clk_i,
  input logic wants_push_i,
  input logic wants_pop_i
);
  // Each side counts its edges after the other's first.
  logic push_started_q = 1'b0, pop_started_q = 1'b0, wants_push_q = 1'b0, wants_pop_q = 1'b0;
  logic [2:0] push_edges_q = '0, pop_edges_q = '0, pushed_q = '0, popped_q = '0, head;
  logic push, pop, room, valid;

  assign push = push_edges_q[2] && wants_push_q && room;
  assign pop = pop_edges_q[2] && wants_pop_q && valid;

  ms_crossing #(.Width(3), .IndexBits(2), .Slack(2)) u_crossing (
    .push_clk_i, .push_rst_ni(push_edges_q[2]), .push_i(push), .data_i(pushed_q), .room_o(room),
    .pop_clk_i, .pop_rst_ni(pop_edges_q[2]), .pop_i(pop), .valid_o(valid), .data_o(head)
  );

  always_ff @(posedge push_clk_i) begin
    {push_started_q, wants_push_q, push_edges_q} <= {1'b1, wants_push_i, push_edges_q[1:0], pop_started_q};
    pushed_q <= pushed_q + 3'(push);
  end

  always_ff @(posedge pop_clk_i) begin
    {pop_started_q, wants_pop_q, pop_edges_q} <= {1'b1, wants_pop_i, pop_edges_q[1:0], push_started_q};
    popped_q <= popped_q + 3'(pop);
  end

  InOrder: assert property (@(posedge pop_clk_i) !(pop_edges_q[2] && valid) || (head == popped_q && pushed_q != popped_q));
endmodule
