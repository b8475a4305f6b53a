// Gathers a half-block's lines in registers, and then holds them in others, from which every output's codes are at hand.
module ms_held_lines
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter  machine_t M      = DefaultMachine,
  localparam int       Phases = 16 / M.dots
) (
  input  logic                          clk_i,
  input  logic                          arrived_i,
  input  logic [2:0]                    line_i,
  input  line_t [M.read_slots-1:0]      lines_i,
  // The next two describe the half-block in this cycle.
  input  logic                          gathered_i,
  input  logic                          wide_i,
  input  logic                          transposed_i,

  input  logic [index_bits(Phases)-1:0] phase_i,
  input  logic [15:0][2:0]              starts_i,
  input  logic                          high_bytes_next_i,
  output codes_t                        codes_o[M.dots]
);
  line_t lines_q[8];

  for (genvar line = 0; line < 8; line++) begin : g_line
    always_ff @(posedge clk_i) begin
      if (arrived_i && line_i == 3'(line - line % M.read_slots)) lines_q[line] <= lines_i[line%M.read_slots];
    end
  end

  // By stored row, then column.
  logic [15:0][7:0] bytes[16];

  for (genvar row = 0; row < 16; row++) begin : g_row
    logic [15:0][7:0] bytes_q, high_q;
    logic [2:0][31:0] words_q;

    assign bytes[row] = bytes_q;

    always_ff @(posedge clk_i) begin
      if (high_bytes_next_i) begin
        bytes_q <= high_q;
      end else if (gathered_i && wide_i) begin
        for (int col = 0; col < 16; col++) bytes_q[col] <= lines_q[col/2][32*row+16*(col%2)+:8];
      end else if (gathered_i) begin
        for (int step = 0; step < 8; step++) bytes_q[2*step+:2] <= lines_q[step/2][256*(step%2)+16*row+:16];
      end
      if (gathered_i && wide_i) for (int col = 0; col < 16; col++) high_q[col] <= lines_q[col/2][32*row+16*(col%2)+8+:8];
      if (gathered_i) begin
        for (int line = 0; line < 3; line++) words_q[line] <= lines_q[line][32*row+:32];
        // Of the formats in words only `c4` is transposed, so its nibbles are.
        if (transposed_i) begin
          for (int col = 0; col < 16; col++) begin
            words_q[col/8][16*(col%2)+4*(col/2%4)+:4] <= lines_q[row/8][32*col+16*(row%2)+4*(row/2%4)+:4];
          end
        end
      end
    end
  end

  for (genvar dot = 0; dot < M.dots; dot++) begin : g_dot
    codes_t codes[Phases];

    for (genvar phase = 0; phase < Phases; phase++) begin : g_phase
      localparam int Out = phase * M.dots + dot;
      logic [15:0][7:0] column;

      always_comb for (int row = 0; row < 16; row++) column[row] = bytes[row][Out];
      assign codes[phase] = '{words: g_row[Out].words_q, start: starts_i[Out], row: bytes[Out], column: column};
    end

    assign codes_o[dot] = codes[Phases == 1 ? '0 : phase_i];
  end
endmodule
