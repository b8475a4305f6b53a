// Makes the checks that need an instruction's resolved terms, in three stages, and cuts the terms down to
// the widths that they then have.
module ms_checker
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
(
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
  logic multiplies, packs, finds, bad_count;
  logic [63:0] extra;
  count_t tile_rows, tile_cols, blocks;
  operation_t operation, sized_q, spanned_q;

  assign multiplies = fields_i.opcode == OpMatmul;
  assign packs = fields_i.opcode == OpPack;
  assign finds = fields_i.opcode == OpFind;
  assign extra = values_i[TermExtra];

  always_comb begin
    bad_count = values_i[TermRows] > 64'(MaxCount) || values_i[TermCols] > 64'(MaxCount);
    if (multiplies) bad_count |= extra > 64'(MaxInputs);
    if (fields_i.opcode == OpMask) bad_count |= extra[63:31] != '0 && extra[63:31] != '1;
    if (packs) begin
      bad_count |= fields_i.number > 32'(MaxCount + 1) || extra >= 64'(fields_i.number)
          || 32'(count_t'(values_i[TermRows])) > fields_i.number;
    end
  end

  always_comb begin
    operation.fields = fields_i;
    operation.index = index_i;
    operation.rows = count_t'(values_i[TermRows]);
    operation.cols = count_t'(values_i[TermCols]);
    operation.extra = extra[31:0];
    operation.empty = operation.rows == '0 || operation.cols == '0 || (multiplies && count_t'(extra) == '0);
    for (int slot = 0; slot < Slots; slot++) operation.addresses[slot] = values_i[slot][SequencerAddressBits-1:0];

    tile_rows = fields_i.transposed ? count_t'(extra) : operation.cols;
    tile_cols = multiplies && !fields_i.transposed ? count_t'(extra) : operation.cols;
    blocks = pieces(tile_cols, 5);
    operation.tiles = packs ? count_t'((fields_i.number[20:0] + 21'd15) >> 4) : pieces(tile_rows, 4);
    operation.tile_lines = blocks * count_t'(block_lines(fields_i.format)) + 1'b1
        + (has_group_scales(fields_i.format) ? pieces(blocks, 2) : '0);

    if (decode_fault_i != '0) operation.fault = decode_fault_i;
    else if (bad_count) operation.fault = FaultBadCount;
    else if (fields_i.opcode == OpBound && values_i[2] > 64'(fields_i.number)) operation.fault = FaultOutOfBound;
    else operation.fault = fields_i.opcode == OpLoop && bad_loop_i ? FaultBadLoop : '0;
  end

  logic [3:0] faults[Slots];

  for (genvar slot = 0; slot < Slots; slot++) begin : g_slot
    localparam bit Last = slot == Slots - 1;
    count_t rows, cols;
    logic [25:0] row_bytes;

    always_comb begin
      rows = operation.rows;
      cols = slot == 1 && multiplies ? count_t'(extra) : operation.cols;
      if (fields_i.slots[slot].mode == SourceColumn) row_bytes = 26'd4;
      else row_bytes = fields_i.slots[slot].halves ? 26'(cols) << 1 : 26'(cols) << 2;
      if (slot == 0 && finds) {rows, row_bytes} = {count_t'(1), (26'(operation.rows) + 26'd1) << 2};
      if (Last && (multiplies || packs)) {rows, row_bytes} = {operation.tiles, operation.tile_lines, 6'd0};
    end

    ms_access_check u_check (
      .clk_i, .enable_i, .read_only_bytes_i, .total_bytes_i,
      .used_i(fields_i.slots[slot].mode != SourceConstant && !operation.empty),
      .writes_i(slot == 0 || (Last && (packs || fields_i.opcode == OpStore))),
      .in_dram_i(Last && fields_i.in_dram), .alignment_i(fields_i.slots[slot].alignment),
      .start_i(values_i[slot]), .stride_i(fields_i.slots[slot].stride), .rows_i(rows), .row_bytes_i(row_bytes),
      .fault_o(faults[slot])
    );
  end

  logic [3:0] fault;
  logic [1:0] valid_q;

  always_comb begin
    fault = '0;
    for (int code = int'(FaultReadOnly); code >= int'(FaultBadLayout); code--) begin
      for (int slot = 0; slot < Slots; slot++) if (faults[slot] == 4'(code)) fault = 4'(code);
    end
    if (spanned_q.fault != '0) fault = spanned_q.fault;
  end

  assign busy_o = valid_o || valid_q != '0;

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      if (valid_i) sized_q <= operation;
      if (valid_q[0]) spanned_q <= sized_q;
      if (valid_q[1]) begin
        operation_o <= spanned_q;
        operation_o.fault <= fault;
      end
    end
    if (clear_i) {valid_o, valid_q} <= '0;
    else if (enable_i) {valid_o, valid_q} <= {valid_q, valid_i};
  end
endmodule
