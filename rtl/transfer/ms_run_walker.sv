// Cuts evenly spaced runs of lines into pieces. Its inputs must hold still from the start until it is no longer busy.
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
  dram_line_t run_q;
  count_t lines_left, unused_runs_left;
  logic last_run, unused_lines_left;

  ms_countdown u_lines (
    .clk_i, .load_i(!busy_o), .total_i(run_lines_i), .step_i(count_t'(piece_lines_i)), .advance_i,
    .left_o(lines_left), .last_o(ends_run_o)
  );
  ms_countdown u_runs (
    .clk_i, .load_i(!busy_o), .total_i(runs_i), .step_i(count_t'(1)), .advance_i(advance_i && ends_run_o),
    .left_o(unused_runs_left), .last_o(last_run)
  );

  assign last_o = ends_run_o && last_run;
  assign lines_o = ends_run_o ? burst_lines_t'(lines_left) : piece_lines_i;
  assign unused_lines_left = ^lines_left;

  dram_line_t next;
  assign next = ends_run_o ? run_q + stride_i : line_o + dram_line_t'(piece_lines_i);

  always_ff @(posedge clk_i) begin
    if (!busy_o || advance_i) {line_o, starts_run_o} <= busy_o ? {next, ends_run_o} : {address_i, 1'b1};
    if (!busy_o || (advance_i && ends_run_o)) run_q <= busy_o ? next : address_i;
    busy_o <= rst_ni && (start_i || (busy_o && !(advance_i && last_o)));
  end

`ifndef SYNTHESIS
  NoEmptyPiece: assert property (@(posedge clk_i) !(rst_ni && advance_i && (!busy_o || lines_o == '0)));
`endif
endmodule
