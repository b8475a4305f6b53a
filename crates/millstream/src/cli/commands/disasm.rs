//! `millstream disasm`

use std::path::PathBuf;

use clap::Args;

use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;
use crate::{Disassemble, Result};

#[derive(Args)]
pub struct Disasm {
    /// A file that `asm` wrote, or a model: a hub name, a folder, a GGUF file, a config.json or an image
    source: PathBuf,
    /// Which of a model's programs [default: decode]
    #[arg(long, ignore_case = true, value_parser = Disassemble::PROGRAMS)]
    program: Option<String>,
    /// Write the assembly here instead of printing it
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    flags: CompileFlags,
    #[command(flatten)]
    output: Output,
}

impl Disasm {
    pub fn run(&self) -> Result {
        let request = self.program.iter().fold(Disassemble::new(), Disassemble::program);
        let request = self.out.iter().fold(request, Disassemble::out);
        self.output.show(&crate::disassemble(&self.source, &request, &self.flags.options()?)?)
    }
}
