// One loop of a walk: counts down by steps, and starts again after the last. Whether a step is the last is a register, so
// that a late `advance_i` only has to choose between values that are ready.
module ms_countdown
  import ms_pkg::*;
(
  input  logic   clk_i,
  input  logic   load_i,
  // These two hold still from the load on.
  input  count_t total_i,
  input  count_t step_i,
  input  logic   advance_i,
  output count_t left_o,
  output logic   last_o
);
  always_ff @(posedge clk_i) begin
    if (load_i || (advance_i && last_o)) begin
      left_o <= total_i;
      last_o <= total_i <= step_i;
    end else if (advance_i) begin
      left_o <= left_o - step_i;
      last_o <= left_o <= step_i << 1;
    end
  end
endmodule
