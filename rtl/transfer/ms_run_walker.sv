// Cuts evenly spaced runs of lines into pieces. Its inputs must hold still while it is busy.
module ms_run_walker
  import ms_pkg::*;
(
  input  logic         clk_i,
  input  logic         rst_ni,
  input  logic         start_i,
  input  dram_line_t   address_i,
  input  dram_line_t   stride_i,
  input  count_t       runs_i,
  input  count_t       run_lines_i,
  input  burst_lines_t piece_lines_i,

  output logic         busy_o,
  input  logic         advance_i,
  output dram_line_t   line_o,
  output burst_lines_t lines_o,
  output logic         starts_run_o,
  output logic         ends_run_o,
  output logic         last_o
);
  dram_line_t next_run_q;
  count_t runs_left_q, lines_left_q;

  assign ends_run_o = lines_left_q <= count_t'(piece_lines_i);
  assign last_o = ends_run_o && runs_left_q == count_t'(1);
  assign lines_o = ends_run_o ? burst_lines_t'(lines_left_q) : piece_lines_i;

  always_ff @(posedge clk_i) begin
    if (start_i || (advance_i && ends_run_o)) begin
      line_o       <= start_i ? address_i : next_run_q;
      next_run_q   <= (start_i ? address_i : next_run_q) + stride_i;
      runs_left_q  <= start_i ? runs_i : runs_left_q - 1'b1;
      lines_left_q <= run_lines_i;
      starts_run_o <= 1'b1;
    end else if (advance_i) begin
      line_o       <= line_o + dram_line_t'(piece_lines_i);
      lines_left_q <= lines_left_q - count_t'(piece_lines_i);
      starts_run_o <= 1'b0;
    end
    if (!rst_ni) busy_o <= 1'b0;
    else busy_o <= start_i || (busy_o && !(advance_i && last_o));
  end
endmodule
