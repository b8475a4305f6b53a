// The scratchpad and its two arbiters. Consecutive lines lie in different banks, so an access takes any line with those
// after it. Each read port has its own copy of the banks. Addresses and data are registered on both sides of the RAMs.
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
  localparam int Depth = M.scratchpad_bytes / (Banks * ms_isa_pkg::LineBytes);
  typedef logic [$clog2(Depth)-1:0] index_t;
  typedef logic [index_bits(Banks)-1:0] bank_t;

  function automatic bank_t bank_of(spad_line_t line);
    return bank_t'(line % spad_line_t'(Banks));
  endfunction

  // Which of an access's lines lies in this bank.
  function automatic bank_t place_in(bank_t bank, spad_line_t line);
    return bank_of(spad_line_t'(bank) - line);
  endfunction

  function automatic index_t index_in(int bank, spad_line_t line);
    return index_t'((line + spad_line_t'(Banks - 1 - bank)) >> $clog2(Banks));
  endfunction

  // Writes.
  logic [Writers-1:0] writing, unused_write_owner;
  logic [$clog2(Writers)-1:0] writer;
  index_t clear_q;
  logic written_q;

  ms_arbiter #(.Clients(Writers)) u_writers (.asks_i(writing), .owners_o(unused_write_owner), .grants_o(write_grants_o));

  always_comb begin
    writer = '0;
    for (int client = Writers - 1; client >= 0; client--) begin
      writing[client] = writes_i[client].valid;
      if (writing[client]) writer = $bits(writer)'(client);
    end
  end

  always_ff @(posedge clk_i) begin
    written_q <= !cleared_o || writing != '0;
    if (!cleared_o) begin
      written_line_o    <= spad_line_t'(clear_q) << $clog2(Banks);
      written_strobes_o <= '1;
      written_data_o    <= '0;
    end else if (writing != '0) begin
      written_line_o    <= cut_line(writes_i[writer].line, M.spad_line_bits);
      written_strobes_o <= write_strobes_i[writer];
      written_data_o    <= write_data_i[writer];
    end
    if (!rst_ni) begin
      {clear_q, cleared_o} <= '0;
    end else if (!cleared_o) begin
      clear_q   <= clear_q + 1'b1;
      cleared_o <= clear_q == index_t'(Depth - 1);
    end
  end

  for (genvar bank = 0; bank < Banks; bank++) begin : g_write
    line_strobes_t strobes;
    line_t data;
    assign strobes = written_q ? written_strobes_o[place_in(bank_t'(bank), written_line_o)] : '0;
    assign data = written_data_o[place_in(bank_t'(bank), written_line_o)];
  end

  // Reads.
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

  for (genvar port = 0; port < Ports; port++) begin : g_port
    spad_line_t line;
    bank_t first_q, later_first_q;
    logic addressed_q, read_q;
    line_t banks[Banks];
    line_t [Banks-1:0] data_q;

    always_comb begin
      line = '0;
      for (int client = 0; client < Readers; client++) line |= owners[port][client] ? reads_i[client].line : '0;
    end

    always_ff @(posedge clk_i) begin
      {read_q, addressed_q} <= {addressed_q, owners[port] != '0};
      {later_first_q, first_q} <= {first_q, bank_of(line)};
      if (read_q) begin
        for (int place = 0; place < Banks; place++) data_q[place] <= banks[bank_of(spad_line_t'(later_first_q) + spad_line_t'(place))];
      end
    end

    // The address, the RAM and the rotation take a cycle each.
    ms_delay #(.Width($bits(data_q)), .Cycles(LatencyScratchpad - 3)) u_deeper (
      .clk_i, .enable_i(1'b1), .data_i(data_q), .data_o(read_data_o[port])
    );

    for (genvar bank = 0; bank < Banks; bank++) begin : g_bank
      index_t index_q;
      always_ff @(posedge clk_i) index_q <= index_in(bank, line);

      ms_ram #(.Width($bits(line_t)), .Depth(Depth), .Parts($bits(line_strobes_t))) u_lines (
        .clk_i, .read_i(addressed_q), .read_index_i(index_q), .read_data_o(banks[bank]),
        .write_i(g_write[bank].strobes), .write_index_i(index_in(bank, written_line_o)), .write_data_i(g_write[bank].data)
      );
    end
  end

`ifndef SYNTHESIS
  UnusedWhileClearing: assert property (@(posedge clk_i) !(rst_ni && !cleared_o && (reading != '0 || writing != '0)));
`endif
endmodule
