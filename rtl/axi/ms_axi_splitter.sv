// Turns the core's bursts into those of an AXI address channel: aligned to a beat, moved to the base address, and cut at
// 4 KiB. It takes one in every other cycle, so that no READY passes through it.
module ms_axi_splitter
  import ms_pkg::*;
#(
  // In a beat.
  parameter int                     Lines       = 1,
  parameter int                     AddressBits = 32,
  parameter logic [AddressBits-1:0] BaseAddress = '0
) (
  input  logic                   clk_i,
  input  logic                   rst_ni,
  // Offers nothing new.
  input  logic                   halt_i,
  input  logic                   valid_i,
  output logic                   ready_o,
  input  dram_line_t             line_i,
  input  burst_lines_t           lines_i,

  // An AXI burst is offered from the next cycle, and it may be the last of the core's.
  output logic                   offers_o,
  output logic                   ends_burst_o,
  output logic                   valid_o,
  input  logic                   ready_i,
  output logic [AddressBits-1:0] address_o,
  output logic [7:0]             length_o
);
  typedef logic [AddressBits-13:0] page_t;

  page_t page_q;
  // Lines, counted from the start of the burst's first page.
  logic [5:0] first_q, first, last;
  logic [6:0] last_q;
  logic held_q, second_q, unused_line;

  assign unused_line = ^line_i;
  assign ready_o = !held_q;
  assign offers_o = held_q && !valid_o && !halt_i;
  assign ends_burst_o = second_q || !last_q[6];
  assign first = second_q ? '0 : first_q;
  assign last = ends_burst_o ? last_q[5:0] : '1;

  always_ff @(posedge clk_i) begin
    if (!held_q) begin
      page_q  <= page_t'(line_i >> 6);
      first_q <= line_i[5:0] & ~6'(Lines - 1);
      last_q  <= 7'(line_i[5:0]) + 7'(lines_i) - 7'd1;
    end
    if (!valid_o) begin
      address_o <= {page_q + BaseAddress[AddressBits-1:12] + page_t'(second_q), first, 6'd0};
      length_o  <= {2'd0, last - first} >> (Lines - 1);
    end
    if (!rst_ni) begin
      {held_q, second_q, valid_o} <= '0;
    end else begin
      held_q  <= held_q ? !(offers_o && ends_burst_o) : valid_i;
      valid_o <= offers_o || (valid_o && !ready_i);
      if (offers_o) second_q <= !ends_burst_o;
    end
  end
endmodule
