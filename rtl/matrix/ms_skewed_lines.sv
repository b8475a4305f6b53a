// Keeps two half-blocks for an array of two dots, and gives those dots the codes of each phase. It takes far fewer
// registers and wires than `ms_held_lines`, whose every bit is at hand in every cycle.
//
// A line is cut into eight units, and line n is stored n banks further round. So one read of the banks can bring either
// a whole line, which a transposed product needs, or the same unit of every line, which a plain one does.
module ms_skewed_lines
  import ms_matrix_pkg::*;
  import ms_pkg::*;
(
  input  logic             clk_i,
  input  logic             arrived_i,
  input  logic [2:0]       line_i,
  input  line_t            data_i,
  // The next three describe the half-block in this cycle.
  input  logic             gathered_i,
  input  logic             wide_i,
  input  logic             in_words_i,
  input  logic             transposed_i,

  input  logic [2:0]       phase_i,
  input  logic             high_bytes_i,
  input  logic [15:0][2:0] starts_i,
  output codes_t           codes_o[2]
);
  typedef logic [7:0][63:0] units_t;
  typedef struct packed {logic wide, in_words, transposed;} layout_t;

  function automatic units_t rotated(units_t units, logic [2:0] by);
    rotated = units;
    for (int digit = 0; digit < 3; digit++) if (by[digit]) rotated = rotated >> (64 << digit) | rotated << 512 - (64 << digit);
  endfunction

  layout_t layout, layout_q;
  units_t written, banks, units_q;
  logic [2:0] later_phase, first_line, first_bank_q;
  logic filling, filling_q, narrow;

  // Either half of the banks may be the first to fill, so this needs no reset.
  assign filling = filling_q != gathered_i;
  assign written = rotated(data_i, -line_i);

  // The banks are read a cycle before a phase, and but for the first phase, their addresses are made a cycle before that.
  // A line of narrow bytes has a row's codes in two units, four apart.
  assign layout = gathered_i ? {wide_i, in_words_i, transposed_i} : layout_q;
  assign narrow = !layout.wide && !layout.in_words;
  assign later_phase = gathered_i ? 3'd1 : phase_i + 3'd2;
  assign first_line = narrow ? later_phase >> 1 : layout.in_words && layout.transposed ? later_phase >> 2 : later_phase;

  for (genvar bank = 0; bank < 8; bank++) begin : g_bank
    logic [2:0] line, line_q;

    assign line = !gathered_i ? line_q : transposed_i ? '0 : 3'(bank) & {wide_i || in_words_i, 2'b11};
    always_ff @(posedge clk_i) line_q <= layout.transposed ? first_line : (3'(bank) - first_line) & {!narrow, 2'b11};

    ms_register_file #(.Width(64), .Depth(16)) u_units (
      .clk_i, .read_index_i({!filling, line}), .read_data_o(banks[bank]),
      .write_i(arrived_i), .write_index_i({filling, line_i}), .write_data_i(written[bank])
    );
  end

  always_ff @(posedge clk_i) begin
    {filling_q, layout_q} <= {filling, layout};
    first_bank_q <= {first_line[2] || (narrow && layout.transposed && later_phase[0]), first_line[1:0]};
    units_q      <= rotated(banks, gathered_i ? '0 : first_bank_q);
  end

  line_t line;
  assign line = units_q;

  for (genvar dot = 0; dot < 2; dot++) begin : g_dot
    logic [15:0][7:0] bytes;
    logic [2:0][31:0] words;

    for (genvar col = 0; col < 16; col++) begin : g_col
      logic [1:0][7:0] wide_code, narrow_codes;

      assign wide_code = layout_q.transposed ? line[32*col+16*dot+:16] : units_q[col/2][32*dot+16*(col%2)+:16];
      assign narrow_codes = {units_q[4*(col/2%2)+col/4][32+16*dot+8*(col%2)+:8], units_q[4*(col/2%2)+col/4][16*dot+8*(col%2)+:8]};
      assign bytes[col] = layout_q.wide ? wide_code[high_bytes_i]
          : layout_q.transposed ? line[16*col+8*dot+:8] : narrow_codes[phase_i[0]];
    end

    always_comb begin
      for (int number = 0; number < 3; number++) words[number] = units_q[number][32*dot+:32];
      // Of the formats in words only `c4` is transposed, so its nibbles are.
      for (int col = 0; col < 16; col++) begin
        logic [3:0][3:0] nibbles;
        nibbles = line[32*col+16*dot+:16];
        if (layout_q.transposed) words[col/8][16*(col%2)+4*(col/2%4)+:4] = nibbles[phase_i[1:0]];
      end
    end

    assign codes_o[dot] = '{words: words, start: starts_i[{phase_i, 1'(dot)}], row: bytes, column: bytes};
  end
endmodule
