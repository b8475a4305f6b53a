//! Data sets as JSON Lines or as a JSON array, whose records hold a `text` or `messages`.

use std::ops::Range;
use std::path::Path;

use millstream_io::json::field;
use millstream_io::limits::{MESSAGES_BYTES, TEXT_BYTES, in_units};
use millstream_io::{Progress, check_cancelled};
use millstream_tokenizer::{ChatTemplate, Message, stop_tokens};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::Text;
use super::replies::last_reply;
use crate::{Encoder, Error, Result};

/// A template can add more to a short conversation than its record holds.
const MOST_RENDERED_BYTES: u64 = 4 * TEXT_BYTES;
const FORMS: &str = r#"write each record as {"text": "..."} or {"messages": [...]}"#;

/// A record's text, or its rendered conversation.
pub(super) struct Document {
    pub(super) text: String,
    /// The assistant's bytes, if only those count.
    pub(super) replies: Vec<Range<usize>>,
}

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
    #[error("the conversation has too many turns for its replies to be found; split it")]
    TooManyTurns,
    #[error(transparent)]
    Chat(#[from] millstream_tokenizer::Error),
}

/// The parser counts lines from the record's start, not the file's.
fn without_place(error: &serde_json::Error) -> String {
    error.to_string().split(" at line ").next().unwrap_or_default().to_owned()
}

/// Whether a file's name, or a start such as `{"` or `[{"` that prose does not have, says that it is JSON.
pub(super) fn is_json(path: &Path, text: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    let after_brackets =
        text.trim_start_matches(|letter: char| letter.is_whitespace() || "[{".contains(letter));
    ["json", "jsonl", "ndjson"].iter().any(|name| extension.eq_ignore_ascii_case(name))
        || text.trim_start().starts_with(['[', '{']) && after_brackets.starts_with('"')
}

/// The documents and the rendered conversations of a text; or with `assistant_only`, those that have a reply.
pub(super) fn read(text: &Text, encoder: &Encoder, assistant_only: bool) -> Result<Vec<Document>> {
    let json = &*text.contents;
    let mut reader = Reader { encoder, assistant_only, chat: None, documents: Vec::new(), bytes: 0 };
    let mut progress = Progress::new("Reading records", json.len() as u64);
    let refuse = |rest: &str, source| {
        let line = 1 + json[..json.len() - rest.len()].matches('\n').count();
        Error::Record { text: text.name.clone(), line, source }
    };
    let array = json.trim_start().strip_prefix('[');
    let mut rest = array.unwrap_or(json).trim_start();
    while !(rest.is_empty() || array.is_some() && rest.starts_with(']')) {
        check_cancelled()?;
        let length = reader.add_first(rest).map_err(|problem| refuse(rest, problem))?;
        progress.advance(length as u64);
        rest = rest[length..].trim_start();
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
    if array.is_some() && rest.trim_end() != "]" {
        return Err(refuse(rest, RecordError::ArrayEnd));
    }
    Ok(reader.documents)
}

struct Reader<'a> {
    encoder: &'a Encoder,
    assistant_only: bool,
    /// Made when the first conversation needs it.
    chat: Option<Chat>,
    documents: Vec<Document>,
    bytes: u64,
}

impl Reader<'_> {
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
            (Some(Value::String(_)), None) if self.assistant_only => {}
            (Some(Value::String(text)), None) => {
                self.push(Document { text: text.clone(), replies: Vec::new() })
            }
            (Some(_), None) => return Err(RecordError::Field { field: "text", must_be: "a string" }),
            (None, Some(messages)) => self.add_conversation(messages, given("tools"))?,
            (Some(_), Some(_)) => return Err(RecordError::Ambiguous),
            // Tables are exported with null for an empty cell.
            (None, None) if field(&record, "text").is_some() || field(&record, "messages").is_some() => {}
            (None, None) => {
                return Err(RecordError::NoContent { found: format!("{:?}", Vec::from_iter(record.keys())) });
            }
        }
        if self.bytes > MOST_RENDERED_BYTES { Err(RecordError::TooMany) } else { Ok(length) }
    }

    fn push(&mut self, document: Document) {
        if !document.text.is_empty() {
            self.bytes += document.text.len() as u64;
            self.documents.push(document);
        }
    }

    fn add_conversation(&mut self, messages: &Value, tools: Option<&Value>) -> Result<(), RecordError> {
        let not_a_list = RecordError::Field { field: "messages", must_be: "a list of at least one message" };
        let messages = messages.as_array().filter(|messages| !messages.is_empty()).ok_or(not_a_list)?;
        let messages = messages.iter().cloned().map(Message::from_json).collect::<Result<Vec<_>, _>>()?;
        let chat = match &mut self.chat {
            Some(chat) => chat,
            none => none.insert(Chat::new(self.encoder)?),
        };
        let tools = tools.filter(|tools| tools.as_array().is_none_or(|tools| !tools.is_empty()));
        let variables = Map::from_iter(tools.map(|tools| ("tools".to_owned(), tools.clone())));
        let documents = if self.assistant_only {
            chat.replies(&messages, &variables)?
        } else {
            vec![Document {
                text: chat.template.render_with(&messages, false, &variables)?,
                replies: Vec::new(),
            }]
        };
        documents.into_iter().for_each(|document| self.push(document));
        Ok(())
    }
}

/// How a checkpoint writes conversations.
struct Chat {
    template: ChatTemplate,
    /// The texts of the tokens that end a reply.
    stops: Vec<String>,
}

impl Chat {
    fn new(Encoder { files, tokenizer, .. }: &Encoder) -> Result<Self, RecordError> {
        let template = match ChatTemplate::for_tokenizer(files, tokenizer) {
            Err(millstream_tokenizer::Error::NoTemplate) => return Err(RecordError::NoTemplate),
            template => template?,
        };
        let stops = stop_tokens(files, tokenizer)?.into_iter().map(|id| tokenizer.decode(&[id], false));
        Ok(Self { template, stops: stops.filter(|stop| !stop.is_empty()).collect() })
    }

    /// Each reply to a user, after the very prompt that would ask for it. That makes one document, unless the template
    /// rewrites earlier turns, as those do that drop old reasoning.
    fn replies(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<Vec<Document>, RecordError> {
        let (mut documents, mut rendered) = (Vec::<Document>::new(), 0);
        let answered = messages.iter().enumerate().skip_while(|(_, message)| message.role() != "user");
        for (number, _) in answered.filter(|(_, message)| message.role() == "assistant") {
            let prompt = self.template.render_with(&messages[..number], true, variables)?;
            let turn = self.template.render_with(&messages[..=number], false, variables)?;
            rendered += turn.len() as u64;
            if rendered > MOST_RENDERED_BYTES {
                return Err(RecordError::TooManyTurns);
            }
            let (text, start) = last_reply(&prompt, &turn, &self.stops);
            if start < text.len() {
                let earlier = documents.pop_if(|earlier| text[..start].starts_with(&earlier.text));
                let mut replies = earlier.map(|earlier| earlier.replies).unwrap_or_default();
                replies.push(start..text.len());
                documents.push(Document { text: text.to_owned(), replies });
            }
        }
        Ok(documents)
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
