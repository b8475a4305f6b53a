// The scratchpad's RAMs. Consecutive lines lie in different banks, so an access takes any line with those after it. Each
// read port has its own copy of the banks. Accesses are registered before the RAMs, and data after them.
module ms_banks
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M     = DefaultMachine,
  localparam int       Banks = M.port_lines,
  localparam int       Ports = M.scratchpad_read_ports
) (
  input  logic                       clk_i,
  input  logic                       rst_ni,
  output logic                       cleared_o,
  input  spad_access_t [Ports-1:0]   reads_i,
  output line_t [Banks-1:0]          read_data_o[Ports],
  input  spad_access_t               write_i,
  input  logic [$clog2(Writers)-1:0] writer_i,
  input  line_strobes_t [Banks-1:0]  write_strobes_i[Writers],
  input  line_t [Banks-1:0]          write_data_i[Writers],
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

  index_t clear_q;
  logic written_q;

  always_ff @(posedge clk_i) begin
    written_q <= !cleared_o || write_i.valid;
    if (!cleared_o) begin
      written_line_o    <= spad_line_t'(clear_q) << $clog2(Banks);
      written_strobes_o <= '1;
      written_data_o    <= '0;
    end else if (write_i.valid) begin
      written_line_o    <= cut_line(write_i.line, M.spad_line_bits);
      written_strobes_o <= write_strobes_i[writer_i];
      written_data_o    <= write_data_i[writer_i];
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

  for (genvar port = 0; port < Ports; port++) begin : g_port
    spad_line_t line_q;
    bank_t first_q;
    logic addressed_q, read_q;
    line_t banks[Banks];
    line_t [Banks-1:0] data_q;

    always_ff @(posedge clk_i) begin
      {read_q, addressed_q} <= {addressed_q, reads_i[port].valid};
      {first_q, line_q} <= {bank_of(line_q), reads_i[port].line};
      if (read_q) begin
        for (int place = 0; place < Banks; place++) data_q[place] <= banks[bank_of(spad_line_t'(first_q) + spad_line_t'(place))];
      end
    end

    // The address, the RAM and the rotation take a cycle each.
    ms_delay #(.Width($bits(data_q)), .Cycles(LatencyScratchpad - 3)) u_deeper (
      .clk_i, .enable_i(1'b1), .data_i(data_q), .data_o(read_data_o[port])
    );

    for (genvar bank = 0; bank < Banks; bank++) begin : g_bank
      ms_ram #(.Width($bits(line_t)), .Depth(Depth), .Parts($bits(line_strobes_t))) u_lines (
        .clk_i, .read_i(addressed_q), .read_index_i(index_in(bank, line_q)), .read_data_o(banks[bank]),
        .write_i(g_write[bank].strobes), .write_index_i(index_in(bank, written_line_o)), .write_data_i(g_write[bank].data)
      );
    end
  end
endmodule
