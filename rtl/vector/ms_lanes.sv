// The lanes, in slices of at most 32. A reduction's partial results pass from slice to slice, each adding its own group of
// the row, and then wait for the row's next turn. So a reduction reaches each slice an addition later than the one before.
module ms_lanes
  import ms_machine_pkg::*;
  import ms_pkg::*;
  import ms_vector_pkg::*;
#(
  parameter  machine_t M = DefaultMachine,
  localparam int       Lanes = M.vector_lanes
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  // The operands come a cycle later.
  input  logic             valid_i,
  input  step_t            step_i,
  input  f32_t [Lanes-1:0] operands_i[3],
  input  logic [Lanes-1:0] irregular_i,
  output f32_t [Lanes-1:0] results_o
);
  localparam int Width = lesser(Lanes, Group);
  localparam int Skew = (M.slices - 1) * LatencyF32Add;
  localparam int AtSums = 1 + LatencyF32Multiply + LatencyF32Add;
  localparam int Partials = M.interleaved_rows * M.group_steps;
  typedef logic [index_bits(Partials)-1:0] slot_t;

  // What an adder needs of a step.
  typedef struct packed {
    adder_op_e  op;
    logic       reduces, magnitude, widens, first_turn;
    slot_t      slot;
    logic [7:0] cols;
  } adding_t;

  logic [AtSums+Skew-1:1] valid;
  logic [LatencyF32Multiply:1] multiplying;
  logic [Lanes-1:0] irregular;
  vector_work_t work_q;
  adding_t adding;
  logic multiplies, multiply_q, carry_q, add_q, unused_step;

  assign multiplies = valid_i && step_i.work.op != AdderSecond;
  assign unused_step = ^{step_i, multiplying, valid};

  ms_stages #(.Cycles(AtSums + Skew - 1)) u_valid (.clk_i, .rst_ni, .valid_i, .valid_o(valid));
  ms_stages #(.Cycles(LatencyF32Multiply)) u_multiplying (.clk_i, .rst_ni, .valid_i(multiplies), .valid_o(multiplying));
  // These two arrive a cycle before the products, so that each adder's controls come straight from registers.
  ms_delay #(.Width($bits(adding)), .Cycles(LatencyF32Multiply)) u_adding (
    .clk_i, .enable_i(1'b1), .data_o(adding),
    .data_i({
      step_i.work.op, valid_i && step_i.work.reduces, step_i.work.magnitude, step_i.work.widens, step_i.first_turn,
      slot_t'(step_i.slot), step_i.cols
    })
  );
  ms_delay #(.Width(Lanes), .Cycles(LatencyF32Multiply - 1)) u_irregular (
    .clk_i, .enable_i(1'b1), .data_i(irregular_i), .data_o(irregular)
  );

  always_ff @(posedge clk_i) begin
    work_q     <= step_i.work;
    multiply_q <= multiplies || multiplying[LatencyF32Multiply-1:1] != '0;
    carry_q    <= valid_i || valid[LatencyF32Multiply-1:1] != '0;
    add_q      <= valid[AtSums+Skew-2:LatencyF32Multiply] != '0;
  end

  f32_t [Width-1:0] waiting;
  slot_t read_slot_q, written_slot;
  logic keeps;

  ms_delay #(.Width($bits(slot_t) + 1), .Cycles(Skew + LatencyF32Add)) u_keeping (
    .clk_i, .enable_i(1'b1), .data_i({adding.reduces, adding.slot}), .data_o({keeps, written_slot})
  );
  ms_register_file #(.Width($bits(waiting)), .Depth(Partials)) u_partials (
    .clk_i, .read_index_i(read_slot_q), .read_data_o(waiting),
    .write_i(keeps), .write_index_i(written_slot), .write_data_i(g_slice[M.slices-1].next)
  );
  always_ff @(posedge clk_i) read_slot_q <= adding.slot;

  for (genvar slice = 0; slice < M.slices; slice++) begin : g_slice
    adding_t delayed, own;
    f32_t [Width-1:0] products, delayed_products, next;
    logic delayed_q, magnitude_q, accumulate_q, unused_bits;

    ms_delay #(.Width($bits(adding)), .Cycles(slice * LatencyF32Add)) u_skew (
      .clk_i, .enable_i(1'b1), .data_i(adding), .data_o(delayed)
    );
    ms_delay #(.Width($bits(products)), .Cycles(slice * LatencyF32Add)) u_products (
      .clk_i, .enable_i(add_q), .data_i(products), .data_o(delayed_products)
    );

    assign own = delayed.reduces ? delayed : adding;
    assign unused_bits = ^{own.slot, own.first_turn, next};

    always_ff @(posedge clk_i) begin
      {delayed_q, magnitude_q} <= {delayed.reduces, own.magnitude};
      accumulate_q <= delayed.reduces && (slice > 0 || !delayed.first_turn);
    end

    for (genvar place = 0; place < Width; place++) begin : g_lane
      localparam int Lane = Width * slice + place;
      adder_op_e op_q;
      f32_t partial;

      if (slice == 0) begin : g_first
        assign partial = waiting[place];
      end else begin : g_later
        assign partial = results_o[Lane-Width];
      end

      // In a reduction, a lane whose column is beyond the row keeps what it has.
      always_ff @(posedge clk_i) op_q <= (own.widens ? irregular[Lane] : !own.reduces || 8'(Lane) < own.cols) ? own.op : AdderSecond;

      ms_lane #(.M(M)) u_lane (
        .clk_i, .multiply_i(multiply_q), .carry_i(carry_q), .work_i(work_q),
        .a_i(operands_i[0][Lane]), .b_i(operands_i[1][Lane]), .c_i(operands_i[2][Lane]), .product_o(products[place]),
        .add_i(add_q), .op_i(op_q), .magnitude_i(magnitude_q), .delayed_i(delayed_q),
        .delayed_product_i(delayed_products[place]), .accumulate_i(accumulate_q), .partial_i(partial),
        .next_o(next[place]), .result_o(results_o[Lane])
      );
    end

`ifndef SYNTHESIS
    OneStepInAnAdder: assert property (@(posedge clk_i) !(rst_ni && delayed.reduces && valid[LatencyF32Multiply] && !adding.reduces));
`endif
  end
endmodule
