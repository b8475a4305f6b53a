//! Safetensors that a quantizer has written. Each layout's tensors become the one that they stand for.

mod awq;
mod compressed;
mod fp8;
mod gptq;
mod mxfp4;
mod store;

use std::collections::BTreeMap;

use millstream_io::{note, same_word};
use serde_json::Value;
use store::Store;

use crate::config::{Config, Fields};
use crate::error::{Error, Result};
use crate::tensor::{Stored, Tensor};

/// Given `quantization_config`, takes a layout's tensors from the store and puts the weights in.
type Unpack = fn(&Fields, &mut Store) -> Result<()>;

const METHOD: &str = "quant_method";

const METHODS: [(&str, Unpack); 7] = [
    ("awq", awq::unpack),
    ("compressed-tensors", compressed::unpack),
    ("fbgemm_fp8", fp8::unpack),
    ("fp8", fp8::unpack),
    ("gptq", gptq::unpack),
    ("modelopt", fp8::unpack),
    ("mxfp4", mxfp4::unpack),
];

/// Where a config says how its weights are stored. The last is MLX's.
pub(crate) const SECTIONS: [&str; 3] = ["quantization_config", "compression_config", "quantization"];

/// These serve a runtime that quantizes activations and caches as the quantizer did.
const ACTIVATION_ENDINGS: [&str; 11] = [
    "input_scale",
    "input_scale_ub",
    "input_zero_point",
    "output_scale",
    "output_zero_point",
    "activation_scale",
    ".q_scale",
    ".k_scale",
    ".v_scale",
    ".kv_scale",
    ".prob_scale",
];

/// The part of a config that says how its weights are quantized, if they are.
pub(crate) fn settings(config: &Config) -> Result<Option<Fields<'_>>> {
    let top = config.fields();
    for level in [top.clone(), top.section("text_config")?] {
        let is_given =
            |key: &&str| level.get(key).and_then(Value::as_object).is_some_and(|map| !map.is_empty());
        if let Some(key) = SECTIONS.into_iter().find(is_given) {
            return level.section(key).map(Some);
        }
    }
    Ok(None)
}

/// Refuses a method, or a setting of one, that is not read.
pub(crate) fn check_settings(config: &Config) -> Result<()> {
    settings(config)?.map_or(Ok(()), |settings| unpack(config, &settings, &mut Store::new(BTreeMap::new())))
}

fn unpack(config: &Config, settings: &Fields, store: &mut Store) -> Result<()> {
    let refuse = |evidence| Error::Quantized { path: config.path().to_owned(), evidence };
    let key = settings.full_name(METHOD);
    let method = settings.text(METHOD)?.ok_or_else(|| refuse(format!("it has no `{key}`")))?;
    let (_, unpack) = METHODS.into_iter().find(|(name, _)| same_word(name, method)).ok_or_else(|| {
        refuse(format!(
            "`{key}` is \"{method:.60}\", and not one of {}",
            METHODS.map(|(name, _)| name).join(", ")
        ))
    })?;
    unpack(settings, store)
}

/// A checkpoint's tensors as they would be without its quantization, by the same keys.
pub(crate) fn dequantized(
    config: &Config,
    stored: BTreeMap<String, Stored>,
) -> Result<Vec<(String, Tensor)>> {
    let mut store = Store::new(stored);
    let Some(settings) = settings(config)? else { return store.finish() };
    unpack(config, &settings, &mut store)?;
    if store.is_untouched() {
        let problem = "names a layout, but no tensor is pre-quantized in that way; remove the section if the weights are plain";
        return Err(settings.error(METHOD, problem));
    }
    if ACTIVATION_ENDINGS.iter().map(|ending| store.take_all(ending).len()).sum::<usize>() > 0 {
        note(format_args!(
            "{}: not reading the scales of activations and caches, which Millstream keeps in its own formats",
            config.path().display()
        ));
    }
    store.finish()
}
