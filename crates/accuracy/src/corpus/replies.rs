//! Where the assistant speaks in a rendered conversation, whatever the chat template.

use std::ops::Range;

use super::records::Document;
use crate::{Encoder, Result};

/// The start of `turn` that ends with the assistant's reply, and where the reply begins. `turn` is a conversation up
/// to a reply, and `prompt` is the same without that, as the model would be asked for it.
///
/// A reply ends with the first of the `stops`, at which the model would fall silent.
pub(super) fn last_reply<'a>(prompt: &str, turn: &'a str, stops: &[String]) -> (&'a str, usize) {
    let shared = prompt.chars().zip(turn.chars()).take_while(|(asked, said)| asked == said);
    let start: usize = shared.map(|(letter, _)| letter.len_utf8()).sum();
    let reply = &turn[start..];
    let stop = stops.iter().filter_map(|stop| Some(reply.find(stop)? + stop.len())).min();
    (&turn[..start + stop.unwrap_or(reply.trim_end().len())], start)
}

/// A document's replies among its `tokens`. A token that straddles a reply's start belongs to the reply.
pub(super) fn in_tokens(document: &Document, tokens: &[u32], encoder: &Encoder) -> Result<Vec<Range<usize>>> {
    // The last place at which the text parts between two tokens. Going on from there keeps the work linear.
    let (mut known_byte, mut known_token) = (0, 0);
    let mut token_at = |byte: usize| -> Result<usize> {
        let further = encoder.encode(&document.text[known_byte..byte])?;
        if tokens[known_token..].starts_with(&further) {
            (known_byte, known_token) = (byte, known_token + further.len());
            return Ok(known_token);
        }
        let before = encoder.without_opening(encoder.encode(&document.text[..byte])?);
        let shared = before.iter().zip(tokens).take_while(|(ours, theirs)| ours == theirs).count();
        if shared == before.len() {
            (known_byte, known_token) = (byte, shared);
        }
        Ok(shared)
    };
    document.replies.iter().map(|reply| Ok(token_at(reply.start)?..token_at(reply.end)?)).collect()
}
