// An AXI4 slave with one ID that stalls every channel at random. A read takes its bytes when it is accepted, and a write
// lands only when it is answered, so a master that relies on any other order reads stale data.
module ms_axi_memory
  import ms_pkg::line_t;
#(
  parameter int                     AddressBits = 32,
  parameter int                     DataBits    = 512,
  parameter logic [AddressBits-1:0] BaseAddress = '0
) (
  input  logic                       clk_i,
  input  logic                       rst_ni,
  input  int unsigned                stall_percent_i,
  // Answers with SLVERR.
  input  logic                       refuses_reads_i,
  input  logic                       refuses_writes_i,
  input  int unsigned                read_only_lines_i,

  input  logic                       m_axi_arvalid,
  output logic                       m_axi_arready,
  input  logic [AddressBits-1:0]     m_axi_araddr,
  input  logic [7:0]                 m_axi_arlen,
  input  logic [2:0]                 m_axi_arsize,
  input  logic [1:0]                 m_axi_arburst,
  output logic                       m_axi_rvalid,
  input  logic                       m_axi_rready,
  output logic [DataBits-1:0]        m_axi_rdata,
  output logic [1:0]                 m_axi_rresp,
  output logic                       m_axi_rlast,
  input  logic                       m_axi_awvalid,
  output logic                       m_axi_awready,
  input  logic [AddressBits-1:0]     m_axi_awaddr,
  input  logic [7:0]                 m_axi_awlen,
  input  logic [2:0]                 m_axi_awsize,
  input  logic [1:0]                 m_axi_awburst,
  input  logic                       m_axi_wvalid,
  output logic                       m_axi_wready,
  input  logic [DataBits-1:0]        m_axi_wdata,
  input  logic [DataBits/8-1:0]      m_axi_wstrb,
  input  logic                       m_axi_wlast,
  output logic                       m_axi_bvalid,
  input  logic                       m_axi_bready,
  output logic [1:0]                 m_axi_bresp
);
  localparam int BusLines = DataBits / 512;
  localparam logic [1:0] Okay = 2'b00, SlaveError = 2'b10, Incrementing = 2'b01;

  // The testbench sizes, fills and checks these.
  line_t lines[];

  logic [DataBits-1:0] read_data[$], write_data[$];
  logic [DataBits/8-1:0] write_strobes[$];
  logic read_lasts[$];
  // For each beat of the writes whose addresses have come, the first line under the bus.
  int unsigned write_lines[$];
  int write_beats[$];

  function automatic logic goes();
    return $urandom % 100 >= stall_percent_i;
  endfunction

  function automatic int unsigned line_under_bus(logic [AddressBits-1:0] start, logic [2:0] size, int beat);
    logic [63:0] offset = 64'(start) - 64'(BaseAddress) + (64'(beat) << size);
    if (offset / 64 >= 64'(lines.size())) $fatal(1, "FAIL: the burst at bus address 0x%0h lies outside DRAM", start);
    return 32'(offset / 64) & ~(BusLines - 1);
  endfunction

  function automatic void accept_read();
    if (m_axi_arburst != Incrementing) $fatal(1, "FAIL: a read is not INCR");
    for (int beat = 0; beat <= int'(m_axi_arlen); beat++) begin
      int unsigned first = line_under_bus(m_axi_araddr, m_axi_arsize, beat);
      logic [DataBits-1:0] data;
      for (int line = 0; line < BusLines; line++) data[512*line+:512] = lines[first+line];
      read_data.push_back(data);
      read_lasts.push_back(beat == int'(m_axi_arlen));
    end
  endfunction

  function automatic void accept_write();
    if (m_axi_awburst != Incrementing) $fatal(1, "FAIL: a write is not INCR");
    for (int beat = 0; beat <= int'(m_axi_awlen); beat++) write_lines.push_back(line_under_bus(m_axi_awaddr, m_axi_awsize, beat));
    write_beats.push_back(int'(m_axi_awlen) + 1);
  endfunction

  function automatic void land_beat();
    int unsigned first = write_lines.pop_front();
    logic [DataBits-1:0] data = write_data.pop_front();
    logic [DataBits/8-1:0] strobes = write_strobes.pop_front();
    for (int line = 0; line < BusLines; line++) begin
      line_t merged = lines[first+line];
      if (strobes[64*line+:64] != '0 && first + line < read_only_lines_i) begin
        $fatal(1, "FAIL: a write to the read-only address 0x%0h", 64 * (first + line));
      end
      for (int index = 0; index < 64; index++) if (strobes[64*line+index]) merged[8*index+:8] = data[512*line+8*index+:8];
      if (!refuses_writes_i) lines[first+line] = merged;
    end
  endfunction

  always @(posedge clk_i) begin
    if (!rst_ni) begin
      {m_axi_arready, m_axi_rvalid, m_axi_awready, m_axi_wready, m_axi_bvalid} <= '0;
    end else begin
      if (m_axi_arvalid && m_axi_arready) accept_read();
      if (m_axi_awvalid && m_axi_awready) accept_write();
      if (m_axi_wvalid && m_axi_wready) begin
        write_data.push_back(m_axi_wdata);
        write_strobes.push_back(m_axi_wstrb);
      end
      m_axi_arready <= goes();
      m_axi_awready <= goes();
      m_axi_wready  <= goes();

      if (m_axi_rready) m_axi_rvalid <= 1'b0;
      if ((!m_axi_rvalid || m_axi_rready) && read_lasts.size() != 0 && goes()) begin
        m_axi_rvalid <= 1'b1;
        m_axi_rdata  <= read_data[0];
        m_axi_rlast  <= read_lasts[0];
        m_axi_rresp  <= refuses_reads_i ? SlaveError : Okay;
        void'(read_data.pop_front());
        void'(read_lasts.pop_front());
      end

      if (m_axi_bready) m_axi_bvalid <= 1'b0;
      if ((!m_axi_bvalid || m_axi_bready) && write_beats.size() != 0 && write_data.size() >= write_beats[0] && goes()) begin
        for (int left = write_beats.pop_front(); left > 0; left--) land_beat();
        m_axi_bvalid <= 1'b1;
        m_axi_bresp  <= refuses_writes_i ? SlaveError : Okay;
      end
    end
  end
endmodule
