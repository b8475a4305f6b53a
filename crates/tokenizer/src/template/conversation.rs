//! Gives messages the shape that a template expects.
//!
//! Some templates take a message's content as a string, some as a list of parts, and some as either. One that gets
//! the wrong form often loses the text in silence, so where there is doubt, it is tried on marked messages.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::vocabulary::Vocabulary;
use crate::{Error, Message, MessageError};

/// OpenAI's other fields, which clients send whatever the template.
const USUAL_FIELDS: [&str; 7] =
    ["name", "tool_calls", "tool_call_id", "function_call", "refusal", "annotations", "audio"];
/// The names that reasoning goes by. Templates read the first or the second.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];
/// A field of a probe's parts that no template reads, so it shows only where a whole part is printed.
const UNREAD_FIELD: &str = "_probe";

type Render<'a> = &'a dyn Fn(Vec<Value>) -> Result<String, Error>;
type Roles = BTreeSet<&'static str>;

pub(super) struct Conversation<'a> {
    pub messages: &'a [Message],
    pub vocabulary: &'a Vocabulary,
    pub render: Render<'a>,
}

/// The roles whose content goes to the template as a list.
#[derive(Default)]
struct Shape {
    /// If it was given as one.
    keeps_parts: Roles,
    /// Even if it was given as a string.
    needs_parts: Roles,
}

impl Conversation<'_> {
    pub fn prompt(&self) -> Result<String, Error> {
        self.check_fields()?;
        // Only a template that names a part's text can want a string turned into parts.
        let prompt = if self.has_parts() || self.vocabulary.names("text") {
            self.shaped_prompt()?
        } else {
            self.write(&Shape::default(), false)?
        };
        self.check_roles(&prompt)?;
        Ok(prompt)
    }

    fn has_parts(&self) -> bool {
        self.messages.iter().any(|message| message.parts.is_some())
    }

    fn shaped_prompt(&self) -> Result<String, Error> {
        let roles: Roles = self.messages.iter().map(Message::role).collect();
        let as_strings = self.probe(&Roles::new()).unwrap_or_default();
        let has_parts = self.has_parts();
        if !has_parts && roles.iter().all(|role| as_strings.contains(&mark(role))) {
            return self.write(&Shape::default(), false);
        }
        let as_lists = self.probe(&roles);
        let mut shape = Shape::default();
        for &role in &roles {
            // A template that fails on lists may fail on those of one role only.
            let listed = as_lists.as_ref().ok().cloned().or_else(|| self.probe(&[role].into()).ok());
            let Some(listed) = listed else { continue };
            let shows_string = as_strings.contains(&mark(role));
            let shows_list = listed.contains(&mark(role));
            let reads_parts = shows_list && !listed.contains(&whole_part_mark(role));
            if reads_parts && !shows_string {
                shape.needs_parts.insert(role);
            }
            // Parts stay as they were given, unless only a string is sure to show its text.
            if reads_parts || !shows_string {
                shape.keeps_parts.insert(role);
            }
        }
        self.write(&shape, false).map_err(|error| match as_lists {
            // What the template says of the parts that it was given is more to the point.
            Err(refusal @ Error::Refused { .. }) if has_parts => refusal,
            _ => error,
        })
    }

    fn probe(&self, as_lists: &Roles) -> Result<String, Error> {
        self.write(&Shape { keeps_parts: as_lists.clone(), needs_parts: as_lists.clone() }, true)
    }

    /// The template gets what transformers would give it. If it fails on that, it gets each other form that a turn
    /// with tool calls has had.
    fn write(&self, shape: &Shape, is_probe: bool) -> Result<String, Error> {
        let given: Vec<_> =
            self.messages.iter().map(|message| self.fields(message, shape, is_probe)).collect();
        let mut tried: Vec<Vec<Value>> = Vec::new();
        let mut first_error = None;
        // Some templates know a turn that calls tools by its null content. Others would print the null.
        let null = if self.vocabulary.names("tool_calls") { Value::Null } else { "".into() };
        for no_content in [None, Some(null), Some("".into())] {
            for are_encoded in [false, true] {
                let restate = |(message, fields)| restated(message, fields, no_content.as_ref(), are_encoded);
                let form: Vec<_> = self.messages.iter().zip(&given).map(restate).collect();
                if !tried.contains(&form) {
                    match (self.render)(form.clone()) {
                        Ok(prompt) => return Ok(prompt),
                        Err(error) => first_error = first_error.or(Some(error)),
                    }
                    tried.push(form);
                }
            }
        }
        Err(first_error.expect("the first form is always tried"))
    }

    fn fields(&self, message: &Message, shape: &Shape, is_probe: bool) -> Map<String, Value> {
        let mut fields = Map::new();
        fields.insert("role".into(), self.known_as(message.role()).into());
        if message.has_content() {
            fields.insert("content".into(), content(message, shape, is_probe));
        }
        fields.extend(message.extra.clone());
        if let Some(reasoning) = REASONING_FIELDS.iter().find_map(|name| message.extra.get(*name)) {
            fields.entry("thinking").or_insert_with(|| reasoning.clone());
            fields.insert("reasoning_content".into(), reasoning.clone());
        }
        fields
    }

    fn known_as(&self, role: &'static str) -> &'static str {
        if role == "developer" && !self.vocabulary.names(role) { "system" } else { role }
    }

    fn check_fields(&self) -> Result<(), MessageError> {
        let reads_reasoning = REASONING_FIELDS[..2].iter().any(|name| self.vocabulary.names(name));
        let is_read = |key: &str| {
            USUAL_FIELDS.contains(&key)
                || self.vocabulary.names(key)
                || reads_reasoning && REASONING_FIELDS.contains(&key)
        };
        let mut fields = self.messages.iter().flat_map(|message| &message.extra);
        match fields.find(|(key, value)| !is_empty(value) && !is_read(key)) {
            Some((key, _)) => Err(MessageError::UnreadField(key.clone())),
            None => Ok(()),
        }
    }

    /// Templates pass over a role that they do not know.
    fn check_roles(&self, prompt: &str) -> Result<(), MessageError> {
        let is_left_out = |role: &&'static str| {
            let first = self.messages.iter().find(|message| message.role() == *role);
            !self.vocabulary.names(self.known_as(role)) && first.is_some_and(|first| !shows(prompt, first))
        };
        match ["system", "developer", "tool"].into_iter().find(is_left_out) {
            Some(role) => Err(MessageError::UnreadRole(role)),
            None => Ok(()),
        }
    }
}

