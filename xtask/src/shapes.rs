//! The published shapes in `tests/shapes`, as configs and as seeded random checkpoints.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use half::bf16;
use millstream_graph::{Param, Transform};
use millstream_import::Config;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::{Dtype, View};

use crate::shell::{Result, root};

pub const SMALL_SHAPES: [&str; 3] = ["qwen3-0.6b", "qwen3.5-0.8b", "gemma-3-1b"];

/// Published shapes of more families, which are only timed.
pub const FAMILY_SHAPES: [&str; 21] = [
    "qwen2.5-7b",
    "qwen3-30b-a3b",
    "qwen3-next-80b-a3b",
    "mistral-7b",
    "mixtral-8x7b",
    "smollm3-3b",
    "phi-4-mini",
    "olmo-2-7b",
    "olmo-3-7b",
    "granite-3.3-8b",
    "granite-4.0-h-small",
    "lfm2-1.2b",
    "falcon-h1-7b",
    "glm-4.5-air",
    "deepseek-v3",
    "gpt-oss-20b",
    "gemma-2-9b",
    "gemma-4-e2b",
    "gemma-4-26b-a4b",
    "gpt2-xl",
    "kimi-k3",
];

pub fn config(shape: &str) -> String {
    format!("tests/shapes/{shape}.json")
}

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
    let model = Config::read(folder.join("config.json"))?.model()?;
    let params: BTreeMap<&str, &Param> = model.params().map(|param| (param.tensor.as_str(), param)).collect();
    let tensors =
        params.into_iter().zip(0..).map(|((name, param), seed)| (name, RandomTensor { param, seed }));
    let partial = folder.join("partial");
    safetensors::serialize_to_file(tensors, None, &partial)?;
    Ok(std::fs::rename(partial, weights)?)
}
