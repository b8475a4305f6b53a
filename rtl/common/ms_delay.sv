// Carries a value alongside a pipeline. It has no reset, so that it maps to shift-register LUTs.
module ms_delay #(
  parameter int Width  = 1,
  parameter int Cycles = 1
) (
  input  logic             clk_i,
  input  logic             enable_i,
  input  logic [Width-1:0] data_i,
  output logic [Width-1:0] data_o
);
  for (genvar stage = 0; stage < Cycles; stage++) begin : g_stage
    logic [Width-1:0] data_q;
    if (stage == 0) begin : g_first
      always_ff @(posedge clk_i) if (enable_i) data_q <= data_i;
    end else begin : g_later
      always_ff @(posedge clk_i) if (enable_i) data_q <= g_stage[stage-1].data_q;
    end
  end

  assign data_o = g_stage[Cycles-1].data_q;
endmodule
