//! `sanitize_control_tokens`: a control token within a message is text, and only the template's own are tokens.
//!
//! Before the template sees a message, each control token in it is put between two private characters.

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::{Tokenizer, longest_match_finder};
use crate::Error;

const OPEN: char = '\u{f0000}';
const CLOSE: char = '\u{f0001}';
pub(crate) const MARKERS: [char; 2] = [OPEN, CLOSE];

/// Finds the tokens by which a template structures a conversation.
#[derive(Clone, Debug)]
pub(crate) struct ControlTokens(AhoCorasick);

impl ControlTokens {
    /// Marks those in every string of a value. Markers that were there are dropped, so that none can be forged.
    pub fn mark(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                let plain = text.replace(MARKERS, "");
                text.clear();
                self.0.replace_all_with(&plain, text, |_, token, marked| {
                    marked.extend([OPEN].into_iter().chain(token.chars()).chain([CLOSE]));
                    true
                });
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mark(item)),
            Value::Object(fields) => fields.values_mut().for_each(|item| self.mark(item)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

impl Tokenizer {
    /// `None` unless the checkpoint asks for them to be sanitized. `is_written` says what the template has as text.
    pub(crate) fn control_tokens(
        &self,
        is_written: impl Fn(&str) -> bool,
    ) -> Result<Option<ControlTokens>, Error> {
        if !self.sanitizes {
            return Ok(None);
        }
        let is_control = |text: &String| match &self.chat_control_tokens {
            Some(listed) => listed.contains(text),
            // Templates have white space as text, even where it is an added token.
            None => !text.trim().is_empty() && is_written(text),
        };
        let tokens =
            self.added_tokens().into_iter().filter(|token| token.special || is_control(&token.content));
        Ok(Some(ControlTokens(longest_match_finder(tokens.map(|token| token.content))?)))
    }

    /// Encodes what a [`ChatTemplate::for_tokenizer`](crate::ChatTemplate::for_tokenizer) has written, which has its
    /// special tokens already.
    pub fn encode_chat(&self, prompt: &str) -> Result<Vec<u32>, Error> {
        let Some(first) = prompt.find(MARKERS).filter(|_| self.sanitizes) else {
            return self.encode(prompt, false);
        };
        let mut ids = self.encode(&prompt[..first], false)?;
        let newline = self.encode("\n", false)?;
        // A template may have cut a marked token apart. Its markers then still keep the pieces from joining.
        let mut rest = &prompt[first..];
        while let Some(marker) = rest.chars().next() {
            let after = &rest[marker.len_utf8()..];
            let (piece, next) = after.split_at(after.find(MARKERS).unwrap_or(after.len()));
            let token = self.token_id(piece).filter(|_| marker == OPEN && next.starts_with(CLOSE));
            let piece_ids = self.encode_within(piece, token.is_some(), &newline)?;
            if token.is_some_and(|id| piece_ids.contains(&id)) {
                return Err(Error::ControlToken { token: piece.to_owned() });
            }
            ids.extend(piece_ids);
            rest = next;
        }
        Ok(ids)
    }

    /// After a newline, SentencePiece puts no space before a piece, as it does at the start of a text.
    fn encode_within(&self, piece: &str, as_text: bool, newline: &[u32]) -> Result<Vec<u32>, Error> {
        let encode = |text: &str| if as_text { self.encode_as_text(text) } else { self.encode(text, false) };
        match encode(&format!("\n{piece}"))?.strip_prefix(newline) {
            Some(ids) => Ok(ids.to_vec()),
            None => encode(piece),
        }
    }
}
