//! `millstream rtl`

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::cli::flags::CompileFlags;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::{ExportRtl, Options, Result};

#[derive(Subcommand)]
pub enum Rtl {
    /// Write the RTL with an AXI4 top, the files that a flow needs, and a self-checking testbench
    Export(Export),
}

#[derive(Args)]
pub struct Export {
    /// The source of the testbench's vectors: a hub name, a checkpoint's folder, a GGUF file or an image [default: a
    /// built-in program]
    model: Option<PathBuf>,
    /// The folder. Only an earlier export's unchanged files are replaced
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    compile: CompileFlags,
    /// Threads for the compiler and the emulator [default: the cores available]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    threads: Option<usize>,
}

impl Rtl {
    pub fn run(&self) -> Result {
        let Self::Export(export) = self;
        let request = export.model.iter().fold(ExportRtl::new(&export.out), ExportRtl::model);
        let options = export.compile.options()?.with(export.threads, Options::threads);
        export.output.show(&crate::export_rtl(&request, &options)?)
    }
}
