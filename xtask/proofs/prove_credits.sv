// The stream buffer has room exactly while it holds less than its limit.
module prove_credits (
  input logic       clk_i,
  input logic       wants_to_spend_i,
  input logic [4:0] spent_i,
  input logic [5:0] wants_to_return_i
);
  localparam int Limit = 70;

  logic rst_n = 1'b0;
  logic [7:0] held_q = '0;
  logic [5:0] returned;
  logic room, spend;

  assign spend = rst_n && wants_to_spend_i && room;
  assign returned = 8'(wants_to_return_i) <= held_q ? wants_to_return_i : '0;

  ms_credits #(.Limit(Limit)) u_credits (
    .clk_i, .rst_ni(rst_n), .spend_i(spend), .spent_i, .returned_i(7'(returned)), .room_o(room)
  );

  always_ff @(posedge clk_i) begin
    rst_n  <= 1'b1;
    held_q <= held_q + (spend ? 8'(spent_i) : '0) - 8'(returned);
  end

  RoomIsTrue: assert property (@(posedge clk_i) !rst_n || room == (held_q < Limit));
endmodule
