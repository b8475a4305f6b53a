// Rounds a signed integer of 32 to 64 bits to the nearest f32, ties to even, in two enabled cycles.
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
  // The first cycle moves the leading one into the top byte, and the second to the top.
  function automatic logic [Width+2:0] coarse(logic [Width-1:0] magnitude);
    logic [2:0] bytes;
    bytes = '0;
    for (int place = Width / 8 - 1; place >= 0; place--) if (magnitude[Width-1-8*place-:8] != '0) bytes = 3'(place);
    return {bytes, magnitude << {bytes, 3'd0}};
  endfunction

  logic [Width-1:0] magnitude_q;
  logic [2:0] bytes_q;
  logic sign_q;

  function automatic f32_t rounded();
    logic [2:0] shift;
    logic [Width-1:0] normal;
    logic round_up;
    shift = '0;
    for (int place = 7; place >= 0; place--) if (magnitude_q[Width-1-place]) shift = 3'(place);
    normal = magnitude_q << shift;
    round_up = normal[Width-25] && (normal[Width-24] || normal[Width-26:0] != '0);
    if (!normal[Width-1]) return '0;
    return {sign_q, {8'(126 + Width) - 8'({bytes_q, shift}), normal[Width-2-:23]} + 31'(round_up)};
  endfunction

  always_ff @(posedge clk_i) begin
    if (enable_i) begin
      result_o <= rounded();
      sign_q <= value_i[Width-1];
      {bytes_q, magnitude_q} <= coarse(value_i[Width-1] ? -value_i : value_i);
    end
  end
endmodule
