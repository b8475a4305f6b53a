// Shares DRAM's read port among its clients, the lowest first, and hands each beat to the one that asked.
// Clients reserve room before they ask, so data is never refused.
module ms_read_port
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic                     clk_i,
  input  logic                     rst_ni,
  input  read_request_t            requests_i[PortClients],
  output logic [  PortClients-1:0] grants_o,
  output logic [  PortClients-1:0] beat_valid_o,
  output read_beat_t               beat_o,
  output line_t [M.read_lines-1:0] beat_data_o,
  output logic                     idle_o,

  output logic                     read_valid_o,
  input  logic                     read_ready_i,
  output dram_line_t               read_line_o,
  output burst_lines_t             read_lines_o,
  input  logic                     read_data_valid_i,
  input  line_t [M.read_lines-1:0] read_data_i
);
  // Beyond those that DRAM holds, one burst waits in the request register and one is arriving.
  localparam int Bursts = M.memory_bursts_in_flight + 2;

  typedef struct packed {
    logic [PortClients-1:0] client;
    burst_lines_t           lines;
    read_tag_t              tag;
  } burst_t;

  read_request_t request;
  burst_t oldest;
  burst_lines_t offset_q, remaining;
  logic full, arrived_q, finished, present, asked;
  logic [PortClients-1:0] asks, owner, unused_grants;

  ms_arbiter #(.Clients(PortClients)) u_clients (.asks_i(asks), .owners_o(owner), .grants_o(unused_grants));

  for (genvar client = 0; client < PortClients; client++) begin : g_client
    assign asks[client] = requests_i[client].valid;
  end

  always_comb begin
    request = requests_i[PortClients-1];
    for (int client = PortClients - 2; client >= 0; client--) if (asks[client]) request = requests_i[client];
  end

  assign asked = request.valid && !full && (!read_valid_o || read_ready_i);
  assign grants_o = !full && (!read_valid_o || read_ready_i) ? owner : '0;

  ms_tally #(.Most(Bursts)) u_in_flight (
    .clk_i, .rst_ni, .up_i(asked), .down_i(finished), .full_o(full), .empty_o(idle_o)
  );

  ms_fifo #(.Width($bits(burst_t)), .Depth(Bursts), .Latency(LatencyQueue)) u_bursts (
    .clk_i, .rst_ni, .push_i(asked), .data_i({owner, request.lines, request.tag}),
    .pop_i(finished), .valid_o(present), .data_o(oldest)
  );

  assign remaining = oldest.lines - offset_q;
  assign beat_o = '{
    offset: offset_q,
    two_lines: M.read_lines == 2 && remaining != 5'd1,
    last: remaining <= burst_lines_t'(M.read_lines),
    tag: oldest.tag
  };
  assign beat_valid_o = arrived_q ? oldest.client : '0;
  assign finished = arrived_q && beat_o.last;

  always_ff @(posedge clk_i) begin
    if (asked) begin
      read_line_o  <= cut_dram(request.line, M.dram_line_bits);
      read_lines_o <= request.lines;
    end
    if (read_data_valid_i) beat_data_o <= read_data_i;
    if (!rst_ni) begin
      read_valid_o <= 1'b0;
      arrived_q    <= 1'b0;
      offset_q     <= '0;
    end else begin
      read_valid_o <= asked || (read_valid_o && !read_ready_i);
      arrived_q    <= read_data_valid_i;
      if (arrived_q) offset_q <= beat_o.last ? '0 : offset_q + burst_lines_t'(M.read_lines);
    end
  end

`ifndef SYNTHESIS
  NoDataUnasked: assert property (@(posedge clk_i) !(rst_ni && arrived_q && !present));
`endif
endmodule
