// The room that is left in a buffer. Whether there is any is one bit of a register, and a late `spend_i` only chooses
// between two sums.
module ms_credits #(
  // There is room while less than this is held.
  parameter int Limit = 1
) (
  input  logic              clk_i,
  input  logic              rst_ni,
  input  logic              spend_i,
  input  logic [4:0]        spent_i,
  input  logic signed [6:0] returned_i,
  output logic              room_o
);
  typedef logic signed [ms_pkg::greater($clog2(Limit), 6)+1:0] credits_t;
  credits_t credits_q, kept;

  assign room_o = credits_q >= 0;
  assign kept = credits_q + credits_t'(returned_i);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) credits_q <= credits_t'(Limit - 1);
    else credits_q <= spend_i ? kept - credits_t'(spent_i) : kept;
  end

`ifndef SYNTHESIS
  ReturnsOnlyWhatWasSpent: assert property (@(posedge clk_i) !rst_ni || credits_q < credits_t'(Limit));
`endif
endmodule
