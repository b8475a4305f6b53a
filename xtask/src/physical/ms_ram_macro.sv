// `ms_ram_macro` for ASAP7, tiled from the `fakeram7_dp_*` models. These have pins and timing but no behaviour.
// Each stands for a two-port RAM whose port A reads while `ce_in` is high, and otherwise holds its data.

`define MS_FAKERAM(NAME, DEPTH, WIDTH) \
  (* blackbox *) module NAME ( \
    input  logic clk, ce_in, we_in_A, we_in_B, \
    input  logic [$clog2(DEPTH)-1:0] addr_in_A, addr_in_B, \
    input  logic [WIDTH-1:0] wd_in_A, wd_in_B, w_mask_in_A, w_mask_in_B, \
    output logic [WIDTH-1:0] rd_out_A, rd_out_B \
  ); \
  endmodule

`define MS_TILE(NAME, DEPTH, WIDTH) \
  if (TileDepth == DEPTH && TileWidth == WIDTH) begin : g_``NAME \
    NAME u_tile ( \
      .clk(clk_i), .ce_in(read_i && read_rank == rank), .addr_in_A(TileBits'(read_index_i)), \
      .we_in_A(1'b0), .wd_in_A('0), .w_mask_in_A('0), .rd_out_A(ranks[rank][low+:WIDTH]), \
      .we_in_B(|mask[low+:WIDTH] && write_rank == rank), .addr_in_B(TileBits'(write_index_i)), \
      .wd_in_B(data[low+:WIDTH]), .w_mask_in_B(mask[low+:WIDTH]), .rd_out_B() \
    ); \
  end

`MS_FAKERAM(fakeram7_dp_64x32, 64, 32)
`MS_FAKERAM(fakeram7_dp_128x32, 128, 32)
`MS_FAKERAM(fakeram7_dp_256x32, 256, 32)
`MS_FAKERAM(fakeram7_dp_256x64, 256, 64)
`MS_FAKERAM(fakeram7_dp_512x32, 512, 32)
`MS_FAKERAM(fakeram7_dp_512x64, 512, 64)
`MS_FAKERAM(fakeram7_dp_1024x32, 1024, 32)
`MS_FAKERAM(fakeram7_dp_1024x64, 1024, 64)
`MS_FAKERAM(fakeram7_dp_2048x32, 2048, 32)
`MS_FAKERAM(fakeram7_dp_2048x64, 2048, 64)
`MS_FAKERAM(fakeram7_dp_4096x32, 4096, 32)
`MS_FAKERAM(fakeram7_dp_4096x64, 4096, 64)
`MS_FAKERAM(fakeram7_dp_8192x32, 8192, 32)
`MS_FAKERAM(fakeram7_dp_8192x64, 8192, 64)

module ms_ram_macro #(
  parameter int Width = 32,
  parameter int Depth = 64,
  parameter int Parts = 1
) (
  input  logic                     clk_i,
  input  logic                     read_i,
  input  logic [$clog2(Depth)-1:0] read_index_i,
  output logic [        Width-1:0] read_data_o,
  input  logic [        Parts-1:0] write_i,
  input  logic [$clog2(Depth)-1:0] write_index_i,
  input  logic [        Width-1:0] write_data_i
);
  // The deepest tile that leaves at most an eighth more words than are wanted.
  function automatic int tile_depth();
    int words = 8192;
    while (words > 64 && 8 * ((Depth + words - 1) / words * words) > 9 * Depth) words /= 2;
    return words;
  endfunction

  localparam int TileDepth = tile_depth();
  localparam int TileBits = $clog2(TileDepth);
  localparam int Ranks = (Depth + TileDepth - 1) / TileDepth;
  localparam int RankBits = Ranks > 1 ? $clog2(Ranks) : 1;
  localparam int WidestTile = TileDepth >= 256 ? 64 : 32;
  localparam int PaddedWidth = (Width + 31) / 32 * 32;

  logic [PaddedWidth-1:0] data, mask;
  logic [Ranks-1:0][PaddedWidth-1:0] ranks;
  logic [RankBits-1:0] read_rank, write_rank, read_rank_q;

  assign data = PaddedWidth'(write_data_i);
  assign read_rank = RankBits'(read_index_i >> TileBits);
  assign write_rank = RankBits'(write_index_i >> TileBits);
  assign read_data_o = Width'(ranks[Ranks > 1 ? read_rank_q : '0]);

  always_ff @(posedge clk_i) if (read_i) read_rank_q <= read_rank;

  for (genvar part = 0; part < Parts; part++) begin : g_mask
    assign mask[part*(Width/Parts)+:Width/Parts] = {(Width / Parts) {write_i[part]}};
  end
  if (PaddedWidth > Width) begin : g_padding
    assign mask[PaddedWidth-1:Width] = '0;
  end

  for (genvar rank = 0; rank < Ranks; rank++) begin : g_rank
    for (genvar low = 0; low < PaddedWidth; low += WidestTile) begin : g_column
      localparam int TileWidth = PaddedWidth - low < WidestTile ? 32 : WidestTile;
      `MS_TILE(fakeram7_dp_64x32, 64, 32)
      `MS_TILE(fakeram7_dp_128x32, 128, 32)
      `MS_TILE(fakeram7_dp_256x32, 256, 32)
      `MS_TILE(fakeram7_dp_256x64, 256, 64)
      `MS_TILE(fakeram7_dp_512x32, 512, 32)
      `MS_TILE(fakeram7_dp_512x64, 512, 64)
      `MS_TILE(fakeram7_dp_1024x32, 1024, 32)
      `MS_TILE(fakeram7_dp_1024x64, 1024, 64)
      `MS_TILE(fakeram7_dp_2048x32, 2048, 32)
      `MS_TILE(fakeram7_dp_2048x64, 2048, 64)
      `MS_TILE(fakeram7_dp_4096x32, 4096, 32)
      `MS_TILE(fakeram7_dp_4096x64, 4096, 64)
      `MS_TILE(fakeram7_dp_8192x32, 8192, 32)
      `MS_TILE(fakeram7_dp_8192x64, 8192, 64)
    end
  end
endmodule
