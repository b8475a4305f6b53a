// Reduces the lanes' partial results by halving, a row every four cycles. Lanes that are equal modulo four
// meet before any others do, so those four subtrees take turns on one set of adders.
module ms_halving_tree
  import ms_pkg::*;
(
  input  logic      clk_i,
  input  logic      rst_ni,
  input  adder_op_e op_i,
  input  logic      valid_i,
  input  f32_t      partials_i[Lanes],
  output logic      valid_o,
  output f32_t      result_o
);
  localparam int Latency = 9;

  logic [Latency-1:0] valid_q;
  logic [1:0] turn_q, subtree;
  logic enable;
  f32_t partials_q[Lanes], eighths[4], quarters[2], whole, previous_q, pair, earlier_pair;

  assign enable = valid_q != '0;
  assign valid_o = valid_q[Latency-1];
  // The order 0, 2, 1, 3 brings together the subtrees that are added next.
  assign subtree = {turn_q[0], turn_q[1]};

  always_ff @(posedge clk_i) begin
    if (valid_i) partials_q <= partials_i;
    turn_q     <= valid_i ? '0 : turn_q + 1'b1;
    valid_q    <= rst_ni ? {valid_q[Latency-2:0], valid_i} : '0;
    previous_q <= whole;
  end

  for (genvar node = 0; node < 4; node++) begin : g_first
    ms_f32_add u_adder (
      .clk_i, .enable_i(enable), .op_i, .a_i(partials_q[{3'(node), subtree}]),
      .b_i(partials_q[{3'(node + 4), subtree}]), .result_o(eighths[node])
    );
  end

  for (genvar node = 0; node < 2; node++) begin : g_second
    ms_f32_add u_adder (
      .clk_i, .enable_i(enable), .op_i, .a_i(eighths[node]), .b_i(eighths[node+2]), .result_o(quarters[node])
    );
  end

  ms_f32_add u_third (.clk_i, .enable_i(enable), .op_i, .a_i(quarters[0]), .b_i(quarters[1]), .result_o(whole));
  ms_f32_add u_fourth (.clk_i, .enable_i(enable), .op_i, .a_i(previous_q), .b_i(whole), .result_o(pair));
  ms_delay #(.Width(32), .Cycles(2)) u_pair (.clk_i, .enable_i(enable), .data_i(pair), .data_o(earlier_pair));
  ms_f32_add u_fifth (.clk_i, .enable_i(enable), .op_i, .a_i(earlier_pair), .b_i(pair), .result_o);
endmodule
