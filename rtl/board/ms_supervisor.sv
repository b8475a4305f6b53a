// Follows each run to its end, and resets the core and the bridge after a failure or at the host's request.
//
// A reset is a four-phase handshake with `ms_halt`. The core stops at once, but this side's ends of the crossings
// keep their pointers until the other side is in reset too, so neither side ever acts on a pointer that jumps.
module ms_supervisor
  import ms_bridge_pkg::*;
(
  input  logic     clk_i,
  input  logic     rst_ni,
  // The host's commands. A start comes only while `busy_o` is low.
  input  logic     start_i,
  input  logic     reset_i,
  output logic     busy_o,
  // The last command has been carried out.
  output logic     done_o,
  output failure_t failure_o,

  output logic     core_rst_no,
  input  logic     core_busy_i,
  output logic     bridge_rst_no,

  // To and from the ports' domain.
  output logic     stop_o,
  input  logic     stopped_i,
  input  logic     failed_i,
  input  failure_t failure_i
);
  typedef enum logic [1:0] {
    Running,
    Draining,
    // For the 32 cycles of reset that the core needs.
    Holding,
    Releasing
  } state_e;

  state_e state_d, state_q;
  logic [4:0] held_q;
  logic stopped, failed, running_q, awaited_q;

  ms_sync u_stopped (.clk_i, .level_i(stopped_i), .level_o(stopped));
  ms_sync u_failed (.clk_i, .level_i(failed_i), .level_o(failed));

  always_comb begin
    unique case (state_q)
      Running:   state_d = reset_i || failed ? Draining : Running;
      Draining:  state_d = stopped ? Holding : Draining;
      Holding:   state_d = held_q == '1 ? Releasing : Holding;
      Releasing: state_d = stopped ? Releasing : Running;
    endcase
    if (!rst_ni) state_d = Draining;
  end

  assign core_rst_no = rst_ni && running_q;
  assign bridge_rst_no = rst_ni && !stopped;
  assign busy_o = !running_q || core_busy_i;

  always_ff @(posedge clk_i) begin
    state_q   <= state_d;
    running_q <= state_d == Running;
    stop_o    <= state_d inside {Draining, Holding};
    held_q    <= state_q == Holding ? held_q + 1'b1 : '0;
    if (!rst_ni || start_i || reset_i) begin
      {awaited_q, done_o, failure_o} <= {rst_ni, 1'b0, failure_t'('0)};
    end else begin
      if (!busy_o) {awaited_q, done_o} <= {1'b0, done_o || awaited_q};
      if (running_q && failed) failure_o <= failure_i;
    end
  end

`ifndef SYNTHESIS
  OtherSideResetsFirst: assert property (@(posedge clk_i) rst_ni && $fell(bridge_rst_no) |-> stopped_i);
`endif
endmodule
