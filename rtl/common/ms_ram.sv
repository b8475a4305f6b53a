// Every RAM of the design: a read port and a write port on one clock. The data comes a cycle after a read, and stays until
// the next. Bits that are written in the cycle of their read are not defined, and nothing uses them.
//
// With MS_RAM_MACROS, the technology supplies `ms_ram_macro`, with the same parameters and ports.
module ms_ram #(
  parameter  int Width     = 1,
  parameter  int Depth     = 2,
  // Parts of an entry that can be written alone.
  parameter  int Parts     = 1,
  localparam int IndexBits = $clog2(Depth)
) (
  input  logic                 clk_i,
  input  logic                 read_i,
  input  logic [IndexBits-1:0] read_index_i,
  output logic [    Width-1:0] read_data_o,
  input  logic [    Parts-1:0] write_i,
  input  logic [IndexBits-1:0] write_index_i,
  input  logic [    Width-1:0] write_data_i
);
  localparam int PartBits = Width / Parts;

  // An attribute takes no expression in every tool, so each style has its own declaration.
`define MS_RAM_OF_STYLE(style) \
    (* ram_style = style, no_rw_check *) logic [Width-1:0] entries_q[Depth]; \
    always_ff @(posedge clk_i) if (read_i) read_data_o <= entries_q[read_index_i]; \
    for (genvar part = 0; part < Parts; part++) begin : g_part \
      always_ff @(posedge clk_i) begin \
        if (write_i[part]) entries_q[write_index_i][part*PartBits+:PartBits] <= write_data_i[part*PartBits+:PartBits]; \
      end \
    end

`ifdef MS_RAM_MACROS
  if (Depth >= 32) begin : g_macro
    ms_ram_macro #(.Width(Width), .Depth(Depth), .Parts(Parts)) u_macro (.*);
  end else
`endif
  // LUTs are scarcer than block RAMs here, so a deep RAM takes the latter even if it leaves them mostly empty.
  if (Depth >= 4096 && Width >= 512) begin : g_ultra
    `MS_RAM_OF_STYLE("ultra")
  end else if (Depth >= 64) begin : g_block
    `MS_RAM_OF_STYLE("block")
  end else begin : g_distributed
    `MS_RAM_OF_STYLE("distributed")
  end
`undef MS_RAM_OF_STYLE
endmodule
