//! Seeded random checkpoints at published shapes, to run at full size without any download.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use half::bf16;
use millstream_model::param::Transform;
use millstream_model::{Config, Model, Param};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::{Dtype, View};

use crate::cycles::{SMALL_SHAPES, config};
use crate::shell::{Millstream, Result, json, median, number, root, work_folder};

const GENERATED_TOKENS: usize = 32;
const ROUNDS: usize = 7;

/// A tensor that is made only when it is written.
struct RandomTensor<'a> {
    param: &'a Param,
    seed: u64,
}

impl View for RandomTensor<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::BF16
    }

    fn shape(&self) -> &[usize] {
        &self.param.stored_shape
    }

    fn data_len(&self) -> usize {
        2 * self.shape().iter().product::<usize>()
    }

    /// Matrices keep the size of their input, and norms stay near one.
    fn data(&self) -> Cow<'_, [u8]> {
        let (centre, spread) = match (self.shape(), self.param.transform) {
            ([_], Transform::Plain) if self.param.tensor.contains("norm") => (1.0, 0.3),
            ([.., _, inputs], _) => (0.0, (3.0 / *inputs as f32).sqrt()),
            _ => (0.0, 0.3),
        };
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let element = |_| bf16::from_f32(centre + spread * (2.0 * rng.random::<f32>() - 1.0)).to_le_bytes();
        (0..self.data_len() / 2).flat_map(element).collect()
    }
}

/// Writes a checkpoint of a shape, with a tiny model's tokenizer, unless it is there already.
pub fn write_checkpoint(shape: &str, folder: &Path) -> Result {
    let weights = folder.join("model.safetensors");
    if weights.exists() {
        return Ok(());
    }
    std::fs::copy(root().join(config(shape)), folder.join("config.json"))?;
    std::fs::copy(root().join("tests/models/llama/tokenizer.json"), folder.join("tokenizer.json"))?;
    let model = Model::from_config(&Config::read(folder.join("config.json"))?)?;
    let params: BTreeMap<&str, &Param> = model.params().map(|param| (param.tensor.as_str(), param)).collect();
    let tensors =
        params.into_iter().zip(0..).map(|((name, param), seed)| (name, RandomTensor { param, seed }));
    let partial = folder.join("partial");
    safetensors::serialize_to_file(tensors, None, &partial)?;
    Ok(std::fs::rename(partial, weights)?)
}

fn generate(millstream: &Millstream, image: &Path, flags: &[&str]) -> Result<serde_json::Value> {
    let prompt = ["--raw", "-p", "It was a dark night", "--max-tokens", &GENERATED_TOKENS.to_string()];
    json(millstream.command("chat", image).args(prompt).args(flags))
}

pub fn run() -> Result {
    let millstream = Millstream::build()?;
    let mut images = Vec::new();
    for shape in SMALL_SHAPES {
        eprintln!("Writing, compiling and running {shape}");
        let folder = work_folder(&format!("full-size/{shape}"))?;
        let image = folder.join("w8.image");
        write_checkpoint(shape, &folder)?;
        json(millstream.command("compile", &folder).arg("-o").arg(&image))?;
        let reply = |flags| generate(&millstream, &image, flags).map(|reply| reply["reply_ids"].clone());
        let ids = reply(&[])?;
        if ids.as_array().map(Vec::len) != Some(GENERATED_TOKENS) || reply(&["--speculate"])? != ids {
            return Err(format!("{shape} gave {ids}, which is too short or differs with speculation").into());
        }
        images.push((shape, image));
    }
    println!("| Shape | Decode tokens/s | GB/s of weights | Against the first |\n| --- | --- | --- | --- |");
    // The shapes take turns, so that all meet the same noise.
    let mut rates = vec![Vec::new(); images.len()];
    for _ in 0..ROUNDS {
        for ((_, image), rates) in images.iter().zip(&mut rates) {
            rates.push(number(&generate(&millstream, image, &[])?, "decode_tokens_per_s")?);
        }
    }
    let mut first = None;
    for ((shape, image), rates) in images.iter().zip(rates) {
        let decode = median(rates);
        let rate = decode * number(&json(&mut millstream.command("compile", image))?, "weight_bytes")? / 1e9;
        println!("| {shape} | {decode:.1} | {rate:.1} | {:.2} |", rate / *first.get_or_insert(rate));
    }
    Ok(())
}
