// Rounds a sum to f32, and multiplies it by its row scale and then by its step, in `LatencyDrain - 2` enabled cycles.
module ms_drain_lane
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic       clk_i,
  input  logic       enable_i,
  input  sum_t       sum_i,
  input  f32_t       row_scale_i,
  // In the last of those cycles.
  input  logic [7:0] step_exponent_i,
  output f32_t       result_o
);
  f32_t whole, row_scale, scaled;

  ms_int_to_f32 #(.Width($bits(sum_t))) u_round (.clk_i, .enable_i, .value_i(sum_i), .result_o(whole));
  ms_delay #(.Width(32), .Cycles(LatencyToF32)) u_row_scale (.clk_i, .enable_i, .data_i(row_scale_i), .data_o(row_scale));
  ms_f32_mul u_scale (.clk_i, .enable_i, .a_i(whole), .b_i(row_scale), .result_o(scaled));

  always_ff @(posedge clk_i) if (enable_i) result_o <= ms_f32_pkg::times_power(scaled, step_exponent_i);
endmodule
