// Counts what is under way, so that room can be reserved ahead of a pipeline that cannot stall. Its outputs are
// registers, since requests start from them.
module ms_tally #(
  parameter int Most = 1
) (
  input  logic clk_i,
  input  logic rst_ni,
  input  logic up_i,
  input  logic down_i,
  output logic full_o,
  output logic empty_o
);
  typedef logic [$clog2(Most+1)-1:0] tally_t;
  tally_t count_q;

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {count_q, full_o, empty_o} <= {tally_t'(0), 2'b01};
    end else if (up_i != down_i) begin
      count_q <= count_q + (up_i ? tally_t'(1) : '1);
      full_o  <= up_i && count_q == tally_t'(Most - 1);
      empty_o <= down_i && count_q == tally_t'(1);
    end
  end

`ifndef SYNTHESIS
  NoOverflow: assert property (@(posedge clk_i) !(rst_ni && up_i && !down_i && full_o));
  NoUnderflow: assert property (@(posedge clk_i) !(rst_ni && down_i && !up_i && empty_o));
`endif
endmodule
