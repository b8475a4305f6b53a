//! What a checkpoint says about generating: where to stop, and how to sample.

use millstream_io::json::field;
use millstream_io::names::{CONFIG, GENERATION_CONFIG};
use millstream_io::whole_number;
use serde_json::{Map, Value};

use crate::Tokenizer;
use crate::config::TokenizerConfig;
use crate::error::{Error, bad_field};
use crate::files::TextFiles;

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
    ids.extend(TokenizerConfig::read(files)?.role("eos_token").and_then(|token| tokenizer.token_id(token)));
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

/// The fields that say how to generate, and the file that they are from.
///
/// As in transformers, `config.json` stands in for a missing `generation_config.json`, and its text model's section
/// fills in what it leaves open.
pub fn generation_config(files: &TextFiles) -> Result<(&'static str, Map<String, Value>), Error> {
    if files.has(GENERATION_CONFIG) {
        return Ok((GENERATION_CONFIG, files.fields(GENERATION_CONFIG)?));
    }
    let mut fields = files.fields(CONFIG)?;
    let section =
        ["decoder", "generator", "text_config"].iter().find_map(|name| field(&fields, name)?.as_object());
    for (key, value) in section.cloned().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        fields.entry(key).or_insert(value);
    }
    Ok((CONFIG, fields))
}
