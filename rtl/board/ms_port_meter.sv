// Counts cycles of the ports' clock, from which the host learns that clock and the memory's latencies. The counts hold
// still between programs, which is when the other domain reads them.
module ms_port_meter
  import ms_bridge_pkg::*;
(
  input  logic         clk_i,
  input  logic         rst_ni,
  // From the core's domain.
  input  logic         running_i,
  input  logic         reading_i,
  input  logic         writing_i,
  output port_cycles_t cycles_o
);
  logic running, reading_q, writing_q;

  ms_sync u_running (.clk_i, .level_i(running_i), .level_o(running));

  always_ff @(posedge clk_i) begin
    {reading_q, writing_q} <= {reading_i, writing_i};
    if (!rst_ni) begin
      cycles_o <= '0;
    end else begin
      if (running) cycles_o.running <= cycles_o.running + 1'b1;
      if (reading_q) cycles_o.reading <= cycles_o.reading + 1'b1;
      if (writing_q) cycles_o.writing <= cycles_o.writing + 1'b1;
    end
  end
endmodule
