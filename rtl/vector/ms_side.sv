// The side unit: all that is narrower than the lanes. Steps queue for it, and it takes each a part at a time through the
// halving tree, the special-function lanes or the unit of `topk`. Meanwhile the lanes go on with later instructions.
//
// It works in one way at a time, so a step that needs another waits until it is empty.
module ms_side
  import ms_isa_pkg::*;
  import ms_f32_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_vector_pkg::*;
#(
  parameter  machine_t M = DefaultMachine,
  localparam int       Words = lesser(M.vector_lanes, Group)
) (
  input  logic                   clk_i,
  input  logic                   rst_ni,
  input  logic                   push_i,
  input  side_step_t             step_i,
  input  f32_t [Words-1:0]       words_i,
  output logic                   working_o,
  // One for each step.
  output logic                   valid_o,
  output f32_t [M.side_cols-1:0] result_o
);
  localparam int Narrow = M.vector_special_lanes;
  localparam int Leaves = Group / M.halving_cycles;
  localparam int Longest = 1 + greater(greater(LatencyHalving, LatencyRank), greater(LatencyLog, LatencySigmoid));

  side_step_t queued, step_q;
  f32_t [Words-1:0] queued_words;
  f32_t [Group-1:0] words_q;
  // The part's first element, or for the tree its turn.
  logic [4:0] first_q;
  logic [$clog2(Longest+1)-1:0] draining_q, latency;
  logic queued_valid, load, last_part, empty;

  ms_fifo #(.Width($bits(step_i) + $bits(words_i)), .Depth(SideResults)) u_steps (
    .clk_i, .rst_ni, .push_i, .data_i({step_i, words_i}), .pop_i(load), .valid_o(queued_valid), .data_o({queued, queued_words})
  );

  // With few lanes, the steps before a row's last only bring their words.
  assign last_part = step_q.reduces ? step_q.part != 2'(M.group_steps - 1) || first_q == 5'(M.halving_cycles - 1)
      : 6'(first_q) + 6'(Narrow) >= step_q.cols;
  assign empty = !working_o && draining_q == '0;
  assign load = queued_valid && (queued.waits ? empty : !working_o || last_part);

  // From a part's cycle until its result is gathered.
  always_comb begin
    unique case (step_q.choice)
      SpecialExp:     latency = $bits(latency)'(1 + LatencyExp);
      SpecialLog:     latency = $bits(latency)'(1 + LatencyLog);
      SpecialSigmoid: latency = $bits(latency)'(1 + LatencySigmoid);
      default:        latency = $bits(latency)'(1 + LatencyInverse);
    endcase
    if (step_q.reduces) latency = $bits(latency)'(1 + LatencyHalving);
    if (step_q.ranks) latency = $bits(latency)'(1 + LatencyRank);
  end

  for (genvar part = 0; part < M.group_steps; part++) begin : g_part
    always_ff @(posedge clk_i) if (load && queued.part == 2'(part)) words_q[part*Words+:Words] <= queued_words;
  end

  always_ff @(posedge clk_i) begin
    if (load) step_q <= queued;
    first_q <= load ? '0 : first_q + (step_q.reduces ? 5'd1 : 5'(Narrow));
    if (!rst_ni) begin
      {working_o, draining_q} <= '0;
    end else begin
      working_o  <= load || (working_o && !last_part);
      draining_q <= working_o ? latency : draining_q - $bits(latency)'(draining_q != '0);
    end
  end

  // A part's elements. The subtrees' order, which is their turns with the bits reversed, brings together those that are added next.
  f32_t [Leaves-1:0] leaves_q;
  f32_t [Narrow-1:0] arguments_q, specials;
  logic [Narrow-1:0] present_q, marks;
  logic [4:0] subtree;
  logic reducing_q, special_q, ranking_q, ends_pass_q;
  adder_op_e op_q;
  f32_t reduced;

  always_comb begin
    subtree = '0;
    for (int digit = 0; digit < $clog2(M.halving_cycles); digit++) subtree[digit] = first_q[$clog2(M.halving_cycles)-1-digit];
  end

  always_ff @(posedge clk_i) begin
    {reducing_q, special_q} <= {!empty && step_q.reduces, !empty && !step_q.reduces && !step_q.ranks};
    {ranking_q, ends_pass_q} <= {working_o && step_q.ranks, last_part && step_q.ends_pass};
    op_q <= step_q.choice == 3'(ReduceSum) ? AdderSum : AdderMax;
    if (working_o && step_q.reduces) begin
      for (int leaf = 0; leaf < Leaves; leaf++) leaves_q[leaf] <= words_q[leaf*M.halving_cycles|32'(subtree)];
    end
    if (working_o && !step_q.reduces) begin
      for (int lane = 0; lane < Narrow; lane++) begin
        arguments_q[lane] <= words_q[32'(first_q)&M.side_cols-Narrow|lane];
        present_q[lane]   <= 6'(first_q) + 6'(lane) < step_q.cols;
      end
    end
  end

  ms_halving_tree #(.M(M)) u_tree (.clk_i, .enable_i(reducing_q), .op_i(op_q), .leaves_i(leaves_q), .result_o(reduced));

  ms_topk #(.M(M)) u_topk (
    .clk_i, .rst_ni, .first_pass_i(step_q.first_pass), .marking_i(step_q.last_pass), .wanted_i(step_q.marks),
    .valid_i(ranking_q), .ends_pass_i(ends_pass_q), .present_i(present_q), .values_i(arguments_q), .marks_o(marks)
  );

  for (genvar lane = 0; lane < Narrow; lane++) begin : g_lane
    ms_special_lane u_lane (.clk_i, .enable_i(special_q), .function_i(step_q.choice), .x_i(arguments_q[lane]), .result_o(specials[lane]));
  end

  // Parts are gathered as they come out. Those of a step come in consecutive cycles, so its last says which one follows.
  logic [Longest:1] parts_q, ends_q;
  logic [4:0] gathered_q;
  logic arrives, ends_step, unused_step;

  assign {arrives, ends_step} = {parts_q[latency], ends_q[latency]};
  assign unused_step = step_q.waits;

  always_ff @(posedge clk_i) begin
    parts_q <= !rst_ni || empty ? '0 : {parts_q[Longest-1:1], working_o};
    ends_q  <= {ends_q[Longest-1:1], last_part};
    valid_o <= rst_ni && !empty && arrives && ends_step;
    if (empty || (arrives && ends_step)) gathered_q <= '0;
    else if (arrives) gathered_q <= gathered_q + 5'(Narrow);
  end

  for (genvar col = 0; col < M.side_cols; col++) begin : g_col
    function automatic f32_t result();
      if (step_q.reduces) return step_q.choice == 3'(ReduceStep) ? step_for(reduced[30:23]) : reduced;
      return !step_q.ranks ? specials[col%Narrow] : marks[col%Narrow] ? One : '0;
    endfunction

    always_ff @(posedge clk_i) if (arrives && (step_q.reduces || gathered_q == 5'(col - col % Narrow))) result_o[col] <= result();
  end
endmodule
