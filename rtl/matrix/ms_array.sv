// The multipliers and their accumulators. A half-block takes a phase for each set of outputs that the dots work on.
//
// `w16` takes two passes, its high bytes with a scale of 256. That keeps the products a quarter narrower,
// and costs nothing where the stream buffer gives a byte a cycle for each multiplier.
module ms_array
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M      = DefaultMachine,
  localparam int       Rows   = M.matrix_rows_per_cycle,
  localparam int       Phases = 16 / M.dots
) (
  input  logic                          clk_i,
  input  logic                          rst_ni,
  // The first phase follows in the next cycle.
  input  logic                          start_i,
  input  half_block_t                   half_block_i,
  input  logic [3:0][15:0][7:0]         group_scales_i,
  input  logic [Rows-1:0][15:0][15:0]   inputs_i,

  // The decoder answers each phase with its weights, a cycle later.
  output logic                          active_o,
  output logic [index_bits(Phases)-1:0] phase_o,
  output logic [15:0][2:0]              starts_o,
  output logic                          high_bytes_next_o,
  input  weight_t [15:0]                weights_i[M.dots],

  output logic                          finished_o,
  output sum_t [Rows-1:0][15:0]         sums_o
);
  typedef logic [index_bits(Phases)-1:0] phase_t;
  typedef logic [index_bits(M.row_groups*Phases)-1:0] accumulator_t;
  typedef enum logic [1:0] {ByOne, ByScale, ByShift, ByByte} scaling_e;

  logic [15:0][7:0] scales_q;
  logic [Rows-1:0][15:0][15:0] inputs_q;
  logic [LatencyDot+1:1] valid;
  batch_row_t group_q;
  scaling_e scaling_q, scaling;
  logic wide_q, starts_sum_q, ends_sum_q, last_phase, enable_q, unused_half_block;

  assign last_phase = phase_o == phase_t'(Phases - 1);
  assign high_bytes_next_o = active_o && last_phase && wide_q;
  assign unused_half_block = ^half_block_i;

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      {starts_sum_q, ends_sum_q, group_q} <= {half_block_i.starts_sum, half_block_i.ends_sum, half_block_i.group};
      wide_q    <= is_wide(half_block_i.format);
      scaling_q <= has_shifts(half_block_i.format) ? ByShift : has_group_scales(half_block_i.format) ? ByScale : ByOne;
      scales_q  <= group_scales_i[half_block_i.block];
      inputs_q  <= inputs_i;
    end else if (high_bytes_next_o) begin
      {wide_q, starts_sum_q, scaling_q} <= {2'b00, ByByte};
    end
    phase_o  <= start_i || Phases == 1 ? '0 : phase_o + 1'b1;
    active_o <= rst_ni && (start_i || (active_o && (!last_phase || wide_q)));
    enable_q <= start_i || active_o || valid != '0;
  end

  for (genvar out = 0; out < 16; out++) begin : g_start
    assign starts_o[out] = scales_q[out][2:0];
  end

  // Everything else meets the weights, or their sums, further down the dots.
  accumulator_t next_accumulator;
  phase_t phase;
  logic starts_sum, ends_sum;

  ms_stages #(.Cycles(LatencyDot + 1)) u_valid (.clk_i, .rst_ni, .valid_i(active_o), .valid_o(valid));
  ms_delay #(.Width($bits(accumulator_t)), .Cycles(LatencyDot)) u_accumulator (
    .clk_i, .enable_i(enable_q), .data_i(accumulator_t'(32'(group_q) * Phases + 32'(phase_o))), .data_o(next_accumulator)
  );
  ms_delay #(.Width($bits(phase) + 2), .Cycles(LatencyDot + 1)) u_accumulate (
    .clk_i, .enable_i(enable_q), .data_i({phase_o, starts_sum_q, ends_sum_q && !wide_q}), .data_o({phase, starts_sum, ends_sum})
  );

  logic [M.dots-1:0][7:0] phase_scales, scales;

  assign phase_scales = scales_q[32'(phase_o)%Phases*M.dots+:M.dots];
  ms_delay #(.Width($bits(scales) + $bits(scaling)), .Cycles(Cascade + 1)) u_scales (
    .clk_i, .enable_i(enable_q), .data_i({scaling_q, phase_scales}), .data_o({scaling, scales})
  );

  function automatic factor_t factor(logic [7:0] scale);
    unique case (scaling)
      ByOne:   return factor_t'(1);
      ByScale: return factor_t'($signed(scale));
      ByShift: return scale > 8'(MaxShift) ? '0 : factor_t'(1) << scale[4:0];
      ByByte:  return factor_t'(256);
    endcase
  endfunction

  for (genvar row = 0; row < Rows; row++) begin : g_inputs
    logic [15:0][15:0] skewed;
    for (genvar col = 0; col < 16; col++) begin : g_col
      ms_delay #(.Width(16), .Cycles(1 + skew(col))) u_skew (
        .clk_i, .enable_i(enable_q), .data_i(inputs_q[row][col]), .data_o(skewed[col])
      );
    end
  end

  for (genvar dot = 0; dot < M.dots; dot++) begin : g_dot
    weight_t [15:0] skewed;
    factor_t factor_q;

    always_ff @(posedge clk_i) if (enable_q) factor_q <= factor(scales[dot]);

    for (genvar col = 0; col < 16; col++) begin : g_col
      ms_delay #(.Width($bits(weight_t)), .Cycles(skew(col))) u_skew (
        .clk_i, .enable_i(enable_q), .data_i(weights_i[dot][col]), .data_o(skewed[col])
      );
    end

    for (genvar row = 0; row < Rows; row++) begin : g_row
      sum_t sum;

      ms_dot #(.M(M)) u_dot (
        .clk_i, .enable_i(enable_q), .weights_i(skewed), .inputs_i(g_inputs[row].skewed), .factor_i(factor_q),
        .next_accumulator_i(next_accumulator), .accumulates_i(valid[LatencyDot+1]), .starts_sum_i(starts_sum), .sum_o(sum)
      );

      for (genvar at = 0; at < Phases; at++) begin : g_phase
        always_ff @(posedge clk_i) if (ends_sum && phase == phase_t'(at)) sums_o[row][at*M.dots+dot] <= sum;
      end
    end
  end

  always_ff @(posedge clk_i) finished_o <= valid[LatencyDot+1] && ends_sum && phase == phase_t'(Phases - 1);

`ifndef SYNTHESIS
  StartsAfterTheLastPhase: assert property (@(posedge clk_i) !(rst_ni && start_i && active_o && (!last_phase || wide_q)));
`endif
endmodule
