// The lanes' three sources, `a`, `b` and `c`, and the list that `find` makes of them.
module ms_operands
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_vector_pkg::*;
#(
  parameter  machine_t M     = DefaultMachine,
  localparam int       Lanes = M.vector_lanes,
  localparam int       Words = greater(Lanes, WordsPerLine)
) (
  input  logic                clk_i,
  input  logic                rst_ni,
  input  logic [2:0]          fills_i,
  input  logic [2:0][1:0]     leaders_i,
  input  operand_step_t [2:0] steps_i,
  input  spad_port_t [2:0]    spad_ports_i,
  input  f32_t [Words-1:0]    spad_data_i[M.scratchpad_read_ports],

  // A step, a cycle before it has its values.
  input  logic                take_i,
  input  logic                quantizes_i,
  input  logic                widens_i,
  input  logic                lists_i,
  input  logic                closes_i,
  output f32_t [Lanes-1:0]    values_o[3],
  output logic [Lanes-1:0]    irregular_o,
  output logic                listed_o,
  output spad_word_t          list_offset_o
);
  logic [Lanes-1:0] irregular[3];
  count_t list_number;
  logic unused_irregular;

  for (genvar index = 0; index < 3; index++) begin : g_operand
    ms_operand #(.M(M)) u_operand (
      .clk_i, .fill_i(fills_i[index]), .leader_i(leaders_i[index]), .step_i(steps_i[index]), .spad_ports_i, .spad_data_i,
      .take_i, .replaces_constant_i(index == 2 && lists_i), .replacement_i(f32_t'(list_number)),
      .inverts_i(index == 1 && quantizes_i), .widens_i(index == 2 && widens_i),
      .value_o(values_o[index]), .irregular_o(irregular[index])
    );
  end

  assign irregular_o = irregular[2];
  assign unused_irregular = ^{irregular[0], irregular[1]};

  ms_list u_list (
    .clk_i, .rst_ni, .take_i(take_i && lists_i), .closes_i, .number_o(list_number),
    .word_i(values_o[0][0]), .writes_o(listed_o), .offset_o(list_offset_o)
  );
endmodule
