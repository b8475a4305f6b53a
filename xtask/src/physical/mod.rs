//! What the RTL takes of a chip, and how fast it runs there: `synth`, `sta`, `pnr` and `area`. `formal` shares their Yosys.
//!
//! Each part is elaborated and mapped alone, and its netlist is kept until its circuit or the script changes.

pub mod area;
mod asap7;
mod buffers;
mod circuit;
mod columns;
mod ecp5;
pub mod formal;
mod harness;
mod levels;
mod liberty;
mod netlist;
mod opensta;
mod parts;
pub mod pnr;
pub mod sta;
pub mod synth;
mod ultrascale;
mod verilog;
mod yosys;

use std::path::{Path, PathBuf};

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;

use self::parts::BOARD_PARTS;
use crate::shell::Result;

/// What to map.
#[derive(clap::Args)]
pub struct Options {
    /// Take each of these as the top, with the parts inside it
    modules: Vec<String>,
    /// A preset, or a machine file
    #[arg(long, value_name = "PRESET|FILE")]
    machine: Option<String>,
    /// Change a key of the machine; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Read an edited copy of `rtl/`
    #[arg(long, value_name = "DIR")]
    rtl_sources: Option<PathBuf>,
    /// How many parts are mapped at a time
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
}

impl Options {
    fn machine(&self, default: &str) -> Result<Machine> {
        let name = self.machine.as_deref().unwrap_or(default);
        let machine = if Path::new(name).is_file() {
            Machine::from_toml(&std::fs::read_to_string(name)?)?
        } else {
            Machine::preset(name)?
        };
        Ok(machine.with_settings(&self.settings)?)
    }

    fn tops<'a>(&'a self, default: &'a str) -> Vec<&'a str> {
        if self.modules.is_empty() {
            vec![default]
        } else {
            self.modules.iter().map(String::as_str).collect()
        }
    }

    fn sources(&self, machine: &Machine, top: &str) -> Result<Sources> {
        let sources = if BOARD_PARTS.contains(&top) {
            Sources::for_board(machine)?
        } else {
            Sources::for_machine(machine)?
        };
        Ok(match &self.rtl_sources {
            Some(folder) => sources.edited(folder)?,
            None => sources,
        })
    }
}

/// Fails with all the faults, if there are any.
fn verdict(faults: &[String]) -> Result {
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
}
