//! Decodes tokens as they are generated.

use super::Tokenizer;

/// Gives each token's text as soon as it forms whole characters, in constant time per token.
/// The pieces and [`finish`](Self::finish) together equal [`Tokenizer::decode`].
pub struct StreamDecoder<'a> {
    tokenizer: &'a Tokenizer,
    skip_special_tokens: bool,
    is_first: bool,
    spaces_to_strip: usize,
    /// At most three bytes: the start of a character.
    unfinished: Vec<u8>,
}

impl<'a> StreamDecoder<'a> {
    pub(super) fn new(tokenizer: &'a Tokenizer, skip_special_tokens: bool) -> Self {
        let spaces_to_strip = tokenizer.leading_spaces();
        Self { tokenizer, skip_special_tokens, is_first: true, spaces_to_strip, unfinished: Vec::new() }
    }

    /// Treats what follows as the continuation of earlier text. SentencePiece drops a space at the
    /// start of a text, which after a raw prompt would join two words.
    #[must_use]
    pub fn continuing(self) -> Self {
        Self { is_first: false, spaces_to_strip: 0, ..self }
    }

    /// The text that `id` completes, which may be empty.
    pub fn push(&mut self, id: u32) -> String {
        let Some(token) = self.tokenizer.spell(id, self.skip_special_tokens, self.is_first) else {
            return String::new();
        };
        self.is_first = false;
        let stripped = token.iter().take(self.spaces_to_strip).take_while(|&&byte| byte == b' ').count();
        self.spaces_to_strip = if stripped == token.len() { self.spaces_to_strip - stripped } else { 0 };
        self.unfinished.extend(&token[stripped..]);

        let tail = self.unfinished.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_complete = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let ready = self.unfinished.len() - if may_complete { tail.len() } else { 0 };
        let text = String::from_utf8_lossy(&self.unfinished[..ready]).into_owned();
        self.unfinished.drain(..ready);
        text
    }

    /// U+FFFD if the tokens ended within a character, and otherwise nothing.
    pub fn finish(self) -> String {
        String::from_utf8_lossy(&self.unfinished).into_owned()
    }
}
