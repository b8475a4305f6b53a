// One source of the vector lanes. Every read lands in its buffer, which keeps a broadcast row, or the group
// that a column's word lies in. The controls come with the read's grant, and the value four cycles later.
module ms_operand
  import ms_isa_pkg::*;
  import ms_pkg::*;
(
  input  logic       clk_i,
  input  logic [1:0] mode_i,
  input  f32_t       constant_i,
  input  logic       fill_i,
  input  logic [4:0] entry_i,
  input  logic [4:0] word_i,
  input  group_t     spad_data_i,
  // Three cycles after a step fires.
  input  logic       take_i,
  output group_t     value_o
);
  group_t buffer_q[32];
  group_t held, full_q;
  f32_t shared_q;
  logic fill, is_full_q;
  logic [4:0] entry, entry_q, word, word_q;

  ms_delay #(.Width(11), .Cycles(SpadLatency)) u_reading (
    .clk_i, .enable_i(1'b1), .data_i({fill_i, entry_i, word_i}), .data_o({fill, entry, word})
  );

  assign held = buffer_q[entry_q];
  assign value_o = is_full_q ? full_q : {Lanes{shared_q}};

  always_ff @(posedge clk_i) begin
    {entry_q, word_q} <= {entry, word};
    if (fill) buffer_q[entry] <= spad_data_i;
    if (take_i) begin
      is_full_q <= mode_i == SourceFull;
      full_q    <= held;
      shared_q  <= mode_i == SourceColumn ? held[word_q] : constant_i;
    end
  end
endmodule
