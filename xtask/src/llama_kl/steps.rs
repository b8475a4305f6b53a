//! Runs of llama.cpp's tools. Each result is kept under a hash of all that it depends on, and is made only if it is missing.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use millstream_accuracy::Windows;
use millstream_import::Checkpoint;
use xxhash_rust::xxh3::xxh3_64;

use crate::shell::{self, Result, command, work_folder};
use crate::{conda, llama_cpp};

/// This build multiplies in floats, through BLAS, so it adds no error from rounded activations.
const PACKAGE: &str = "llama.cpp=9222=cpu*";
/// In a file of logits, the tokens follow a mark and three sizes.
const LOGITS_HEADER_BYTES: usize = 20;

/// Whole windows.
#[derive(Debug)]
pub struct Tokens(pub Vec<u32>);

impl Tokens {
    pub fn windows(&self) -> usize {
        self.0.len() / Windows::LENGTH
    }
}

pub struct Steps {
    tools: PathBuf,
    checkpoint: PathBuf,
    /// Of this model and this llama.cpp.
    folder: PathBuf,
    calibration: Vec<Tokens>,
    threads: u16,
}

fn hash(inputs: impl std::fmt::Debug) -> String {
    format!("{:016x}", xxh3_64(format!("{inputs:?}").as_bytes()))
}

/// Runs a tool, and keeps all that it prints, since each puts results on both streams.
fn log(tool: &mut Command, path: &Path) -> Result {
    let output = shell::output(tool)?;
    Ok(fs::write(path, [output.stderr, output.stdout].concat())?)
}

impl Steps {
    pub fn new(checkpoint: &Path, calibration: Vec<Tokens>, threads: u16) -> Result<Self> {
        let opened = Checkpoint::open(checkpoint)?;
        let model = hash((PACKAGE, opened.config().digest(), opened.weights_digest()?));
        Ok(Self {
            tools: conda::ensure(&work_folder("llama-kl")?, &[PACKAGE])?,
            checkpoint: checkpoint.to_owned(),
            folder: work_folder(&format!("llama-kl/{model}"))?,
            calibration,
            threads,
        })
    }

    /// `make` writes under another name, so that a killed run leaves nothing that looks whole.
    fn kept(&self, name: String, make: impl FnOnce(&Path) -> Result) -> Result<PathBuf> {
        let (path, partial) = (self.folder.join(&name), self.folder.join(format!("partial-{name}")));
        if !path.exists() {
            eprintln!("Making {}", path.display());
            make(&partial)?;
            fs::rename(partial, &path)?;
        }
        Ok(path)
    }

    fn tool(&self, name: &str) -> Command {
        let mut tool = command(self.tools.join(name));
        tool.envs(["OMP_NUM_THREADS", "LLAMA_ARG_THREADS"].map(|name| (name, self.threads.to_string())));
        tool
    }

    /// A tool that runs a model on some tokens.
    fn reading(&self, name: &str, model: &Path, tokens: &Tokens) -> Result<Command> {
        let text = self.kept(format!("text-{}", hash(tokens)), |path| {
            Ok(fs::write(path, llama_cpp::spelt(&tokens.0)?)?)
        })?;
        let mut tool = self.tool(name);
        tool.arg("-m").arg(model).arg("-f").arg(text);
        tool.args(["-c", &Windows::LENGTH.to_string(), "--chunks", &tokens.windows().to_string()]);
        Ok(tool)
    }

    fn exact(&self) -> Result<PathBuf> {
        self.kept("f32.gguf".to_owned(), |path| llama_cpp::convert_for_spelt_ids(&self.checkpoint, path))
    }

    fn importance(&self) -> Result<PathBuf> {
        self.kept(format!("importance-{}.gguf", hash(&self.calibration)), |path| {
            let all = Tokens(self.calibration.iter().flat_map(|tokens| &tokens.0).copied().collect());
            let mut imatrix = self.reading("llama-imatrix", &self.exact()?, &all)?;
            shell::output(imatrix.arg("--no-ppl").arg("-o").arg(path)).map(drop)
        })
    }

    /// The f32 model's logits, with the tokens that llama.cpp took, which must be ours.
    fn baseline(&self, tokens: &Tokens) -> Result<PathBuf> {
        self.kept(format!("logits-{}", hash(tokens)), |path| {
            shell::output(
                self.reading("llama-perplexity", &self.exact()?, tokens)?
                    .arg("--kl-divergence-base")
                    .arg(path),
            )?;
            let mut start = vec![0; LOGITS_HEADER_BYTES + 4 * tokens.0.len()];
            File::open(path)?.read_exact(&mut start)?;
            let taken = start[LOGITS_HEADER_BYTES..].as_chunks().0.iter().map(|&id| u32::from_le_bytes(id));
            if taken.eq(tokens.0.iter().copied()) {
                Ok(())
            } else {
                Err("llama.cpp scored other tokens than it was given".into())
            }
        })
    }

    fn quantized_name(&self, kind: &str) -> String {
        format!("quantized-{}", hash((kind, &self.calibration)))
    }

    fn quantized(&self, kind: &str) -> Result<PathBuf> {
        let name = self.quantized_name(kind);
        self.kept(format!("{name}.gguf"), |path| {
            let words = Vec::from_iter(kind.split_whitespace());
            let (kind, flags) = words.split_first().ok_or("a type is empty; name one, such as Q4_K_M")?;
            let mut quantize = self.tool("llama-quantize");
            quantize.arg("--imatrix").arg(self.importance()?).args(flags).arg(self.exact()?).arg(path);
            log(quantize.arg(kind).arg(self.threads.to_string()), &self.folder.join(format!("{name}.log")))
        })
    }

    /// The log of `llama-quantize`.
    pub fn sizes(&self, kind: &str) -> Result<PathBuf> {
        Ok(self.quantized(kind)?.with_extension("log"))
    }

    /// The log of `llama-perplexity`.
    pub fn scores(&self, kind: &str, tokens: &Tokens) -> Result<PathBuf> {
        self.kept(format!("scores-{}.log", hash((self.quantized_name(kind), tokens))), |path| {
            let mut perplexity = self.reading("llama-perplexity", &self.quantized(kind)?, tokens)?;
            log(
                perplexity.arg("--kl-divergence").arg("--kl-divergence-base").arg(self.baseline(tokens)?),
                path,
            )
        })
    }
}
