//! A GGUF file's tokenizer, template and settings of generation, as the files that transformers would have.

mod splitting;
mod tokenizer;
mod vocabulary;

use millstream_io::limits::{CATALOGUE_BYTES, in_units};
use millstream_io::names::{GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG};
use serde_json::{Map, Value, json};
use vocabulary::Vocabulary;

use super::metadata::Metadata;
use crate::error::Result;

/// The roles that a template may name, and their keys.
const ROLES: [(&str, &str); 6] = [
    ("bos_token", "bos"),
    ("eos_token", "eos"),
    ("unk_token", "unknown"),
    ("sep_token", "seperator"),
    ("pad_token", "padding"),
    ("mask_token", "mask"),
];

/// Keys under `general.sampling`, and their fields. The last three are not applied, and a note will name them.
const SAMPLING: [(&str, &str); 8] = [
    ("temp", "temperature"),
    ("top_k", "top_k"),
    ("top_p", "top_p"),
    ("min_p", "min_p"),
    ("penalty_repeat", "repetition_penalty"),
    ("penalty_last_n", "penalty_last_n"),
    ("mirostat", "mirostat"),
    ("xtc_probability", "xtc_probability"),
];

/// Each file's name and bytes.
pub(crate) type NamedFiles = Vec<(&'static str, Vec<u8>)>;

/// For a model with so many `rows` of embeddings. A file without a vocabulary has none.
pub(super) fn files(metadata: Metadata, rows: usize) -> Result<NamedFiles> {
    let Some(vocabulary) = Vocabulary::read(metadata, rows)? else { return Ok(Vec::new()) };
    let tokenizer = tokenizer::json(metadata, &vocabulary)?;
    if tokenizer.len() as u64 > CATALOGUE_BYTES {
        return Err(too_large(metadata));
    }
    Ok(vec![
        (GENERATION_CONFIG, generation_config(metadata, &vocabulary)?.to_string().into()),
        (TOKENIZER, tokenizer),
        (TOKENIZER_CONFIG, tokenizer_config(metadata, &vocabulary)?.to_string().into()),
    ])
}

fn too_large(metadata: Metadata) -> crate::Error {
    let problem =
        format!("gives a tokenizer over the limit of {}; convert the model again", in_units(CATALOGUE_BYTES));
    metadata.error(vocabulary::TOKENS, problem)
}

fn tokenizer_config(metadata: Metadata, vocabulary: &Vocabulary) -> Result<Value> {
    let mut fields = Map::new();
    for (role, key) in ROLES {
        // A role makes its token special, and some files give one to a comma.
        if let Some(token) =
            vocabulary.role(key)?.map(|id| &vocabulary.tokens[id]).filter(|token| token.is_a_marker())
        {
            fields.insert(role.to_owned(), token.text.into());
        }
    }
    if let Some(default) = metadata.get::<&str>("tokenizer.chat_template")? {
        let mut templates = vec![json!({"name": "default", "template": default})];
        let for_tools = metadata.get::<&str>("tokenizer.chat_template.tool_use")?;
        templates.extend(for_tools.map(|template| json!({"name": "tool_use", "template": template})));
        fields.insert("chat_template".to_owned(), templates.into());
    }
    Ok(fields.into())
}

fn generation_config(metadata: Metadata, vocabulary: &Vocabulary) -> Result<Value> {
    let mut fields = Map::new();
    for (key, field) in SAMPLING {
        // The shortest decimal of the f32 is the number that the converter was given.
        let number = metadata.get::<f64>(&format!("general.sampling.{key}"))?;
        fields.extend(
            number.map(|number| (field.to_owned(), json!((number as f32).to_string().parse::<f64>().ok()))),
        );
    }
    // The converter drops `do_sample`, and keeps the settings that go with it.
    let samples = SAMPLING[..4].iter().any(|(_, field)| fields.contains_key(*field));
    fields.insert("do_sample".to_owned(), samples.into());
    fields.insert("eos_token_id".to_owned(), vocabulary.stop_tokens()?.into());
    let suppressed = metadata.list::<usize>("tokenizer.ggml.suppress_tokens", vocabulary.tokens.len())?;
    fields.extend(suppressed.map(|ids| ("suppress_tokens".to_owned(), ids.into())));
    Ok(fields.into())
}
