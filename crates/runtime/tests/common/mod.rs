//! Compiles the checkpoints of `tests/models` and puts them on the emulator.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use millstream_compiler::{Bundle, Options};
use millstream_emulator::{Emulator, Kernels};
use millstream_image::Image;
use millstream_import::Checkpoint;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;
use millstream_runtime::Session;
use millstream_tokenizer::TextFiles;
use safetensors::SafeTensors;

pub const TRAINED: [&str; 8] =
    ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "nemotron_h", "mamba2"];

pub fn folder(name: &str) -> PathBuf {
    Path::new("../../tests/models").join(name)
}

/// The trained checkpoints, and those with unaligned shapes and rare options.
pub fn every_fixture() -> Vec<String> {
    let options = folder("options")
        .read_dir()
        .unwrap()
        .map(|entry| format!("options/{}", entry.unwrap().file_name().display()));
    let mut names: Vec<String> = options.collect();
    assert!(names.len() >= 35);
    names.sort();
    TRAINED.map(String::from).into_iter().chain(names).collect()
}

pub fn copy_of(name: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in folder(name).read_dir().unwrap().map(Result::unwrap) {
        std::fs::write(copy.path().join(entry.file_name()), std::fs::read(entry.path()).unwrap()).unwrap();
    }
    copy
}

pub fn options(format: Format) -> Options {
    Options::new(Machine::preset("kv260").unwrap(), Precision::uniform(format))
}

pub fn image(folder: &Path, options: &Options) -> Arc<Image> {
    let checkpoint = Checkpoint::open(folder).unwrap();
    let mut bundle = Bundle::new(checkpoint.model().unwrap(), checkpoint);
    bundle.text_files = TextFiles::read(folder)
        .unwrap()
        .iter()
        .map(|(name, bytes)| (name.to_owned(), bytes.to_vec()))
        .collect();
    Arc::new(bundle.image_in_memory(options, None).unwrap())
}

pub fn session_with(image: &Arc<Image>, threads: usize, kernels: Kernels) -> Session {
    let (manifest, options) = (image.manifest(), millstream_emulator::EmulatorOptions { threads, kernels });
    let writable = manifest.dram.writable_bytes();
    Session::new(
        Arc::clone(image),
        Box::new(Emulator::new(&manifest.machine, image.dram(), writable, options).unwrap()),
    )
}

pub fn session(image: &Arc<Image>) -> Session {
    session_with(image, 1, Kernels::best())
}

/// What transformers gives for a checkpoint.
pub struct Reference(Vec<u8>);

impl Reference {
    pub fn of(name: &str) -> Self {
        Self(std::fs::read(folder(name).join("reference.safetensors")).unwrap())
    }

    fn data(&self, name: &str) -> Option<&[u8]> {
        SafeTensors::deserialize(&self.0).unwrap().tensor(name).ok().map(|tensor| tensor.data())
    }

    pub fn floats(&self, name: &str) -> Option<Vec<f32>> {
        Some(self.data(name)?.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect())
    }

    pub fn ids(&self, name: &str) -> Vec<u32> {
        self.data(name).unwrap().as_chunks().0.iter().map(|&word| i64::from_le_bytes(word) as u32).collect()
    }
}

/// Everything that the device says about a text, row after row.
#[derive(Default)]
pub struct Scores {
    pub logits: Vec<f32>,
    pub draft_logits: Vec<f32>,
    /// For each layer with experts.
    pub experts: Vec<Vec<u32>>,
}

impl Scores {
    pub fn of(mut session: Session, ids: &[u32], chunk: usize) -> Self {
        let layers = session.image().manifest().routes.clone();
        let mut scores = Self { experts: vec![Vec::new(); layers.len()], ..Self::default() };
        session.enable_drafting();
        session.limit_chunk(chunk);
        for chunk in ids.chunks(session.chunk()) {
            session.score(chunk).unwrap();
            for row in 0..chunk.len() {
                scores.logits.extend(session.logits(row).unwrap());
                for (layer, experts) in layers.iter().zip(&mut scores.experts) {
                    experts
                        .extend(session.experts(layer, row).unwrap().into_iter().map(|expert| expert as u32));
                }
            }
            let next = ids.get(session.tokens().len());
            if session.draft(*next.unwrap_or(&0), chunk.len()).unwrap() {
                (0..chunk.len() - usize::from(next.is_none()))
                    .for_each(|row| scores.draft_logits.extend(session.logits(row).unwrap()));
            }
        }
        scores
    }

    pub fn bits(&self) -> Vec<u32> {
        self.logits.iter().chain(&self.draft_logits).map(|x| x.to_bits()).collect()
    }
}

/// The greatest difference; NaN counts as greatest.
pub fn distance(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap_or(0.0)
}

/// A text of any length with no short period.
pub fn long_text(length: usize, vocabulary: usize) -> Vec<u32> {
    (0..length).map(|at| ((at * at / 3 + 7 * at + 11) % vocabulary) as u32).collect()
}
