//! Text and JSON as editors and Python really save them.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::error::{Error, in_file};

/// Reads at most `limit` bytes, so that a pipe or a device without end is refused too.
pub(crate) fn read_limited(path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)).map_err(
        |cause| in_file(&name, format!("cannot be read: {cause}; check the path and its permissions")),
    )?;
    check_size(&name, &bytes, limit)?;
    Ok(bytes)
}

pub(crate) fn check_size(file: &str, bytes: &[u8], limit: usize) -> Result<(), Error> {
    if bytes.len() > limit {
        return Err(in_file(
            file,
            format!("is over the limit of {} MiB; check that it is the right file", limit >> 20),
        ));
    }
    Ok(())
}

/// Decodes UTF-8 or UTF-16, dropping a byte order mark.
pub fn decode_text<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        // Without a mark, an ASCII first character gives UTF-16 away.
        [1..=0x7f, 0, ..] => decode_utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7f, ..] => decode_utf16(bytes, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(Cow::Borrowed).map_err(|cause| {
            let line = 1 + rest[..cause.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            format!("line {line} is not valid UTF-8")
        }),
    };
    text.map_err(|problem| in_file(file, format!("{problem}; save the file as UTF-8")))
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>, String> {
    let (pairs, odd) = bytes.as_chunks();
    match char::decode_utf16(pairs.iter().copied().map(unit)).collect() {
        Ok(text) if odd.is_empty() => Ok(Cow::Owned(text)),
        _ => Err("is neither UTF-8 nor UTF-16".into()),
    }
}

/// Parses JSON as Python writes it. A bare `NaN` or `Infinity` becomes null.
pub(crate) fn parse_python_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_non_finite(text)))
}

fn without_non_finite(mut rest: &str) -> String {
    let mut json = String::with_capacity(rest.len());
    let (mut in_string, mut escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        if !in_string
            && let Some(after) =
                ["NaN", "Infinity", "-Infinity"].iter().find_map(|word| rest.strip_prefix(word))
        {
            json.push_str("null");
            rest = after;
            continue;
        }
        in_string ^= next == '"' && !escaped;
        escaped = next == '\\' && !escaped;
        json.push(next);
        rest = &rest[next.len_utf8()..];
    }
    json
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn non_finite_words_are_replaced_only_outside_strings() {
        let parsed = parse_python_json(r#"["\"NaN\\", NaN, -Infinity, "é Infinity", Infinity]"#).unwrap();
        assert_eq!(parsed, serde_json::json!(["\"NaN\\", null, null, "é Infinity", null]));
    }
}
