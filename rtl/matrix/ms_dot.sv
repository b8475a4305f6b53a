// A dot product of weights and int16, times a scale, in log2(DotWidth) + 2 enabled cycles. The scale is
// wanted one cycle before the result.
module ms_dot
  import ms_pkg::*;
(
  input  logic                      clk_i,
  input  logic                      enable_i,
  input  weight_t [DotWidth-1:0]    weights_i,
  input  logic [DotWidth-1:0][15:0] inputs_i,
  input  factor_t                   scale_i,
  output sum_t                      result_o
);
  localparam int Levels = $clog2(DotWidth);
  // A weight lies between -128 and 255.
  localparam int ProductBits = 24;

  for (genvar level = 0; level <= Levels; level++) begin : g_level
    typedef logic signed [ProductBits+level-1:0] node_t;

    for (genvar node = 0; node < DotWidth >> level; node++) begin : g_node
      node_t sum_q;
      if (level == 0) begin : g_product
        always_ff @(posedge clk_i) begin
          if (enable_i) sum_q <= node_t'($signed(weights_i[node])) * node_t'($signed(inputs_i[node]));
        end
      end else begin : g_sum
        always_ff @(posedge clk_i) begin
          if (enable_i) begin
            sum_q <= node_t'(g_level[level-1].g_node[2*node].sum_q) + node_t'(g_level[level-1].g_node[2*node+1].sum_q);
          end
        end
      end
    end
  end

  // The scale takes a DSP's wide port, so the sum goes through the narrow ones of two.
  localparam int LowBits = 17;
  logic signed [ProductBits+Levels-1:LowBits] high;
  logic [LowBits-1:0] low;

  assign {high, low} = g_level[Levels].g_node[0].sum_q;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      result_o <= (48'(high) * 48'($signed(scale_i)) << LowBits) + 48'($signed({1'b0, low})) * 48'($signed(scale_i));
    end
  end
endmodule
