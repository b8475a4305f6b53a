// A dot product of int16, times a group scale, in log2(Width) + 2 enabled cycles. The scale is wanted one
// cycle before the result.
module ms_dot
  import ms_pkg::*;
#(
  localparam int Width = ms_machine_pkg::MatrixWeightsPerCycle / 16
) (
  input  logic                    clk_i,
  input  logic                    enable_i,
  input  logic [Width-1:0][15:0] weights_i,
  input  logic [Width-1:0][15:0] inputs_i,
  input  logic [       7:0]       scale_i,
  output sum_t                    result_o
);
  localparam int Levels = $clog2(Width);

  for (genvar level = 0; level <= Levels; level++) begin : g_level
    for (genvar node = 0; node < Width >> level; node++) begin : g_node
      logic signed [31+level:0] sum_q;
      if (level == 0) begin : g_product
        always_ff @(posedge clk_i) if (enable_i) sum_q <= 32'($signed(weights_i[node])) * 32'($signed(inputs_i[node]));
      end else begin : g_sum
        always_ff @(posedge clk_i) begin
          if (enable_i) begin
            sum_q <= (32 + level)'(g_level[level-1].g_node[2*node].sum_q)
                + (32 + level)'(g_level[level-1].g_node[2*node+1].sum_q);
          end
        end
      end
    end
  end

  always_ff @(posedge clk_i) if (enable_i) result_o <= 48'(g_level[Levels].g_node[0].sum_q) * 48'($signed(scale_i));
endmodule
