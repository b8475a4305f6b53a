//! From text to the tokens that a model meets.

use millstream_io::{Progress, check_cancelled};
use millstream_tokenizer::{ChatTemplate, Message, TextFiles, Tokenizer};

use crate::Result;

/// The tokenizer takes hundreds of times a text's size in memory, so it gets at most this much at once.
const PIECE_BYTES: usize = 1 << 20;
/// Cutting a text short may change its last few tokens.
const SPARE_TOKENS: usize = 64;
/// A first guess at the bytes of a token.
const TOKEN_BYTES: usize = 5;
/// How far a cut moves to reach the end of a word.
const LONGEST_WORD_BYTES: usize = 256;

/// A checkpoint's tokenizer, with what comes before every window.
pub struct Encoder {
    pub(crate) files: TextFiles,
    pub(crate) tokenizer: Tokenizer,
    /// The tokens, such as BOS, that the tokenizer or else the chat template puts before any text.
    pub(crate) opening: Vec<u32>,
    /// The tokens of a text of one letter.
    letter: Vec<u32>,
}

impl Encoder {
    /// That of these files.
    pub fn new(files: TextFiles) -> Result<Self> {
        let tokenizer = Tokenizer::new(&files)?;
        let bare = tokenizer.encode("a", false)?;
        let mut opening = tokenizer.encode("a", true)?;
        opening.truncate(opening.iter().position(|id| bare.first() == Some(id)).unwrap_or(0));
        if opening.is_empty() {
            opening.extend(template_bos(&files, &tokenizer));
        }
        Ok(Self { files, tokenizer, opening, letter: bare })
    }

    /// How many of a text's tokens a window of `length` takes.
    pub(crate) fn body(&self, length: usize) -> usize {
        length.saturating_sub(self.opening.len())
    }

    /// The opening, then as many of `tokens` as make `length`.
    pub(crate) fn window(&self, tokens: &[u32], length: usize) -> Vec<u32> {
        self.opening.iter().chain(tokens).copied().take(length).collect()
    }

    /// A rendered conversation brings its own BOS, and a window must not have two.
    pub(crate) fn without_opening(&self, mut tokens: Vec<u32>) -> Vec<u32> {
        if tokens.starts_with(&self.opening) {
            tokens.drain(..self.opening.len());
        }
        tokens
    }

    /// The text of some tokens from within a text, where a space that starts the first is not dropped.
    pub(crate) fn spell(&self, ids: &[u32]) -> String {
        let mut stream = self.tokenizer.stream(false);
        self.letter.iter().for_each(|&id| drop(stream.push(id)));
        let text: String = ids.iter().map(|&id| stream.push(id)).collect();
        text + &stream.finish()
    }

    /// All of a text's tokens. It may hold rendered conversations.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let pieces = pieces(text, text.len().div_ceil(PIECE_BYTES));
        let mut progress =
            Progress::new(if pieces.len() > 1 { "Tokenizing" } else { "" }, pieces.len() as u64);
        let mut tokens = Vec::new();
        for piece in pieces {
            check_cancelled()?;
            tokens.extend(self.tokenizer.encode_chat(piece)?);
            progress.advance(1);
        }
        Ok(tokens)
    }

    /// A text's first `wanted` tokens and some more, if it has so many, and how many bytes they stand for.
    pub(crate) fn encode_start(&self, text: &str, wanted: usize) -> Result<(Vec<u32>, usize)> {
        let mut end = TOKEN_BYTES * (wanted + SPARE_TOKENS);
        loop {
            end = boundary(text, end);
            let tokens = self.encode(&text[..end])?;
            if end == text.len() || tokens.len() >= wanted + SPARE_TOKENS {
                return Ok((tokens, end));
            }
            end *= 2;
        }
    }
}

/// The BOS that the chat template opens a conversation with. Some checkpoints call the token that opens every turn
/// their BOS; no model meets that before plain text.
fn template_bos(files: &TextFiles, tokenizer: &Tokenizer) -> Option<u32> {
    let template = ChatTemplate::new(files).ok()?;
    let bos = tokenizer.token_id(template.bos_token()?)?;
    let turns = ["user", "assistant", "user"].map(|role| Message::new(role, "a"));
    let ids = tokenizer.encode(&template.render(&turns, true).ok()?, false).ok()?;
    let rest = ids.strip_prefix(&[bos])?;
    (rest.starts_with(&[bos]) || !rest.contains(&bos)).then_some(bos)
}

/// The first place from `at` on where a word ends, or failing that a character.
fn boundary(text: &str, at: usize) -> usize {
    let bytes = text.as_bytes();
    let ends_word = |&at: &usize| bytes[at].is_ascii_whitespace() && !bytes[at - 1].is_ascii_whitespace();
    let mut near = at..text.len().min(at + LONGEST_WORD_BYTES);
    near.clone().find(ends_word).or_else(|| near.find(|&at| text.is_char_boundary(at))).unwrap_or(text.len())
}

/// A text in `count` pieces of about one size.
pub(crate) fn pieces(text: &str, count: usize) -> Vec<&str> {
    let mut start = 0;
    let piece = |number: usize| {
        let end = boundary(text, (number * text.len()).div_ceil(count).max(start));
        &text[std::mem::replace(&mut start, end)..end]
    };
    (1..=count).map(piece).collect()
}

#[test]
fn pieces_end_between_words_or_characters_and_lose_nothing() {
    assert_eq!(pieces("one two\n\nthree four", 3), ["one two", "\n\nthree", " four"]);
    assert_eq!(pieces("一二三四", 3), ["一二", "三", "四"]);
    assert_eq!((pieces("ab", 4).concat(), pieces("", 0).len()), ("ab".to_owned(), 0));
}
