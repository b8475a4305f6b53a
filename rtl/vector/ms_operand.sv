// One source of the lanes. It holds its last read, and keeps a broadcast row in a buffer. A read's controls come with its
// grant, a step's as it fires, and the value `LatencyOperands` cycles after that.
module ms_operand
  import ms_f32_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_vector_pkg::*;
#(
  parameter  machine_t M = DefaultMachine,
  localparam int       Lanes = M.vector_lanes,
  localparam int       Ports = M.scratchpad_read_ports,
  localparam int       Words = greater(Lanes, WordsPerLine)
) (
  input  logic             clk_i,
  input  logic             fill_i,
  input  logic [1:0]       leader_i,
  input  operand_step_t    step_i,
  input  spad_port_t [2:0] spad_ports_i,
  input  f32_t [Words-1:0] spad_data_i[Ports],

  // These come in the last of those cycles.
  input  logic             take_i,
  input  logic             replaces_constant_i,
  input  f32_t             replacement_i,
  // Gives the inverse of the power of two that has the value's exponent.
  input  logic             inverts_i,
  input  logic             widens_i,
  output f32_t [Lanes-1:0] value_o,
  // The lanes whose widened half the adder must correct.
  output logic [Lanes-1:0] irregular_o
);
  localparam int Entries = BroadcastCols / Lanes;
  typedef logic [$clog2(Entries)-1:0] entry_t;

  operand_step_t arriving, step_q;
  f32_t [Lanes-1:0] read_q, kept;
  entry_t last_kept_q;
  logic [1:0] leader;
  logic fill, from_buffer_q, unused_bits;

  // A step's read has the step's address, whichever cycle grants it.
  ms_delay #(.Width($bits(step_i) + 3), .Cycles(LatencyScratchpad)) u_reading (
    .clk_i, .enable_i(1'b1), .data_i({fill_i, leader_i, step_i}), .data_o({fill, leader, arriving})
  );

  // The entry that was kept last may not be in the buffer yet, but it is still the last read.
  ms_ram #(.Width($bits(kept)), .Depth(Entries)) u_buffer (
    .clk_i, .read_i(arriving.buffered), .read_index_i(entry_t'(arriving.entry)), .read_data_o(kept),
    .write_i(take_i && step_q.keeps), .write_index_i(entry_t'(step_q.entry)), .write_data_i(read_q)
  );
  assign unused_bits = ^{step_q.entry, step_q.buffered, spad_ports_i, leader};

  always_ff @(posedge clk_i) begin
    step_q <= arriving;
    from_buffer_q <= arriving.buffered && !arriving.keeps && entry_t'(arriving.entry) != last_kept_q;
    if (fill) begin
      last_kept_q <= entry_t'(arriving.entry);
      read_q <= spad_data_i[Ports == 1 ? '0 : index_bits(Ports)'(spad_ports_i[leader])][Words > Lanes && arriving.word[3] ? Words - Lanes : 0+:Lanes];
    end
  end

  f32_t shared;
  assign shared = step_q.is_word ? read_q[32'(step_q.word)%M.column_words]
      : replaces_constant_i ? replacement_i : step_q.constant;

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    f32_t value_q;
    logic irregular_q;

    assign {value_o[lane], irregular_o[lane]} = {value_q, irregular_q};

    // With few lanes, a step's halves are the first or the second half of a read.
    function automatic logic [15:0] half();
      if (Lanes < Group && step_q.word[lesser($clog2(Lanes)-1, 3)]) return read_q[(Lanes+lane)/2][16*(lane%2)+:16];
      return read_q[lane/2][16*(lane%2)+:16];
    endfunction

    function automatic f32_t value(f32_t plain);
      return inverts_i ? inverse_power(plain[30:23]) : plain;
    endfunction

    always_ff @(posedge clk_i) begin
      if (take_i && widens_i) {value_q, irregular_q} <= {widened(half()), is_irregular(15'(half()))};
      else if (take_i) value_q <= value(!step_q.is_row ? shared : from_buffer_q ? kept[lane] : read_q[lane]);
    end
  end
endmodule
