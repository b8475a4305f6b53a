// Runs a folder of vectors through the ports of `ms_axi_top`, and compares all of writable DRAM after each call. It first
// abandons the first call three times: at a refused read, at a refused write, and on a reset command.
//
// Its arguments are +vectors=FOLDER and +stalls=PERCENT. The export's README gives the files' format.
module ms_testbench;
  import ms_isa_pkg::Arguments;
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_registers_pkg::*;

  localparam int DataBits = 512 * greater(DefaultMachine.read_lines, DefaultMachine.write_lines);
  localparam int AddressBits = DefaultMachine.sequencer_address_bits + 1;
  // An address that carries when the core's is added to it.
  localparam logic [AddressBits-1:0] BaseAddress = {1'b0, {(AddressBits - 13) {1'b1}}, 12'd0};
  // A core that leaves its bus alone for so many cycles has hung. Zeroing the largest scratchpad takes half as many.
  localparam int Patience = 1 << 21;
  localparam logic [7:0] SlaveError = 8'd2;

  logic clk_i = 1'b0, rst_ni = 1'b0, interrupt_o;
  logic s_axi_awvalid, s_axi_awready, s_axi_wvalid, s_axi_wready, s_axi_bvalid, s_axi_bready, s_axi_arvalid,
      s_axi_arready, s_axi_rvalid, s_axi_rready, m_axi_arvalid, m_axi_arready, m_axi_rvalid, m_axi_rready, m_axi_rlast,
      m_axi_awvalid, m_axi_awready, m_axi_wvalid, m_axi_wready, m_axi_wlast, m_axi_bvalid, m_axi_bready;
  logic [$bits(offset_t)-1:0] s_axi_awaddr, s_axi_araddr;
  logic [31:0] s_axi_wdata, s_axi_rdata;
  logic [3:0] s_axi_wstrb, m_axi_arcache, m_axi_awcache;
  logic [1:0] s_axi_bresp, s_axi_rresp, m_axi_arburst, m_axi_rresp, m_axi_awburst, m_axi_bresp;
  logic [AddressBits-1:0] m_axi_araddr, m_axi_awaddr;
  logic [7:0] m_axi_arlen, m_axi_awlen;
  logic [2:0] m_axi_arsize, m_axi_arprot, m_axi_awsize, m_axi_awprot;
  logic [DataBits-1:0] m_axi_rdata, m_axi_wdata;
  logic [DataBits/8-1:0] m_axi_wstrb;

  string folder = "vectors";
  int unsigned stall_percent = 30, read_only_lines, total_lines, idle_cycles = 0;
  longint cycles = 0;
  logic refuses_reads = 1'b0, refuses_writes = 1'b0;

  ms_axi_top #(.AddressBits(AddressBits), .BaseAddress(BaseAddress)) u_top (.*);

  ms_axi_memory #(.AddressBits(AddressBits), .DataBits(DataBits), .BaseAddress(BaseAddress)) u_memory (
    .stall_percent_i(stall_percent), .refuses_reads_i(refuses_reads), .refuses_writes_i(refuses_writes),
    .read_only_lines_i(read_only_lines), .*
  );

  always #1 clk_i = !clk_i;

  always @(posedge clk_i) begin
    cycles <= cycles + 1;
    idle_cycles <= m_axi_rvalid || m_axi_bvalid || s_axi_bvalid ? 0 : idle_cycles + 1;
    if (idle_cycles == Patience) $fatal(1, "FAIL: nothing has happened for %0d cycles", Patience);
  end

  // The host acts on falling edges, so that it races with nothing.
  task automatic write_register(offset_t offset, logic [31:0] value);
    {s_axi_awvalid, s_axi_awaddr, s_axi_wvalid, s_axi_wdata} = {1'b1, offset, 1'b1, value};
    while (!(s_axi_awready && s_axi_wready)) @(negedge clk_i);
    @(negedge clk_i);
    {s_axi_awvalid, s_axi_wvalid} = '0;
    while (!s_axi_bvalid) @(negedge clk_i);
    @(negedge clk_i);
  endtask

  task automatic write_long(offset_t offset, logic [63:0] value);
    write_register(offset, value[31:0]);
    write_register(offset + offset_t'(4), value[63:32]);
  endtask

  task automatic expect_register(string name, offset_t offset, logic [31:0] expected);
    {s_axi_arvalid, s_axi_araddr} = {1'b1, offset};
    while (!s_axi_arready) @(negedge clk_i);
    @(negedge clk_i);
    s_axi_arvalid = 1'b0;
    while (!s_axi_rvalid) @(negedge clk_i);
    if (s_axi_rdata !== expected) $fatal(1, "FAIL: the %s register holds 0x%0h, not 0x%0h", name, s_axi_rdata, expected);
    @(negedge clk_i);
  endtask

  task automatic await_done(logic [31:0] error);
    // The interrupt of the last command takes a cycle to fall.
    @(negedge clk_i);
    while (!interrupt_o) @(negedge clk_i);
    expect_register("error", RegisterError, error);
    expect_register("fault", RegisterFault, '0);
    expect_register("status", RegisterStatus, StatusDone);
  endtask

  function automatic int open(string name);
    int file;
    file = $fopen({folder, "/", name}, "r");
    if (file == 0) $fatal(1, "FAIL: cannot read %s/%s", folder, name);
    return file;
  endfunction

  // What `read_lines` last read, by the number of each line.
  line_t listed[int unsigned];

  function automatic void read_lines(string name);
    int file = open(name);
    logic [63:0] address;
    line_t data;
    int fields;
    listed.delete();
    do begin
      fields = $fscanf(file, "%h %h", address, data);
      if (fields == 2 && address % 64 == 0 && address / 64 < 64'(total_lines)) listed[32'(address/64)] = data;
      else if (fields > 0 || !$feof(file)) $fatal(1, "FAIL: %s is damaged after %0d lines", name, listed.size());
    end while (fields == 2);
    $fclose(file);
  endfunction

  function automatic void load(string name);
    read_lines(name);
    foreach (listed[line]) u_memory.lines[line] = listed[line];
  endfunction

  function automatic void clear_from(int unsigned first);
    for (int unsigned line = first; line < u_memory.lines.size(); line++) u_memory.lines[line] = '0;
  endfunction

  function automatic void compare(int call);
    read_lines($sformatf("expected_%0d.hex", call));
    for (int unsigned line = read_only_lines; line < total_lines; line++) begin
      line_t found = u_memory.lines[line], expected = '0;
      if (listed.exists(line) != 0) expected = listed[line];
      for (int index = 0; found !== expected && index < 64; index++) begin
        if (found[8*index+:8] !== expected[8*index+:8]) begin
          $fatal(1, "FAIL: after call %0d, address 0x%0h holds 0x%h, not 0x%h", call, 64 * line + index,
                 found[8*index+:8], expected[8*index+:8]);
        end
      end
    end
  endfunction

  // The numbers of calls.hex: three, and then these for each call.
  localparam int CallNumbers = 2 + Arguments;
  logic [63:0] numbers[$];

  function automatic void read_calls();
    int file = open("calls.hex");
    logic [63:0] number;
    while ($fscanf(file, "%h", number) == 1) numbers.push_back(number);
    $fclose(file);
    if (numbers.size() < 3 + CallNumbers || 64'(numbers.size()) != 3 + CallNumbers * numbers[2]) begin
      $fatal(1, "FAIL: calls.hex is damaged");
    end
    read_only_lines = 32'(numbers[0] / 64);
    total_lines = 32'(numbers[1] / 64);
  endfunction

  task automatic start(int call);
    int first = 3 + CallNumbers * call;
    load($sformatf("input_%0d.hex", call));
    write_register(RegisterProgramLine, 32'(numbers[first] / 64));
    write_register(RegisterProgramLength, 32'(numbers[first+1]));
    for (int index = 0; index < Arguments; index++) write_long(RegisterArguments + offset_t'(8 * index), numbers[first+2+index]);
    write_register(RegisterCommand, CommandStart);
  endtask

  task automatic abandon_calls();
    refuses_reads = 1'b1;
    start(0);
    await_done({8'd0, SlaveError, 8'd0, 8'(ErrorBusRead)});
    {refuses_reads, refuses_writes} = 2'b01;
    start(0);
    await_done({8'd0, SlaveError, 8'd0, 8'(ErrorBusWrite)});
    refuses_writes = 1'b0;
    start(0);
    while (!m_axi_wvalid) @(negedge clk_i);
    write_register(RegisterCommand, CommandReset);
    await_done('0);
    clear_from(read_only_lines);
  endtask

  initial begin
    {s_axi_awvalid, s_axi_wvalid, s_axi_arvalid} = '0;
    {s_axi_wstrb, s_axi_bready, s_axi_rready} = '1;
    if ($value$plusargs("vectors=%s", folder)) $display("Vectors from %s", folder);
    if ($value$plusargs("stalls=%d", stall_percent) && stall_percent > 99) $fatal(1, "FAIL: +stalls must be from 0 to 99");
    read_calls();
    // A beat may reach a line beyond the end.
    u_memory.lines = new[total_lines + total_lines % 2];
    clear_from(0);
    load("image.hex");

    repeat (16) @(negedge clk_i);
    rst_ni = 1'b1;
    @(negedge clk_i);
    expect_register("identity", RegisterIdentity, Identity);
    write_register(RegisterInterruptEnable, 1);
    write_register(RegisterCommand, CommandReset);
    await_done('0);
    write_long(RegisterReadOnlyBytes, numbers[0]);
    write_long(RegisterTotalBytes, numbers[1]);

    abandon_calls();
    for (int call = 0; call < int'(numbers[2]); call++) begin
      start(call);
      await_done('0);
      compare(call);
    end
    $display("PASS: all %0d writable bytes after each of %0d calls, in %0d cycles", numbers[1] - numbers[0], numbers[2], cycles);
    $finish;
  end
endmodule
