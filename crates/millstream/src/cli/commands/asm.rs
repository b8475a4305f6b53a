//! `millstream asm`

use std::path::PathBuf;

use clap::Args;
use millstream_compiler::place_waits;
use millstream_image::write_program;
use serde_json::json;

use crate::cli::flags::MachineFlags;
use crate::cli::handwritten;
use crate::cli::output::Output;
use crate::{Error, Result};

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
        let (mut program, machine) = (handwritten::read(&self.source)?, self.machine.machine()?);
        if self.place_waits {
            place_waits(&mut program, &machine, &handwritten::limits(&machine))
                .map_err(|error| Error::file(&self.source, error))?;
        }
        write_program(&self.out, &program)?;
        let text = format!("Wrote {} instructions to {}", program.len(), self.out.display());
        self.output.report(&json!({"instructions": program.len()}), text)
    }
}
