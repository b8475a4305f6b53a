//! One file for each architecture, or for a few close relatives: which fields it reads, their defaults, and how its blocks are wired.

mod common;
mod deepseek_v3;
mod falcon_h1;
mod gemma;
mod gemma4;
mod glm4_moe;
mod gpt2;
mod gpt_oss;
mod granite;
mod kimi;
mod lfm2;
mod llama;
mod mamba2;
mod mistral;
mod nemotron_h;
mod olmo;
mod phi3;
mod qwen2;
mod qwen3;
mod qwen3_5;
mod smollm3;

pub(crate) use common::HEAD;
use millstream_graph::{Model, Op};
use millstream_io::{same_word, switch};
use serde_json::Value;

use crate::blocks::Stored;
use crate::config::{Config, Fields};
use crate::error::{Error, Result};
use crate::{Checkpoint, limits};

struct Architecture {
    /// The `model_type` of the language model alone.
    name: &'static str,
    /// The `model_type` of a multimodal model that holds it in `text_config`.
    wrapper: Option<&'static str>,
    /// Fields that switch on something that is not implemented.
    unsupported: &'static [&'static str],
    /// Whether it reads `per_layer_config`, which is otherwise one of those.
    has_layer_configs: bool,
    /// How the names end of tensors that a checkpoint may hold where the model computes nothing with them.
    spare: &'static [&'static str],
    build: fn(&Inputs) -> Result<Model>,
}

impl Architecture {
    const fn new(name: &'static str, build: fn(&Inputs) -> Result<Model>) -> Self {
        Self { name, wrapper: None, unsupported: &[], has_layer_configs: false, spare: &[], build }
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.wrapper.into_iter().chain([self.name])
    }
}

const ARCHITECTURES: &[Architecture] = &[
    deepseek_v3::ARCHITECTURE,
    falcon_h1::ARCHITECTURE,
    gemma::SECOND,
    gemma::THIRD,
    gemma4::ARCHITECTURE,
    glm4_moe::ARCHITECTURE,
    gpt2::ARCHITECTURE,
    gpt_oss::ARCHITECTURE,
    granite::DENSE,
    granite::HYBRID,
    kimi::ARCHITECTURE,
    lfm2::ARCHITECTURE,
    llama::ARCHITECTURE,
    mamba2::ARCHITECTURE,
    mistral::DENSE,
    mistral::MOE,
    nemotron_h::ARCHITECTURE,
    olmo::SECOND,
    olmo::THIRD,
    phi3::ARCHITECTURE,
    qwen2::ARCHITECTURE,
    qwen3::DENSE,
    qwen3::MOE,
    qwen3_5::NEXT,
    qwen3_5::DENSE,
    qwen3_5::MOE,
    smollm3::ARCHITECTURE,
];

/// What an architecture builds from.
pub(crate) struct Inputs<'a> {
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
}

impl Stored for Inputs<'_> {
    fn has(&self, tensor: &str) -> bool {
        self.holds(tensor, false)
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
        let path = config.path().to_owned();
        return Err(Error::UnknownArchitecture {
            path,
            model_type: model_type.to_owned(),
            supported: supported(),
        });
    };

    refuse_unsupported(config, &source.config, architecture)?;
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

/// Whether a stored tensor that a model does not read is one that its architecture is known to leave unused.
pub(crate) fn is_spare(model: &Model, tensor: &str) -> bool {
    let own =
        ARCHITECTURES.iter().find(|architecture| architecture.names().any(|name| name == model.architecture));
    let ends_so = |ending: &&str| {
        tensor.strip_suffix(ending).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    own.is_some_and(|architecture| architecture.spare.iter().any(ends_so))
}

fn supported() -> Vec<&'static str> {
    ARCHITECTURES.iter().flat_map(Architecture::names).collect()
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
    let layer_configs = (!architecture.has_layer_configs).then_some(&"per_layer_config");
    let keys = architecture.unsupported.iter().chain(layer_configs).chain(&["configuration_files"]);
    let on: Vec<_> =
        keys.filter(|key| fields.get(key).is_some_and(is_on)).map(|key| fields.full_name(key)).collect();
    if on.is_empty() {
        Ok(())
    } else {
        Err(Error::Unsupported { path: config.path().to_owned(), fields: on })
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
