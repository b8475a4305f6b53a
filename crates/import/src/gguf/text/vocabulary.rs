//! The tokens of a GGUF file, and their roles.

use std::collections::{BTreeSet, HashMap};

use crate::error::Result;
use crate::gguf::metadata::Metadata;
use crate::limits;

pub(super) const MODEL: &str = "tokenizer.ggml.model";
pub(super) const TOKENS: &str = "tokenizer.ggml.tokens";
const TYPES: &str = "tokenizer.ggml.token_type";

/// A file has room for few ids that end a reply, so llama.cpp also knows such tokens by name.
const STOP_NAMES: [&str; 17] = [
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    END,
    RETURN,
    "<|call|>",
    "<end_of_turn>",
    "<eos>",
    "<turn|>",
    "<|tool_response>",
    "<EOT>",
    "[EOT]",
    "[EOS]",
    "<｜end▁of▁sentence｜>",
];
/// Where both are tokens, as in gpt-oss, the first only ends a message within a reply.
const END: &str = "<|end|>";
const RETURN: &str = "<|return|>";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    /// Merges of bytes, within words.
    ByteLevel,
    /// Merges of characters, by their tokens' scores.
    SentencePiece,
    /// Merges of characters, by a list.
    Gemma4,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Normal,
    /// Found in a text before it is split, and left out of plain text.
    Special,
    /// Found in a text before it is split.
    Added,
    /// Padding, up to the rows of the embedding.
    Unused,
}

pub(super) struct Token<'a> {
    pub text: &'a str,
    pub kind: Kind,
}

impl Token<'_> {
    /// Whether it is no part of ordinary text. Older files call some such tokens normal.
    pub fn is_a_marker(&self) -> bool {
        let is_bracketed =
            |[open, close]: [char; 2]| self.text.starts_with(open) && self.text.ends_with(close);
        match self.kind {
            Kind::Special | Kind::Added => true,
            Kind::Normal => self.text.len() > 2 && [['<', '>'], ['[', ']']].into_iter().any(is_bracketed),
            Kind::Unused => false,
        }
    }
}

pub(super) struct Vocabulary<'a> {
    metadata: Metadata<'a>,
    pub family: Family,
    pub tokens: Vec<Token<'a>>,
    /// Of those that are in use.
    pub ids: HashMap<&'a str, usize>,
}

impl<'a> Vocabulary<'a> {
    pub fn read(metadata: Metadata<'a>, rows: usize) -> Result<Option<Self>> {
        let family = match metadata.get(MODEL)? {
            None | Some("none" | "no_vocab") => return Ok(None),
            Some("gpt2") => Family::ByteLevel,
            Some("llama") => Family::SentencePiece,
            Some("gemma4") => Family::Gemma4,
            Some(_) => return Err(metadata.unsupported(MODEL, "use a model with gpt2, llama or gemma4")),
        };
        let texts: Vec<&str> =
            metadata.list(TOKENS, limits::VOCABULARY)?.ok_or_else(|| metadata.must_be(TOKENS, "a list"))?;
        let types = metadata.list(TYPES, limits::VOCABULARY)?.unwrap_or_else(|| vec![1usize; texts.len()]);
        if types.len() != texts.len() {
            return Err(metadata.must_be(TYPES, format_args!("one for each of the {} tokens", texts.len())));
        }
        let mut vocabulary = Self { metadata, family, tokens: Vec::new(), ids: HashMap::new() };
        for (id, (text, number)) in texts.into_iter().zip(types).enumerate() {
            let kind = match number {
                _ if text.is_empty() => Kind::Unused,
                1 if STOP_NAMES.contains(&text) && text.contains(['|', '｜']) => Kind::Special,
                // The last is a byte, as `<0x0A>`.
                0 | 1 | 6 => Kind::Normal,
                2 | 3 => Kind::Special,
                4 => Kind::Added,
                5 => Kind::Unused,
                _ => return Err(metadata.must_be(TYPES, format_args!("one whose entry {id} is at most 6"))),
            };
            if kind != Kind::Unused && id >= rows {
                return Err(
                    metadata.must_be(TOKENS, format_args!("no longer than the embedding's {rows} rows"))
                );
            }
            if kind != Kind::Unused && vocabulary.ids.insert(text, id).is_some() {
                return Err(
                    metadata.error(TOKENS, format!("has \"{text:.60}\" twice; convert the model again"))
                );
            }
            vocabulary.tokens.push(Token { text, kind });
        }
        Ok(Some(vocabulary))
    }

    /// The id of the token with a role such as `bos`.
    pub fn role(&self, role: &str) -> Result<Option<usize>> {
        let key = format!("tokenizer.ggml.{role}_token_id");
        let usual = ["unknown", "bos", "eos"].iter().position(|&usual| usual == role);
        let usual = usual.filter(|&id| self.family == Family::SentencePiece && id < self.tokens.len());
        // Some writers store -1 for none, with or without its sign.
        if self.metadata.get::<f64>(&key)?.is_some_and(|id| id == -1.0 || id == f64::from(u32::MAX)) {
            return Ok(None);
        }
        match self.metadata.get(&key)? {
            Some(id) if id >= self.tokens.len() => {
                Err(self.metadata.must_be(&key, format_args!("below the {} tokens", self.tokens.len())))
            }
            id => Ok(id.or(usual)),
        }
    }

    pub fn stop_tokens(&self) -> Result<Vec<usize>> {
        let marked =
            |name: &str| self.ids.get(name).copied().filter(|&id| self.tokens[id].kind != Kind::Normal);
        let mut ids = BTreeSet::from_iter(STOP_NAMES.into_iter().filter_map(marked));
        for role in ["eos", "eot", "eom"] {
            ids.extend(self.role(role)?);
        }
        if let Some((end, _)) = marked(END).zip(marked(RETURN)) {
            ids.remove(&end);
        }
        Ok(ids.into_iter().collect())
    }
}
