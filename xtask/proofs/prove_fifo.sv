// For a caller that keeps credits, a queue never overflows, gives its entries in order, and takes exactly its latency.
module prove_fifo #(
  parameter int Latency = 2
) (
  input logic clk_i,
  input logic wants_push_i,
  input logic wants_pop_i
);
  localparam int Depth = 4;

  logic rst_n = 1'b0;
  // Entries are numbered, and no two in the queue have the same number.
  logic [2:0] pushed_q = '0, popped_q = '0, head;
  logic [Latency-2:0][2:0] earlier_pushed_q = '0;
  logic push, pop, valid, full, empty;

  assign push = rst_n && wants_push_i && !full;
  assign pop = rst_n && wants_pop_i && valid;

  ms_tally #(.Most(Depth)) u_credits (.clk_i, .rst_ni(rst_n), .up_i(push), .down_i(pop), .full_o(full), .empty_o(empty));
  ms_fifo #(.Width(3), .Depth(Depth), .Latency(Latency)) u_fifo (
    .clk_i, .rst_ni(rst_n), .push_i(push), .data_i(pushed_q), .pop_i(pop), .valid_o(valid), .data_o(head)
  );

  always_ff @(posedge clk_i) begin
    rst_n <= 1'b1;
    pushed_q <= pushed_q + 3'(push);
    popped_q <= popped_q + 3'(pop);
    earlier_pushed_q <= $bits(earlier_pushed_q)'({earlier_pushed_q, pushed_q});
  end

  InOrder: assert property (@(posedge clk_i) !(rst_n && valid) || head == popped_q);
  OnTime: assert property (@(posedge clk_i) !rst_n || valid == (earlier_pushed_q[Latency-2] != popped_q));
  TallyCounts: assert property (@(posedge clk_i) !rst_n || empty == (pushed_q == popped_q));
endmodule
