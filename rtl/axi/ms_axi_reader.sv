// The core's read port as AXI's two read channels. RREADY is always high, since the core refuses no data.
module ms_axi_reader
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t               M           = DefaultMachine,
  parameter  int                     BusLines    = M.read_lines,
  parameter  int                     AddressBits = 32,
  parameter  logic [AddressBits-1:0] BaseAddress = '0,
  localparam int                     Lines       = M.read_lines
) (
  input  logic                   clk_i,
  input  logic                   rst_ni,
  input  logic                   halt_i,
  // It has halted, and nothing is under way.
  output logic                   quiet_o,
  // A response other than OKAY, for a cycle.
  output logic [1:0]             error_o,

  input  logic                   read_valid_i,
  output logic                   read_ready_o,
  input  dram_line_t             read_line_i,
  input  burst_lines_t           read_lines_i,
  output logic                   read_data_valid_o,
  output line_t [Lines-1:0]      read_data_o,

  output logic                   ar_valid_o,
  input  logic                   ar_ready_i,
  output logic [AddressBits-1:0] ar_address_o,
  output logic [7:0]             ar_length_o,
  input  logic                   r_valid_i,
  input  line_t [BusLines-1:0]   r_data_i,
  input  logic [1:0]             r_response_i,
  input  logic                   r_last_i
);
  // The most that the core asks for.
  localparam int Bursts = M.memory_bursts_in_flight + 2;

  // One of the core's bursts. A cut at 4 KiB falls between two beats, so it changes none of this.
  typedef struct packed {
    logic       starts_odd, ends_odd;
    logic [3:0] last_beat;
  } burst_t;

  burst_t asked, oldest;
  burst_lines_t span;
  line_t [BusLines-1:0] arrived_data_q;
  logic [3:0] beat_q;
  logic offers, idle, present, arrived_q, arrived_last_q, ends_burst, refused_q, unused_ends_burst, unused_full;

  ms_axi_splitter #(.Lines(Lines), .AddressBits(AddressBits), .BaseAddress(BaseAddress)) u_splitter (
    .clk_i, .rst_ni, .halt_i, .valid_i(read_valid_i), .ready_o(read_ready_o), .line_i(read_line_i), .lines_i(read_lines_i),
    .offers_o(offers), .ends_burst_o(unused_ends_burst),
    .valid_o(ar_valid_o), .ready_i(ar_ready_i), .address_o(ar_address_o), .length_o(ar_length_o)
  );

  ms_tally #(.Most(2 * Bursts)) u_under_way (
    .clk_i, .rst_ni, .up_i(offers), .down_i(arrived_q && arrived_last_q), .full_o(unused_full), .empty_o(idle)
  );

  assign span = read_lines_i - burst_lines_t'(Lines == 1 || !read_line_i[0]);
  assign asked = '{starts_odd: read_line_i[0], ends_odd: span[0], last_beat: 4'(span >> (Lines - 1))};
  assign ends_burst = beat_q == oldest.last_beat;

  ms_fifo #(.Width($bits(burst_t)), .Depth(Bursts), .Latency(LatencyQueue)) u_bursts (
    .clk_i, .rst_ni, .push_i(read_valid_i && read_ready_o), .data_i(asked),
    .pop_i(arrived_q && ends_burst), .valid_o(present), .data_o(oldest)
  );

  always_ff @(posedge clk_i) begin
    if (r_valid_i) {arrived_data_q, arrived_last_q} <= {r_data_i, r_last_i};
    if (!rst_ni) begin
      {arrived_q, error_o, refused_q, beat_q, quiet_o} <= '0;
    end else begin
      arrived_q <= r_valid_i;
      error_o   <= r_valid_i ? r_response_i : '0;
      refused_q <= refused_q || (r_valid_i && r_response_i != '0);
      quiet_o   <= halt_i && idle;
      if (arrived_q) beat_q <= ends_burst ? '0 : beat_q + 1'b1;
    end
  end

  if (Lines == 1) begin : g_single
    logic upper, unused_end;

    // On a wider bus these are narrow transfers, which use its halves in turn.
    assign upper = oldest.starts_odd ^ beat_q[0];
    assign unused_end = oldest.ends_odd;

    always_ff @(posedge clk_i) begin
      read_data_valid_o <= rst_ni && arrived_q && !refused_q;
      if (arrived_q) read_data_o <= upper ? arrived_data_q[BusLines-1] : arrived_data_q[0];
    end
  end else begin : g_paired
    // In a burst that starts on an odd line, each beat's upper line waits for the lower line of the next.
    line_t [1:0] held_data_q;
    logic held_q, shifts_q, waits_q, leaves;

    assign leaves = held_q && (!waits_q || arrived_q);

    always_ff @(posedge clk_i) begin
      if (arrived_q) {held_data_q, shifts_q, waits_q} <= {arrived_data_q, oldest.starts_odd, oldest.starts_odd && !ends_burst};
      if (held_q) read_data_o <= shifts_q ? {arrived_data_q[0], held_data_q[1]} : held_data_q;
      read_data_valid_o <= rst_ni && leaves && !refused_q;
      held_q <= rst_ni && (arrived_q ? !(oldest.starts_odd && ends_burst && !oldest.ends_odd) : held_q && waits_q);
    end
  end

`ifndef SYNTHESIS
  NoDataUnasked: assert property (@(posedge clk_i) !(rst_ni && arrived_q && !present));
`else
  logic unused_present;
  assign unused_present = present;
`endif
endmodule
