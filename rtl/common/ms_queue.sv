// A unit's instruction queue. Its head is offered once the semaphores have reached its thresholds, and stays
// there until the unit has no more use for it.
module ms_queue
  import ms_pkg::*;
#(
  parameter int Width = 1
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  input  semaphores_t      completed_i,
  input  logic             push_i,
  input  semaphores_t      thresholds_i,
  input  logic [Width-1:0] command_i,
  input  logic             pop_i,
  output logic             valid_o,
  output logic [Width-1:0] command_o
);
  semaphores_t thresholds;
  logic present;

  ms_fifo #(
    .Width($bits(semaphores_t) + Width),
    .Depth(ms_machine_pkg::SequencerQueueInstructions)
  ) u_entries (
    .clk_i, .rst_ni, .push_i, .data_i({thresholds_i, command_i}),
    .pop_i, .valid_o(present), .data_o({thresholds, command_o})
  );

  assign valid_o = present && reached(completed_i, thresholds);
endmodule
