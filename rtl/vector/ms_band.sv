// Which columns from `col_i` on lie in the band that `mask` keeps. The answer comes a cycle later.
module ms_band
  import ms_pkg::*;
  import ms_vector_pkg::*;
(
  input  logic        clk_i,
  input  logic        load_i,
  input  logic        next_row_i,
  input  logic [31:0] last_i,
  input  logic [31:0] width_i,
  input  logic [31:0] band_rows_i,
  input  count_t      col_i,
  output band_t       band_o
);
  // One past the last column of row 0, and how far the band has moved since.
  logic signed [33:0] end_q, start_q, to_end_q, to_start_q;
  count_t rows_q, moved_q;
  logic signed [20:0] shift;

  function automatic logic [7:0] clamped(logic signed [33:0] col);
    return col < 0 ? '0 : col[32:8] != '0 ? '1 : col[7:0];
  endfunction

  assign shift = 21'(moved_q) - 21'(col_i);
  assign band_o = {clamped(to_end_q), clamped(to_start_q)};

  always_ff @(posedge clk_i) begin
    {to_end_q, to_start_q} <= {end_q + 34'(shift), start_q + 34'(shift)};
    if (load_i) begin
      end_q   <= 34'($signed(last_i)) + 34'sd1;
      start_q <= 34'($signed(last_i)) + ~34'(width_i) + 34'sd2;
      {moved_q, rows_q} <= {count_t'(0), count_t'(1)};
    end else if (next_row_i && 32'(rows_q) == band_rows_i) begin
      {moved_q, rows_q} <= {moved_q + 1'b1, count_t'(1)};
    end else if (next_row_i) begin
      rows_q <= rows_q + 1'b1;
    end
  end
endmodule
