// Checks one operand's rows of bytes against its memory. The fault comes two enabled cycles later.
module ms_access_check
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic        clk_i,
  input  logic        enable_i,
  input  dram_size_t  read_only_bytes_i,
  input  dram_size_t  total_bytes_i,

  input  logic        used_i,
  input  logic        writes_i,
  input  logic        in_dram_i,
  input  alignment_e  alignment_i,
  input  logic [63:0] start_i,
  input  logic [31:0] stride_i,
  input  count_t      rows_i,
  input  logic [25:0] row_bytes_i,
  output logic [ 3:0] fault_o
);
  localparam int AddressBits = SequencerAddressBits;
  // Holds the end of a first row plus any stride times any count, once each is known to be in range.
  typedef logic [greater(AddressBits, 26)+1:0] reach_t;

  logic [6:0] low_bits;
  assign low_bits = alignment_i == AlignGroup ? 7'h7f : alignment_i == AlignLine ? 7'h3f : 7'h03;

  logic used_q, writes_q, in_dram_q, misaligned_q, beyond_q;
  logic [AddressBits-1:0] start_q;
  logic [31:0] stride_q;
  logic [25:0] row_bytes_q;
  count_t later_rows_q;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      {used_q, writes_q, in_dram_q} <= {used_i, writes_i, in_dram_i};
      {start_q, stride_q, row_bytes_q} <= {start_i[AddressBits-1:0], stride_i, row_bytes_i};
      misaligned_q <= ((start_i[6:0] | stride_i[6:0]) & low_bits) != '0;
      beyond_q     <= start_i[63:AddressBits] != '0;
      later_rows_q <= rows_i - 1'b1;
    end
  end

  logic checked_q, bad_layout_q, dram_q, far_q, in_image_q, image_write_q;
  logic [63:0] span_q;
  reach_t first_end_q;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      {checked_q, dram_q, far_q} <= {used_q, in_dram_q, beyond_q};
      bad_layout_q  <= misaligned_q || (writes_q && later_rows_q != '0 && stride_q < 32'(row_bytes_q));
      in_image_q    <= dram_size_t'(start_q) < read_only_bytes_i;
      image_write_q <= in_dram_q && writes_q;
      span_q        <= 64'(later_rows_q) * 64'(stride_q);
      first_end_q   <= reach_t'(start_q) + reach_t'(row_bytes_q);
    end
  end

  dram_size_t dram_limit;
  reach_t limit;
  logic outside;

  assign dram_limit = in_image_q ? read_only_bytes_i : total_bytes_i;
  assign limit = !dram_q ? reach_t'(ScratchpadBytes) : reach_t'(dram_limit);
  assign outside = far_q || span_q[63:AddressBits] != '0 || first_end_q + reach_t'(span_q[AddressBits-1:0]) > limit;

  always_comb begin
    if (!checked_q) fault_o = '0;
    else if (bad_layout_q) fault_o = FaultBadLayout;
    else if (outside) fault_o = dram_q ? FaultDramRange : FaultScratchpadRange;
    else fault_o = image_write_q && in_image_q ? FaultReadOnly : '0;
  end
endmodule
