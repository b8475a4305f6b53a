// Rounds a signed integer of 32 to 64 bits to the nearest f32, ties to even, in `LatencyToF32` enabled cycles: it takes
// the magnitude, moves the leading one into the top byte, and then to the top.
module ms_int_to_f32
  import ms_pkg::*;
#(
  parameter int Width = 32
) (
  input  logic             clk_i,
  input  logic             enable_i,
  input  logic [Width-1:0] value_i,
  output f32_t             result_o
);
  logic [Width-1:0] magnitude, magnitude_q, coarse;
  logic [31:0] top_q;
  logic [2:0] bytes_q;
  logic [5:0] shift_q;
  logic sign_q, later_sign_q, sticky_q;
  f32_t result_q;

  assign magnitude = (value_i ^ {Width{value_i[Width-1]}}) + Width'(value_i[Width-1]);
  assign coarse = magnitude_q << {bytes_q, 3'd0};

  function automatic f32_t rounded();
    logic [31:0] normal;
    logic round_up;
    normal = top_q << shift_q[2:0];
    round_up = normal[7] && (normal[8] || normal[6:0] != '0 || sticky_q);
    return {later_sign_q, {normal[31] ? 8'(126 + Width) - 8'(shift_q) : 8'd0, normal[30:8]} + 31'(round_up)};
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      result_q <= rounded();

      {later_sign_q, top_q} <= {sign_q, coarse[Width-1-:32]};
      sticky_q <= coarse << 32 != '0;
      shift_q  <= {bytes_q, 3'd7};
      for (int place = 6; place >= 0; place--) if (coarse[Width-1-place]) shift_q[2:0] <= 3'(place);

      {sign_q, magnitude_q} <= {value_i[Width-1], magnitude};
      bytes_q <= 3'(Width / 8 - 1);
      for (int place = Width / 8 - 2; place >= 0; place--) if (magnitude[Width-1-8*place-:8] != '0) bytes_q <= 3'(place);
    end
  end

  ms_delay #(.Width(32), .Cycles(ms_machine_pkg::LatencyToF32 - 3)) u_deeper (
    .clk_i, .enable_i, .data_i(result_q), .data_o(result_o)
  );
endmodule
