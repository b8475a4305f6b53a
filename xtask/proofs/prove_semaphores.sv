// An instruction leaves its queue, or the sequencer, exactly when what it waits for is complete, however often the
// semaphores wrap. It follows any one instruction of the first unit, which waits for the second.
module prove_semaphores
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input logic       clk_i,
  input logic       valid_i,
  // For either unit, or with neither bit for the sequencer.
  input logic [1:0] units_i,
  input logic       waits_i,
  input logic       slack_i,
  input logic       follows_i,
  input logic [1:0] wants_to_complete_i
);
  localparam int Depth = 2;

  logic rst_n = 1'b0, following_q = 1'b0;
  logic [1:0] second_outstanding_q = '0, awaited_q = '0, awaited;
  logic [Units-1:0] push, complete;
  logic ready, head_valid, head_is_followed, follows;
  waits_t waits;
  semaphores_t thresholds, completed;

  assign waits = waits_t'({waits_i, 6'd0, waits_i && slack_i, 8'd0});
  assign awaited = waits_i && second_outstanding_q > 2'(slack_i) ? second_outstanding_q - 2'(slack_i) : '0;
  assign complete = rst_n ? Units'(wants_to_complete_i & {second_outstanding_q != '0, head_valid}) : '0;
  assign follows = push[0] && follows_i && !following_q;

  ms_issue #(.Depth(Depth)) u_issue (
    .clk_i, .rst_ni(rst_n), .valid_i(rst_n && valid_i && units_i != '1), .units_i(Units'(units_i)), .waits_i(waits),
    .fetch_waits_i('0), .ready_o(ready), .push_o(push), .thresholds_o(thresholds), .fetch_thresholds_o(),
    .complete_i(complete), .completed_o(completed), .full_o(), .idle_o()
  );
  ms_queue #(.Depth(Depth)) u_queue (
    .clk_i, .rst_ni(rst_n), .completed_i(completed), .push_i(push[0]), .thresholds_i(thresholds), .command_i(follows),
    .pop_i(complete[0]), .valid_o(head_valid), .command_o(head_is_followed)
  );

  always_ff @(posedge clk_i) begin
    rst_n <= 1'b1;
    second_outstanding_q <= second_outstanding_q + 2'(push[1]) - 2'(complete[1]);
    following_q <= following_q || follows;
    if (follows) awaited_q <= awaited - 2'(complete[1] && awaited != '0);
    else if (complete[1] && awaited_q != '0) awaited_q <= awaited_q - 1'b1;
  end

  UnitWaits: assert property (@(posedge clk_i) !(rst_n && u_queue.present && head_is_followed) || head_valid == (awaited_q == '0));
  SequencerWaits: assert property (@(posedge clk_i) !(rst_n && units_i == '0) || ready == (awaited == '0));
endmodule
