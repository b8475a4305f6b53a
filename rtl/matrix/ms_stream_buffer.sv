// The ring of weights between memory and the multipliers, in line-wide banks. Lines of scales go to two queues beside
// it, so that reading them costs the multipliers no cycle.
module ms_stream_buffer
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic                     clk_i,
  input  logic                     rst_ni,
  output logic                     room_o,
  input  logic                     reserve_i,
  input  burst_lines_t             reserve_lines_i,
  // DRAM's data comes with its beat, and the scratchpad's `LatencyFill` cycles after.
  input  logic                     fill_valid_i,
  input  logic                     from_dram_i,
  input  read_beat_t               fill_i,
  input  line_t [M.read_lines-1:0] dram_data_i,
  input  line_t [M.fill_lines-1:0] spad_data_i,
  output logic                     burst_arrived_o,

  output logic [3:0]               available_o,
  // The lines come three cycles after the read.
  input  stream_read_t             read_i,
  output line_t [M.read_slots-1:0] read_data_o,
  input  logic                     frees_i,
  input  freed_t                   freed_i,
  output logic                     wrapped_o,

  // A line of group scales is freed with its last block, and popped when that has been gathered.
  output line_t                    group_scales_o,
  input  logic                     group_scales_pop_i,
  output logic                     row_scales_valid_o,
  output line_t                    row_scales_o,
  input  logic                     row_scales_pop_i
);
  localparam int Banks = M.read_slots == 1 && M.fill_lines == 1 ? 1 : 4;
  localparam int Depth = M.stream_lines / Banks;
  typedef logic [$clog2(M.stream_lines)-1:0] place_t;
  typedef logic [$clog2(Depth)-1:0] index_t;

  function automatic logic passes_end(place_t place, logic [5:0] lines);
    return 32'(place) + 32'(lines) >= M.stream_lines;
  endfunction

  function automatic place_t after(place_t place, logic [5:0] lines);
    return place + place_t'(lines) - (passes_end(place, lines) ? place_t'(M.stream_lines) : '0);
  endfunction

  // Filling.
  logic [1:0] group_scales, codes;
  logic [1:0][4:0] places;
  logic [4:0] completed;
  logic [LatencyFill:1] filling;
  logic row_scales, completes, from_dram, row_scales_q, group_scales_q, group_scales_valid;
  line_t [M.read_lines-1:0] dram_data;
  line_t row_line_q, group_line_q;
  place_t base_q;

  ms_stream_sorter u_sorter (
    .clk_i, .rst_ni, .valid_i(fill_valid_i), .beat_i(fill_i), .ends_burst_o(burst_arrived_o), .row_scales_o(row_scales),
    .group_scales_o(group_scales), .codes_o(codes), .places_o(places), .completes_o(completes), .completed_o(completed)
  );
  ms_stages #(.Cycles(LatencyFill)) u_filling (.clk_i, .rst_ni, .valid_i(fill_valid_i), .valid_o(filling));
  ms_delay #(.Width($bits(dram_data) + 1), .Cycles(LatencyFill)) u_dram (
    .clk_i, .enable_i(fill_valid_i || filling != '0), .data_i({from_dram_i, dram_data_i}), .data_o({from_dram, dram_data})
  );

  function automatic line_t arriving(logic second);
    if (from_dram) return second ? dram_data[M.read_lines-1] : dram_data[0];
    return second ? spad_data_i[M.fill_lines-1] : spad_data_i[0];
  endfunction

  always_ff @(posedge clk_i) begin
    {row_scales_q, group_scales_q} <= {row_scales, group_scales != '0};
    if (row_scales) row_line_q <= arriving(1'b0);
    if (group_scales != '0) group_line_q <= arriving(group_scales[1]);
    base_q <= rst_ni ? after(base_q, 6'(completed)) : '0;
  end

  for (genvar parity = 0; parity < lesser(Banks, 2); parity++) begin : g_parity
    logic [1:0] takes;
    logic valid_q;
    place_t place_q;
    line_t line_q;

    for (genvar line = 0; line < 2; line++) begin : g_line
      assign takes[line] = codes[line] && (Banks == 1 || (base_q[0] ^ places[line][0]) == 1'(parity));
    end

    always_ff @(posedge clk_i) begin
      valid_q <= takes != '0;
      place_q <= after(base_q, 6'(places[takes[1]]));
      if (takes != '0) line_q <= arriving(takes[1]);
    end
  end

  ms_fifo #(.Width($bits(line_t)), .Depth(M.row_scale_lines)) u_row_scales (
    .clk_i, .rst_ni, .push_i(row_scales_q), .data_i(row_line_q),
    .pop_i(row_scales_pop_i), .valid_o(row_scales_valid_o), .data_o(row_scales_o)
  );

  // Lines of group scales may be as few as nine apart, so a longer burst can bring one more than it has reserved.
  ms_fifo #(.Width($bits(line_t)), .Depth((M.burst_lines > 9 ? 2 : 1) * M.group_scale_lines)) u_group_scales (
    .clk_i, .rst_ni, .push_i(group_scales_q), .data_i(group_line_q),
    .pop_i(group_scales_pop_i), .valid_o(group_scales_valid), .data_o(group_scales_o)
  );

  // Until it has arrived, a burst holds room for all its lines in the ring and for one in each queue. The ring keeps room
  // for a whole burst, and for a line that the sorter puts two places beyond its turn.
  freed_t freed_q;
  stream_read_t read_q;
  place_t oldest_q, blocks_q;
  logic [2:0] rooms;
  logic row_scales_popped_q;

  // A queue gets back the line that a burst had reserved, and one that has left it, less one that has come.
  function automatic logic signed [6:0] returned(logic left, logic came);
    if (left == came) return 7'(burst_arrived_o);
    return left ? (burst_arrived_o ? 7'sd2 : 7'sd1) : (burst_arrived_o ? 7'sd0 : -7'sd1);
  endfunction

  ms_credits #(.Limit(M.stream_lines - M.burst_lines - 1)) u_ring (
    .clk_i, .rst_ni, .spend_i(reserve_i), .spent_i(reserve_lines_i),
    .returned_i(7'(freed_q.lines) + 7'(row_scales) + 7'(group_scales != '0)), .room_o(rooms[0])
  );
  ms_credits #(.Limit(M.row_scale_lines)) u_row_room (
    .clk_i, .rst_ni, .spend_i(reserve_i), .spent_i(5'd1),
    .returned_i(returned(row_scales_popped_q, row_scales)), .room_o(rooms[1])
  );
  ms_credits #(.Limit(M.group_scale_lines)) u_group_room (
    .clk_i, .rst_ni, .spend_i(reserve_i), .spent_i(5'd1),
    .returned_i(returned(freed_q.group_scales, group_scales != '0)), .room_o(rooms[2])
  );

  assign room_o = rooms == '1;
  assign wrapped_o = passes_end(oldest_q, freed_q.lines);

  // Bit n says that there will be more than n blocks, unless some are freed.
  logic [7:0] more_than;
  logic [3:0] left_over;

  assign more_than = (blocks_q >> 3 != '0 ? '1 : ~(8'hff << blocks_q[2:0])) << completes | 8'(completes);
  assign left_over = 4'(more_than >> freed_i.blocks);

  always_ff @(posedge clk_i) available_o <= !rst_ni ? '0 : frees_i ? left_over : more_than[3:0];

  // Reading.
  logic addressed_q;
  line_t banks[Banks];

  always_ff @(posedge clk_i) begin
    {addressed_q, read_q} <= {read_q.valid, read_i};
    if (!rst_ni) begin
      {oldest_q, blocks_q, freed_q, row_scales_popped_q} <= '0;
    end else begin
      {freed_q, row_scales_popped_q} <= {frees_i ? freed_i : '0, row_scales_pop_i};
      oldest_q <= after(oldest_q, freed_q.lines);
      blocks_q <= frees_i ? blocks_q - place_t'(freed_i.blocks) + place_t'(completes) : blocks_q + place_t'(completes);
    end
  end

  for (genvar bank = 0; bank < Banks; bank++) begin : g_bank
    // From the oldest line to the last of those that share an index with the one that this bank is to give.
    logic [5:0] reach;
    index_t index_q;

    assign reach = 6'(read_q.first) + (Banks == 1 ? 6'(read_q.offsets[0]) : 6'(Banks - 1 - bank));
    always_ff @(posedge clk_i) index_q <= index_t'(after(oldest_q, reach) >> $clog2(Banks));

    ms_ram #(.Width($bits(line_t)), .Depth(Depth)) u_lines (
      .clk_i, .read_i(addressed_q), .read_index_i(index_q), .read_data_o(banks[bank]),
      .write_i(g_parity[bank%2].valid_q && (Banks == 1 || g_parity[bank%2].place_q[1] == 1'(bank / 2))),
      .write_index_i(index_t'(g_parity[bank%2].place_q >> $clog2(Banks))), .write_data_i(g_parity[bank%2].line_q)
    );
  end

  for (genvar slot = 0; slot < M.read_slots; slot++) begin : g_slot
    logic [1:0] bank;
    ms_delay #(.Width(2), .Cycles(2)) u_bank (
      .clk_i, .enable_i(1'b1), .data_i(oldest_q[1:0] + read_q.first[1:0] + read_q.offsets[slot]), .data_o(bank)
    );
    assign read_data_o[slot] = banks[index_bits(Banks)'(bank & 2'(Banks - 1))];
  end

  logic unused_bits;
  assign unused_bits = ^{read_q.line, read_q.offsets, freed_q.blocks, group_scales_valid};

`ifndef SYNTHESIS
  ReadsWhatHasArrived: assert property (@(posedge clk_i) !(rst_ni && frees_i && blocks_q < place_t'(freed_i.blocks)));
  ReservesWithinItsRoom: assert property (@(posedge clk_i) !(rst_ni && reserve_i && !room_o));
`endif
endmodule
