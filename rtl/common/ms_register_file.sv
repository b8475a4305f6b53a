// A few entries that are read without a clock: flip-flops on an ASIC, and LUTs on an FPGA.
module ms_register_file #(
  parameter  int Width     = 1,
  parameter  int Depth     = 2,
  localparam int IndexBits = ms_pkg::index_bits(Depth)
) (
  input  logic                 clk_i,
  input  logic [IndexBits-1:0] read_index_i,
  output logic [    Width-1:0] read_data_o,
  input  logic                 write_i,
  input  logic [IndexBits-1:0] write_index_i,
  input  logic [    Width-1:0] write_data_i
);
  (* ram_style = "distributed" *) logic [Width-1:0] entries_q[2**IndexBits];

  assign read_data_o = entries_q[read_index_i];

  always_ff @(posedge clk_i) if (write_i) entries_q[write_index_i] <= write_data_i;
endmodule
