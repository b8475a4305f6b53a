//! Finds a checkpoint's template, and restates it for minijinja.

use millstream_io::json::field;
use millstream_io::names::{TEMPLATE_JINJA, TEMPLATE_JSON, TOKENIZER_CONFIG};
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use serde_json::Value;

use super::vocabulary::Vocabulary;
use crate::error::{Error, bad_field};
use crate::files::TextFiles;
use crate::limits;

#[derive(Clone, Debug)]
pub(super) struct TemplateSources {
    pub file: &'static str,
    pub default: TemplateSource,
    /// Used in place of the default when there are tools.
    pub tool_use: Option<TemplateSource>,
}

#[derive(Clone, Debug)]
pub(super) struct TemplateSource {
    pub text: String,
    pub vocabulary: Vocabulary,
}

impl TemplateSource {
    fn new(text: &str) -> Self {
        let text = restate(text);
        Self { vocabulary: Vocabulary::of(&text), text: prevent_folding(&text) }
    }
}

impl TemplateSources {
    pub fn find(files: &TextFiles) -> Result<Self, Error> {
        if let Some(source) = files.text(TEMPLATE_JINJA)? {
            return Self::new(TEMPLATE_JINJA, &source, None);
        }
        for file in [TOKENIZER_CONFIG, TEMPLATE_JSON] {
            if let Some(found) = field(&files.fields(file)?, "chat_template") {
                let default = found.as_str().or_else(|| named(found, "default")).ok_or_else(|| {
                    bad_field(file, "chat_template", "a string, or a list with a template named \"default\"")
                })?;
                return Self::new(file, default, named(found, "tool_use"));
            }
        }
        Err(Error::NoTemplate)
    }

    fn new(file: &'static str, default: &str, tool_use: Option<&str>) -> Result<Self, Error> {
        if default.trim().is_empty() {
            return Err(Error::NoTemplate);
        }
        if default.len().max(tool_use.map_or(0, str::len)) > limits::TEMPLATE_SOURCE_BYTES {
            let problem = format!("it is over the limit of {} KiB", limits::TEMPLATE_SOURCE_BYTES >> 10);
            return Err(Error::Template { file, problem });
        }
        Ok(Self { file, default: TemplateSource::new(default), tool_use: tool_use.map(TemplateSource::new) })
    }
}

fn named<'a>(templates: &'a Value, name: &str) -> Option<&'a str> {
    match templates {
        Value::Array(entries) => entries.iter().find(|entry| entry["name"] == name)?["template"].as_str(),
        _ => templates[name].as_str(),
    }
}

/// Unifies line ends as Jinja2 does, and turns `generation` blocks, which only mark text for training,
/// into blocks that always run. Their whitespace control stays as it is.
fn restate(source: &str) -> String {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let pieces = source.split("{%").enumerate().map(|(index, piece)| {
        let tag = piece.split_once("%}").filter(|_| index > 0).map_or("", |(tag, _)| tag);
        match tag.trim_matches(['-', '+']).trim() {
            name @ "generation" => piece.replacen(name, "if true", 1),
            name @ "endgeneration" => piece.replacen(name, "endif", 1),
            _ => piece.to_owned(),
        }
    });
    pieces.collect::<Vec<_>>().join("{%")
}

/// minijinja joins two constants as it compiles, and so writes a float in its own way. An undefined variable between
/// them adds no text, and leaves the work to our operator.
fn prevent_folding(source: &str) -> String {
    let tokens = Vec::from_iter(tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok));
    let is_text = |token: &Token| matches!(token, Token::Str(_) | Token::String(_));
    let is_name = |token: &Token| matches!(token, Token::Ident(_));
    let mut restated = String::new();
    let mut copied = 0;
    for window in tokens.windows(3) {
        let [(left, _), (Token::Tilde, span), (right, _)] = window else { continue };
        if !(is_name(left) || is_name(right) || is_text(left) && is_text(right)) {
            let end = span.end_offset as usize;
            restated.extend([&source[copied..end], " __nothing ~"]);
            copied = end;
        }
    }
    restated + &source[copied..]
}
