//! `millstream compile`

use std::fmt::Write;
use std::path::PathBuf;

use clap::Args;
use indicatif::DecimalBytes;
use millstream_compiler::compile;
use millstream_image::{Manifest, ProgramKind};
use millstream_io::files;
use serde_json::{Map, json};

use crate::Result;
use crate::cli::device_flags::Threads;
use crate::cli::flags::CompileFlags;
use crate::cli::output::Output;
use crate::cli::scoring::lab;
use crate::source::Source;

#[derive(Args)]
pub struct Compile {
    /// A hub name, a checkpoint's folder or an image; without -o, also a bare config.json
    model: PathBuf,
    /// Where to write the image
    #[arg(short, long, value_name = "IMAGE")]
    out: Option<PathBuf>,
    /// Fit the weights to this UTF-8 text, which takes longer than rounding them and loses less
    #[arg(long, value_name = "TEXT", requires = "out")]
    calibrate: Option<PathBuf>,
    #[command(flatten)]
    flags: CompileFlags,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    output: Output,
}

impl Compile {
    pub fn run(&self) -> Result {
        let manifest = match (Source::find(&self.model)?, &self.out) {
            (Source::Image(path), out) if self.calibrate.is_none() => {
                let image = self.flags.open(&path)?;
                out.iter().try_for_each(|out| files::write(out, image.bytes()))?;
                image.manifest().clone()
            }
            (source, None) => compile(&source.model()?, &self.flags.options(0)?)?.manifest,
            (source, Some(out)) => {
                let options = self.flags.options(0)?;
                let folder = source.checkpoint(&options)?;
                files::check_folder(out)?;
                let fits = self
                    .calibrate
                    .as_deref()
                    .map(|text| lab(&folder).and_then(|lab| Ok(lab.fits(lab.sample(text)?)?)))
                    .transpose()?;
                self.threads.install(|| {
                    Ok(crate::source::bundle(&folder)?.write_image(&options, fits.as_ref(), out)?)
                })?
            }
        };
        self.report(&manifest)
    }

    fn report(&self, manifest: &Manifest) -> Result {
        let Manifest { family, precision, weights, weight_bytes, context, dram, .. } = manifest;
        let mut text = format!(
            "{family} at {precision} precision: {weights} weights in {} ({:.3} bits each)\nDRAM: {} read-only and {} for a context of {context}",
            DecimalBytes(*weight_bytes),
            manifest.bits_per_weight(),
            DecimalBytes(dram.read_only_bytes),
            DecimalBytes(dram.writable_bytes()),
        );
        let mut programs = Map::new();
        for program in &manifest.programs {
            let (name, instructions, rows) =
                (program.kind.name(), program.entry.instructions, program.max_rows);
            programs.insert(name.to_owned(), json!({"instructions": instructions, "max_rows": rows}));
            let _ = write!(
                text,
                "\n{name:>8}: {instructions} instructions for up to {rows} {}",
                if rows == 1 { "token" } else { "tokens" }
            );
        }
        text.extend(self.out.iter().map(|out| format!("\nWrote {}", out.display())));
        let json = json!({
            "family": family,
            "precision": precision.to_string(),
            "weights": weights,
            "weight_bytes": weight_bytes,
            "bits_per_weight": manifest.bits_per_weight(),
            "instructions": manifest.program(ProgramKind::Decode).map(|program| program.entry.instructions),
            "programs": programs,
            "context": context,
            "dram_bytes": dram.total_bytes,
        });
        self.output.report(&json, text)
    }
}
