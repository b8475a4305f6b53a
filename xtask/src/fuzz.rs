//! Runs the targets of `fuzz/`, from seeds that are made of the project's own files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use millstream_compiler::{Bundle, Options};
use millstream_image::{Image, write_program};
use millstream_import::{Checkpoint, is_gguf};
use millstream_isa::assembly::{assemble, disassemble};
use millstream_isa::machine::PRESETS;
use millstream_isa::{Format, Instruction, Machine, encode_program};
use millstream_quantize::Precision;
use safetensors::SafeTensors;

use crate::debian::has;
use crate::shell::{self, Result, cargo, command, root, work_folder};

/// Small checkpoints that have, between them, rings, recurrent state, experts and a draft network.
const CHECKPOINTS: [&str; 3] = ["qwen3-window-yarn-long", "nemotron_h-latent-biases", "qwen3_5_moe-tied"];
/// Instructions in a seed. The fuzzer gets further with many short ones.
const PIECE: usize = 8;
/// Of a tensor in a seed. They hold all of a stored shape.
const FIRST_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Target {
    /// Assembly, the disassembler and the race checker
    Assembler,
    /// Encoded instructions
    Decoder,
    /// GGUF files
    Gguf,
    /// Images, and sessions on them
    Image,
    /// Machine files and --set
    Machine,
    /// Program files
    Program,
    /// Quantized safetensors
    Quantized,
    /// Precision maps
    Scopes,
}

pub fn run(targets: &[Target], seconds: u32) -> Result {
    let folder = work_folder("fuzz")?;
    let mut program = Path::new("cargo-fuzz").to_owned();
    if !has("cargo-fuzz") {
        program = folder.join("bin/cargo-fuzz");
        if !program.exists() {
            shell::run(cargo("install").args(["cargo-fuzz", "--locked", "--debug", "--root"]).arg(&folder))?;
        }
    }
    for &target in if targets.is_empty() { Target::value_variants() } else { targets } {
        let name = format!("{target:?}").to_lowercase();
        let corpus = folder.join("corpus").join(&name);
        fs::create_dir_all(&corpus)?;
        let seeds = seeds(target, &folder)?;
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed)?;
        }
        let longest = seeds.iter().map(Vec::len).max().unwrap_or(0);
        // Sanitizers need a nightly compiler. Assertions and overflow checks are on without one.
        shell::run(
            command(&program)
                .args(["run", "--dev", "--sanitizer", "none", "--no-cfg-fuzzing", "--target-dir"])
                .args([&folder.join("build"), Path::new(&name), &corpus])
                .args([
                    "--",
                    "-timeout=20",
                    "-len_control=0",
                    "-verbosity=0",
                    "-print_funcs=0",
                    "-print_final_stats=1",
                ])
                .args([
                    format!("-max_total_time={seconds}"),
                    format!("-max_len={}", (2 * longest).max(4096)),
                ]),
        )?;
        println!("{name}: nothing found in {seconds} s");
    }
    Ok(())
}

fn seeds(target: Target, folder: &Path) -> Result<Vec<Vec<u8>>> {
    let programs = |form: &dyn Fn(&[Instruction]) -> Result<Vec<u8>>| -> Result<Vec<Vec<u8>>> {
        pieces()?.iter().map(|piece| form(piece)).collect()
    };
    match target {
        Target::Assembler => programs(&|piece| Ok(disassemble(piece, |_| None).into())),
        Target::Decoder => programs(&|piece| Ok(encode_program(piece))),
        Target::Program => programs(&|piece| {
            let path = folder.join("program");
            write_program(&path, piece)?;
            Ok(fs::read(path)?)
        }),
        Target::Image => Ok(images()?.iter().map(|image| image.bytes().to_vec()).collect()),
        Target::Machine => {
            let presets = PRESETS.map(|(_, text)| text.into());
            Ok([&presets[..], &examples("machines.md")?, &[b"vector.lanes=64".into()]].concat())
        }
        Target::Gguf => {
            let files =
                ["gguf", "text", "types"].into_iter().map(published).collect::<Result<Vec<_>>>()?.concat();
            Ok(files.iter().filter(|path| is_gguf(path)).map(fs::read).collect::<std::io::Result<_>>()?)
        }
        Target::Quantized => published("quantized")?.iter().map(|folder| described(folder)).collect(),
        Target::Scopes => examples("quality.md"),
    }
}

/// What a folder of `tests/checkpoints` holds.
fn published(folder: &str) -> Result<Vec<PathBuf>> {
    root().join("tests/checkpoints").join(folder).read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

/// A checkpoint as the target `quantized` takes it.
fn described(folder: &Path) -> Result<Vec<u8>> {
    let config: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("config.json"))?)?;
    let weights = fs::read(folder.join("model.safetensors"))?;
    let tensors = SafeTensors::deserialize(&weights)?.tensors();
    let tensors = tensors.iter().map(|(name, tensor)| {
        (name, tensor.dtype(), tensor.shape(), &tensor.data()[..tensor.data().len().min(FIRST_BYTES)])
    });
    Ok(serde_json::to_vec(&(config, Vec::from_iter(tensors)))?)
}

fn images() -> Result<Vec<Image>> {
    let defaults = Options::new(Machine::preset("kv260")?, Precision::uniform(Format::W4));
    let options = Options { context: Some(64), chunk: Some(4), ..defaults };
    let compile = |name| {
        let checkpoint = Checkpoint::open(root().join("tests/models/options").join(name))?;
        Ok(Bundle::new(checkpoint.model()?, checkpoint).image_in_memory(&options, None)?)
    };
    CHECKPOINTS.into_iter().map(compile).collect()
}

/// The manual's example, and a piece of a compiled program that begins with each kind of instruction.
fn pieces() -> Result<Vec<Vec<Instruction>>> {
    let mut pieces = BTreeMap::new();
    for image in images()? {
        for program in &image.manifest().programs {
            for piece in image.instructions(program)?.windows(PIECE) {
                pieces.entry(piece[0].op.mnemonic()).or_insert_with(|| piece.to_vec());
            }
        }
    }
    let example = assemble(str::from_utf8(&examples("isa.md")?[0])?)?;
    Ok(pieces.into_values().chain([example]).collect())
}

/// The blocks of code on a page of the manual, and each of their paragraphs.
fn examples(page: &str) -> Result<Vec<Vec<u8>>> {
    let text = fs::read_to_string(root().join("docs").join(page))?;
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| Some(block.split_once('\n')?.1));
    Ok(blocks.flat_map(|block| [block].into_iter().chain(block.split("\n\n"))).map(Vec::from).collect())
}