/// It goes by the first part, since the template may put something between parts, or around control tokens.
fn shows(prompt: &str, message: &Message) -> bool {
    let first_part = message.parts.iter().flatten().next().and_then(|part| part["text"].as_str());
    let text = first_part.unwrap_or(message.text()).trim();
    prompt.contains(text) || prompt.replace(crate::tokenizer::MARKERS, "").contains(text)
}

fn content(message: &Message, shape: &Shape, is_probe: bool) -> Value {
    let role = message.role();
    let marked = |text: &str| if is_probe { format!("{text}{}", mark(role)) } else { text.to_owned() };
    let mut parts = match &message.parts {
        Some(parts) if shape.keeps_parts.contains(role) => parts.clone(),
        None if shape.needs_parts.contains(role) => {
            vec![Map::from_iter([("type".into(), "text".into()), ("text".into(), message.text().into())])]
        }
        _ => return marked(message.text()).into(),
    };
    if is_probe {
        for part in &mut parts {
            part["text"] = marked(part["text"].as_str().unwrap_or_default()).into();
            part.insert(UNREAD_FIELD.into(), whole_part_mark(role).into());
        }
    }
    parts.into()
}

/// With `no_content`, a message that has no content gets that, and an empty list of tool calls goes.
fn restated(
    message: &Message,
    fields: &Map<String, Value>,
    no_content: Option<&Value>,
    are_encoded: bool,
) -> Value {
    let mut fields = fields.clone();
    if let Some(content) = no_content {
        fields.entry("content").or_insert_with(|| content.clone());
        fields.retain(|key, value| key != "tool_calls" || !is_empty(value));
    }
    if let Some(calls) = message.encoded_calls.as_ref().filter(|_| are_encoded) {
        fields.insert("tool_calls".into(), calls.clone());
    }
    fields.into()
}

fn is_empty(value: &Value) -> bool {
    value.as_str().is_some_and(str::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

fn whole_part_mark(role: &str) -> String {
    mark(role).chars().rev().collect()
}

/// Digits, which no change of case touches.
fn mark(role: &str) -> String {
    role.bytes().map(|byte| (u32::from(byte) * 7919).to_string()).collect()
}
