// Deals pieces to the ports, in turn or by their quarter of a row, and collects their lines in the same order, however the
// ports answer. It moves a line a cycle, which is what all four ports carry.
module ms_read_gatherer
  import ms_pkg::*;
  import ms_bridge_pkg::*;
(
  input  logic                  clk_i,
  input  logic                  rst_ni,
  input  logic                  deal_rows_i,
  input  logic                  halt_i,
  input  logic                  piece_valid_i,
  input  hp_port_t              piece_quarter_i,
  input  piece_lines_t          piece_lines_i,
  input  logic                  piece_ends_burst_i,
  output logic                  piece_room_o,

  output logic  [  HpPorts-1:0] push_o,
  input  logic  [  HpPorts-1:0] has_line_i,
  output logic  [  HpPorts-1:0] take_o,
  input  line_t [  HpPorts-1:0] lines_i,

  input  logic                  beat_room_i,
  output logic                  beat_valid_o,
  output line_t [ReadLines-1:0] beat_o
);
  // From taking a line until its link has it.
  localparam int Fetching = 2;

  hp_port_t turn_q, dealt, awaited, taken_from;
  logic [1:0] last_line, line_q;
  logic [ReadLines-1:0] place_q, filling;
  logic [Fetching+1:1] ending;
  logic pending, ends_burst, take, ends_piece, ends_beat, unused_empty, unused_ending;

  ms_fifo #(.Width($bits(hp_port_t) + 3), .Depth(ReadPieces), .Latency(ms_machine_pkg::LatencyQueue)) u_order (
    .clk_i, .rst_ni, .push_i(piece_valid_i), .data_i({dealt, 2'(piece_lines_i - 1'b1), piece_ends_burst_i}),
    .pop_i(take && ends_piece), .valid_o(pending), .data_o({awaited, last_line, ends_burst})
  );

  ms_gauge #(.Depth(ReadPieces)) u_room (
    .clk_i, .rst_ni, .up_i(piece_valid_i), .down_i(take && ends_piece), .room_o(piece_room_o), .empty_o(unused_empty)
  );

  assign dealt = deal_rows_i ? piece_quarter_i : turn_q;
  assign push_o = HpPorts'(piece_valid_i) << dealt;
  assign take = pending && has_line_i[awaited] && beat_room_i && !halt_i;
  assign take_o = HpPorts'(take) << awaited;
  assign ends_piece = line_q == last_line;
  assign ends_beat = place_q[ReadLines-1] || (ends_piece && ends_burst);

  ms_delay #(.Width($bits(hp_port_t) + ReadLines), .Cycles(Fetching)) u_fetching (
    .clk_i, .enable_i(1'b1), .data_i({awaited, take ? place_q : '0}), .data_o({taken_from, filling})
  );
  ms_stages #(.Cycles(Fetching + 1)) u_ending (.clk_i, .rst_ni, .valid_i(take && ends_beat), .valid_o(ending));
  assign {beat_valid_o, unused_ending} = {ending[Fetching+1], ^ending};

  always_ff @(posedge clk_i) begin
    for (int place = 0; place < ReadLines; place++) begin
      if (filling[place]) beat_o[place] <= lines_i[taken_from];
    end
    if (!rst_ni) begin
      {turn_q, line_q} <= '0;
      place_q <= ReadLines'(1);
    end else begin
      if (piece_valid_i) turn_q <= turn_q + 1'b1;
      if (take) begin
        line_q  <= ends_piece ? '0 : line_q + 1'b1;
        place_q <= ends_beat ? ReadLines'(1) : place_q << 1;
      end
    end
  end
endmodule
