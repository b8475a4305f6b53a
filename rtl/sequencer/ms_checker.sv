// Makes the checks that need an instruction's resolved terms, in `LatencyCheck` stages, and cuts the terms down to
// the widths that they then have.
module ms_checker
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic        clk_i,
  input  logic        clear_i,
  input  logic        enable_i,
  input  dram_size_t  read_only_bytes_i,
  input  dram_size_t  total_bytes_i,

  input  logic        valid_i,
  input  fields_t     fields_i,
  input  logic [31:0] index_i,
  input  logic [63:0] values_i[Terms],
  input  logic [ 3:0] decode_fault_i,
  input  logic        bad_loop_i,

  output logic        busy_o,
  output logic        valid_o,
  output operation_t  operation_o
);
  // Sizes, the three of `ms_access_check`, and the choice among faults.
  localparam int Stages = 5;

  function automatic int address_bits(int slot);
    return greater(M.spad_line_bits + 6, slot == Slots - 1 ? M.sequencer_address_bits : 0);
  endfunction

  function automatic logic [3:0] fault_of_terms();
    logic [63:0] extra;
    logic bad_count;
    extra = values_i[TermExtra];
    bad_count = values_i[TermRows][63:20] != '0 || values_i[TermCols][63:20] != '0;
    if (fields_i.opcode == OpMatmul) bad_count |= extra[63:$clog2(MaxInputs)] != '0;
    if (fields_i.opcode == OpMask) bad_count |= extra[63:31] != '0 && extra[63:31] != '1;
    if (fields_i.opcode == OpPack) begin
      bad_count |= fields_i.number > 32'(MaxCount + 1) || extra[63:20] != '0 || 21'(extra[19:0]) >= fields_i.number[20:0]
          || 21'(count_t'(values_i[TermRows])) > fields_i.number[20:0];
    end
    if (decode_fault_i != '0) return decode_fault_i;
    if (bad_count) return FaultBadCount;
    if (fields_i.opcode == OpBound && (values_i[2][63:32] != '0 || values_i[2][31:0] > fields_i.number)) return FaultOutOfBound;
    return fields_i.opcode == OpLoop && bad_loop_i ? FaultBadLoop : '0;
  endfunction

  logic [LatencyCheck-1:0] valid_q;
  logic [Slots-1:0] far_q;
  logic moves, multiplies_q, packs_q, finds_q, stores_q;
  count_t rows, cols, extra, blocks_q, tile_lines;
  operation_t sized_q, laid_q, multiplied_q, summed_q, checked_q;
  dram_line_t low_tile_q, high_tile_q;

  assign moves = enable_i && (valid_i || valid_q != '0);
  assign {rows, cols, extra} = {count_t'(values_i[TermRows]), count_t'(values_i[TermCols]), count_t'(values_i[TermExtra])};
  assign tile_lines = blocks_q * count_t'(block_lines(sized_q.fields.format)) + 1'b1
      + (has_group_scales(sized_q.fields.format) ? pieces(blocks_q, 2) : '0);

  logic [3:0] faults[Slots];

  for (genvar slot = 0; slot < Slots; slot++) begin : g_slot
    localparam bit Last = slot == Slots - 1;
    slot_t operand;
    count_t slot_rows, slot_cols;
    logic [25:0] row_bytes;

    assign operand = sized_q.fields.slots[slot];

    always_comb begin
      slot_rows = sized_q.rows;
      slot_cols = slot == 1 && multiplies_q ? count_t'(sized_q.extra) : sized_q.cols;
      if (operand.mode == SourceColumn) row_bytes = 26'd4;
      else row_bytes = operand.halves ? 26'(slot_cols) << 1 : 26'(slot_cols) << 2;
      if (slot == 0 && finds_q) {slot_rows, row_bytes} = {count_t'(1), (26'(sized_q.rows) + 26'd1) << 2};
      if (Last && (multiplies_q || packs_q)) {slot_rows, row_bytes} = {sized_q.tiles, tile_lines, 6'd0};
    end

    ms_access_check #(.AddressBits(address_bits(slot)), .ScratchpadBytes(M.scratchpad_bytes)) u_check (
      .clk_i, .enable_i(moves), .read_only_bytes_i, .total_bytes_i,
      .used_i(operand.mode != SourceConstant && !sized_q.empty), .writes_i(slot == 0 || (Last && (packs_q || stores_q))),
      .in_dram_i(Last && sized_q.fields.in_dram), .alignment_i(operand.alignment), .far_i(far_q[slot]),
      .start_i(sized_q.addresses[slot]), .stride_i(operand.stride), .rows_i(slot_rows), .row_bytes_i(row_bytes),
      .fault_o(faults[slot])
    );
  end

  function automatic logic [3:0] lowest_fault();
    lowest_fault = '0;
    for (int code = int'(FaultReadOnly); code >= int'(FaultBadLayout); code--) begin
      for (int slot = 0; slot < Slots; slot++) if (faults[slot] == 4'(code)) lowest_fault = 4'(code);
    end
    if (summed_q.fault != '0) lowest_fault = summed_q.fault;
  endfunction

  always_ff @(posedge clk_i) begin
    if (moves) begin
      {multiplies_q, packs_q} <= {fields_i.opcode == OpMatmul, fields_i.opcode == OpPack};
      {finds_q, stores_q} <= {fields_i.opcode == OpFind, fields_i.opcode == OpStore};
      blocks_q <= pieces(fields_i.opcode == OpMatmul && !fields_i.transposed ? extra : cols, 5);
      sized_q <= '{
        fields: fields_i, index: index_i, units: units_of(fields_i.opcode), fault: fault_of_terms(),
        empty: rows == '0 || cols == '0 || (fields_i.opcode == OpMatmul && extra == '0),
        rows: rows, cols: cols, extra: values_i[TermExtra][31:0],
        tiles: fields_i.opcode == OpPack ? count_t'((fields_i.number[20:0] + 21'd15) >> 4)
            : pieces(fields_i.transposed ? extra : cols, 4),
        addresses: '0, tile_lines: '0, first_tile: '0
      };
      for (int slot = 0; slot < Slots; slot++) begin
        sized_q.addresses[slot] <= address_t'(values_i[slot]) & ~(address_t'('1) << address_bits(slot));
        far_q[slot] <= values_i[slot] >> address_bits(slot) != '0;
      end

      laid_q <= sized_q;
      laid_q.tile_lines <= tile_lines;

      multiplied_q <= laid_q;
      low_tile_q   <= dram_line_t'(laid_q.extra[19:4]) * dram_line_t'(laid_q.fields.slots[Slots-1].stride[22:6]);
      high_tile_q  <= dram_line_t'(laid_q.extra[19:4]) * dram_line_t'(laid_q.fields.slots[Slots-1].stride[31:23]);

      summed_q <= multiplied_q;
      summed_q.first_tile <= cut_dram(low_tile_q + (high_tile_q << 17), M.dram_line_bits);

      checked_q <= summed_q;
      checked_q.fault <= lowest_fault();
    end
    if (clear_i) valid_q <= '0;
    else if (enable_i) valid_q <= {valid_q[LatencyCheck-2:0], valid_i};
  end

  ms_delay #(.Width($bits(operation_t)), .Cycles(LatencyCheck - Stages)) u_deeper (
    .clk_i, .enable_i(moves), .data_i(checked_q), .data_o(operation_o)
  );

  assign valid_o = valid_q[LatencyCheck-1];
  assign busy_o = valid_q != '0;
endmodule
