// A counter that another clock's domain can follow, since it crosses in Gray code.
module ms_gray_pointer #(
  parameter int Width = 2
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  input  logic             step_i,
  output logic [Width-1:0] count_o,
  output logic [Width-1:0] gray_o,

  input  logic             far_clk_i,
  output logic [Width-1:0] far_gray_o
);
  logic [Width-1:0] next;

  assign next = count_o + 1'b1;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) {count_o, gray_o} <= '0;
    else if (step_i) {count_o, gray_o} <= {next, next ^ next >> 1};
  end

  ms_sync #(.Width(Width)) u_sync (.clk_i(far_clk_i), .level_i(gray_o), .level_o(far_gray_o));

`ifndef SYNTHESIS
  logic [Width-1:0] earlier_q, changed;
  logic counting_q;

  assign changed = gray_o ^ earlier_q;
  always_ff @(posedge clk_i) {counting_q, earlier_q} <= {rst_ni, gray_o};

  OneBitAtATime: assert property (@(posedge clk_i) !(rst_ni && counting_q) || (changed & changed - 1'b1) == '0);
`endif
endmodule
