//! One file for each architecture: which fields it reads, their defaults, and how its blocks are wired.

mod gemma3;
mod kimi_linear;
mod llama;
mod mamba2;
mod nemotron_h;
mod qwen3;
mod qwen3_5;
mod stack;

use millstream_graph::{Model, Op};
use millstream_io::{json, same_word, switch};
use serde_json::Value;
pub(crate) use stack::HEAD;

use crate::blocks::ExpertLayout;
use crate::config::{Config, Fields};
use crate::error::{Error, Result};
use crate::{Checkpoint, limits};

struct Architecture {
    /// The `model_type` of the language model alone.
    name: &'static str,
    /// The `model_type` of a multimodal model that holds it in `text_config`.
    wrapper: Option<&'static str>,
    /// Fields that switch on something that is not implemented; `outer.inner` for a nested one.
    unsupported: &'static [&'static str],
    build: fn(&Inputs) -> Result<Model>,
}

const ARCHITECTURES: &[Architecture] = &[
    llama::ARCHITECTURE,
    qwen3::ARCHITECTURE,
    gemma3::ARCHITECTURE,
    qwen3_5::DENSE,
    qwen3_5::MOE,
    kimi_linear::ARCHITECTURE,
    nemotron_h::ARCHITECTURE,
    mamba2::ARCHITECTURE,
];

/// What an architecture builds from.
struct Inputs<'a> {
    model_type: &'a str,
    /// The language model's fields.
    config: Fields<'a>,
    /// The top level, if the language model is in `text_config`.
    wrapper: Option<Fields<'a>>,
    /// The stored tensors, which settle what the config leaves open and correct what it has wrong.
    checkpoint: Option<&'a Checkpoint>,
}

impl Inputs<'_> {
    /// Whether the checkpoint holds a tensor; `usually` when there is only a config.
    fn holds(&self, tensor: &str, usually: bool) -> bool {
        self.checkpoint.map_or(usually, |checkpoint| checkpoint.holds(tensor))
    }

    /// How a block's experts are stored: in the first of the `others` that the checkpoint has, or else the `usual` way.
    fn expert_layout(&self, block: &str, usual: ExpertLayout, others: &[ExpertLayout]) -> ExpertLayout {
        others.iter().copied().find(|layout| self.holds(&layout.first_tensor(block), false)).unwrap_or(usual)
    }
}

impl Config {
    /// Builds the graph from shapes alone, taking tensors to be laid out as published checkpoints have them.
    pub fn model(&self) -> Result<Model> {
        build(self, None)
    }
}

/// Builds a config's model.
pub(crate) fn build(config: &Config, checkpoint: Option<&Checkpoint>) -> Result<Model> {
    let top = config.fields();
    let given = top
        .text("model_type")?
        .ok_or_else(|| top.must_be("model_type", format!("one of {}", supported().join(", "))))?;
    let model_type = supported_name(given).unwrap_or(given);
    let text = top.section("text_config")?;
    let (architecture, source) = if let Some(architecture) =
        ARCHITECTURES.iter().find(|architecture| architecture.name == model_type)
    {
        (architecture, Inputs { model_type, config: top.clone(), wrapper: None, checkpoint })
    } else if let Some(architecture) =
        ARCHITECTURES.iter().find(|architecture| architecture.wrapper == Some(model_type))
    {
        if text.is_empty() {
            return Err(top.must_be("text_config", "an object with the language model's settings"));
        }
        (architecture, Inputs { model_type, config: text, wrapper: Some(top.clone()), checkpoint })
    } else {
        // If the stranger wraps a relative of a known architecture, what sets it apart is the better message.
        let inner = text.text("model_type")?.and_then(supported_name);
        if let Some(relative) = ARCHITECTURES.iter().find(|architecture| Some(architecture.name) == inner) {
            refuse_unsupported(config, &text, relative)?;
        }
        let path = config.path().to_owned();
        return Err(Error::UnknownArchitecture {
            path,
            model_type: model_type.to_owned(),
            supported: supported(),
        });
    };

    refuse_unsupported(config, &source.config, architecture)?;
    refuse_quantized(config, [&top, &source.config])?;
    source.config.only("is_causal", true)?;
    if source.config.is_null("is_causal") {
        return Err(source
            .config
            .error("is_causal", "is null, which transformers takes for false; remove it"));
    }
    let model = (architecture.build)(&source)?;
    refuse_oversized(config, &model)?;
    model.validate()?;
    Ok(model)
}

fn supported() -> Vec<&'static str> {
    ARCHITECTURES
        .iter()
        .flat_map(|architecture| architecture.wrapper.into_iter().chain([architecture.name]))
        .collect()
}

fn supported_name(given: &str) -> Option<&'static str> {
    supported().into_iter().find(|name| same_word(name, given))
}

/// Whether a value asks for anything.
fn is_on(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(_) | Value::Number(_) | Value::String(_) => switch(value) != Some(false),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}

/// Names all of the architecture's unsupported options that are on, not only the first.
fn refuse_unsupported(config: &Config, fields: &Fields, architecture: &Architecture) -> Result<()> {
    let value = |key: &str| match key.split_once('.') {
        Some((outer, inner)) => json::field(fields.get(outer)?.as_object()?, inner),
        None => fields.get(key),
    };
    let keys = architecture.unsupported.iter().chain(&["per_layer_config", "configuration_files"]);
    let on: Vec<_> =
        keys.filter(|key| value(key).is_some_and(is_on)).map(|key| fields.full_name(key)).collect();
    if on.is_empty() {
        Ok(())
    } else {
        Err(Error::Unsupported { path: config.path().to_owned(), fields: on })
    }
}

fn refuse_quantized(config: &Config, levels: [&Fields; 2]) -> Result<()> {
    let keys = ["quantization_config", "quantization", "compression_config"];
    match keys.into_iter().find(|key| levels.iter().any(|fields| fields.get(key).is_some_and(is_on))) {
        Some(key) => {
            Err(Error::Quantized { path: config.path().to_owned(), evidence: format!("it has `{key}`") })
        }
        None => Ok(()),
    }
}

fn refuse_oversized(config: &Config, model: &Model) -> Result<()> {
    let total: u64 = model.banks.iter().flat_map(|bank| &bank.matrices).map(|m| m.elements() as u64).sum();
    if total > limits::PARAMETERS {
        let problem = format!(
            "describes {total} parameters, over the limit of {}; check `num_hidden_layers` and the widths",
            limits::PARAMETERS
        );
        return Err(Error::file(config.path(), problem));
    }
    let heads_of = |op: &Op| if let Op::Attention(op) = op { model.main[op.keys].shape.heads } else { 0 };
    let heads: usize = model.main.nodes.iter().map(|node| heads_of(&node.op)).sum();
    if heads > limits::KV_HEADS {
        let problem = format!(
            "describes {heads} KV heads in all, over the limit of {}; check `num_hidden_layers` and `num_key_value_heads`",
            limits::KV_HEADS
        );
        return Err(Error::file(config.path(), problem));
    }
    Ok(())
}
