//! What a checkpoint says about generating: where to stop, and how to sample.

use millstream_io::json::field;
use millstream_io::names::{CONFIG, GENERATION_CONFIG};
use millstream_io::{float, switch, whole_number};
use serde_json::Value;

use crate::error::{Error, bad_field, in_file};
use crate::files::TextFiles;
use crate::special_tokens::special_tokens;
use crate::{Sampling, Tokenizer};

const EOS: &str = "eos_token_id";

/// The ids that end a reply, ascending.
///
/// They are those of `generation_config.json`, or failing that of `config.json`, and the tokenizer's
/// `eos_token`: chat checkpoints often keep their base model's id in the configs.
pub fn stop_tokens(files: &TextFiles, tokenizer: &Tokenizer) -> Result<Vec<u32>, Error> {
    let mut ids = eos_ids(GENERATION_CONFIG, field(&files.fields(GENERATION_CONFIG)?, EOS))?;
    if ids.is_empty() {
        let config = files.fields(CONFIG)?;
        ids = eos_ids(CONFIG, field(&config, EOS))?;
        ids.extend(eos_ids(
            CONFIG,
            field(&config, "text_config").and_then(|text| field(text.as_object()?, EOS)),
        )?);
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

/// The sampling values that a checkpoint or a user has set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PartialSampling {
    /// [`Sampling::temperature`]
    pub temperature: Option<f32>,
    /// [`Sampling::top_k`]
    pub top_k: Option<usize>,
    /// [`Sampling::top_p`]
    pub top_p: Option<f32>,
}

impl PartialSampling {
    /// Reads and checks those of `generation_config.json`.
    pub fn suggested(files: &TextFiles) -> Result<Self, Error> {
        let fields = files.fields(GENERATION_CONFIG)?;
        // Some servers write -1 for "no limit".
        let count =
            |value: &Value| if whole_number(value) == Some(-1) { Some(0) } else { whole_number(value) };
        let temperature = optional(&fields, "temperature", "a number", float)?;
        let suggested = Self {
            // As in transformers, the switch overrules a temperature, and alone it means a temperature of 1.
            temperature: match optional(&fields, "do_sample", "true or false", switch)? {
                Some(true) => temperature.or(Some(1.0)),
                Some(false) => Some(0.0),
                None => temperature,
            },
            top_k: optional(&fields, "top_k", "a whole number", count)?,
            top_p: optional(&fields, "top_p", "a number", float)?,
        };
        let checked = suggested.or(Sampling::default()).validate();
        checked.map_err(|cause| in_file(GENERATION_CONFIG, cause.to_string()))?;
        Ok(suggested)
    }

    /// These values, with `defaults` where there are none.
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
    field(fields, key)
        .map(|value| convert(value).ok_or_else(|| bad_field(GENERATION_CONFIG, key, expected)))
        .transpose()
}
