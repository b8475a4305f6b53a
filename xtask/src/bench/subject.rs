//! A model made ready for both engines: its checkpoint, its images and its GGUFs.

use std::path::{Path, PathBuf};
use std::process::Command;

use millstream_import::hub::{self, Want};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use super::cases::{Format, Model, W8, Weights};
use crate::llama_cpp::{self, LlamaCpp};
use crate::shapes::write_checkpoint;
use crate::shell::{Millstream, Result, json, number, work_folder};

/// Ids that every vocabulary has.
const CHECKED_IDS: std::ops::Range<u32> = 1000..1016;
/// Of the two engines' logits, to show that they run the same model.
const LEAST_CORRELATION: f64 = 0.95;

pub struct Subject<'a> {
    pub model: Model,
    millstream: &'a Millstream,
    checkpoint: PathBuf,
    /// For the files that are made from the checkpoint.
    folder: PathBuf,
    image_cache: PathBuf,
}

impl<'a> Subject<'a> {
    /// Downloads or writes the checkpoint, if need be.
    pub fn new(model: Model, millstream: &'a Millstream) -> Result<Self> {
        let folder = work_folder(&format!("bench/{}", model.name))?;
        let checkpoint = match model.weights {
            Weights::Published(name) => hub::fetch(name, Want::Checkpoint)?,
            Weights::Random(shape) => {
                let checkpoint = work_folder(&format!("bench/{}/checkpoint", model.name))?;
                write_checkpoint(shape, &checkpoint)?;
                checkpoint
            }
        };
        Ok(Self { model, millstream, checkpoint, folder, image_cache: work_folder("bench/images")? })
    }

    /// A subcommand of ours on the image that a user would get, which the cache keeps current with the compiler.
    pub fn ours(&self, subcommand: &str, format: &Format) -> Command {
        let mut ours = self.ours_in_text(subcommand, format);
        ours.arg("--json");
        ours
    }

    /// The same, printing what a user sees.
    pub fn ours_in_text(&self, subcommand: &str, format: &Format) -> Command {
        let mut ours = self.millstream.text_command(subcommand, &self.checkpoint);
        ours.args(["--precision", format.name]).env("MILLSTREAM_CACHE", &self.image_cache);
        ours
    }

    /// Compiles the image unless it is cached, reads it into memory, and gives its size.
    pub fn image_bytes(&self, format: &Format) -> Result<f64> {
        let speed = json(self.ours("bench", format).args(["--prefill=0", "--tokens=1", "--runs=1"]))?;
        number(&speed, "image_bytes")
    }

    /// What `profile` counts from the model for some work: its FLOPs, and the bytes that it must move.
    pub fn counts(&self, format: &Format, work: &str) -> Result<Value> {
        // No count depends on the machine, and this one holds every model.
        json(self.ours("profile", format).args(["--engine=analytic", "--machine=hbm", "--changes=0", work]))
    }

    pub fn gguf(&self, format: &Format) -> PathBuf {
        self.folder.join(format!("{}.gguf", format.peer(&self.model)))
    }

    /// Makes the GGUFs that are missing. All come from one conversion, which is checked in the widest format, where
    /// rounding hides no mistake. So that one is always made first.
    pub fn make_ggufs(&self, formats: &[Format], llama: &LlamaCpp, threads: u16) -> Result {
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let [exact, partial] = ["bf16.gguf", "partial.gguf"].map(|name| scratch.path().join(name));
        for format in [W8].iter().chain(formats) {
            if self.gguf(format).exists() {
                continue;
            }
            let kind = format.peer(&self.model);
            eprintln!("{}: quantizing to {kind}", self.model.title);
            if !exact.exists() {
                llama_cpp::convert(&self.checkpoint, &exact)?;
            }
            json(llama.command("quantize")?.arg(&exact).arg(&partial).arg(kind))?;
            if format.name == W8.name {
                self.check_logits(
                    &mut llama.running("first-token", &partial, threads, true)?,
                    scratch.path(),
                )?;
            }
            std::fs::rename(&partial, self.gguf(format))?;
        }
        Ok(())
    }

    fn check_logits(&self, peer: &mut Command, scratch: &Path) -> Result {
        let ids = json!(Vec::from_iter(CHECKED_IDS)).to_string();
        let theirs: Vec<f64> = serde_json::from_value(json(peer.args(["--ids", &ids]))?["logits"].take())?;
        let correlation = correlation(&self.last_logits(&ids, scratch)?, &theirs);
        eprintln!("The two engines' logits have a correlation of {correlation:.4}");
        if correlation >= LEAST_CORRELATION {
            Ok(())
        } else {
            Err(format!("the GGUF of {} is not the model that we run", self.model.title).into())
        }
    }

    fn last_logits(&self, ids: &str, scratch: &Path) -> Result<Vec<f64>> {
        let [input, output] = ["ids.json", "logits.safetensors"].map(|name| scratch.join(name));
        std::fs::write(&input, ids)?;
        json(self.ours("logits", &W8).arg("--ids").arg(&input).arg("-o").arg(&output))?;
        let file = std::fs::read(output)?;
        let logits = SafeTensors::deserialize(&file)?.tensor("logits")?;
        let (words, _) = logits.data().as_chunks();
        let last_row = &words[words.len() - logits.shape()[1]..];
        Ok(last_row.iter().map(|&word| f32::from_le_bytes(word).into()).collect())
    }
}

/// Pearson's; not a number if the lengths differ.
fn correlation(first: &[f64], second: &[f64]) -> f64 {
    if first.len() != second.len() {
        return f64::NAN;
    }
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let covariance = |a: &[f64], b: &[f64]| {
        let products = Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b));
        mean(&products) - mean(a) * mean(b)
    };
    covariance(first, second) / (covariance(first, first) * covariance(second, second)).sqrt()
}

#[test]
fn correlation_ignores_offset_and_scale_but_not_order() {
    let logits = [1.0, 2.0, 4.0, 1.0];
    assert!((correlation(&logits, &[13.0, 16.0, 22.0, 13.0]) - 1.0).abs() < 1e-12);
    assert!(correlation(&logits, &[4.0, 1.0, 1.0, 2.0]) < 0.0);
    assert!(correlation(&logits, &logits[..3]).is_nan());
}
