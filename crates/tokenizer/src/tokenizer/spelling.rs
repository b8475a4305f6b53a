//! The `decoder` of `tokenizer.json`, restated as a rule for one token at a time.
//!
//! The `tokenizers` crate decodes whole sequences into strings. Streaming through it means decoding
//! a growing window again. It cannot tell half a character from a real U+FFFD, and it takes the letters of an added
//! token for bytes.

use serde_json::Value;

#[derive(Default)]
pub(super) struct Spelling {
    /// Without a decoder, tokens are words.
    separated: bool,
    replacements: Vec<Replacement>,
    bytes: Option<ByteForm>,
    pub leading_spaces: usize,
}

struct Replacement {
    from: String,
    to: String,
    /// `Metaspace` deletes its marker from the first token.
    deleted_at_start: bool,
}

#[derive(Clone, Copy)]
enum ByteForm {
    /// Each character stands for a byte.
    ByteLevel,
    /// A token like `<0x0A>` stands for a byte.
    Fallback,
}

impl Spelling {
    /// Fails with the step that cannot be streamed.
    pub fn new(decoder: &Value) -> Result<Self, &Value> {
        let mut spelling = Self { separated: decoder.is_null(), ..Self::default() };
        if !spelling.separated {
            spelling.add(decoder, &mut false)?;
        }
        Ok(spelling)
    }

    /// `fused` says that earlier steps have joined the tokens into one string.
    fn add<'a>(&mut self, step: &'a Value, fused: &mut bool) -> Result<(), &'a Value> {
        let text = |value: &Value| value.as_str().map(str::to_owned).ok_or(step);
        let untouched = self.bytes.is_none() && !*fused;
        match step["type"].as_str().unwrap_or_default() {
            "Sequence" => {
                for inner in step["decoders"].as_array().ok_or(step)? {
                    self.add(inner, fused)?;
                }
            }
            "Replace" if untouched => {
                let (from, to) = (text(&step["pattern"]["String"])?, text(&step["content"])?);
                // Steps that lengthen a token could together make it enormous.
                if to.len() > from.len() {
                    return Err(step);
                }
                self.replacements.push(Replacement { from, to, deleted_at_start: false });
            }
            "Metaspace" if !*fused => self.replacements.push(Replacement {
                from: text(&step["replacement"])?,
                to: " ".into(),
                deleted_at_start: step["prepend_scheme"] != "never",
            }),
            "ByteLevel" if untouched => (self.bytes, *fused) = (Some(ByteForm::ByteLevel), true),
            "ByteFallback" if untouched => self.bytes = Some(ByteForm::Fallback),
            "Fuse" => *fused = true,
            "Strip" if *fused && step["content"] == " " && step["stop"] == 0 => {
                let count = step["start"].as_u64().and_then(|count| count.try_into().ok()).ok_or(step)?;
                self.leading_spaces = self.leading_spaces.saturating_add(count);
            }
            _ => return Err(step),
        }
        Ok(())
    }

    /// An added token is written as text, and not in the byte-level alphabet. One that the model's own vocabulary has
    /// too may be either: it is bytes if it is a single one, or if they are UTF-8.
    pub fn spell_added(&self, token: String, is_in_model: bool, is_first: bool) -> Vec<u8> {
        let bytes = self.spell(token.clone(), is_first);
        let is_bytes = is_in_model && (bytes.len() == 1 || str::from_utf8(&bytes).is_ok());
        if matches!(self.bytes, Some(ByteForm::ByteLevel)) && !is_bytes { token.into_bytes() } else { bytes }
    }

    pub fn spell(&self, mut token: String, is_first: bool) -> Vec<u8> {
        if self.separated && !is_first {
            token.insert(0, ' ');
        }
        for Replacement { from, to, deleted_at_start } in &self.replacements {
            token = token.replace(from, if is_first && *deleted_at_start { "" } else { to });
        }
        let bytes = self.bytes.and_then(|form| match form {
            ByteForm::ByteLevel => token.chars().map(byte_of_character).collect(),
            ByteForm::Fallback => fallback_byte(&token).map(|byte| vec![byte]),
        });
        bytes.unwrap_or_else(|| token.into_bytes())
    }
}

/// In GPT-2's alphabet a visible Latin-1 character is its own byte, and the other 68 bytes follow
/// U+00FF in order.
fn byte_of_character(character: char) -> Option<u8> {
    match u32::from(character) {
        code @ (0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff) => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121 + 0x7f) as u8),
        0x143 => Some(0xad),
        _ => None,
    }
}

fn fallback_byte(token: &str) -> Option<u8> {
    let digits = token.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}
