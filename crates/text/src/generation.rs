//! What a checkpoint says about generating: where to stop, and how to sample.

use serde_json::Value;

use crate::error::{Error, bad_field, in_file};
use crate::files::{CONFIG, GENERATION_CONFIG, TextFiles};
use crate::special_tokens::special_tokens;
use crate::{Sampling, Tokenizer};

const EOS: &str = "eos_token_id";

/// The ids that end a reply, ascending.
///
/// They are those of `generation_config.json`, or failing that of `config.json`, and the tokenizer's
/// `eos_token`: chat checkpoints often keep their base model's id in the configs.
pub fn stop_tokens(files: &TextFiles, tokenizer: &Tokenizer) -> Result<Vec<u32>, Error> {
    let mut ids = eos_ids(GENERATION_CONFIG, files.fields(GENERATION_CONFIG)?.get(EOS))?;
    if ids.is_empty() {
        let config = files.fields(CONFIG)?;
        ids = eos_ids(CONFIG, config.get(EOS))?;
        ids.extend(eos_ids(CONFIG, config.get("text_config").and_then(|text| text.get(EOS)))?);
    }
    ids.extend(special_tokens(files)?.get("eos_token").and_then(|token| tokenizer.token_id(token)));
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn eos_ids(file: &str, value: Option<&Value>) -> Result<Vec<u32>, Error> {
    let values = match value {
        None | Some(Value::Null) => &[],
        Some(Value::Array(values)) => values.as_slice(),
        Some(value) => std::slice::from_ref(value),
    };
    let ids: Option<_> = values.iter().map(whole_number).collect();
    ids.ok_or_else(|| bad_field(file, EOS, "a token id or a list of them"))
}

/// Accepts `2.0` for `2`.
fn whole_number(value: &Value) -> Option<u32> {
    value.as_f64().filter(|&number| f64::from(number as u32) == number).map(|number| number as u32)
}

/// The sampling values of `generation_config.json`. Each is `None` where the file is silent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SuggestedSampling {
    /// Whether to sample at all. Unless this is true, transformers is greedy.
    pub do_sample: Option<bool>,
    /// As [`Sampling::temperature`].
    pub temperature: Option<f32>,
    /// As [`Sampling::top_k`].
    pub top_k: Option<usize>,
    /// As [`Sampling::top_p`].
    pub top_p: Option<f32>,
}

impl SuggestedSampling {
    /// Reads and checks the values.
    pub fn new(files: &TextFiles) -> Result<Self, Error> {
        let fields = files.fields(GENERATION_CONFIG)?;
        let real = |value: &Value| value.as_f64().map(|number| number as f32);
        // Some servers write -1 for "no limit".
        let count =
            |value: &Value| if *value == -1 { Some(0) } else { whole_number(value).map(|k| k as usize) };
        let suggested = Self {
            do_sample: optional(&fields, "do_sample", "true or false", Value::as_bool)?,
            temperature: optional(&fields, "temperature", "a number", real)?,
            top_k: optional(&fields, "top_k", "a whole number", count)?,
            top_p: optional(&fields, "top_p", "a number", real)?,
        };
        let checked = suggested.or(Sampling::default()).validate();
        checked.map_err(|cause| in_file(GENERATION_CONFIG, cause.to_string()))?;
        Ok(suggested)
    }

    /// These values, with `defaults` where there are none. `do_sample` plays no part.
    pub fn or(&self, defaults: Sampling) -> Sampling {
        Sampling {
            temperature: self.temperature.unwrap_or(defaults.temperature),
            top_k: self.top_k.unwrap_or(defaults.top_k),
            top_p: self.top_p.unwrap_or(defaults.top_p),
            seed: defaults.seed,
        }
    }
}

fn optional<T>(
    fields: &serde_json::Map<String, Value>,
    key: &str,
    expected: &str,
    convert: impl Fn(&Value) -> Option<T>,
) -> Result<Option<T>, Error> {
    fields
        .get(key)
        .map(|value| convert(value).ok_or_else(|| bad_field(GENERATION_CONFIG, key, expected)))
        .transpose()
}
