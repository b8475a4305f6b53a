// Carries a value alongside a pipeline, for any number of enabled cycles from none on. It has no reset.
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
    // Flip-flops are plentiful on an FPGA, and the LUTs of a shift register are not.
    (* shreg_extract = "no" *) logic [Width-1:0] data_q;
    if (stage == 0) begin : g_first
      always_ff @(posedge clk_i) if (enable_i) data_q <= data_i;
    end else begin : g_later
      always_ff @(posedge clk_i) if (enable_i) data_q <= g_stage[stage-1].data_q;
    end
  end

  if (Cycles > 0) begin : g_delayed
    assign data_o = g_stage[Cycles-1].data_q;
  end else if (Cycles == 0) begin : g_direct
    logic unused_controls;
    assign unused_controls = clk_i ^ enable_i;
    assign data_o = data_i;
  end else begin : g_impossible
    $error("a latency is less than the stages that its pipeline has");
  end
endmodule
