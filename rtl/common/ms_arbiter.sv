// Gives so many ports to the lowest clients that ask.
module ms_arbiter #(
  parameter int Clients = 2,
  parameter int Ports   = 1
) (
  input  logic [Clients-1:0]            asks_i,
  // For each port, a bit for the client that has it.
  output logic [Ports-1:0][Clients-1:0] owners_o,
  output logic [Clients-1:0]            grants_o
);
  always_comb begin
    // Bit n says that the clients so far want exactly n ports.
    logic [Ports-1:0] taken;
    taken = Ports'(1);
    for (int client = 0; client < Clients; client++) begin
      for (int port = 0; port < Ports; port++) owners_o[port][client] = asks_i[client] && taken[port];
      grants_o[client] = asks_i[client] && taken != '0;
      if (asks_i[client]) taken = taken << 1;
    end
  end
endmodule
