// For any number of ports, the nth client that asks has the nth port, and nobody else has any.
module prove_arbiter (
  input logic       clk_i,
  input logic [7:0] asks_i
);
  for (genvar ports = 1; ports <= 4; ports++) begin : g_ports
    logic [ports-1:0][7:0] owners;
    logic [7:0] grants;

    ms_arbiter #(.Clients(8), .Ports(ports)) u_arbiter (.asks_i, .owners_o(owners), .grants_o(grants));

    for (genvar client = 0; client < 8; client++) begin : g_client
      int earlier;
      assign earlier = $countones(asks_i & 8'((1 << client) - 1));

      Granted: assert property (@(posedge clk_i) grants[client] == (asks_i[client] && earlier < ports));
      for (genvar port = 0; port < ports; port++) begin : g_port
        Owned: assert property (@(posedge clk_i) owners[port][client] == (asks_i[client] && earlier == port));
      end
    end
  end
endmodule
