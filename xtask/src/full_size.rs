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
use crate::shell::{Millstream, Result, json, number, root, work_folder};

const GENERATED_TOKENS: usize = 16;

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
fn write_checkpoint(shape: &str, folder: &Path) -> Result {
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

pub fn run() -> Result {
    let millstream = Millstream::build()?;
    let mut images = Vec::new();
    for shape in SMALL_SHAPES {
        eprintln!("Writing, compiling and running {shape}");
        let folder = work_folder(&format!("full-size/{shape}"))?;
        let image = folder.join("w8.image");
        write_checkpoint(shape, &folder)?;
        json(millstream.command("compile", &folder).arg("-o").arg(&image))?;
        let generate = |flags: &[&str]| {
            let prompt =
                ["--raw", "-p", "It was a dark night", "--max-tokens", &GENERATED_TOKENS.to_string()];
            json(millstream.command("chat", &image).args(prompt).args(flags))
                .map(|reply| reply["reply_ids"].clone())
        };
        let ids = generate(&[])?;
        if ids.as_array().map(Vec::len) != Some(GENERATED_TOKENS) || generate(&["--speculate"])? != ids {
            return Err(format!("{shape} gave {ids}, which is too short or differs with speculation").into());
        }
        images.push((shape, image));
    }
    println!(
        "| Shape | Prefill tokens/s | Decode tokens/s | Decode GB/s of weights | Against the first |\n| --- | --- | --- | --- | --- |"
    );
    let mut first = None;
    for (shape, image) in images {
        let bench = json(&mut millstream.command("bench", image))?;
        let (prefill, decode) =
            (number(&bench, "prefill_tokens_per_s")?, number(&bench, "decode_tokens_per_s")?);
        let rate = decode * number(&bench, "weight_bytes")? / 1e9;
        println!(
            "| {shape} | {prefill:.0} | {decode:.1} | {rate:.1} | {:.2} |",
            rate / *first.get_or_insert(rate)
        );
    }
    Ok(())
}
