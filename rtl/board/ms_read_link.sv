// The read channels of one HP port. Its buffer holds all that can be asked of it, so RREADY never falls, and a port
// that runs ahead cannot block the path that it shares with one that is behind.
module ms_read_link
  import ms_pkg::*;
  import ms_bridge_pkg::*;
(
  input  logic       clk_i,
  input  logic       rst_ni,
  input  logic       push_i,
  input  piece_t     piece_i,
  output logic       has_line_o,
  input  logic       take_i,
  // The line that was taken two cycles ago.
  output line_t      line_o,
  // Not zero for a cycle after a word with a bad RRESP, which is before its line can be taken.
  output logic [1:0] error_o,
  output logic       quiet_o,

  output logic       ar_valid_o,
  input  logic       ar_ready_i,
  output physical_t  ar_address_o,
  output logic [7:0] ar_length_o,
  input  logic       r_valid_i,
  input  word_t      r_data_i,
  input  logic [1:0] r_response_i,
  input  logic       r_last_i
);
  // With rows dealt, one port may get them all.
  localparam int Pieces = ReadPieces;
  // A block RAM's depth at its widest.
  localparam int IndexBits = 9;

  piece_t asked;
  word_t word_q;
  line_t line;
  logic [LineWords-1:0] place_q;
  logic [IndexBits-1:0] write_q, read_q;
  logic arrived_q, last_q, ends_line, no_line, unused_pieces_full, lines_full;

  ms_fifo #(.Width($bits(piece_t)), .Depth(Pieces), .Latency(ms_machine_pkg::LatencyQueue)) u_addresses (
    .clk_i, .rst_ni, .push_i, .data_i(piece_i), .pop_i(ar_valid_o && ar_ready_i), .valid_o(ar_valid_o), .data_o(asked)
  );
  assign ar_address_o = {asked.line, 6'd0};
  assign ar_length_o = axi_length(asked.lines);

  ms_tally #(.Most(Pieces)) u_unanswered (
    .clk_i, .rst_ni, .up_i(push_i), .down_i(arrived_q && last_q), .full_o(unused_pieces_full), .empty_o(quiet_o)
  );

  ms_ram #(.Width($bits(line_t)), .Depth(2 ** IndexBits), .Parts(LineWords)) u_lines (
    .clk_i, .read_i(1'b1), .read_index_i(read_q), .read_data_o(line),
    .write_i(arrived_q ? place_q : '0), .write_index_i(write_q), .write_data_i({LineWords{word_q}})
  );

  assign ends_line = arrived_q && place_q[LineWords-1];
  assign has_line_o = !no_line;

  ms_tally #(.Most(Pieces * PieceLines)) u_held (
    .clk_i, .rst_ni, .up_i(ends_line), .down_i(take_i), .full_o(lines_full), .empty_o(no_line)
  );

  always_ff @(posedge clk_i) begin
    {word_q, last_q} <= {r_data_i, r_last_i};
    // A block RAM's data comes too late in the cycle for the gatherer's multiplexer.
    line_o <= line;
    if (!rst_ni) begin
      {arrived_q, error_o, write_q, read_q} <= '0;
      place_q <= LineWords'(1);
    end else begin
      arrived_q <= r_valid_i;
      error_o   <= r_valid_i ? r_response_i : '0;
      if (arrived_q) place_q <= {place_q[LineWords-2:0], place_q[LineWords-1]};
      if (ends_line) write_q <= write_q + 1'b1;
      if (take_i) read_q <= read_q + 1'b1;
    end
  end

`ifndef SYNTHESIS
  NoOverflow: assert property (@(posedge clk_i) !(rst_ni && ends_line && lines_full));
`endif
endmodule
