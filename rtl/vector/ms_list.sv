// `find` writes each row's number after those found so far, and at last their count before them.
module ms_list
  import ms_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,
  // A step takes its operands, of which one is the number to write.
  input  logic       take_i,
  input  logic       closes_i,
  output count_t     number_o,
  // A cycle later, the row's word.
  input  f32_t       word_i,
  // And a cycle after that, whether the step writes, and how far into the list.
  output logic       writes_o,
  output spad_word_t offset_o
);
  count_t row_q, listed_q;
  logic [1:0] valid_q, closes_q;

  assign number_o = closes_i ? listed_q : row_q;
  assign offset_o = closes_q[1] ? '0 : spad_word_t'(listed_q) + 1'b1;

  always_ff @(posedge clk_i) begin
    {valid_q, closes_q} <= {valid_q[0], take_i, closes_q[0], closes_i};
    writes_o <= closes_q[0] || word_i != '0;
    if (!rst_ni || (take_i && closes_i)) row_q <= '0;
    else if (take_i) row_q <= row_q + 1'b1;
    if (!rst_ni || (valid_q[1] && closes_q[1])) listed_q <= '0;
    else if (valid_q[1] && writes_o) listed_q <= listed_q + 1'b1;
  end

`ifndef SYNTHESIS
  CountsAllBeforeItCloses: assert property (@(posedge clk_i) !(rst_ni && take_i && closes_i && valid_q != '0));
`endif
endmodule
