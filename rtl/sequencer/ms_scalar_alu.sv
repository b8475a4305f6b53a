// The functions of `reg`. A product is ready in the last of `LatencyScalarMultiply` cycles, and the others at once.
module ms_scalar_alu
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
(
  input  logic        clk_i,
  input  logic        multiplies_i,
  input  logic [ 2:0] function_i,
  input  logic [63:0] a_i,
  input  logic [63:0] b_i,
  output logic [63:0] result_o
);
  // Digits of 16 bits fit any DSP. Only the pairs that reach the low 64 bits are multiplied.
  logic [31:0] products_q[4][4];
  logic [63:0] sum_q, product;

  function automatic logic [63:0] sum_of_products();
    sum_of_products = '0;
    for (int a = 0; a < 4; a++) begin
      for (int b = 0; a + b < 4; b++) sum_of_products += 64'(products_q[a][b]) << 16 * (a + b);
    end
  endfunction

  always_ff @(posedge clk_i) begin
    if (multiplies_i) begin
      for (int a = 0; a < 4; a++) begin
        for (int b = 0; b < 4; b++) products_q[a][b] <= a + b < 4 ? 32'(a_i[16*a+:16]) * 32'(b_i[16*b+:16]) : '0;
      end
      sum_q <= sum_of_products();
    end
  end

  ms_delay #(.Width(64), .Cycles(LatencyScalarMultiply - 3)) u_deeper (
    .clk_i, .enable_i(multiplies_i), .data_i(sum_q), .data_o(product)
  );

  logic [64:0] total;
  assign total = 65'($signed(a_i)) + (65'($signed(b_i)) ^ {65{function_i != ScalarAdd}}) + 65'(function_i != ScalarAdd);

  always_comb begin
    unique case (function_i)
      ScalarAdd, ScalarSub: result_o = total[63:0];
      ScalarMul:            result_o = product;
      ScalarMin, ScalarMax: result_o = total[64] == (function_i == ScalarMin) ? a_i : b_i;
      ScalarAnd:            result_o = a_i & b_i;
      default:              result_o = $signed(a_i) >>> b_i[5:0];
    endcase
  end
endmodule
