// Counts the cycles in which each event holds, from the start of a program.
module ms_counters #(
  parameter int Events = 1
) (
  input  logic              clk_i,
  input  logic              clear_i,
  input  logic [Events-1:0] events_i,
  input  logic [       3:0] select_i,
  output logic [      47:0] count_o
);
  logic [47:0] counts_q[Events];

  for (genvar index = 0; index < Events; index++) begin : g_counter
    always_ff @(posedge clk_i) begin
      if (clear_i) counts_q[index] <= '0;
      else if (events_i[index]) counts_q[index] <= counts_q[index] + 1'b1;
    end
  end

  always_ff @(posedge clk_i) count_o <= counts_q[select_i];
endmodule
