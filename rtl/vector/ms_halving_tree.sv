// Reduces a row's 32 partial results by halving. Those that are equal modulo `M.halving_cycles` meet before any others do,
// so these subtrees take turns on one set of adders, and the last levels pair their results as they come.
module ms_halving_tree
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M      = DefaultMachine,
  localparam int       Leaves = Group / M.halving_cycles
) (
  input  logic              clk_i,
  input  logic              enable_i,
  // It holds still while the tree is in use.
  input  adder_op_e         op_i,
  // One subtree. The result comes `LatencyHalving` enabled cycles after the last.
  input  f32_t [Leaves-1:0] leaves_i,
  output f32_t              result_o
);
  localparam int Levels = $clog2(Group);

  for (genvar level = 0; level < Levels; level++) begin : g_level
    localparam int Inputs = greater(Leaves >> level, 1);
    localparam int Adders = greater(Inputs / 2, 1);
    f32_t [Inputs-1:0] inputs;
    f32_t [Adders-1:0] earlier, results, unused_next;

    if (level == 0) begin : g_leaves
      assign inputs = leaves_i;
    end else begin : g_nodes
      assign inputs = g_level[level-1].results;
    end

    if (Inputs > 1) begin : g_side_by_side
      assign earlier = inputs[Adders-1:0];
    end else begin : g_in_turn
      // A row's subtrees come in consecutive cycles, so each level's inputs are twice as far apart as the last's.
      ms_delay #(.Width(32), .Cycles(2 ** (level - $clog2(Leaves)))) u_earlier (
        .clk_i, .enable_i, .data_i(inputs), .data_o(earlier)
      );
    end

    for (genvar node = 0; node < Adders; node++) begin : g_node
      ms_f32_add u_adder (
        .clk_i, .enable_i, .op_i, .a_i(earlier[node]), .b_i(inputs[Inputs-Adders+node]),
        .next_o(unused_next[node]), .result_o(results[node])
      );
    end
  end

  assign result_o = g_level[Levels-1].results;
endmodule
