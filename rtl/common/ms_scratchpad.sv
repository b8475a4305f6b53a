// The scratchpad and its two arbiters. Even and odd lines lie in different banks, so an access takes any
// line with the one after it. The lowest client that asks is granted.
module ms_scratchpad
  import ms_pkg::*;
(
  input  logic               clk_i,
  input  logic               rst_ni,
  // After a reset the scratchpad zeroes itself, and must not be used until it has.
  output logic               cleared_o,
  input  spad_read_t         reads_i     [Readers],
  output logic [Readers-1:0] read_grants_o,
  output group_t             read_data_o,
  input  spad_write_t        writes_i    [Writers],
  input  group_t             write_data_i[Writers],
  output logic [Writers-1:0] write_grants_o,
  // The write that was granted in the previous cycle.
  output spad_line_t         written_line_o,
  output strobes_t           written_strobes_o,
  output group_t             written_data_o
);
  localparam int Depth = ms_machine_pkg::ScratchpadBytes / (2 * ms_isa_pkg::LineBytes);
  typedef logic [SpadLineBits-2:0] index_t;

  function automatic index_t index_in(logic odd_bank, spad_line_t line);
    return line[SpadLineBits-1:1] + index_t'(line[0] && !odd_bank);
  endfunction

  spad_read_t read;
  spad_write_t write;
  logic [$clog2(Writers)-1:0] writer;
  index_t clear_q;
  logic reading_q, read_odd_q;
  line_t banks[2];

  always_comb begin
    read = '0;
    read_grants_o = '0;
    for (int client = Readers - 1; client >= 0; client--) begin
      if (reads_i[client].valid) begin
        read = reads_i[client];
        read_grants_o = Readers'(1) << client;
      end
    end
  end

  always_comb begin
    writer = '0;
    for (int client = Writers - 1; client >= 0; client--) begin
      if (writes_i[client].valid) writer = $bits(writer)'(client);
    end
    write = writes_i[writer];
    write_grants_o = Writers'(write.valid) << writer;
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      clear_q   <= '0;
      cleared_o <= 1'b0;
    end else if (!cleared_o) begin
      clear_q   <= clear_q + 1'b1;
      cleared_o <= clear_q == index_t'(Depth - 1);
    end
  end

  logic write_odd_q;

  always_ff @(posedge clk_i) begin
    if (!cleared_o) written_data_o <= '0;
    else if (write.valid) written_data_o <= write_data_i[writer];
    {written_line_o, written_strobes_o} <= {write.line, write.strobes};
    write_odd_q <= cleared_o && write.line[0];
    reading_q   <= read.valid;
    read_odd_q  <= read.line[0];
    if (reading_q) read_data_o <= {banks[!read_odd_q], banks[read_odd_q]};
  end

  for (genvar bank = 0; bank < 2; bank++) begin : g_bank
    logic [Lanes-1:0] strobes_q;
    index_t index_q;

    always_ff @(posedge clk_i) begin
      index_q <= cleared_o ? index_in(1'(bank), write.line) : clear_q;
      if (!cleared_o) strobes_q <= '1;
      else if (!write.valid) strobes_q <= '0;
      else strobes_q <= write.line[0] == 1'(bank) ? write.strobes[0+:Lanes] : write.strobes[Lanes+:Lanes];
    end

    ms_line_ram #(.Depth(Depth), .Parts(Lanes)) u_lines (
      .clk_i,
      .read_i(read.valid), .read_index_i(index_in(1'(bank), read.line)), .read_data_o(banks[bank]),
      .write_i(strobes_q), .write_index_i(index_q),
      .write_data_i(write_odd_q == 1'(bank) ? written_data_o[15:0] : written_data_o[31:16])
    );
  end
endmodule
