//! One file for each family: which fields it reads, their defaults, and how its blocks are wired.

mod gemma3;
mod kimi_linear;
mod llama;
mod mamba2;
mod nemotron_h;
mod qwen3;
mod qwen3_5;
mod stack;

use millstream_graph::Model;
use millstream_io::{json, same_word, switch};
use serde_json::Value;

use crate::config::{Config, Fields};
use crate::error::{Error, Result};
use crate::limits;

struct Family {
    /// The `model_type` of the language model alone.
    name: &'static str,
    /// The `model_type` of a multimodal model that holds it in `text_config`.
    wrapper: Option<&'static str>,
    /// Fields that switch on something that is not implemented; `outer.inner` for a nested one.
    unsupported: &'static [&'static str],
    build: fn(&Source) -> Result<Model>,
}

const FAMILIES: &[Family] = &[
    llama::FAMILY,
    qwen3::FAMILY,
    gemma3::FAMILY,
    qwen3_5::DENSE,
    qwen3_5::MOE,
    kimi_linear::FAMILY,
    nemotron_h::FAMILY,
    mamba2::FAMILY,
];

/// Says whether a checkpoint holds the named tensor.
type Inventory<'a> = &'a dyn Fn(&str) -> bool;

/// What a family builds from.
struct Source<'a> {
    model_type: &'a str,
    /// The language model's fields.
    config: Fields<'a>,
    /// The top level, if the language model is in `text_config`.
    wrapper: Option<Fields<'a>>,
    inventory: Option<Inventory<'a>>,
}

impl Source<'_> {
    /// Whether the checkpoint holds a tensor; `usually` when there is only a config.
    fn holds(&self, tensor: &str, usually: bool) -> bool {
        self.inventory.map_or(usually, |holds| holds(tensor))
    }
}

impl Config {
    /// Builds the graph from shapes alone, taking tensors to be laid out as published checkpoints have them.
    pub fn model(&self) -> Result<Model> {
        build(self, None)
    }
}

/// Builds a config's model. An `inventory` settles what the config leaves open.
pub(crate) fn build(config: &Config, inventory: Option<Inventory>) -> Result<Model> {
    let top = config.fields();
    let given = top
        .text("model_type")?
        .ok_or_else(|| top.must_be("model_type", format!("one of {}", supported().join(", "))))?;
    let model_type = supported_name(given).unwrap_or(given);
    let text = top.section("text_config")?;
    let (family, source) = if let Some(family) = FAMILIES.iter().find(|family| family.name == model_type) {
        (family, Source { model_type, config: top.clone(), wrapper: None, inventory })
    } else if let Some(family) = FAMILIES.iter().find(|family| family.wrapper == Some(model_type)) {
        if text.is_empty() {
            return Err(top.must_be("text_config", "an object with the language model's settings"));
        }
        (family, Source { model_type, config: text, wrapper: Some(top.clone()), inventory })
    } else {
        // If the stranger wraps a relative of a known family, what sets it apart is the better message.
        let inner = text.text("model_type")?.and_then(supported_name);
        if let Some(relative) = FAMILIES.iter().find(|family| Some(family.name) == inner) {
            refuse_unsupported(config, &text, relative)?;
        }
        let (path, family) = (config.path().to_owned(), model_type.to_owned());
        return Err(Error::UnknownFamily { path, family, supported: supported() });
    };

    refuse_unsupported(config, &source.config, family)?;
    refuse_quantized(config, [&top, &source.config])?;
    source.config.only("is_causal", true)?;
    let model = (family.build)(&source)?;
    refuse_oversized(config, &model)?;
    model.validate()?;
    Ok(model)
}

fn supported() -> Vec<&'static str> {
    FAMILIES.iter().flat_map(|family| family.wrapper.into_iter().chain([family.name])).collect()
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

/// Names all of the family's unsupported options that are on, not only the first.
fn refuse_unsupported(config: &Config, fields: &Fields, family: &Family) -> Result<()> {
    let value = |key: &str| match key.split_once('.') {
        Some((outer, inner)) => json::field(fields.get(outer)?.as_object()?, inner),
        None => fields.get(key),
    };
    let keys = family.unsupported.iter().chain(&["per_layer_config"]);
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
    if total <= limits::PARAMETERS {
        return Ok(());
    }
    let problem = format!(
        "describes {total} parameters, over the limit of {}; check `num_hidden_layers` and the widths",
        limits::PARAMETERS
    );
    Err(Error::file(config.path(), problem))
}
