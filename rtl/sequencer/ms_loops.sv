// The program counter and the stack of running loops.
module ms_loops
  import ms_isa_pkg::*;
  import ms_pkg::*;
#(
  parameter int LongestBody = 1
) (
  input  logic        clk_i,
  input  logic        start_i,
  input  logic [31:0] program_length_i,
  output logic [31:0] next_o,
  output logic [31:0] keep_o,
  output logic        finished_o,

  // With `advance_i`, either an instruction is read or the end of a loop's body is dealt with.
  input  logic        advance_i,
  output logic        at_body_end_o,
  output logic        repeats_o,
  output register_t   index_register_o,
  output count_t      iteration_o,

  // A `loop` whose body starts at `next_o`. Its length comes first, with `measure_i`. A bad one may be entered, since its
  // fault stops the core before anything after it issues.
  input  logic        measure_i,
  input  logic [31:0] length_i,
  input  logic        enter_i,
  input  register_t   index_register_i,
  input  count_t      count_i,
  output logic        bad_loop_o
);
  typedef struct packed {
    logic [31:0] start, stop;
    register_t   index;
    count_t      iteration, count;
  } running_t;

  // The innermost is first.
  running_t [MaxLoopDepth-1:0] loops_q;
  logic [$clog2(MaxLoopDepth+1)-1:0] depth_q;
  logic [31:0] outermost_start_q;
  logic [32:0] stop_q;
  logic nested, bad_length_q;

  assign nested = depth_q != '0;
  assign keep_o = nested ? outermost_start_q : next_o;
  assign finished_o = !nested && next_o == program_length_i;
  assign at_body_end_o = nested && next_o == loops_q[0].stop;
  assign iteration_o = loops_q[0].iteration + 1'b1;
  assign repeats_o = iteration_o != loops_q[0].count;
  assign index_register_o = loops_q[0].index;

  assign bad_loop_o = bad_length_q || stop_q > {1'b0, nested ? loops_q[0].stop : program_length_i}
      || depth_q == $bits(depth_q)'(MaxLoopDepth);

  always_ff @(posedge clk_i) begin
    if (measure_i) begin
      stop_q       <= 33'(next_o) + 33'(length_i);
      bad_length_q <= length_i == '0 || length_i > 32'(LongestBody);
    end
    if (start_i) begin
      next_o  <= '0;
      depth_q <= '0;
    end else if (enter_i && count_i == '0) begin
      next_o <= stop_q[31:0];
    end else if (enter_i) begin
      loops_q <= {loops_q[MaxLoopDepth-2:0], next_o, stop_q[31:0], index_register_i, count_t'(0), count_i};
      depth_q <= depth_q + 1'b1;
      if (!nested) outermost_start_q <= next_o;
    end else if (advance_i && !at_body_end_o) begin
      next_o <= next_o + 1'b1;
    end else if (advance_i && repeats_o) begin
      next_o <= loops_q[0].start;
      loops_q[0].iteration <= iteration_o;
    end else if (advance_i) begin
      loops_q[MaxLoopDepth-2:0] <= loops_q[MaxLoopDepth-1:1];
      depth_q <= depth_q - 1'b1;
    end
  end
endmodule
