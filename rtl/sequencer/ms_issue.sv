// Keeps the semaphores, turns slacks into thresholds, and lets an instruction go when it may.
module ms_issue
  import ms_isa_pkg::*;
  import ms_pkg::*;
#(
  // Instructions that each unit may have issued and not complete.
  parameter int Depth = 2
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  input  logic             valid_i,
  input  logic [Units-1:0] units_i,
  input  waits_t           waits_i,
  input  waits_t           fetch_waits_i,
  // A unit's instruction has room, or a sequencer instruction's waits are met.
  output logic             ready_o,

  output logic [Units-1:0] push_o,
  output semaphores_t      thresholds_o,
  output semaphores_t      fetch_thresholds_o,
  input  logic [Units-1:0] complete_i,
  output semaphores_t      completed_o,
  output logic [Units-1:0] full_o,
  output logic             idle_o
);
  semaphores_t issued_q;
  logic [Units-1:0][$clog2(MaxOutstanding):0] outstanding_q;
  logic [Units-1:0] blocked, awaited;

  // No unit has more than `MaxOutstanding` unfinished, so that slack is no wait at all.
  function automatic semaphore_t threshold(semaphore_t issued, wait_t wait_for);
    return issued - (wait_for.present ? semaphore_t'(wait_for.slack) : semaphore_t'(MaxOutstanding));
  endfunction

  assign idle_o = outstanding_q == '0;
  assign ready_o = units_i == '0 ? awaited == '0 : (units_i & blocked) == '0;
  assign push_o = valid_i ? units_i & ~blocked : '0;

  for (genvar unit = 0; unit < Units; unit++) begin : g_unit
    assign thresholds_o[unit] = threshold(issued_q[unit], waits_i[unit]);
    assign fetch_thresholds_o[unit] = threshold(issued_q[unit], fetch_waits_i[unit]);
    assign awaited[unit] = waits_i[unit].present && outstanding_q[unit] > 8'(waits_i[unit].slack);
    assign full_o[unit] = outstanding_q[unit] == 8'(Depth);
    // All queues drain four times in each turn of a count, so that no threshold falls half a turn behind.
    assign blocked[unit] = full_o[unit] || (issued_q[unit][SemaphoreBits-3:0] == '1 && !idle_o);

    always_ff @(posedge clk_i) begin
      if (!rst_ni) begin
        {issued_q[unit], completed_o[unit], outstanding_q[unit]} <= '0;
      end else begin
        if (push_o[unit]) issued_q[unit] <= issued_q[unit] + 1'b1;
        if (complete_i[unit]) completed_o[unit] <= completed_o[unit] + 1'b1;
        if (push_o[unit] && !complete_i[unit]) outstanding_q[unit] <= outstanding_q[unit] + 1'b1;
        if (complete_i[unit] && !push_o[unit]) outstanding_q[unit] <= outstanding_q[unit] - 1'b1;
      end
    end

`ifndef SYNTHESIS
    CompletesWhatWasIssued: assert property (@(posedge clk_i) !(rst_ni && complete_i[unit] && outstanding_q[unit] == '0));
`endif
  end
endmodule
