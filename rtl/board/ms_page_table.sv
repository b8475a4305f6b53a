// Translates a line's address in two cycles. After an unmapped one it lets nothing through.
module ms_page_table
  import ms_pkg::*;
  import ms_registers_pkg::*;
  import ms_bridge_pkg::*;
#(
  parameter int TagWidth = 1
) (
  // Entries change only while the core is idle.
  input  logic                write_clk_i,
  input  page_write_t         write_i,

  input  logic                clk_i,
  input  logic                rst_ni,
  input  logic                deal_rows_i,
  input  logic                halt_i,
  input  logic                valid_i,
  input  board_line_t          line_i,
  input  logic [TagWidth-1:0] tag_i,
  output logic                valid_o,
  output physical_line_t      line_o,
  output logic [TagWidth-1:0] tag_o,
  output logic                unmapped_o,
  output board_line_t          unmapped_line_o
);
  (* ram_style = "block" *) logic [FrameBits:0] entries_q[Pages];
  logic [FrameBits-1:0] frame_q;
  logic [TagWidth-1:0] tag_q;
  board_line_t line_q;
  logic [PageLineBits-1:0] offset;
  logic mapped_q, valid_q;

  // In a dealt row, a piece's port picks its quarter, and its turn the place in that.
  assign offset = {line_q[PageLineBits-1:7], deal_rows_i ? {line_q[3:2], line_q[6:4]} : line_q[6:2], line_q[1:0]};

  always_ff @(posedge write_clk_i) begin
    if (write_i.valid) entries_q[write_i.page] <= {write_i.mapped, write_i.frame};
  end

  always_ff @(posedge clk_i) begin
    {mapped_q, frame_q} <= entries_q[$clog2(Pages)'(line_i >> PageLineBits)];
    {line_q, tag_q} <= {line_i, tag_i};
    {line_o, tag_o} <= {frame_q, offset, tag_q};
    if (!unmapped_o) unmapped_line_o <= line_q;
    if (!rst_ni) begin
      {valid_q, valid_o, unmapped_o} <= '0;
    end else begin
      valid_q    <= valid_i;
      valid_o    <= valid_q && mapped_q && !unmapped_o && !halt_i;
      unmapped_o <= unmapped_o || (valid_q && !mapped_q);
    end
  end
endmodule
