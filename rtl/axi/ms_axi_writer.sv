// The core's write port as AXI's three write channels. A burst's address is offered only when the core has given all its
// data, so a burst that has begun can end even if the core is reset. BREADY is always high.
module ms_axi_writer
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t               M           = DefaultMachine,
  parameter  int                     BusLines    = M.write_lines,
  parameter  int                     AddressBits = 32,
  parameter  logic [AddressBits-1:0] BaseAddress = '0,
  localparam int                     Lines       = M.write_lines
) (
  input  logic                    clk_i,
  input  logic                    rst_ni,
  input  logic                    halt_i,
  // It has halted, and nothing is under way.
  output logic                    quiet_o,
  // A response other than OKAY, for a cycle.
  output logic [1:0]              error_o,

  input  logic                    write_valid_i,
  output logic                    write_ready_o,
  input  dram_line_t              write_line_i,
  input  burst_lines_t            write_lines_i,
  input  logic                    write_last_i,
  input  line_t [Lines-1:0]       write_data_i,
  input  logic [Lines-1:0][63:0]  write_strobes_i,
  output logic                    write_answered_o,

  output logic                    aw_valid_o,
  input  logic                    aw_ready_i,
  output logic [AddressBits-1:0]  aw_address_o,
  output logic [7:0]              aw_length_o,
  output logic                    w_valid_o,
  input  logic                    w_ready_i,
  output line_t [BusLines-1:0]    w_data_o,
  output logic [64*BusLines-1:0]  w_strobes_o,
  output logic                    w_last_o,
  input  logic                    b_valid_i,
  input  logic [1:0]              b_response_i
);
  // Each of the core's bursts may be cut in two.
  localparam int Pieces = 2 * (M.memory_bursts_in_flight + 2);
  // One burst fills while another leaves.
  localparam int Beats = greater(4 * M.burst_lines / Lines, 16);

  // A beat's place within 4 KiB.
  typedef logic [6-Lines:0] place_t;

  typedef struct packed {
    logic                      last;
    logic [BusLines-1:0][63:0] strobes;
    line_t [Lines-1:0]         data;
  } beat_t;

  beat_t beat_d, beat_q, oldest;
  place_t place, place_q;
  logic splitter_ready, offers, ends_burst, full, takes, within_q, pushes, push_q, present, sent, none_owed, idle;
  logic answered_q, answers_burst, refused_q, unused_empty, unused_owed_full, unused_full, unused_answer;
  // The burst's last line needs a beat of its own, and that beat is due.
  logic spills, spilling_q;

  assign write_ready_o = !full && !spilling_q && (splitter_ready || !write_last_i);
  assign takes = write_valid_i && write_ready_o;
  assign pushes = takes || (spilling_q && !full);
  assign place = within_q ? place_q : write_line_i[5:Lines-1];
  assign spills = Lines == 2 && write_last_i && write_line_i[0] && !write_lines_i[0];
  assign beat_d.last = spilling_q || place == '1 || (write_last_i && !spills);

  if (Lines == 1) begin : g_single
    assign beat_d.data = write_data_i;
    // On a wider bus these are narrow transfers, which use its halves in turn.
    for (genvar half = 0; half < BusLines; half++) begin : g_half
      assign beat_d.strobes[half] = BusLines == 1 || place[0] == 1'(half) ? write_strobes_i : '0;
    end
  end else begin : g_paired
    // In a burst that starts on an odd line, each beat's upper line goes out with the lower line of the next.
    line_t carried_q;
    logic [63:0] carried_strobes_q, upper_strobes;

    assign upper_strobes = write_last_i && write_lines_i[0] ? '0 : write_strobes_i[1];
    assign beat_d.data = spilling_q || write_line_i[0] ? {write_data_i[0], carried_q} : write_data_i;
    assign beat_d.strobes = spilling_q ? {64'd0, carried_strobes_q}
        : write_line_i[0] ? {write_strobes_i[0], within_q ? carried_strobes_q : 64'd0} : {upper_strobes, write_strobes_i[0]};

    always_ff @(posedge clk_i) if (takes) {carried_q, carried_strobes_q} <= {write_data_i[1], upper_strobes};
  end

  ms_tally #(.Most(Beats)) u_room (.clk_i, .rst_ni, .up_i(pushes), .down_i(sent), .full_o(full), .empty_o(unused_empty));

  ms_fifo #(.Width($bits(beat_t)), .Depth(Beats), .Latency(LatencyQueue)) u_beats (
    .clk_i, .rst_ni, .push_i(push_q), .data_i(beat_q), .pop_i(sent), .valid_o(present), .data_o(oldest)
  );

  ms_axi_splitter #(.Lines(Lines), .AddressBits(AddressBits), .BaseAddress(BaseAddress)) u_splitter (
    .clk_i, .rst_ni, .halt_i, .valid_i(takes && write_last_i), .ready_o(splitter_ready),
    .line_i(write_line_i), .lines_i(write_lines_i), .offers_o(offers), .ends_burst_o(ends_burst),
    .valid_o(aw_valid_o), .ready_i(aw_ready_i), .address_o(aw_address_o), .length_o(aw_length_o)
  );

  // Data follows the offer of its address. It may not wait until that is taken, since a slave may wait for both.
  ms_tally #(.Most(Pieces)) u_owed (
    .clk_i, .rst_ni, .up_i(offers), .down_i(sent && w_last_o), .full_o(unused_owed_full), .empty_o(none_owed)
  );

  assign w_valid_o = present && !none_owed;
  assign sent = w_valid_o && w_ready_i;
  assign {w_last_o, w_strobes_o, w_data_o} = {oldest.last, oldest.strobes, {(BusLines / Lines) {oldest.data}}};

  ms_tally #(.Most(Pieces)) u_unanswered (
    .clk_i, .rst_ni, .up_i(offers), .down_i(answered_q), .full_o(unused_full), .empty_o(idle)
  );

  ms_fifo #(.Width(1), .Depth(Pieces)) u_answers (
    .clk_i, .rst_ni, .push_i(offers), .data_i(ends_burst), .pop_i(answered_q), .valid_o(unused_answer), .data_o(answers_burst)
  );

  always_ff @(posedge clk_i) begin
    if (pushes) beat_q <= beat_d;
    if (takes) place_q <= place + 1'b1;
    if (!rst_ni) begin
      {within_q, spilling_q, push_q, answered_q, error_o, refused_q, write_answered_o, quiet_o} <= '0;
    end else begin
      if (takes) within_q <= !write_last_i;
      if (pushes) spilling_q <= takes && spills;
      push_q           <= pushes;
      answered_q       <= b_valid_i;
      error_o          <= b_valid_i ? b_response_i : '0;
      refused_q        <= refused_q || (b_valid_i && b_response_i != '0);
      write_answered_o <= answered_q && answers_burst && !refused_q;
      quiet_o          <= halt_i && idle;
    end
  end
endmodule
