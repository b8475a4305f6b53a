//! Conversations as the plain text that a model meets, for tools that read no JSON.

use std::io::Write;
use std::path::Path;

use millstream_tokenizer::{ChatTemplate, Message, TextFiles};
use serde_json::Value;

use crate::shell::{Result, checkpoint};

pub fn run(conversations: &Path, model: &str) -> Result {
    let template = ChatTemplate::new(&TextFiles::read(&checkpoint(model)?)?)?;
    let render = |line: &str| -> Result<String> {
        let messages =
            serde_json::from_str::<Value>(line)?.get("messages").cloned().ok_or("there are no `messages`")?;
        Ok(template.render(&Message::list_from_json(messages)?, false)?)
    };
    let name = conversations.display();
    let lines = std::fs::read_to_string(conversations).map_err(|error| format!("{name}: {error}"))?;
    let mut text = String::new();
    for (number, line) in (1..).zip(lines.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        text += &render(line).map_err(|error| format!("{name}: line {number}: {error}"))?;
    }
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
