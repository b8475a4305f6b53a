// Turns finished sums into f32 and writes them, a line for each row of a tile. A row's step is read during
// its first tile and kept for the others.
module ms_drain
  import ms_machine_pkg::*;
  import ms_matrix_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic                                clk_i,
  input  logic                                rst_ni,
  input  logic                                row_valid_i,
  input  tile_row_t                           row_i,
  output logic                                row_pop_o,
  input  logic                                sums_valid_i,
  input  sum_t [M.matrix_rows_per_cycle-1:0][15:0] sums_i,
  output logic                                sums_pop_o,
  input  logic                                row_scales_valid_i,
  input  f32_t [15:0]                         row_scales_i,
  output logic                                row_scales_pop_o,

  output spad_access_t                        read_o,
  input  logic                                read_grant_i,
  input  f32_t [15:0]                         read_data_i,
  output spad_access_t                        write_o,
  output line_strobes_t                       write_strobes_o,
  output f32_t [15:0]                         write_data_o,
  input  logic                                write_grant_i,
  output logic                                complete_o,
  output logic                                taking_o,
  output logic                                busy_o
);
  localparam int OutputLanes = M.matrix_output_lanes;
  // The last cycle gathers the line.
  localparam int Latency = LatencyDrain - 1;

  typedef struct packed {
    logic       empty, ends_row, ends_instruction;
    logic [3:0] first;
    logic [4:0] outputs;
    spad_line_t dst;
  } piece_t;

  logic [LatencyScratchpad:1] reading;
  logic [Latency-1:0] valid_q;
  logic [3:0] first_q, first;
  logic has_step_q, wants_step, take, ends_row, flowing, enable, gathered_q;
  piece_t piece, line_q;
  logic [7:0] kept_exponent, step_exponent;

  assign first = first_q & ~4'(OutputLanes - 1);
  assign wants_step = row_valid_i && !row_i.empty && row_i.first_tile && !has_step_q;
  assign read_o = '{valid: wants_step && reading == '0, line: cut_line(spad_line_t'(row_i.step >> 4), M.spad_line_bits)};

  assign flowing = !write_o.valid || write_grant_i;
  assign take = flowing && row_valid_i
      && (row_i.empty || (!wants_step && sums_valid_i && (row_i.transposed || row_scales_valid_i)));
  assign enable = flowing && (sums_valid_i || row_i.empty || valid_q != '0);
  assign ends_row = row_i.empty || 5'(first) + 5'(OutputLanes) >= row_i.outputs;
  assign row_pop_o = take && ends_row;
  assign sums_pop_o = row_pop_o && !row_i.empty && row_i.ends_group;
  assign row_scales_pop_o = row_pop_o && !row_i.empty && row_i.ends_tile && !row_i.transposed;

  ms_delay #(.Width($bits(piece_t)), .Cycles(Latency)) u_piece (
    .clk_i, .enable_i(enable),
    .data_i({row_i.empty, ends_row, row_i.ends_instruction, first, row_i.outputs, row_i.dst}), .data_o(piece)
  );
  ms_stages #(.Cycles(LatencyScratchpad)) u_reading (.clk_i, .rst_ni, .valid_i(read_grant_i), .valid_o(reading));
  ms_register_file #(.Width(8), .Depth(M.matrix_accumulator_rows)) u_exponents (
    .clk_i, .read_index_i(index_bits(M.matrix_accumulator_rows)'(row_i.row)), .read_data_o(kept_exponent),
    .write_i(reading[LatencyScratchpad]), .write_index_i(index_bits(M.matrix_accumulator_rows)'(row_i.row)),
    .write_data_i(read_data_i[row_i.step[3:0]][30:23])
  );
  ms_delay #(.Width(8), .Cycles(Latency - 1)) u_exponent (
    .clk_i, .enable_i(enable), .data_i(kept_exponent), .data_o(step_exponent)
  );

  f32_t results[OutputLanes];

  for (genvar lane = 0; lane < OutputLanes; lane++) begin : g_lane
    logic [3:0] out;
    sum_t sum_q;
    f32_t row_scale_q;

    assign out = first | 4'(lane);

    always_ff @(posedge clk_i) begin
      if (enable) begin
        sum_q       <= sums_i[index_bits(M.matrix_rows_per_cycle)'(row_i.lane & row_lane_t'(M.matrix_rows_per_cycle - 1))][out];
        row_scale_q <= row_i.transposed ? ms_f32_pkg::One : row_scales_i[out];
      end
    end

    ms_drain_lane u_lane (
      .clk_i, .enable_i(enable), .sum_i(sum_q), .row_scale_i(row_scale_q), .step_exponent_i(step_exponent),
      .result_o(results[lane])
    );
  end

  always_ff @(posedge clk_i) begin
    if (flowing && valid_q[Latency-1]) begin
      line_q <= piece;
      for (int out = 0; out < 16; out++) begin
        if (piece.first == 4'(out - out % OutputLanes)) write_data_o[out] <= results[out%OutputLanes];
      end
    end
    if (!rst_ni) begin
      {valid_q, first_q, has_step_q, gathered_q} <= '0;
    end else begin
      has_step_q <= reading[LatencyScratchpad] || (has_step_q && !row_pop_o);
      if (take) first_q <= ends_row ? '0 : first + 4'(OutputLanes);
      if (flowing) {gathered_q, valid_q} <= {valid_q[Latency-1] && piece.ends_row, valid_q[Latency-2:0], take};
    end
  end

  logic unused_line;
  assign unused_line = ^{line_q.ends_row, line_q.first, row_i.row};
  assign write_o = '{valid: gathered_q && !line_q.empty, line: cut_line(line_q.dst, M.spad_line_bits)};
  assign write_strobes_o = ~(line_strobes_t'('1) << {line_q.outputs, 1'b0});
  assign taking_o = take;
  assign complete_o = gathered_q && flowing && line_q.ends_instruction;
  assign busy_o = gathered_q || valid_q != '0;
endmodule
