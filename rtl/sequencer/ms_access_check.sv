// Checks one operand's rows of bytes against its memory. The fault comes three enabled cycles later.
module ms_access_check
  import ms_isa_pkg::*;
  import ms_pkg::*;
#(
  // No address within its memories has more.
  parameter int AddressBits     = 32,
  parameter int ScratchpadBytes = 1
) (
  input  logic        clk_i,
  input  logic        enable_i,
  input  dram_size_t  read_only_bytes_i,
  input  dram_size_t  total_bytes_i,

  input  logic        used_i,
  input  logic        writes_i,
  input  logic        in_dram_i,
  input  alignment_e  alignment_i,
  // Whether the start has any higher bit.
  input  logic        far_i,
  input  address_t    start_i,
  input  logic [31:0] stride_i,
  input  count_t      rows_i,
  input  logic [25:0] row_bytes_i,
  output logic [ 3:0] fault_o
);
  localparam int StrideBits = lesser(AddressBits, 32);
  // One multiplier takes so many bits of the stride.
  localparam int LowBits = 17;
  typedef logic [AddressBits:0] size_t;
  // Holds the end of a first row plus any stride times any count.
  typedef logic [greater(AddressBits, StrideBits + $bits(count_t))+1:0] reach_t;
  typedef struct packed {logic used, writes, in_dram, bad_layout, beyond, in_image;} facts_t;

  logic [6:0] low_bits;
  logic unused_high_bits;
  assign low_bits = alignment_i == AlignGroup ? 7'h7f : alignment_i == AlignLine ? 7'h3f : 7'h03;
  assign unused_high_bits = ^{start_i, read_only_bytes_i, total_bytes_i};

  facts_t given_q, multiplied_q, summed_q;
  logic [AddressBits-1:0] start_q;
  logic [31:0] stride_q, stride;
  logic [25:0] row_bytes_q;
  count_t later_rows_q;
  reach_t low_q, high_q, first_end_q, end_q;
  size_t limit_q;

  assign stride = stride_q & ~(32'hffff_ffff << StrideBits);

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      given_q <= {used_i, writes_i, in_dram_i, ((start_i[6:0] | stride_i[6:0]) & low_bits) != '0, far_i, 1'b0};
      {start_q, stride_q, row_bytes_q} <= {start_i[AddressBits-1:0], stride_i, row_bytes_i};
      later_rows_q <= rows_i - 1'b1;

      multiplied_q <= given_q;
      if (given_q.writes && later_rows_q != '0 && stride_q < 32'(row_bytes_q)) multiplied_q.bad_layout <= 1'b1;
      if (later_rows_q != '0 && stride != stride_q) multiplied_q.beyond <= 1'b1;
      multiplied_q.in_image <= given_q.in_dram && size_t'(start_q) < size_t'(read_only_bytes_i);
      low_q       <= reach_t'(later_rows_q) * reach_t'(stride[LowBits-1:0]);
      high_q      <= reach_t'(later_rows_q) * reach_t'(stride[31:LowBits]);
      first_end_q <= reach_t'(start_q) + reach_t'(row_bytes_q);

      summed_q <= multiplied_q;
      end_q    <= first_end_q + low_q + (high_q << LowBits);
      if (!multiplied_q.in_dram) limit_q <= size_t'(ScratchpadBytes);
      else limit_q <= multiplied_q.in_image ? size_t'(read_only_bytes_i) : size_t'(total_bytes_i);
    end
  end

  always_comb begin
    if (!summed_q.used) fault_o = '0;
    else if (summed_q.bad_layout) fault_o = FaultBadLayout;
    else if (summed_q.beyond || end_q > reach_t'(limit_q)) fault_o = summed_q.in_dram ? FaultDramRange : FaultScratchpadRange;
    else fault_o = summed_q.writes && summed_q.in_image ? FaultReadOnly : '0;
  end
endmodule
