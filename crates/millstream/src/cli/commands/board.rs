//! `millstream board`

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use crate::api::board::{CheckBoard, check_board, stop_board, write_board_sources};
use crate::cli::choice::one_of;
use crate::cli::flags::MachineFlags;
use crate::cli::memory_flag::MemoryFlag;
use crate::cli::output::Output;
use crate::{Device, Options, Result};

#[derive(Subcommand)]
pub enum Board {
    /// Check that the board works, measure its memory and power, and write a machine file that is fitted to it
    Check(Check),
    /// Stop what a killed process left running, and give its huge pages back
    Stop(Output),
    /// Write one machine's sources for `fpga/kv260/build.sh`, which calls this itself
    Sources(Sources),
}

#[derive(Args)]
pub struct Check {
    /// This KV260, or a simulated one of the machine that --machine and --set describe
    #[arg(long, ignore_case = true, default_value = "board", value_parser = one_of(&[Device::Board, Device::BoardRtl], Device::keyword))]
    device: Device,
    /// The machine file to write
    #[arg(short, long, value_name = "FILE.toml", default_value = "board.toml")]
    out: PathBuf,
    /// Where all that was found goes, whether or not the check passes
    #[arg(long, value_name = "FILE.json", default_value = "board-check.json")]
    report: PathBuf,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    memory: MemoryFlag,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Sources {
    /// The folder. Only an earlier run's unchanged files are replaced
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    output: Output,
}

impl Board {
    pub fn run(self) -> Result {
        match self {
            Self::Check(Check { device, out, report, machine, memory, output }) => {
                let request = CheckBoard { machine_file: out, report, memory: memory.memory };
                let checked = check_board(&request, &Options::device(machine.options()?, device))?;
                output.show(&checked)?;
                checked.check()
            }
            Self::Stop(output) => {
                stop_board()?;
                output
                    .report(&json!({"stopped": true}), "The core is idle, and its pages are back in the pool")
            }
            Self::Sources(Sources { out, machine, output }) => {
                let files = write_board_sources(&out, &machine.options()?)?;
                output.report(
                    &json!({"files": files}),
                    format!("Wrote {} files to {}", files.len(), out.display()),
                )
            }
        }
    }
}
