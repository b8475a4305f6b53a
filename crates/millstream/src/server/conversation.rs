//! Fits a client's conversation to the checkpoint's chat template.

use serde_json::{Map, Value};

use super::error::{ApiError, Result};
use super::request::Conversation;
use super::unsupported::{self, UnknownFields};
use crate::{Message, PreparedPrompt, Prompter};

/// The template is tried again for each name that is taken out of the messages.
const MAX_UNREAD_NAMES: usize = 32;

/// Fields of the messages that the template never reads are left out, and added to `unknown`.
pub fn prepare(
    prompter: &Prompter,
    chat: Conversation,
    unknown: &mut UnknownFields,
) -> Result<PreparedPrompt> {
    let Conversation { mut messages, mut variables, reasoning_effort } = chat;
    if let Some(effort) = reasoning_effort {
        set_effort(prompter, &effort, &mut variables)?;
    }
    messages.iter_mut().for_each(modernize);
    let mut unread_names = 0;
    loop {
        let error = match prompter.prepare_chat(&parse(&messages)?, &variables) {
            Ok(prompt) => return Ok(prompt),
            Err(error) => error,
        };
        match error.unread_message_field() {
            Some(name) if unread_names < MAX_UNREAD_NAMES => remove_field(&mut messages, name, unknown),
            _ => return Err(ApiError::of_prompt(&error, "messages")),
        }
        unread_names += 1;
    }
}

/// `function` is OpenAI's older role for a tool's result, which may be null.
fn modernize(message: &mut Value) {
    if message["role"] == "function" {
        message["role"] = "tool".into();
        if message["content"].is_null() {
            message["content"] = "".into();
        }
    }
}

fn parse(messages: &[Value]) -> Result<Vec<Message>> {
    let parse = |(index, json)| {
        Message::from_json(json).map_err(|error| {
            let param = format!("messages[{index}]");
            ApiError::invalid_value(&param, format!("{param}: {error}"))
        })
    };
    messages.iter().enumerate().map(parse).collect()
}

/// It is named once, where it first stands.
fn remove_field(messages: &mut [Value], name: &str, unknown: &mut UnknownFields) {
    if let Some(first) = messages.iter().position(|message| !message[name].is_null()) {
        unknown.add(format!("messages[{first}].{name}"));
    }
    for message in messages.iter_mut().filter_map(Value::as_object_mut) {
        message.shift_remove(name);
    }
}

/// Templates take an effort in one of two variables, unless the request sets those itself. A model whose template has
/// neither does no reasoning that could be turned off.
fn set_effort(prompter: &Prompter, effort: &str, variables: &mut Map<String, Value>) -> Result<()> {
    let mut offer = |name: &str, value: Value| {
        let alone = Map::from_iter([(name.to_owned(), value.clone())]);
        let probe = prompter.prepare_chat(&[Message::user("?")], &alone);
        let is_taken = !probe.is_err_and(|error| error.is_bad_template_variable());
        if is_taken {
            variables.entry(name).or_insert(value);
        }
        is_taken
    };
    let is_taken = offer("reasoning_effort", effort.into());
    if effort == "none" {
        offer("enable_thinking", false.into());
    } else if !is_taken {
        return Err(unsupported::refusal("reasoning_effort", r#""none""#));
    }
    Ok(())
}
