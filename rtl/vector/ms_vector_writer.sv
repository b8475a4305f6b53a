// Writes results in the order of their steps, whether they come from the lanes or from the side unit.
module ms_vector_writer
  import ms_f32_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_vector_pkg::*;
#(
  parameter  machine_t M = DefaultMachine,
  localparam int       Lanes = M.vector_lanes,
  localparam int       Words = greater(Lanes, WordsPerLine)
) (
  input  logic                   clk_i,
  input  logic                   rst_ni,
  // A step with a result, well ahead of that.
  input  logic                   place_i,
  input  step_t                  step_i,
  input  band_t                  band_i,
  input  logic                   listed_i,
  input  spad_word_t             list_offset_i,

  input  logic                   lanes_valid_i,
  input  logic                   quantizes_i,
  input  logic                   narrows_i,
  input  f32_t [Lanes-1:0]       lanes_i,
  input  logic                   side_valid_i,
  input  f32_t [M.side_cols-1:0] side_i,

  output spad_access_t           write_o,
  output logic [2*Words-1:0]     strobes_o,
  output f32_t [Words-1:0]       data_o,
  input  logic                   grant_i,
  output logic                   retire_o,
  output logic                   retire_side_o,
  output logic                   complete_o
);
  typedef struct packed {
    logic       from_side, writes, ends_instruction;
    spad_line_t line;
  } place_t;

  // The halves of words from the line's start that the step covers.
  logic [8:0] first_q, end_q;
  logic [2*Words-1:0] strobes;
  spad_word_t dst;
  band_t band_q;
  place_t place_q, place;
  logic [8:0] halves;
  logic placed_q, place_valid, unused_step;

  assign dst = step_i.dst + (step_i.work.lists ? list_offset_i : '0);
  assign unused_step = ^step_i;

  always_comb begin
    if (step_i.work.lists) halves = listed_i ? 9'd2 : '0;
    else if (step_i.work.reduces) halves = 9'd2;
    else halves = step_i.work.quantizes || step_i.work.narrows ? 9'(step_i.cols) : 9'(step_i.cols) << 1;
  end

  always_ff @(posedge clk_i) begin
    placed_q <= rst_ni && place_i;
    if (place_i) begin
      {first_q, end_q} <= {9'(dst[3:0]) << 1, (9'(dst[3:0]) << 1) + halves};
      band_q  <= step_i.work.masks ? band_i : '0;
      place_q <= '{
        from_side: step_i.work.reduces || step_i.work.ranks || step_i.work.special, writes: step_i.writes,
        ends_instruction: step_i.ends_instruction, line: cut_line(spad_line_t'(dst >> 4), M.spad_line_bits)
      };
    end
  end

  function automatic logic [2*Words-1:0] covered();
    logic [Words-1:0] kept;
    kept = {Words{1'b1}} << band_q[0] & ~({Words{1'b1}} << band_q[1]);
    covered = {2 * Words{1'b1}} << first_q & ~({2 * Words{1'b1}} << end_q);
    for (int word = 0; word < Words; word++) covered[2*word+:2] &= {2{!kept[word]}};
  endfunction

  place_t queued_place_q;
  logic queueing_q;

  always_ff @(posedge clk_i) begin
    queueing_q <= rst_ni && placed_q;
    if (placed_q) {queued_place_q, strobes} <= {place_q, covered()};
  end

  ms_fifo #(.Width($bits(place) + 2 * Words), .Depth(VectorResults), .Latency(LatencyQueue)) u_places (
    .clk_i, .rst_ni, .push_i(queueing_q), .data_i({queued_place_q, strobes}),
    .pop_i(retire_o), .valid_o(place_valid), .data_o({place, strobes_o})
  );

  // Halves take the lower half of the lanes' width. With few lanes they repeat, since they may start within a line.
  f32_t [Lanes-1:0] result, wide;
  f32_t [M.side_cols-1:0] narrow;
  logic wide_valid, narrow_valid, present;

  always_comb begin
    result = lanes_i;
    if (quantizes_i || narrows_i) begin
      for (int half = 0; half < (Lanes < Group ? 2 * Lanes : Lanes); half++) begin
        result[half/2][16*(half%2)+:16] = quantizes_i ? biased_int16(lanes_i[half%Lanes]) : biased_half(
          lanes_i[half%Lanes][31], lanes_i[half%Lanes][30:23], lanes_i[half%Lanes][22], lanes_i[half%Lanes][11:0]
        );
      end
    end
  end

  ms_fifo #(.Width($bits(result)), .Depth(VectorResults)) u_wide (
    .clk_i, .rst_ni, .push_i(lanes_valid_i), .data_i(result), .pop_i(retire_o && !place.from_side),
    .valid_o(wide_valid), .data_o(wide)
  );
  ms_fifo #(.Width($bits(side_i)), .Depth(SideResults)) u_narrow (
    .clk_i, .rst_ni, .push_i(side_valid_i), .data_i(side_i), .pop_i(retire_side_o), .valid_o(narrow_valid), .data_o(narrow)
  );

  for (genvar word = 0; word < Words; word++) begin : g_word
    assign data_o[word] = place.from_side && word < greater(M.side_cols, WordsPerLine) ? narrow[word%M.side_cols] : wide[word%Lanes];
  end

  assign present = place_valid && (place.from_side ? narrow_valid : wide_valid);
  assign write_o = '{valid: present && place.writes, line: place.line};
  assign retire_o = grant_i || (present && !place.writes);
  assign retire_side_o = retire_o && place.from_side;
  assign complete_o = retire_o && place.ends_instruction;

`ifndef SYNTHESIS
  PlacesComeFirst: assert property (@(posedge clk_i) !(rst_ni && (wide_valid || narrow_valid) && !place_valid));
`endif
endmodule
