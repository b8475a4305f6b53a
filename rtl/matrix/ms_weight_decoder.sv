// Gathers a half-block's lines and unpacks them to int16. The controls come with the stream buffer's
// read, and the weights three cycles after the last.
module ms_weight_decoder
  import ms_isa_pkg::*;
  import ms_pkg::*;
#(
  localparam int ReadSlots = ms_machine_pkg::StreamBufferReadBytesPerCycle / LineBytes
) (
  input  logic              clk_i,
  input  logic              read_i,
  input  logic [ 2:0]       line_i,
  input  logic              ends_half_i,
  input  logic [ 2:0]       format_i,
  input  logic              transposed_i,
  input  logic              second_half_i,
  input  line_t             lines_i  [ReadSlots],
  // By output, then input.
  output logic [15:0][15:0] weights_o[16]
);
  logic arrived_q, gathered, transposed, second_half;
  logic [2:0] line_q, format;
  line_t lines_q[8];

  always_ff @(posedge clk_i) {arrived_q, line_q} <= {read_i, line_i};

  ms_delay #(.Width(6), .Cycles(2)) u_controls (
    .clk_i, .enable_i(1'b1), .data_i({ends_half_i, format_i, transposed_i, second_half_i}),
    .data_o({gathered, format, transposed, second_half})
  );

  for (genvar line = 0; line < 8; line++) begin : g_line
    always_ff @(posedge clk_i) begin
      if (arrived_q && line_q == 3'(line - line % ReadSlots)) lines_q[line] <= lines_i[line%ReadSlots];
    end
  end

  for (genvar out = 0; out < 16; out++) begin : g_output
    logic [15:0][15:0] weights_q;
    assign weights_o[out] = weights_q;

    for (genvar in = 0; in < 16; in++) begin : g_input
      localparam int Step = in / 2, Lane = 2 * out + in % 2;
      // Transposed, the inputs are the tile's rows and the outputs its columns.
      localparam int StepT = out / 2, LaneT = 2 * in + out % 2;
      localparam int LowBits = 16 * Lane + 4 * (Step % 4);

      always_ff @(posedge clk_i) begin
        if (gathered) begin
          unique case (format)
            FormatW16: weights_q[in] <= transposed ? lines_q[StepT][16*LaneT+:16] : lines_q[Step][16*Lane+:16];
            FormatW6: weights_q[in] <= 16'($signed({lines_q[2][16*Lane+2*Step+:2], lines_q[Step/4][LowBits+:4]}));
            FormatW5: begin
              weights_q[in] <= {
                {12{second_half ? lines_q[2][16*Lane+8+Step] : lines_q[2][16*Lane+Step]}}, lines_q[Step/4][LowBits+:4]
              };
            end
            FormatW4: weights_q[in] <= 16'($signed(W4Levels[lines_q[Step/4][LowBits+:4]]));
            default: begin
              weights_q[in] <= 16'($signed(
                  transposed ? lines_q[StepT/2][256*(StepT%2)+8*LaneT+:8] : lines_q[Step/2][256*(Step%2)+8*Lane+:8]));
            end
          endcase
        end
      end
    end
  end
endmodule
