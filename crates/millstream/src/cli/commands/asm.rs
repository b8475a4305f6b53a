//! `millstream asm`

use std::path::PathBuf;

use clap::Args;

use crate::cli::flags::MachineFlags;
use crate::cli::output::Output;
use crate::{Assemble, Program, Result};

#[derive(Args)]
pub struct Asm {
    /// Assembly, as docs/isa.md describes it
    source: PathBuf,
    /// Where to write the program
    #[arg(short, long, value_name = "PROGRAM")]
    out: PathBuf,
    /// Add the waits that the program needs to run under `exec`
    #[arg(long)]
    place_waits: bool,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    output: Output,
}

impl Asm {
    pub fn run(&self) -> Result {
        let request = Assemble::new().place_waits(self.place_waits).out(&self.out);
        let program = Program::open(&self.source)?;
        self.output.show(&crate::assemble(&program, &request, &self.machine.options()?)?)
    }
}
