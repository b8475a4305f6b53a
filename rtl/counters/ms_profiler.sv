// Counts cycles by operator. A cycle goes to the operator of the oldest instruction that a unit has not completed, or if
// there is none, of the next. The host assigns a window of instructions to operators, and those outside it belong to
// operator 0. The counts settle within 16 cycles of a program's end.
module ms_profiler
  import ms_isa_pkg::*;
  import ms_machine_pkg::*;
  import ms_pkg::*;
#(
  parameter machine_t M = DefaultMachine
) (
  input  logic             clk_i,
  input  logic             rst_ni,
  input  assignment_t      assignment_i,
  input  logic [31:0]      first_profiled_i,

  input  logic             start_i,
  input  logic             running_i,
  input  logic [Units-1:0] issued_to_i,
  input  logic [31:0]      index_i,
  input  logic [Units-1:0] complete_i,

  // Between programs, an operator's cycles show a cycle after it is selected.
  input  operator_t        select_i,
  output counter_t         cycles_o
);
  localparam int WindowBits = $clog2(ProfiledInstructions);
  // The offset, the RAM and a register.
  localparam int Lookup = 3;
  // All units drain four times in each turn of a semaphore, so these never differ by half their range.
  typedef logic [SemaphoreBits+1:0] age_t;

  logic [32:0] offset_q;
  operator_t assigned, operator_q;
  age_t next_age_q;
  logic [Units-1:0] issued_to, complete;
  logic within_q, start, running;

  ms_ram #(.Width($bits(operator_t)), .Depth(ProfiledInstructions)) u_operators (
    .clk_i, .read_i(1'b1), .read_index_i(offset_q[WindowBits-1:0]), .read_data_o(assigned),
    .write_i(assignment_i.valid), .write_index_i(assignment_i.instruction), .write_data_i(assignment_i.owner)
  );
  ms_delay #(.Width(Units), .Cycles(Lookup)) u_issued (.clk_i, .enable_i(1'b1), .data_i(issued_to_i), .data_o(issued_to));
  // An instruction is at the head of its queue from the cycle after its issue, in this later time.
  ms_delay #(.Width(Units + 2), .Cycles(Lookup + LatencyQueue - 1)) u_later (
    .clk_i, .enable_i(1'b1), .data_i({start_i, running_i, complete_i}), .data_o({start, running, complete})
  );

  always_ff @(posedge clk_i) begin
    offset_q   <= 33'(index_i) - 33'(first_profiled_i);
    within_q   <= offset_q[32:WindowBits] == '0;
    operator_q <= within_q ? assigned : '0;
    next_age_q <= rst_ni ? next_age_q + age_t'(issued_to != '0) : '0;
  end

  age_t ages[Units];
  operator_t [Units-1:0] operators, operators_q;
  logic [Units-1:0] outstanding, oldest_q;

  for (genvar unit = 0; unit < Units; unit++) begin : g_unit
    logic [Units-1:0] precedes;

    ms_fifo #(
      .Width($bits(age_t) + $bits(operator_t)), .Depth(M.sequencer_queue_instructions), .Latency(LatencyQueue)
    ) u_outstanding (
      .clk_i, .rst_ni, .push_i(issued_to[unit]), .data_i({next_age_q, operator_q}), .pop_i(complete[unit]),
      .valid_o(outstanding[unit]), .data_o({ages[unit], operators[unit]})
    );

    for (genvar other = 0; other < Units; other++) begin : g_other
      logic lower_is_older;
      assign lower_is_older = $signed(age_t'(ages[lesser(unit, other)] - ages[greater(unit, other)])) < 0;
      assign precedes[other] = !outstanding[other] || lower_is_older == (unit < other);
    end

    always_ff @(posedge clk_i) oldest_q[unit] <= outstanding[unit] && precedes == '1;
  end

  // Idle cycles are carried until they have an owner. Those at a program's end go to its last.
  operator_t owner_q, entry;
  counter_t count, carried_q, charged_q;
  logic [Operators-1:0] counted_q;
  logic running_q, charging_q, owned;

  assign owned = oldest_q != '0;
  assign entry = charging_q ? owner_q : select_i;

  ms_register_file #(.Width($bits(counter_t)), .Depth(Operators)) u_counts (
    .clk_i, .read_index_i(entry), .read_data_o(count),
    .write_i(charging_q), .write_index_i(entry), .write_data_i((counted_q[entry] ? count : '0) + charged_q)
  );

  always_ff @(posedge clk_i) begin
    {running_q, operators_q} <= {running, operators};
    for (int unit = 0; unit < Units; unit++) if (oldest_q[unit]) owner_q <= operators_q[unit];
    charging_q <= running_q && (owned || !running);
    charged_q  <= carried_q + 1'b1;
    carried_q  <= running_q && !owned ? carried_q + 1'b1 : '0;
    cycles_o   <= counted_q[entry] ? count : '0;
    if (charging_q) counted_q[entry] <= 1'b1;
    if (!rst_ni || (running && !running_q)) counted_q <= '0;
    if (start) owner_q <= '0;
  end
endmodule
