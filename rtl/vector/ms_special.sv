// Takes a step through the special-function lanes a part at a time, and puts it together again.
module ms_special
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic       clk_i,
  input  logic       clear_i,
  input  logic [2:0] function_i,
  input  logic       valid_i,
  input  logic [4:0] part_i,
  input  logic       ends_step_i,
  input  f32_t       arguments_i[Lanes],
  output logic       valid_o,
  output group_t     results_o
);
  localparam int SpecialLanes = ms_machine_pkg::VectorSpecialLanes;
  // Each counts the register that takes the lane's argument.
  localparam int InverseLatency = 5, ExpLatency = 7, LogLatency = 9, SigmoidLatency = 12;

  typedef struct packed {
    logic       ends_step;
    logic [4:0] part;
  } tag_t;

  logic [SigmoidLatency-1:0] valid_q;
  tag_t [SigmoidLatency-1:0] tags_q;
  tag_t tag;
  logic done;
  f32_t results[SpecialLanes];

  always_comb begin
    unique case (function_i)
      SpecialExp:     {done, tag} = {valid_q[ExpLatency-1], tags_q[ExpLatency-1]};
      SpecialLog:     {done, tag} = {valid_q[LogLatency-1], tags_q[LogLatency-1]};
      SpecialSigmoid: {done, tag} = {valid_q[SigmoidLatency-1], tags_q[SigmoidLatency-1]};
      default:        {done, tag} = {valid_q[InverseLatency-1], tags_q[InverseLatency-1]};
    endcase
  end

  for (genvar lane = 0; lane < SpecialLanes; lane++) begin : g_lane
    f32_t argument_q;
    always_ff @(posedge clk_i) if (valid_i) argument_q <= arguments_i[part_i&~5'(SpecialLanes-1)|5'(lane)];

    ms_special_lane u_lane (.clk_i, .enable_i(valid_q != '0), .function_i, .x_i(argument_q), .result_o(results[lane]));
  end

  always_ff @(posedge clk_i) begin
    tags_q  <= {tags_q[SigmoidLatency-2:0], ends_step_i, part_i};
    valid_q <= clear_i ? '0 : {valid_q[SigmoidLatency-2:0], valid_i};
    valid_o <= !clear_i && done && tag.ends_step;
    if (done) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        if (tag.part == 5'(lane - lane % SpecialLanes)) results_o[lane] <= results[lane%SpecialLanes];
      end
    end
  end
endmodule
