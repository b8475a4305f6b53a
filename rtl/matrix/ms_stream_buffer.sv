// The ring of weights between memory and the multipliers, in four line-wide banks. Lines of scales go to two
// queues beside it, so that reading them costs the multipliers no cycle.
module ms_stream_buffer
  import ms_pkg::*;
(
  input  logic          clk_i,
  input  logic          rst_ni,
  input  burst_lines_t  reserve_lines_i,
  output logic          room_o,
  input  logic          reserve_i,
  input  logic          fill_valid_i,
  input  read_beat_t    fill_i,
  input  group_t        fill_data_i,

  // Lines of whole blocks, from the oldest.
  output stream_count_t available_o,
  // Reads up to four lines, counted from the oldest, that lie within four of `read_first_i`.
  input  logic          read_i,
  input  logic [5:0]    read_first_i,
  input  logic [1:0]    read_offsets_i[ReadSlots],
  output line_t         read_data_o   [ReadSlots],
  input  logic [5:0]    free_lines_i,
  output logic          wrapped_o,

  output logic          group_scales_valid_o,
  output line_t         group_scales_o,
  input  logic          group_scales_pop_i,
  output logic          row_scales_valid_o,
  output line_t         row_scales_o,
  input  logic          row_scales_pop_i
);
  localparam int Banks = 4;
  localparam int IndexBits = $clog2(StreamLines / Banks);
  localparam int GroupScaleLines = greater(StreamLines / 16, 16);
  localparam int RowScaleLines = greater(StreamLines / 32, 16);

  logic [1:0] row_scales, group_scales, codes;
  logic [4:0] completed;
  stream_count_t places[2];

  ms_stream_sorter u_sorter (
    .clk_i, .rst_ni, .valid_i(fill_valid_i), .beat_i(fill_i), .row_scales_o(row_scales),
    .group_scales_o(group_scales), .codes_o(codes), .places_o(places), .completed_o(completed)
  );

  // A tile starts a burst, so its row scales are a beat's first line.
  ms_fifo #(.Width($bits(line_t)), .Depth(RowScaleLines)) u_row_scales (
    .clk_i, .rst_ni, .push_i(row_scales != '0), .data_i(fill_data_i[15:0]),
    .pop_i(row_scales_pop_i), .valid_o(row_scales_valid_o), .data_o(row_scales_o)
  );

  ms_fifo #(.Width($bits(line_t)), .Depth(GroupScaleLines)) u_group_scales (
    .clk_i, .rst_ni, .push_i(group_scales != '0), .data_i(group_scales[0] ? fill_data_i[15:0] : fill_data_i[31:16]),
    .pop_i(group_scales_pop_i), .valid_o(group_scales_valid_o), .data_o(group_scales_o)
  );

  // Until it has arrived, a burst holds room for all its lines in the ring and for one in each queue. The
  // ring always has a line to spare, because the sorter may put a line one place beyond its turn.
  stream_count_t oldest_q, held_q, held_rows_q, held_groups_q, first, bursts;

  assign room_o = held_q + stream_count_t'(reserve_lines_i) < stream_count_t'(StreamLines)
      && held_rows_q < stream_count_t'(RowScaleLines) && held_groups_q < stream_count_t'(GroupScaleLines);
  assign bursts = stream_count_t'(reserve_i) - stream_count_t'(fill_valid_i && fill_i.last);
  assign first = stream_after(oldest_q, stream_count_t'(read_first_i));
  assign wrapped_o = oldest_q + stream_count_t'(free_lines_i) >= stream_count_t'(StreamLines);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      {oldest_q, available_o, held_q, held_rows_q, held_groups_q} <= '0;
    end else begin
      oldest_q <= stream_after(oldest_q, stream_count_t'(free_lines_i));
      available_o <= available_o + stream_count_t'(completed) - stream_count_t'(free_lines_i);
      held_q <= held_q + (reserve_i ? stream_count_t'(reserve_lines_i) : '0) - stream_count_t'(free_lines_i)
          - stream_count_t'(row_scales != '0) - stream_count_t'(group_scales != '0);
      held_rows_q <= held_rows_q + bursts + stream_count_t'(row_scales != '0) - stream_count_t'(row_scales_pop_i);
      held_groups_q <= held_groups_q + bursts + stream_count_t'(group_scales != '0)
          - stream_count_t'(group_scales_pop_i);
    end
  end

  line_t banks[Banks];

  for (genvar bank = 0; bank < Banks; bank++) begin : g_bank
    logic takes_first, takes_second;
    logic [1:0] distance;

    assign takes_first = codes[0] && places[0][1:0] == 2'(bank);
    assign takes_second = codes[1] && places[1][1:0] == 2'(bank);
    assign distance = 2'(bank) - first[1:0];

    ms_line_ram #(.Depth(StreamLines / Banks)) u_lines (
      .clk_i, .read_i, .read_index_i(IndexBits'(stream_after(first, stream_count_t'(distance)) >> 2)),
      .read_data_o(banks[bank]),
      .write_i(takes_first || takes_second), .write_index_i(IndexBits'(places[takes_second] >> 2)),
      .write_data_i(takes_second ? fill_data_i[31:16] : fill_data_i[15:0])
    );
  end

  for (genvar slot = 0; slot < ReadSlots; slot++) begin : g_slot
    logic [1:0] bank_q;
    always_ff @(posedge clk_i) if (read_i) bank_q <= first[1:0] + read_offsets_i[slot];
    assign read_data_o[slot] = banks[bank_q];
  end
endmodule
