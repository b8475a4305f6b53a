// A queue whose head is a register, so that it maps to block RAM as well as to LUTs. An entry reaches the
// head two cycles after its push. There is no `full`: whoever pushes has reserved the room.
module ms_fifo #(
  parameter int Width = 1,
  parameter int Depth = 2
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  input  logic             push_i,
  input  logic [Width-1:0] data_i,
  input  logic             pop_i,
  output logic             valid_o,
  output logic [Width-1:0] data_o
);
  localparam int IndexBits = Depth > 2 ? $clog2(Depth) : 1;

  logic [IndexBits:0] write_q, read_q;
  logic refill;

  assign refill = write_q != read_q && (!valid_o || pop_i);

  // LUTs are scarcer than block RAMs here, so a deep queue takes the latter even if it leaves them mostly empty.
  if (Depth >= 64) begin : g_deep
    (* ram_style = "block" *) logic [Width-1:0] entries_q[2**IndexBits];
    always_ff @(posedge clk_i) begin
      if (refill) data_o <= entries_q[read_q[IndexBits-1:0]];
      if (push_i) entries_q[write_q[IndexBits-1:0]] <= data_i;
    end
  end else begin : g_shallow
    logic [Width-1:0] entries_q[2**IndexBits];
    always_ff @(posedge clk_i) begin
      if (refill) data_o <= entries_q[read_q[IndexBits-1:0]];
      if (push_i) entries_q[write_q[IndexBits-1:0]] <= data_i;
    end
  end

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      write_q <= '0;
      read_q  <= '0;
      valid_o <= 1'b0;
    end else begin
      if (push_i) write_q <= write_q + 1'b1;
      if (refill) read_q <= read_q + 1'b1;
      valid_o <= refill || (valid_o && !pop_i);
    end
  end

`ifndef SYNTHESIS
  NoOverflow: assert property (@(posedge clk_i) !(rst_ni && push_i && (write_q ^ read_q) == 1 << IndexBits));
  NoUnderflow: assert property (@(posedge clk_i) !(rst_ni && pop_i && !valid_o));
`endif
endmodule
