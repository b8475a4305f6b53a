// The functions of `reg`. A product is ready one cycle after its operands; the others at once.
module ms_scalar_alu
  import ms_isa_pkg::*;
(
  input  logic        clk_i,
  input  logic [ 2:0] function_i,
  input  logic [63:0] a_i,
  input  logic [63:0] b_i,
  output logic [63:0] result_o
);
  logic [63:0] low_q;
  logic [31:0] cross_q;

  always_ff @(posedge clk_i) begin
    low_q   <= 64'(a_i[31:0]) * 64'(b_i[31:0]);
    cross_q <= a_i[63:32] * b_i[31:0] + a_i[31:0] * b_i[63:32];
  end

  always_comb begin
    unique case (function_i)
      ScalarAdd:            result_o = a_i + b_i;
      ScalarSub:            result_o = a_i - b_i;
      ScalarMul:            result_o = {low_q[63:32] + cross_q, low_q[31:0]};
      ScalarMin, ScalarMax: result_o = ($signed(a_i) < $signed(b_i)) == (function_i == ScalarMin) ? a_i : b_i;
      ScalarAnd:            result_o = a_i & b_i;
      default:              result_o = $signed(a_i) >>> b_i[5:0];
    endcase
  end
endmodule
