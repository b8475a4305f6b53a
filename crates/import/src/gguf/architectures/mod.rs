//! For each of llama.cpp's architectures, the inverse of what its converter does.

mod gemma;
mod glm;
mod gpt;
mod granite;
mod latent;
mod layers;
mod lfm2;
mod llama;
mod mamba;
mod olmo;
mod phi3;
mod qwen;

use super::metadata::Metadata;
use super::renaming::Renaming;
use super::settings::Settings;
use crate::error::{Error, Result};

const ARCHITECTURE: &str = "general.architecture";
const EMBEDDING: &str = "token_embd.weight";

type Translate = fn(&mut Settings, &mut Renaming) -> Result<()>;

/// Each has a file in `tests/checkpoints/gguf` that llama.cpp's converter wrote.
const ARCHITECTURES: &[(&str, Translate)] = &[
    ("deepseek2", latent::deepseek),
    ("falcon-h1", mamba::falcon_h1),
    ("gemma2", gemma::gemma2),
    ("gemma3", gemma::gemma3),
    ("gemma4", gemma::gemma4),
    ("glm4moe", glm::glm4_moe),
    ("gpt-oss", gpt::gpt_oss),
    ("gpt2", gpt::gpt2),
    ("granite", granite::dense),
    ("granitehybrid", granite::hybrid),
    ("kimi-k3", latent::kimi_k3),
    ("kimi-linear", latent::kimi_linear),
    ("lfm2", lfm2::lfm2),
    ("llama", llama::llama),
    ("mamba2", mamba::mamba2),
    ("nemotron_h", mamba::nemotron_h),
    ("nemotron_h_moe", mamba::nemotron_h),
    ("olmo2", olmo::olmo),
    ("phi3", phi3::phi3),
    ("qwen2", qwen::qwen2),
    ("qwen3", qwen::qwen3),
    ("qwen35", qwen::qwen35),
    ("qwen35moe", qwen::qwen35_moe),
    ("qwen3moe", qwen::qwen3_moe),
    ("qwen3next", qwen::qwen3_next),
    ("smollm3", llama::smollm3),
];

/// A file's architecture. Whatever is no whole language model is refused.
pub(super) fn find(metadata: Metadata) -> Result<(&'static str, Translate)> {
    if metadata.get::<&str>("general.type")?.is_some_and(|kind| kind != "model") {
        return Err(metadata.unsupported(
            "general.type",
            "give the language model's own file, with any adapter merged into it",
        ));
    }
    if let Some(key) = metadata.keys.keys().find(|key| key.starts_with("prism.hadamard.")) {
        return Err(metadata.unsupported(key, "use a model whose weights are not rotated"));
    }
    let name: &str = metadata.require(ARCHITECTURE)?;
    ARCHITECTURES.iter().copied().find(|(known, _)| *known == name).ok_or_else(|| {
        let known = Vec::from_iter(ARCHITECTURES.iter().map(|(known, _)| *known)).join(", ");
        let remedy = format!("use one of {known}, or see docs/adding-an-architecture.md");
        metadata.unsupported(ARCHITECTURE, remedy)
    })
}

/// Sets the fields that every architecture names alike, and returns the rows of the embedding.
pub(super) fn common_fields(
    metadata: Metadata,
    settings: &mut Settings,
    tensors: &Renaming,
) -> Result<usize> {
    let missing = || {
        Error::file(metadata.path, format!("tensor `{EMBEDDING}` is missing; give the whole model's file"))
    };
    let embedding = tensors.get(EMBEDDING).ok_or_else(missing)?;
    let rows = settings.size_if_any("vocab_size")?.unwrap_or(embedding.shape[0]);
    settings.set("vocab_size", rows);
    settings.set("tie_word_embeddings", tensors.get("output.weight").is_none());
    settings.copy_size("hidden_size", "embedding_length")?;
    if let Some(context) = settings.size_if_any("context_length")? {
        settings.set_from("max_position_embeddings", "context_length", context);
    }
    Ok(rows)
}
