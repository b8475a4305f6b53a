//! Wraps a module so that it needs three pins, and yet loses no logic but that of its trace.

use super::buffers::is_clock;
use super::netlist::{Direction, Netlist};

pub const HARNESS: &str = "ms_harness";
/// With the bit before it in the chain, these fill a LUT4.
const OUTPUTS_IN_FOLD: usize = 3;

fn is_trace(port: &str) -> bool {
    port == "complete_o" || port.starts_with("issued_") || port.starts_with("written_")
}

/// Verilog of the harness, and of the module as a box.
pub fn around(top: &Netlist) -> String {
    let (mut declarations, mut connections, mut inputs, mut outputs) = (Vec::new(), Vec::new(), 0, 0);
    for (name, port) in &top.ports {
        let width = port.bits.len();
        let slice = |vector: &str, used: &mut usize| {
            *used += width;
            format!("{vector}[{}+:{width}]", *used - width)
        };
        let (direction, signal) = match port.direction {
            Direction::Input if is_clock(name) => ("input", "clk_i".into()),
            Direction::Input => ("input", slice("inputs_q", &mut inputs)),
            Direction::Output if is_trace(name) => ("output", String::new()),
            Direction::Output | Direction::Inout => ("output", slice("outputs", &mut outputs)),
        };
        declarations.push(format!("{direction} [{}:0] {name}", width - 1));
        connections.push(format!(".{name}({signal})"));
    }
    let (module, declarations, connections) = (&top.module, declarations.join(", "), connections.join(", "));
    let folds = outputs.div_ceil(OUTPUTS_IN_FOLD);
    let padded = OUTPUTS_IN_FOLD * folds;
    format!(
        "(* blackbox *) module {module} ({declarations});
endmodule

module {HARNESS} (input clk_i, input serial_i, output serial_o);
  reg [{inputs}:0] inputs_q;
  reg [{folds}:0] folds_q;
  wire [{outputs}-1:0] outputs;
  wire [{padded}-1:0] padded = outputs;
  integer fold;

  {module} u_top ({connections});

  always @(posedge clk_i) begin
    inputs_q <= {{inputs_q, serial_i}};
    folds_q[0] <= 0;
    for (fold = 0; fold < {folds}; fold = fold + 1)
      folds_q[fold+1] <= folds_q[fold] ^ (^padded[{OUTPUTS_IN_FOLD}*fold+:{OUTPUTS_IN_FOLD}]);
  end
  assign serial_o = folds_q[{folds}];
endmodule
"
    )
}
