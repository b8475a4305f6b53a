// Stops the ports' side of the bridge, on an error or on request. AXI has no way to abandon a burst, so those that
// have begun are finished before anything is reset.
module ms_halt
  import ms_pkg::*;
  import ms_registers_pkg::*;
  import ms_bridge_pkg::*;
(
  input  logic                    clk_i,
  input  logic                    rst_ni,
  // From the core's domain.
  input  logic                    stop_i,
  // While this is high, the rest of this side is in reset.
  output logic                    stopped_o,
  output logic                    failed_o,
  // Holds still while `failed_o` is high.
  output failure_t                failure_o,

  // No new burst may begin, and the core is given nothing more.
  output logic                    halt_o,
  input  logic                    quiet_i,
  input  logic [HpPorts-1:0][1:0] read_errors_i,
  input  logic [HpPorts-1:0][1:0] write_errors_i,
  input  logic                    read_unmapped_i,
  input  board_line_t              read_line_i,
  input  logic                    write_unmapped_i,
  input  board_line_t              write_line_i
);
  logic [2:0] code;
  hp_port_t where;
  logic [1:0] response;
  // A burst that had passed its page table takes this long to be counted.
  logic [1:0] halted_q;
  logic stop, fails, quiet_q;

  ms_sync u_stop (.clk_i, .level_i(stop_i), .level_o(stop));

  assign fails = read_errors_i != '0 || write_errors_i != '0 || read_unmapped_i || write_unmapped_i;

  always_comb begin
    code = read_unmapped_i ? ErrorUnmappedRead : ErrorUnmappedWrite;
    {where, response} = '0;
    for (int port = 0; port < HpPorts; port++) begin
      if (write_errors_i[port] != '0) {code, where, response} = {ErrorBusWrite, hp_port_t'(port), write_errors_i[port]};
      if (read_errors_i[port] != '0) {code, where, response} = {ErrorBusRead, hp_port_t'(port), read_errors_i[port]};
    end
  end

  always_ff @(posedge clk_i) begin
    if (!failed_o) failure_o <= '{code, where, response, read_unmapped_i ? read_line_i : write_line_i};
    quiet_q   <= quiet_i;
    stopped_o <= !rst_ni || (stop && (stopped_o || (halted_q[1] && quiet_q)));
    if (stopped_o) begin
      {halt_o, halted_q, failed_o} <= '0;
    end else begin
      halt_o   <= halt_o || stop || fails;
      halted_q <= {halted_q[0], halt_o};
      failed_o <= failed_o || fails;
    end
  end
endmodule
