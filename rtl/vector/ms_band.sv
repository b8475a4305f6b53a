// Which of a step's columns lie in the band that `mask` keeps.
module ms_band
  import ms_pkg::*;
(
  input  logic        clk_i,
  input  logic        start_i,
  input  logic        next_row_i,
  input  logic [31:0] last_i,
  input  logic [31:0] width_i,
  input  logic [31:0] band_rows_i,
  input  count_t      col_i,
  output lane_mask_t  kept_o
);
  // The band's last column, and the one before its first.
  logic signed [33:0] last_q, before_q;
  count_t rows_q;

  function automatic lane_mask_t up_to(logic signed [33:0] col);
    logic signed [33:0] lane;
    lane = col - 34'(col_i);
    return lane < 0 ? '0 : lane[32:5] != '0 ? '1 : ~(32'hffff_fffe << lane[4:0]);
  endfunction

  assign kept_o = up_to(last_q) & ~up_to(before_q);

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      last_q   <= 34'($signed(last_i));
      before_q <= 34'($signed(last_i)) - 34'(width_i);
      rows_q   <= count_t'(1);
    end else if (next_row_i && 32'(rows_q) == band_rows_i) begin
      last_q   <= last_q + 34'sd1;
      before_q <= before_q + 34'sd1;
      rows_q   <= count_t'(1);
    end else if (next_row_i) begin
      rows_q <= rows_q + 1'b1;
    end
  end
endmodule
