// Which stages of a pipeline that never stalls are in use. Bit n is `valid_i` of n cycles ago.
module ms_stages #(
  parameter int Cycles = 1
) (
  input  logic            clk_i,
  input  logic            rst_ni,
  input  logic            valid_i,
  output logic [Cycles:1] valid_o
);
  always_ff @(posedge clk_i) valid_o <= rst_ni ? valid_o << 1 | Cycles'(valid_i) : '0;
endmodule
