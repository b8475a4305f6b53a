// Finds the threshold of a row's greatest elements, then marks them.
//
// Each pass counts the elements at or above the threshold, while the lanes find the greatest below it, which
// becomes the next threshold. The marking pass takes all above the last threshold, and as many of those
// equal to it as are still wanted.
module ms_topk
  import ms_f32_pkg::*;
  import ms_pkg::*;
(
  input  logic        clk_i,
  input  logic        clear_i,
  input  logic [31:0] count_i,
  input  count_t      cols_i,

  input  logic        valid_i,
  input  logic        ends_row_i,
  input  lane_mask_t  columns_i,
  input  group_t      values_i,
  // A cycle later: the elements that an earlier pass has found.
  output lane_mask_t  found_o,
  input  logic        greatest_valid_i,
  input  f32_t        greatest_i,

  output logic        marking_o,
  output logic        resume_o,
  output logic        marks_valid_o,
  output lane_mask_t  marks_o
);
  f32_t threshold_q;
  count_t wanted_q, counted_q, ties_q;
  lane_mask_t above_q, equal_q;
  logic first_pass_q, compared_q, ends_row_q;

  // Whether `x` ranks above the threshold, and whether level with it.
  function automatic logic [1:0] compare(f32_t x);
    logic threshold_nan;
    threshold_nan = threshold_q[30:22] == '1;
    if (is_nan(x[30:0])) return {!threshold_nan, threshold_nan};
    if (threshold_nan) return 2'b00;
    if (x[31] != threshold_q[31]) return {threshold_q[31], 1'b0};
    if (x[30:23] == threshold_q[30:23] && (x[30:23] == '0 || x[22:0] == threshold_q[22:0])) return 2'b01;
    return {(x[30:0] > threshold_q[30:0]) != x[31], 1'b0};
  endfunction

  // For each lane, how many of the lanes up to it are set.
  function automatic logic [Lanes-1:0][5:0] running_counts(lane_mask_t lanes);
    for (int lane = 0; lane < Lanes; lane++) running_counts[lane] = 6'(lanes[lane]);
    for (int span = 1; span < Lanes; span *= 2) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        if ((lane & span) != 0) running_counts[lane] += running_counts[(lane&~(span-1))-1&(Lanes-1)];
      end
    end
  endfunction

  assign found_o = above_q | equal_q;

  logic [Lanes-1:0][5:0] counts_q;
  lane_mask_t later_above_q, later_equal_q;
  logic counted_valid_q, later_ends_row_q;

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        {above_q[lane], equal_q[lane]} <= columns_i[lane] && !first_pass_q ? compare(values_i[lane]) : 2'b00;
      end
    end
    if (compared_q) counts_q <= running_counts(marking_o ? equal_q : found_o);
    {later_above_q, later_equal_q} <= {above_q, equal_q};
    {ends_row_q, later_ends_row_q} <= {ends_row_i, ends_row_q};
    compared_q      <= valid_i && !clear_i;
    counted_valid_q <= compared_q && !clear_i;
    marks_valid_o   <= counted_valid_q && marking_o && !clear_i;
    if (counted_valid_q) begin
      for (int lane = 0; lane < Lanes; lane++) begin
        marks_o[lane] <= later_above_q[lane] || (later_equal_q[lane] && (ties_q[19:6] != '0 || counts_q[lane] <= ties_q[5:0]));
      end
    end
  end

  count_t step_count;
  logic row_marked;
  assign step_count = count_t'(counts_q[Lanes-1]);
  assign row_marked = counted_valid_q && marking_o && later_ends_row_q;
  assign resume_o = row_marked || greatest_valid_i;

  always_ff @(posedge clk_i) begin
    if (clear_i || row_marked) begin
      wanted_q     <= count_i < 32'(cols_i) ? count_t'(count_i) : cols_i;
      counted_q    <= '0;
      first_pass_q <= 1'b1;
      marking_o    <= count_i == '0;
    end else if (greatest_valid_i) begin
      counted_q    <= '0;
      first_pass_q <= 1'b0;
      marking_o    <= counted_q >= wanted_q - 1'b1;
      if (counted_q < wanted_q) {threshold_q, ties_q} <= {greatest_i, wanted_q - counted_q};
    end else if (counted_valid_q) begin
      counted_q <= counted_q + step_count;
      if (marking_o) ties_q <= ties_q > step_count ? ties_q - step_count : '0;
    end
  end
endmodule
