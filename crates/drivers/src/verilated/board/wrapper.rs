//! Writes the board top's wrapper. Vivado takes only plain Verilog into a block design, and finds AXI interfaces
//! by the names of their ports.

use std::fmt::Write;

use millstream_isa::machine::zynq::PORTS;

use crate::kv260::registers::{FRAME_BITS, OFFSET_BITS, PAGE_BITS};

/// What a port of the wrapper stands for.
#[derive(Clone, Copy)]
enum Signal {
    /// A port of `ms_board`, whose suffix gives the direction.
    Pin(&'static str),
    /// An output that never changes.
    Constant(u8),
    /// An input that is not needed.
    Unused,
}

use Signal::{Constant, Pin, Unused};

type Interface = &'static [(&'static str, usize, Signal)];

const ADDRESS_BITS: usize = FRAME_BITS + PAGE_BITS;
const OKAY: Signal = Constant(0);
const SIXTEEN_BYTES: Signal = Constant(4);
const INCR: Signal = Constant(1);
/// Normal memory that is not cached. A write is not bufferable, so its response comes from DRAM's controller.
const NOT_BUFFERED: Signal = Constant(0b0010);
/// Linux's memory is not secure.
const NON_SECURE: Signal = Constant(0b010);

const LITE: Interface = &[
    ("awaddr", OFFSET_BITS, Pin("lite_aw_address_i")),
    ("awvalid", 1, Pin("lite_aw_valid_i")),
    ("awready", 1, Pin("lite_aw_ready_o")),
    ("wdata", 32, Pin("lite_w_data_i")),
    ("wstrb", 4, Pin("lite_w_strobes_i")),
    ("wvalid", 1, Pin("lite_w_valid_i")),
    ("wready", 1, Pin("lite_w_ready_o")),
    ("bresp", 2, OKAY),
    ("bvalid", 1, Pin("lite_b_valid_o")),
    ("bready", 1, Pin("lite_b_ready_i")),
    ("araddr", OFFSET_BITS, Pin("lite_ar_address_i")),
    ("arvalid", 1, Pin("lite_ar_valid_i")),
    ("arready", 1, Pin("lite_ar_ready_o")),
    ("rdata", 32, Pin("lite_r_data_o")),
    ("rresp", 2, OKAY),
    ("rvalid", 1, Pin("lite_r_valid_o")),
    ("rready", 1, Pin("lite_r_ready_i")),
];

const HP: Interface = &[
    ("awid", 1, Constant(0)),
    ("awaddr", ADDRESS_BITS, Pin("aw_address_o")),
    ("awlen", 8, Pin("aw_length_o")),
    ("awsize", 3, SIXTEEN_BYTES),
    ("awburst", 2, INCR),
    ("awcache", 4, NOT_BUFFERED),
    ("awprot", 3, NON_SECURE),
    ("awvalid", 1, Pin("aw_valid_o")),
    ("awready", 1, Pin("aw_ready_i")),
    ("wdata", 128, Pin("w_data_o")),
    ("wstrb", 16, Pin("w_strobes_o")),
    ("wlast", 1, Pin("w_last_o")),
    ("wvalid", 1, Pin("w_valid_o")),
    ("wready", 1, Pin("w_ready_i")),
    ("bid", 1, Unused),
    ("bresp", 2, Pin("b_response_i")),
    ("bvalid", 1, Pin("b_valid_i")),
    ("bready", 1, Constant(1)),
    ("arid", 1, Constant(0)),
    ("araddr", ADDRESS_BITS, Pin("ar_address_o")),
    ("arlen", 8, Pin("ar_length_o")),
    ("arsize", 3, SIXTEEN_BYTES),
    ("arburst", 2, INCR),
    ("arcache", 4, NOT_BUFFERED),
    ("arprot", 3, NON_SECURE),
    ("arvalid", 1, Pin("ar_valid_o")),
    ("arready", 1, Pin("ar_ready_i")),
    ("rid", 1, Unused),
    ("rdata", 128, Pin("r_data_i")),
    ("rresp", 2, Pin("r_response_i")),
    ("rlast", 1, Pin("r_last_i")),
    ("rvalid", 1, Pin("r_valid_i")),
    ("rready", 1, Constant(1)),
];

const HEAD: &str = r#"// `ms_board` with the ports that Vivado's block designs need, generated from crates/drivers/src/verilated/board/wrapper.rs by
// `cargo xtask bless`.
module millstream_kv260 (
  (* X_INTERFACE_INFO = "xilinx.com:signal:clock:1.0 core_clk CLK" *)
  (* X_INTERFACE_PARAMETER = "ASSOCIATED_BUSIF s_axi, ASSOCIATED_RESET core_resetn" *)
  input wire core_clk,
  (* X_INTERFACE_INFO = "xilinx.com:signal:reset:1.0 core_resetn RST" *)
  (* X_INTERFACE_PARAMETER = "POLARITY ACTIVE_LOW" *)
  input wire core_resetn,
  (* X_INTERFACE_INFO = "xilinx.com:signal:clock:1.0 hp_clk CLK" *)
  (* X_INTERFACE_PARAMETER = "ASSOCIATED_BUSIF m_axi_hp0:m_axi_hp1:m_axi_hp2:m_axi_hp3:m_axi_hpc0, ASSOCIATED_RESET hp_resetn" *)
  input wire hp_clk,
  (* X_INTERFACE_INFO = "xilinx.com:signal:reset:1.0 hp_resetn RST" *)
  (* X_INTERFACE_PARAMETER = "POLARITY ACTIVE_LOW" *)
  input wire hp_resetn,
  (* X_INTERFACE_INFO = "xilinx.com:signal:interrupt:1.0 irq INTERRUPT" *)
  (* X_INTERFACE_PARAMETER = "SENSITIVITY LEVEL_HIGH" *)
  output wire irq"#;
const CLOCKS: &str =
    "    .clk_i(core_clk), .rst_ni(core_resetn), .hp_clk_i(hp_clk), .hp_rst_ni(hp_resetn), .interrupt_o(irq)";

/// The text of `fpga/kv260/millstream_kv260.v`.
pub fn vivado_wrapper() -> String {
    let (mut ports, mut body, mut pins) = (HEAD.to_owned(), String::new(), CLOCKS.to_owned());
    let masters = PORTS.iter().map(|port| format!("m_axi_{}", port.to_lowercase())).collect();
    for (prefixes, interface) in [(vec!["s_axi".to_owned()], LITE), (masters, HP)] {
        for &(name, bits, signal) in interface {
            let names: Vec<_> = prefixes.iter().rev().map(|prefix| format!("{prefix}_{name}")).collect();
            let all = if let [one] = &names[..] { one.clone() } else { format!("{{{}}}", names.join(", ")) };
            let (_, output) = match signal {
                Pin(pin) => (write!(pins, ",\n    .{pin}({all})"), pin.ends_with("_o")),
                Constant(value) => {
                    (writeln!(body, "  assign {all} = {{{}{{{bits}'d{value}}}}};", names.len()), true)
                }
                Unused => (writeln!(body, "  wire unused_{name} = ^{all};"), false),
            };
            let range = if bits == 1 { String::new() } else { format!("[{}:0] ", bits - 1) };
            for name in names.iter().rev() {
                let _ = write!(ports, ",\n  {} wire {range}{name}", if output { "output" } else { "input" });
            }
        }
    }
    format!("{ports}\n);\n{body}\n  ms_board u_board (\n{pins}\n  );\nendmodule\n")
}
