//! Data sets as JSON Lines or as a JSON array, whose records hold a `text` or `messages`.

use std::path::Path;

use millstream_io::json::field;
use millstream_io::limits::{MESSAGES_BYTES, TEXT_BYTES, in_units};
use millstream_io::{Progress, check_cancelled};
use millstream_tokenizer::{ChatTemplate, Message};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::{Encoder, Error, Result};

/// Stands between a document and what follows it. A chat template closes its conversations itself.
const SEPARATOR: &str = "\n\n";
/// A template can add more to a short conversation than its record holds.
const MOST_RENDERED_BYTES: u64 = 4 * TEXT_BYTES;
const FORMS: &str = r#"write each record as {"text": "..."} or {"messages": [...]}"#;

/// What is wrong with a record.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum RecordError {
    #[error("the record is not valid JSON ({}); mend it", without_place(.0))]
    Syntax(#[from] serde_json::Error),
    #[error("the array of records does not end with the file; mend it, or write one record on each line")]
    ArrayEnd,
    #[error("the record is over the limit of {}; split it", in_units(MESSAGES_BYTES))]
    TooLarge,
    #[error("the records up to here make more than {} of text; give fewer", in_units(MOST_RENDERED_BYTES))]
    TooMany,
    #[error("the record is no JSON object; {FORMS}")]
    NotAnObject,
    #[error("the record has neither `text` nor `messages`, but {found:.200}; {FORMS}")]
    NoContent { found: String },
    #[error("the record has both `text` and `messages`; keep the one that is meant")]
    Ambiguous,
    #[error("`{field}` must be {must_be}; mend it")]
    Field { field: &'static str, must_be: &'static str },
    #[error("`messages` need a chat template, and the checkpoint has none; give `text` records")]
    NoTemplate,
    #[error(transparent)]
    Chat(#[from] millstream_tokenizer::Error),
}

/// The parser counts lines from the record's start, not the file's.
fn without_place(error: &serde_json::Error) -> String {
    error.to_string().split(" at line ").next().unwrap_or_default().to_owned()
}

/// Whether a file's name, or a start such as `{"` or `[{"` that prose does not have, says that it is JSON.
pub(crate) fn is_json(path: &Path, text: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    let after_brackets =
        text.trim_start_matches(|letter: char| letter.is_whitespace() || "[{".contains(letter));
    ["json", "jsonl", "ndjson"].iter().any(|name| extension.eq_ignore_ascii_case(name))
        || text.trim_start().starts_with(['[', '{']) && after_brackets.starts_with('"')
}

/// The documents and the rendered conversations of a file, one after another.
pub(crate) fn join(path: &Path, json: &str, encoder: &Encoder) -> Result<String> {
    let mut joiner = Joiner { encoder, template: None, text: String::new(), needs_separator: false };
    let mut progress = Progress::new("Reading records", json.len() as u64);
    let refuse = |rest: &str, source| {
        let line = 1 + json[..json.len() - rest.len()].matches('\n').count();
        Error::Record { path: path.to_owned(), line, source }
    };
    let array = json.trim_start().strip_prefix('[');
    let mut rest = array.unwrap_or(json).trim_start();
    while !(rest.is_empty() || array.is_some() && rest.starts_with(']')) {
        check_cancelled()?;
        let length = joiner.add_first(rest).map_err(|problem| refuse(rest, problem))?;
        progress.advance(length as u64);
        rest = rest[length..].trim_start();
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
    if array.is_some() && rest.trim_end() != "]" {
        return Err(refuse(rest, RecordError::ArrayEnd));
    }
    Ok(joiner.text)
}

struct Joiner<'a> {
    encoder: &'a Encoder,
    /// Made when the first conversation needs it.
    template: Option<ChatTemplate>,
    text: String,
    needs_separator: bool,
}

impl Joiner<'_> {
    /// Adds the record that `json` starts with, and returns its length.
    fn add_first(&mut self, json: &str) -> Result<usize, RecordError> {
        // A tree takes many times the size of its text, so the record is measured first.
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
        values.next().transpose()?;
        let length = values.byte_offset();
        if length as u64 > MESSAGES_BYTES {
            return Err(RecordError::TooLarge);
        }
        let Value::Object(record) = serde_json::from_str(&json[..length])? else {
            return Err(RecordError::NotAnObject);
        };
        let given = |name| field(&record, name).filter(|value| !value.is_null());
        match (given("text"), given("messages")) {
            (Some(Value::String(document)), None) => self.push(document, true),
            (Some(_), None) => return Err(RecordError::Field { field: "text", must_be: "a string" }),
            (None, Some(messages)) => {
                let conversation = self.render(messages, given("tools"))?;
                self.push(&conversation, false);
            }
            (Some(_), Some(_)) => return Err(RecordError::Ambiguous),
            // Tables are exported with null for an empty cell.
            (None, None) if field(&record, "text").is_some() || field(&record, "messages").is_some() => {}
            (None, None) => {
                return Err(RecordError::NoContent { found: format!("{:?}", Vec::from_iter(record.keys())) });
            }
        }
        if self.text.len() as u64 > MOST_RENDERED_BYTES { Err(RecordError::TooMany) } else { Ok(length) }
    }

    fn push(&mut self, text: &str, needs_separator: bool) {
        if !text.is_empty() {
            self.text += if self.needs_separator { SEPARATOR } else { "" };
            self.text += text;
            self.needs_separator = needs_separator;
        }
    }

    fn render(&mut self, messages: &Value, tools: Option<&Value>) -> Result<String, RecordError> {
        let not_a_list = RecordError::Field { field: "messages", must_be: "a list of at least one message" };
        let messages = messages.as_array().filter(|messages| !messages.is_empty()).ok_or(not_a_list)?;
        let messages = messages.iter().cloned().map(Message::from_json).collect::<Result<Vec<_>, _>>()?;
        let template = match &mut self.template {
            Some(template) => template,
            none => match ChatTemplate::for_tokenizer(&self.encoder.files, &self.encoder.tokenizer) {
                Err(millstream_tokenizer::Error::NoTemplate) => return Err(RecordError::NoTemplate),
                template => none.insert(template?),
            },
        };
        let tools = tools.filter(|tools| tools.as_array().is_none_or(|tools| !tools.is_empty()));
        let variables = Map::from_iter(tools.map(|tools| ("tools".to_owned(), tools.clone())));
        Ok(template.render_with(&messages, false, &variables)?)
    }
}

#[test]
fn json_is_told_from_prose_by_its_name_or_its_start() {
    for text in [r#"{"text": "a"}"#, "\n[\n  {\n    \"text\"", r#"["a", "b"]"#] {
        assert!(is_json(Path::new("/dev/stdin"), text), "{text}");
    }
    for text in ["\"Well,\" she said.", "[1] A footnote.", "{ let x = 1; }", "[Illustration]"] {
        assert!(!is_json(Path::new("a.txt"), text) && is_json(Path::new("a.JSONL"), text), "{text}");
    }
}
