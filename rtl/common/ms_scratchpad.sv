// The scratchpad and its two arbiters. The lowest clients that ask are granted.
module ms_scratchpad
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M     = DefaultMachine,
  localparam int       Banks = M.port_lines,
  localparam int       Ports = M.scratchpad_read_ports
) (
  input  logic                       clk_i,
  input  logic                       rst_ni,
  // After a reset the scratchpad zeroes itself, and must not be used until it has.
  output logic                       cleared_o,
  input  spad_access_t [Readers-1:0] reads_i,
  output logic [Readers-1:0]         read_grants_o,
  // These come `LatencyScratchpad` cycles after the grant: the port that each reader had, and each port's data.
  output spad_port_t [Readers-1:0]   read_ports_o,
  output line_t [Banks-1:0]          read_data_o[Ports],
  input  spad_access_t [Writers-1:0] writes_i,
  input  line_strobes_t [Banks-1:0]  write_strobes_i[Writers],
  input  line_t [Banks-1:0]          write_data_i[Writers],
  output logic [Writers-1:0]         write_grants_o,
  // The write that was granted in the previous cycle.
  output spad_line_t                 written_line_o,
  output line_strobes_t [Banks-1:0]  written_strobes_o,
  output line_t [Banks-1:0]          written_data_o
);
  logic [Writers-1:0] writing, unused_write_owner;
  logic [$clog2(Writers)-1:0] writer;

  ms_arbiter #(.Clients(Writers)) u_writers (.asks_i(writing), .owners_o(unused_write_owner), .grants_o(write_grants_o));

  always_comb begin
    writer = '0;
    for (int client = Writers - 1; client >= 0; client--) begin
      writing[client] = writes_i[client].valid;
      if (writing[client]) writer = $bits(writer)'(client);
    end
  end

  logic [Readers-1:0] reading;
  logic [Ports-1:0][Readers-1:0] owners;
  spad_port_t [Readers-1:0] ports;

  ms_arbiter #(.Clients(Readers), .Ports(Ports)) u_readers (.asks_i(reading), .owners_o(owners), .grants_o(read_grants_o));

  for (genvar client = 0; client < Readers; client++) begin : g_reader
    assign reading[client] = reads_i[client].valid;
    always_comb begin
      ports[client] = '0;
      for (int port = 1; port < Ports; port++) if (owners[port][client]) ports[client] = spad_port_t'(port);
    end
  end

  ms_delay #(.Width($bits(ports)), .Cycles(LatencyScratchpad)) u_ports (
    .clk_i, .enable_i(1'b1), .data_i(ports), .data_o(read_ports_o)
  );

  spad_access_t [Ports-1:0] reads;

  always_comb begin
    reads = '0;
    for (int port = 0; port < Ports; port++) begin
      for (int client = 0; client < Readers; client++) reads[port] |= owners[port][client] ? reads_i[client] : '0;
    end
  end

  ms_banks #(.M(M)) u_banks (
    .clk_i, .rst_ni, .cleared_o, .reads_i(reads), .read_data_o, .write_i(writes_i[writer]), .writer_i(writer),
    .write_strobes_i, .write_data_i, .written_line_o, .written_strobes_o, .written_data_o
  );

`ifndef SYNTHESIS
  UnusedWhileClearing: assert property (@(posedge clk_i) !(rst_ni && !cleared_o && (reading != '0 || writing != '0)));
`endif
endmodule
