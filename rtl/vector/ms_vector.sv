// The vector unit. Its pipeline never stalls: a step fires only when there is room for its result. An instruction starts
// while earlier ones are still in the lanes, and they complete in order.
module ms_vector
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_vector_pkg::*;
#(
  parameter  machine_t M = DefaultMachine,
  localparam int       Lanes = M.vector_lanes,
  localparam int       Words = greater(Lanes, WordsPerLine)
) (
  input  logic               clk_i,
  input  logic               rst_ni,
  input  logic               valid_i,
  input  vector_t            command_i,
  output logic               pop_o,
  output logic               complete_o,
  output logic               busy_o,
  output logic               stepping_o,
  output logic               side_working_o,

  output spad_access_t [2:0] spad_reads_o,
  input  logic [2:0]         spad_read_grants_i,
  input  spad_port_t [2:0]   spad_ports_i,
  input  f32_t [Words-1:0]   spad_data_i[M.scratchpad_read_ports],
  output spad_access_t       spad_write_o,
  output logic [2*Words-1:0] spad_strobes_o,
  output f32_t [Words-1:0]   spad_data_o,
  input  logic               spad_write_grant_i
);
  // Cycles from a step's firing until it takes its operands, and until `find` knows where it writes.
  localparam int AtTake = LatencyOperands - 1, AtPlace = AtTake + 2;
  localparam int Skew = (M.slices - 1) * LatencyF32Add;
  localparam int SideWords = lesser(Lanes, Group);

  function automatic logic is_for_side(vector_work_t work);
    logic unused_work;
    unused_work = ^work;
    return work.reduces || work.ranks || work.special;
  endfunction

  logic no_room, no_side_room, drained, retire, retire_side, unused_side_empty;
  logic [2:0] fills;
  logic [LatencyLanes:1] valid;
  operand_step_t [2:0] operand_steps;
  step_t fired, taking, placing, summed;
  band_t fired_band, band;

  ms_vector_walker #(.M(M)) u_walker (
    .clk_i, .rst_ni, .valid_i, .command_i, .pop_o, .reads_o(spad_reads_o), .grants_i(spad_read_grants_i), .fills_o(fills),
    .room_i(!no_room && !no_side_room), .fire_o(stepping_o), .step_o(fired), .operands_o(operand_steps), .band_o(fired_band)
  );

  ms_tally #(.Most(VectorResults)) u_room (
    .clk_i, .rst_ni, .up_i(stepping_o && fired.yields), .down_i(retire), .full_o(no_room), .empty_o(drained)
  );
  ms_tally #(.Most(SideResults)) u_side_room (
    .clk_i, .rst_ni, .up_i(stepping_o && fired.yields && is_for_side(fired.work)), .down_i(retire_side),
    .full_o(no_side_room), .empty_o(unused_side_empty)
  );
  assign busy_o = valid_i || !drained;

  ms_stages #(.Cycles(LatencyLanes)) u_valid (.clk_i, .rst_ni, .valid_i(stepping_o), .valid_o(valid));
  ms_delay #(.Width($bits(step_t)), .Cycles(AtTake)) u_taking (.clk_i, .enable_i(1'b1), .data_i(fired), .data_o(taking));
  ms_delay #(.Width($bits(step_t)), .Cycles(AtPlace - AtTake)) u_placing (.clk_i, .enable_i(1'b1), .data_i(taking), .data_o(placing));
  ms_delay #(.Width($bits(step_t)), .Cycles(LatencyLanes - AtPlace)) u_summed (.clk_i, .enable_i(1'b1), .data_i(placing), .data_o(summed));
  ms_delay #(.Width($bits(band_t)), .Cycles(AtPlace - 1)) u_band (.clk_i, .enable_i(1'b1), .data_i(fired_band), .data_o(band));

  f32_t [Lanes-1:0] operands[3], results;
  logic [Lanes-1:0] irregular;
  spad_word_t list_offset;
  logic listed, unused_bits;

  ms_operands #(.M(M)) u_operands (
    .clk_i, .rst_ni, .fills_i(fills), .steps_i(operand_steps), .spad_ports_i, .spad_data_i,
    .leaders_i({command_i.operands[2].leader, command_i.operands[1].leader, command_i.operands[0].leader}),
    .take_i(valid[AtTake]), .quantizes_i(taking.work.quantizes), .widens_i(taking.work.widens),
    .lists_i(taking.work.lists), .closes_i(taking.closes), .values_o(operands), .irregular_o(irregular),
    .listed_o(listed), .list_offset_o(list_offset)
  );

  ms_lanes #(.M(M)) u_lanes (
    .clk_i, .rst_ni, .valid_i(valid[AtTake]), .step_i(taking), .operands_i(operands), .irregular_i(irregular),
    .results_o(results)
  );

  // A reduction's partial results come out of the last slice, later than other results do.
  side_step_t side_step, reduction, pushed;
  logic [4:0] way_q;
  logic to_side, reduced, side_valid;
  f32_t [M.side_cols-1:0] side_result;

  assign to_side = valid[LatencyLanes] && summed.yields && is_for_side(summed.work);
  assign side_step = '{
    waits: {summed.work.reduces, summed.work.ranks, summed.work.choice} != way_q || (summed.work.ranks && summed.first_turn),
    reduces: summed.work.reduces, ranks: summed.work.ranks, choice: summed.work.choice, first_pass: summed.first_pass,
    last_pass: summed.last_pass, ends_pass: summed.last_turn, part: summed.part, cols: 6'(summed.cols), marks: summed.marks
  };
  assign pushed = reduced ? reduction : side_step;
  assign unused_bits = ^{valid, summed};

  always_ff @(posedge clk_i) begin
    // No step works in both of the first two ways.
    if (!rst_ni) way_q <= '1;
    else if (to_side) way_q <= {summed.work.reduces, summed.work.ranks, summed.work.choice};
  end

  ms_delay #(.Width($bits(side_step_t) + 1), .Cycles(Skew)) u_skew (
    .clk_i, .enable_i(1'b1), .data_i({to_side && summed.work.reduces, side_step}), .data_o({reduced, reduction})
  );

  ms_side #(.M(M)) u_side (
    .clk_i, .rst_ni, .push_i(reduced || (to_side && !summed.work.reduces)), .step_i(pushed),
    .words_i(reduced ? results[Lanes-1-:SideWords] : results[SideWords-1:0]), .working_o(side_working_o),
    .valid_o(side_valid), .result_o(side_result)
  );

  ms_vector_writer #(.M(M)) u_writer (
    .clk_i, .rst_ni, .place_i(valid[AtPlace] && placing.yields), .step_i(placing), .band_i(band), .listed_i(listed),
    .list_offset_i(list_offset), .lanes_valid_i(valid[LatencyLanes] && !is_for_side(summed.work)),
    .quantizes_i(summed.work.quantizes), .narrows_i(summed.work.narrows), .lanes_i(results),
    .side_valid_i(side_valid), .side_i(side_result), .write_o(spad_write_o), .strobes_o(spad_strobes_o),
    .data_o(spad_data_o), .grant_i(spad_write_grant_i), .retire_o(retire), .retire_side_o(retire_side), .complete_o
  );
endmodule
