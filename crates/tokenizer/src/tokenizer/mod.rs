//! Text to token ids and back.

mod control;
mod json;
mod spelling;
mod stream;
mod tiktoken;

use aho_corasick::{AhoCorasick, MatchKind};
pub(crate) use control::{ControlTokens, MARKERS};
use json::JsonTokenizer;
use millstream_io::names::{TIKTOKEN, TOKENIZER};
pub use stream::StreamDecoder;
use tiktoken::Tiktoken;
use tokenizers::AddedToken;

use crate::Error;
use crate::config::TokenizerConfig;
use crate::files::TextFiles;

/// A checkpoint's own tokenizer.
pub struct Tokenizer {
    format: Format,
    sanitizes: bool,
    chat_control_tokens: Option<Vec<String>>,
}

enum Format {
    Json(Box<JsonTokenizer>),
    Tiktoken(Box<Tiktoken>),
}

impl Tokenizer {
    /// Builds from `tokenizer.json`, or failing that from Kimi's `tiktoken.model`, and the settings beside it.
    pub fn new(files: &TextFiles) -> Result<Self, Error> {
        let config = TokenizerConfig::read(files)?;
        let format = if let Some(json) = files.text(TOKENIZER)? {
            Format::Json(Box::new(JsonTokenizer::new(&json, &config, files)?))
        } else if let Some(ranks) = files.text(TIKTOKEN)? {
            Format::Tiktoken(Box::new(Tiktoken::new(&ranks, &config)?))
        } else {
            return Err(Error::NoTokenizer);
        };
        Ok(Self {
            format,
            sanitizes: config.is_on("sanitize_control_tokens")?,
            chat_control_tokens: config.chat_control_tokens()?,
        })
    }

    /// Special tokens written in `text` are recognised, unless the checkpoint sets `split_special_tokens`.
    /// `add_special_tokens` adds those that the tokenizer puts around plain text, such as BOS.
    pub fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>, Error> {
        match &self.format {
            Format::Json(tokenizer) => tokenizer.encode(text, add_special_tokens),
            Format::Tiktoken(tokenizer) => tokenizer.encode(text),
        }
    }

    /// Ids that the tokenizer lacks give no text, and bytes that are not UTF-8 give U+FFFD.
    pub fn decode(&self, ids: &[u32], skip_special_tokens: bool) -> String {
        let mut stream = self.stream(skip_special_tokens);
        let text: String = ids.iter().map(|&id| stream.push(id)).collect();
        text + &stream.finish()
    }

    /// Decodes one token at a time.
    pub fn stream(&self, skip_special_tokens: bool) -> StreamDecoder<'_> {
        StreamDecoder::new(self, skip_special_tokens)
    }

    /// The id of a token as the vocabulary writes it, such as `<|im_end|>`.
    pub fn token_id(&self, token: &str) -> Option<u32> {
        match &self.format {
            Format::Json(tokenizer) => tokenizer.token_id(token),
            Format::Tiktoken(tokenizer) => tokenizer.token_id(token),
        }
    }

    /// Recognises no added token.
    fn encode_as_text(&self, text: &str) -> Result<Vec<u32>, Error> {
        match &self.format {
            Format::Json(tokenizer) => tokenizer.encode_as_text(text),
            Format::Tiktoken(tokenizer) => tokenizer.encode_as_text(text),
        }
    }

    fn added_tokens(&self) -> Vec<AddedToken> {
        match &self.format {
            Format::Json(tokenizer) => tokenizer.added_tokens(),
            Format::Tiktoken(tokenizer) => tokenizer.added_tokens(),
        }
    }

    /// The bytes of a token, or `None` if it is unknown or skipped.
    fn spell(&self, id: u32, skip_special: bool, is_first: bool) -> Option<Vec<u8>> {
        match &self.format {
            Format::Json(tokenizer) => tokenizer.spell(id, skip_special, is_first),
            Format::Tiktoken(tokenizer) => tokenizer.spell(id, skip_special),
        }
    }

    /// How many spaces at the start of a text the tokenizer put there itself.
    fn leading_spaces(&self) -> usize {
        match &self.format {
            Format::Json(tokenizer) => tokenizer.leading_spaces(),
            Format::Tiktoken(_) => 0,
        }
    }
}

/// Finds tokens from the left, and prefers the longest of those that begin at one place.
fn longest_match_finder(tokens: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<AhoCorasick, Error> {
    AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(tokens).map_err(Error::AddedTokens)
}
