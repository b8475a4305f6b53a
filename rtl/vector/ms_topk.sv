// Finds the threshold of a row's greatest elements, then marks them.
//
// Each pass counts the elements at or above the threshold, and finds the greatest below it, which becomes the next
// threshold. The marking pass takes all above the last threshold, and as many of those equal to it as are still wanted.
module ms_topk
  import ms_f32_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M     = DefaultMachine,
  localparam int       Lanes = M.vector_special_lanes
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  // These three hold still through a pass. The next pass starts at least `LatencyRank` cycles after its end.
  input  logic             first_pass_i,
  input  logic             marking_i,
  input  count_t           wanted_i,

  input  logic             valid_i,
  input  logic             ends_pass_i,
  input  logic [Lanes-1:0] present_i,
  input  f32_t [Lanes-1:0] values_i,
  // `LatencyRank` cycles later.
  output logic [Lanes-1:0] marks_o
);
  localparam int Levels = $clog2(Lanes);
  // Keys, comparisons, the levels of the tree, and the greatest so far.
  localparam int AtGreatest = 2 + Levels + 1;
  typedef logic [31:0] key_t;
  typedef logic [Levels:0] lanes_t;

  // Keys rank as unsigned numbers, and no element's is zero.
  function automatic key_t key_of(f32_t x);
    f32_t number;
    number = clean(x);
    return number[31] ? ~number : number | MinusZero;
  endfunction

  // For each lane, how many of the lanes up to it are set.
  function automatic lanes_t [Lanes-1:0] running_counts(logic [Lanes-1:0] lanes);
    for (int lane = 0; lane < Lanes; lane++) running_counts[lane] = lanes_t'(lanes[lane]);
    for (int span = 1; span < Lanes; span *= 2) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        if ((lane & span) != 0) running_counts[lane] += running_counts[(lane&~(span-1))-1&(Lanes-1)];
      end
    end
  endfunction

  logic [AtGreatest+1:1] valid, ended;
  key_t [Lanes-1:0] keys_q, compared_q;
  key_t threshold_q, greatest_q;
  logic [Lanes-1:0] present_q, above_q, equal_q, below_q, later_above_q, later_equal_q, marks_q;
  lanes_t [Lanes-1:0] counts_q;
  count_t counted_q, ties_q;
  logic unused_stages;

  ms_stages #(.Cycles(AtGreatest + 1)) u_valid (.clk_i, .rst_ni, .valid_i, .valid_o(valid));
  ms_stages #(.Cycles(AtGreatest + 1)) u_ended (.clk_i, .rst_ni, .valid_i(valid_i && ends_pass_i), .valid_o(ended));
  assign unused_stages = ^{valid, ended};

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      present_q <= present_i;
      for (int lane = 0; lane < Lanes; lane++) keys_q[lane] <= key_of(values_i[lane]);
    end
    if (valid[1]) begin
      compared_q <= keys_q;
      for (int lane = 0; lane < Lanes; lane++) begin
        above_q[lane] <= present_q[lane] && !first_pass_i && keys_q[lane] > threshold_q;
        equal_q[lane] <= present_q[lane] && !first_pass_i && keys_q[lane] == threshold_q;
        below_q[lane] <= present_q[lane] && (first_pass_i || !(keys_q[lane] > threshold_q || keys_q[lane] == threshold_q));
      end
    end
    if (valid[2]) {later_above_q, later_equal_q, counts_q} <= {above_q, equal_q, running_counts(marking_i ? equal_q : above_q | equal_q)};
    if (valid[3]) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        marks_q[lane] <= later_above_q[lane]
            || (later_equal_q[lane] && (ties_q >> $bits(lanes_t) != '0 || counts_q[lane] <= lanes_t'(ties_q)));
      end
    end
  end

  ms_delay #(.Width(Lanes), .Cycles(LatencyRank - 4)) u_marks (.clk_i, .enable_i(1'b1), .data_i(marks_q), .data_o(marks_o));

  // A node is the greatest of its elements that lie below the threshold, if it has any.
  typedef struct packed {logic any; key_t key;} node_t;

  function automatic logic beats(node_t node, node_t other);
    return node.any && (!other.any || node.key > other.key);
  endfunction

  for (genvar level = 0; level <= Levels; level++) begin : g_level
    for (genvar place = 0; place < Lanes >> level; place++) begin : g_node
      node_t node;
      if (level == 0) begin : g_leaf
        assign node = {below_q[place], compared_q[place]};
      end else begin : g_inner
        node_t left, right;
        assign {left, right} = {g_level[level-1].g_node[2*place].node, g_level[level-1].g_node[2*place+1].node};
        always_ff @(posedge clk_i) if (valid[1+level]) node <= beats(right, left) ? right : left;
      end
    end
  end

  node_t root;
  count_t step_count;
  logic settles;

  assign root = g_level[Levels].g_node[0].node;
  assign step_count = count_t'(counts_q[Lanes-1]);
  // The counts take four cycles, which is more than the tree does if it has one lane.
  assign settles = ended[greater(AtGreatest, 4)];

  always_ff @(posedge clk_i) begin
    if (!rst_ni || settles) begin
      {greatest_q, counted_q} <= '0;
    end else begin
      if (valid[AtGreatest-1] && beats(root, {1'b1, greatest_q})) greatest_q <= root.key;
      if (valid[3]) counted_q <= counted_q + step_count;
    end
    if (settles && counted_q < wanted_i) {threshold_q, ties_q} <= {greatest_q, wanted_i - counted_q};
    else if (valid[3] && marking_i) ties_q <= ties_q > step_count ? ties_q - step_count : '0;
  end

`ifndef SYNTHESIS
  PassesDoNotOverlap: assert property (@(posedge clk_i) !(rst_ni && valid_i && ended[AtGreatest:1] != '0));
`endif
endmodule
