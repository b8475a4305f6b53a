// The multipliers and their accumulators. A half-block's weights hold still while the array works through
// them; everything else that belongs to it comes one cycle before them, with `start_i`.
//
// `w16` takes two passes, its high bytes with a scale of 256. That keeps the adder trees a quarter narrower,
// and costs nothing where the stream buffer gives a byte a cycle for each multiplier.
module ms_array
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
  input  logic                                clk_i,
  input  logic                                rst_ni,
  input  logic                                start_i,
  input  accumulate_t                         accumulate_i,
  input  logic [15:0][ 7:0]                   scales_i,
  input  logic [15:0][15:0]                   inputs_i [MatrixRowsPerCycle],
  input  weight_t [15:0]                      weights_i[16],
  output logic                                high_bytes_o,
  output logic                                active_o,
  output logic                                finished_o,
  output sum_t [MatrixRowsPerCycle-1:0][15:0] sums_o
);
  localparam int Latency = $clog2(DotWidth) + 2;

  accumulate_t half_q;
  scale_t [15:0] scales_q, scales;
  factor_t [15:0] factors_q;
  row_group_t group;
  logic [3:0] first_input_q;
  logic [Latency-1:0] valid_q;
  logic last_phase, enable, shifts, starts_sum, ends_sum;

  assign last_phase = first_input_q == 4'((Phases - 1) * DotWidth);
  assign enable = active_o || valid_q != '0;
  assign high_bytes_o = active_o && last_phase && half_q.wide;

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      half_q <= accumulate_i;
      for (int out = 0; out < 16; out++) scales_q[out] <= scale_t'($signed(scales_i[out]));
    end else if (high_bytes_o) begin
      {half_q.wide, half_q.starts_sum} <= '0;
      scales_q <= {16{scale_t'(256)}};
    end
    first_input_q <= start_i || Phases == 1 ? '0 : first_input_q + 4'(DotWidth);
    if (!rst_ni) begin
      {active_o, valid_q, finished_o} <= '0;
    end else begin
      active_o   <= start_i || (active_o && (!last_phase || half_q.wide));
      valid_q    <= {valid_q[Latency-2:0], active_o};
      finished_o <= valid_q[Latency-1] && ends_sum;
    end
  end

  ms_delay #(.Width($bits(scales) + 1), .Cycles(Latency - 2)) u_scales (
    .clk_i, .enable_i(enable), .data_i({half_q.shifts, scales_q}), .data_o({shifts, scales})
  );

  function automatic factor_t factor(scale_t scale);
    if (!shifts) return factor_t'($signed(scale));
    return scale > 10'(ms_isa_pkg::MaxShift) ? '0 : factor_t'(1) << scale[4:0];
  endfunction

  always_ff @(posedge clk_i) if (enable) for (int out = 0; out < 16; out++) factors_q[out] <= factor(scales[out]);

  ms_delay #(.Width($bits(group) + 2), .Cycles(Latency)) u_accumulate (
    .clk_i, .enable_i(enable),
    .data_i({half_q.starts_sum && first_input_q == '0, half_q.ends_sum && last_phase && !half_q.wide, half_q.group}),
    .data_o({starts_sum, ends_sum, group})
  );

  logic [3:0] first_input;
  assign first_input = first_input_q & ~4'(DotWidth - 1);

  for (genvar row = 0; row < MatrixRowsPerCycle; row++) begin : g_row
    logic [15:0][15:0] inputs_q;
    always_ff @(posedge clk_i) if (start_i) inputs_q <= inputs_i[row];

    for (genvar out = 0; out < 16; out++) begin : g_output
      sum_t partial_q[2**$bits(row_group_t)];
      sum_t term, sum;

      ms_dot u_dot (
        .clk_i, .enable_i(enable), .weights_i(weights_i[out][first_input+:DotWidth]),
        .inputs_i(inputs_q[first_input+:DotWidth]), .scale_i(factors_q[out]), .result_o(term)
      );

      assign sum = (starts_sum ? '0 : partial_q[group]) + term;

      always_ff @(posedge clk_i) begin
        if (valid_q[Latency-1]) partial_q[group] <= sum;
        if (valid_q[Latency-1] && ends_sum) sums_o[row][out] <= sum;
      end
    end
  end
endmodule
