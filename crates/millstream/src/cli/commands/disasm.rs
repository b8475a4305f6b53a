//! `millstream disasm`

use std::path::PathBuf;

use clap::Args;
use millstream_design_space::Programs;
use millstream_image::{ProgramKind, is_program_file, read_program};
use millstream_io::files;
use millstream_isa::assembly::disassemble;
use serde_json::json;

use crate::cli::choice::one_of;
use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;
use crate::{Error, Result};

#[derive(Args)]
pub struct Disasm {
    /// A file that `asm` wrote, or a model: a hub name, a folder, a config.json or an image
    source: PathBuf,
    /// Which of a model's programs [default: decode]
    #[arg(long, ignore_case = true, value_parser = one_of(&ProgramKind::ALL, ProgramKind::name))]
    program: Option<ProgramKind>,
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
        let kind = self.program.unwrap_or(ProgramKind::Decode);
        let (program, sections) = if is_program_file(&self.source) {
            if self.program.is_some() || self.flags.any_given() {
                return Err(Error::file(
                    &self.source,
                    "this file holds one finished program; drop the flags that choose or shape one",
                ));
            }
            (read_program(&self.source)?, Vec::new())
        } else {
            let Programs { manifest, mut instructions } =
                self.flags.recipe()?.programs(&self.source, &[kind], 0)?;
            let missing = || Error::file(&self.source, format!("this model has no {} program", kind.name()));
            let ((_, program), info) = instructions.pop().zip(manifest.program(kind)).ok_or_else(missing)?;
            (program, info.sections.clone())
        };
        let mut sections = sections.into_iter().peekable();
        let text = disassemble(&program, |index| {
            sections
                .next_if(|section| section.start == index)
                .map(|section| format!("{index}: {}", section.origin))
        });
        match &self.out {
            Some(out) => {
                files::write(out, text.as_bytes())?;
                self.output.report(
                    &json!({"instructions": program.len()}),
                    format_args!("Wrote {} instructions to {}", program.len(), out.display()),
                )
            }
            None => {
                self.output.report(&json!({"instructions": program.len(), "assembly": text}), text.trim_end())
            }
        }
    }
}
