// The AXI-Lite registers. Every access is answered OKAY, since an error would bring the host's kernel down. A write
// of less than a word is ignored, and so is any that could disturb a run.
module ms_registers
  import ms_isa_pkg::*;
  import ms_pkg::*;
  import ms_registers_pkg::*;
  import ms_bridge_pkg::*;
#(
  // Of the core behind them: the bits of a line's number in DRAM, and its description.
  parameter int                            LineBits = DramLineBits,
  parameter logic [MachineWords-1:0][31:0] Text     = MachineText
) (
  input  logic                       clk_i,
  input  logic                       rst_ni,

  input  logic                       aw_valid_i,
  output logic                       aw_ready_o,
  input  offset_t                    aw_address_i,
  input  logic                       w_valid_i,
  output logic                       w_ready_o,
  input  logic [         31:0]       w_data_i,
  input  logic [          3:0]       w_strobes_i,
  output logic                       b_valid_o,
  input  logic                       b_ready_i,
  input  logic                       ar_valid_i,
  output logic                       ar_ready_o,
  input  offset_t                    ar_address_i,
  output logic                       r_valid_o,
  input  logic                       r_ready_i,
  output logic [         31:0]       r_data_o,
  output logic                       interrupt_o,

  output logic                       start_o,
  output logic                       reset_o,
  output dram_line_t                 program_line_o,
  output logic [         31:0]       program_length_o,
  output logic [Arguments-1:0][63:0] arguments_o,
  output dram_size_t                 read_only_bytes_o,
  output dram_size_t                 total_bytes_o,
  output logic [         31:0]       first_profiled_o,
  output assignment_t                assignment_o,
  output page_write_t                page_write_o,
  output arrangement_t               arrangement_o,
  input  port_cycles_t               port_cycles_i,
  input  logic                       busy_i,
  input  logic                       done_i,
  input  logic [          3:0]       fault_i,
  input  logic [         31:0]       fault_index_i,
  input  failure_t                   failure_i,
  output logic [          6:0]       counter_select_o,
  input  logic [         47:0]       counter_i
);
  // Whether an offset lies in the aligned array of so many bytes at `base`.
  function automatic logic within_array(offset_t offset, offset_t base, int bytes);
    return (offset & ~offset_t'(bytes - 1)) == base;
  endfunction

  // Writes. The address and the data are taken together, and their effect shows before the response does.
  offset_t written_q;
  logic [31:0] value_q;
  logic [1:0][31:0] read_only_bytes_q, total_bytes_q;
  logic whole_q, asks_start_q, asks_reset_q, writes, configures, interrupt_enable_q, unused_sizes;

  assign w_ready_o = aw_ready_o;
  assign writes = aw_ready_o && whole_q;
  assign configures = writes && !busy_i;
  assign start_o = configures && asks_start_q;
  assign reset_o = writes && asks_reset_q;
  assign read_only_bytes_o = dram_size_t'((LineBits + 7)'(read_only_bytes_q));
  assign total_bytes_o = dram_size_t'((LineBits + 7)'(total_bytes_q));
  assign unused_sizes = ^{read_only_bytes_q, total_bytes_q};
  assign assignment_o = '{
    valid: configures && written_q == RegisterAssignment,
    instruction: value_q[8+:$bits(assignment_o.instruction)],
    owner: operator_t'(value_q)
  };
  assign page_write_o = '{
    valid: configures && within_array(written_q, RegisterPages, 4 * Pages),
    page: written_q[2+:$clog2(Pages)],
    mapped: (value_q & PageMapped) != '0,
    frame: value_q[FrameBits-1:0]
  };

  always_ff @(posedge clk_i) begin
    {written_q, value_q, whole_q} <= {aw_address_i, w_data_i, w_strobes_i == '1};
    // Commands are decoded a cycle early, since their paths go on into the core.
    asks_start_q <= aw_address_i == RegisterCommand && w_data_i == CommandStart;
    asks_reset_q <= aw_address_i == RegisterCommand && w_data_i == CommandReset;
    if (configures) begin
      if (written_q == RegisterProgramLine) program_line_o <= dram_line_t'(LineBits'(value_q));
      if (written_q == RegisterProgramLength) program_length_o <= value_q;
      if (written_q == RegisterFirstProfiled) first_profiled_o <= value_q;
      for (int half = 0; half < 2; half++) begin
        if (written_q == RegisterReadOnlyBytes + offset_t'(4 * half)) read_only_bytes_q[half] <= value_q;
        if (written_q == RegisterTotalBytes + offset_t'(4 * half)) total_bytes_q[half] <= value_q;
        for (int index = 0; index < Arguments; index++) begin
          if (written_q == RegisterArguments + offset_t'(8 * index + 4 * half)) begin
            arguments_o[index][32*half+:32] <= value_q;
          end
        end
      end
    end
    if (!rst_ni) begin
      {aw_ready_o, b_valid_o, interrupt_enable_q, interrupt_o, arrangement_o} <= '0;
    end else begin
      aw_ready_o  <= aw_valid_i && w_valid_i && !aw_ready_o && !b_valid_o;
      b_valid_o   <= aw_ready_o || (b_valid_o && !b_ready_i);
      interrupt_o <= done_i && interrupt_enable_q;
      if (writes && written_q == RegisterInterruptEnable) interrupt_enable_q <= value_q[0];
      if (configures && written_q == RegisterArrangement) begin
        arrangement_o <= '{use_hpc: (value_q & ArrangementUseHpc) != '0, deal_rows: (value_q & ArrangementDealRows) != '0};
      end
    end
  end

  // Reads. The core takes two cycles to select a counter.
  offset_t read_q;
  logic [31:0] value;
  logic [2:0] reading_q;

  assign ar_ready_o = reading_q == '0 && !r_valid_o;
  assign counter_select_o = read_q[9:3];

  always_comb begin
    unique case (read_q)
      RegisterIdentity:        value = Identity;
      RegisterLayoutVersion:   value = LayoutVersion;
      RegisterIsaVersion:      value = IsaVersion;
      RegisterStatus:          value = (busy_i ? StatusBusy : '0) | (done_i ? StatusDone : '0);
      RegisterInterruptEnable: value = 32'(interrupt_enable_q);
      RegisterFault:           value = 32'(fault_i);
      RegisterFaultIndex:      value = fault_index_i;
      RegisterError:           value = {8'd0, 8'(failure_i.response), 8'(failure_i.port), 8'(failure_i.code)};
      RegisterErrorLine:       value = 32'(failure_i.line);
      RegisterPortRunning:     value = port_cycles_i.running;
      RegisterPortReading:     value = port_cycles_i.reading;
      RegisterPortWriting:     value = port_cycles_i.writing;
      default:                 value = '0;
    endcase
    if (within_array(read_q, RegisterCounters, 128 * 8)) value = read_q[2] ? 32'(counter_i[47:32]) : counter_i[31:0];
    if (within_array(read_q, RegisterMachine, 4 * MachineWords)) value = Text[~read_q[2+:$clog2(MachineWords)]];
  end

  always_ff @(posedge clk_i) begin
    if (ar_ready_o) read_q <= ar_address_i;
    if (reading_q[2]) r_data_o <= value;
    if (!rst_ni) begin
      {reading_q, r_valid_o} <= '0;
    end else begin
      reading_q <= {reading_q[1:0], ar_valid_i && ar_ready_o};
      r_valid_o <= reading_q[2] || (r_valid_o && !r_ready_i);
    end
  end

`ifndef SYNTHESIS
  ms_channel_rules #(.Width($bits(offset_t))) u_aw_rules (
    .clk_i, .rst_ni, .valid_i(aw_valid_i), .ready_i(aw_ready_o), .payload_i(aw_address_i)
  );
  ms_channel_rules #(.Width(36)) u_w_rules (
    .clk_i, .rst_ni, .valid_i(w_valid_i), .ready_i(w_ready_o), .payload_i({w_data_i, w_strobes_i})
  );
  ms_channel_rules u_b_rules (.clk_i, .rst_ni, .valid_i(b_valid_o), .ready_i(b_ready_i), .payload_i(1'b0));
  ms_channel_rules #(.Width($bits(offset_t))) u_ar_rules (
    .clk_i, .rst_ni, .valid_i(ar_valid_i), .ready_i(ar_ready_o), .payload_i(ar_address_i)
  );
  ms_channel_rules #(.Width(32)) u_r_rules (
    .clk_i, .rst_ni, .valid_i(r_valid_o), .ready_i(r_ready_i), .payload_i(r_data_o)
  );
  WritesOnlyWhatIsOffered: assert property (@(posedge clk_i) rst_ni && aw_ready_o |-> aw_valid_i && w_valid_i);
  OneWriteAtATime: assert property (@(posedge clk_i) !(rst_ni && aw_ready_o && b_valid_o));
`endif
endmodule
