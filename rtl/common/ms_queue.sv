// A unit's instruction queue. Its head is offered once the semaphores have reached its thresholds, and stays
// there until the unit has no more use for it.
module ms_queue
  import ms_isa_pkg::*;
  import ms_pkg::*;
#(
  parameter int Width = 1,
  parameter int Depth = 2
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
  logic [Units-1:0] behind;
  logic present;

  ms_fifo #(.Width($bits(semaphores_t) + Width), .Depth(Depth), .Latency(ms_machine_pkg::LatencyQueue)) u_entries (
    .clk_i, .rst_ni, .push_i, .data_i({thresholds_i, command_i}),
    .pop_i, .valid_o(present), .data_o({thresholds, command_o})
  );

  for (genvar unit = 0; unit < Units; unit++) begin : g_unit
    assign behind[unit] = $signed(semaphore_t'(completed_i[unit] - thresholds[unit])) < 0;
  end

  assign valid_o = present && behind == '0;
endmodule
