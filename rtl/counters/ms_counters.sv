// Adds up events from the start of a program. A counter shows two cycles after it is selected.
module ms_counters
  import ms_pkg::*;
#(
  parameter int Events = 1
) (
  input  logic                   clk_i,
  input  logic                   clear_i,
  // How often each happens in this cycle.
  input  logic [Events-1:0][2:0] events_i,
  // The upper half of the numbers belongs to the operators, whose selected count comes a cycle after the selection.
  input  logic [6:0]             select_i,
  input  counter_t               operator_cycles_i,
  output counter_t               count_o
);
  logic [Events-1:0][2:0] events_q;
  counter_t counts_q[Events], selected_q;
  logic clear_q, of_operator_q;

  for (genvar index = 0; index < Events; index++) begin : g_counter
    always_ff @(posedge clk_i) counts_q[index] <= clear_q ? '0 : counts_q[index] + counter_t'(events_q[index]);
  end

  always_ff @(posedge clk_i) begin
    {clear_q, events_q, of_operator_q} <= {clear_i, events_i, select_i[6]};
    selected_q <= select_i[5:0] < 6'(Events) ? counts_q[index_bits(Events)'(select_i)] : '0;
    count_o    <= of_operator_q ? operator_cycles_i : selected_q;
  end
endmodule
