//! JSON as Python and text editors write it.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::files::{decode_text, read, read_text, refuse_lfs_pointer, require_regular};
use crate::{Error, Scalar, limits, same_word};

/// The key under which transformers 5 stores a float that JSON lacks.
const FLOAT_TAG: &str = "__float__";

impl Scalar for Value {
    fn spelling(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::String(text) => Some(text.into()),
            Self::Number(_) | Self::Bool(_) => Some(self.to_string().into()),
            Self::Object(fields) => fields.get(FLOAT_TAG)?.as_str().map(Cow::from),
            Self::Null | Self::Array(_) => None,
        }
    }
}

/// Reads one of a checkpoint's JSON files, of at most `limit` bytes.
pub fn read_object(path: &Path, limit: u64) -> Result<Map<String, Value>, Error> {
    require_regular(path)?;
    parse_object(path, &read(path, limit)?)
}

/// Parses one of a checkpoint's JSON files, in which Python may have written a bare `Infinity` or `NaN`.
pub fn parse_object(path: &Path, bytes: &[u8]) -> Result<Map<String, Value>, Error> {
    serde_json::from_slice(&strict(path, bytes)?).map_err(|cause| {
        Error::file(
            path,
            format!("is not a JSON object: {cause}; mend it, or delete it and download it again"),
        )
    })
}

/// Reads such a file as strict JSON, for a caller that parses only the part that it needs.
pub fn read_strict(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    require_regular(path)?;
    strict(path, &read(path, limit)?)
}

fn strict(path: &Path, bytes: &[u8]) -> Result<Vec<u8>, Error> {
    refuse_lfs_pointer(path, bytes)?;
    Ok(quote_special_floats(decode_text(path, bytes)?.as_bytes()))
}

/// Puts quotes around a bare `Infinity` or `NaN`, which makes it strict JSON and still a number.
fn quote_special_floats(mut rest: &[u8]) -> Vec<u8> {
    let mut strict = Vec::with_capacity(rest.len());
    let mut in_string = false;
    while let Some(&byte) = rest.first() {
        let is_next = |word: &&str| rest.starts_with(word.as_bytes());
        if !in_string && let Some(word) = ["Infinity", "-Infinity", "NaN"].into_iter().find(is_next) {
            strict.extend(format!("\"{word}\"").bytes());
            rest = &rest[word.len()..];
            continue;
        }
        let length = if in_string && byte == b'\\' { rest.len().min(2) } else { 1 };
        in_string ^= byte == b'"';
        strict.extend(&rest[..length]);
        rest = &rest[length..];
    }
    strict
}

/// The field of this name, or failing that of another [spelling](same_word) of it.
pub fn field<'a>(object: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    object.get(name).or_else(|| object.iter().find(|(key, _)| same_word(key, name)).map(|(_, value)| value))
}

/// Reads a file that is one array of numbers. `convert` takes each entry's text, and refuses any that is not what it
/// `must_be`. No tree is built, since that would take many times the file's size.
pub fn read_numbers<T>(path: &Path, must_be: &str, convert: fn(&str) -> Option<T>) -> Result<Vec<T>, Error> {
    parse_numbers(path, &read_text(path, limits::NUMBERS_BYTES)?, must_be, convert)
}

/// The same, for the text of a file that has been read.
pub fn parse_numbers<T>(
    path: &Path,
    text: &str,
    must_be: &str,
    convert: fn(&str) -> Option<T>,
) -> Result<Vec<T>, Error> {
    crate::files::check_size(path, text.len() as u64, limits::NUMBERS_BYTES)?;
    let text = quote_special_floats(text.as_bytes());
    let mut parser = serde_json::Deserializer::from_slice(&text);
    let numbers = parser.deserialize_seq(Numbers(convert)).and_then(|numbers| parser.end().map(|()| numbers));
    numbers.map_err(|cause| {
        Error::file(path, format!("{cause}; write a JSON array in which each entry is {must_be}"))
    })
}

struct Numbers<T>(fn(&str) -> Option<T>);

impl<'de, T> Visitor<'de> for Numbers<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
        let mut numbers = Vec::new();
        while let Some(text) = entries.next_element_seed(EntryText)? {
            let refusal = || de::Error::custom(format!("entry {} is {text:.40}", numbers.len()));
            numbers.push(self.0(&text).ok_or_else(refusal)?);
        }
        Ok(numbers)
    }
}

struct EntryText;

impl<'de> DeserializeSeed<'de> for EntryText {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<String, D::Error> {
        parser.deserialize_any(self)
    }
}

impl Visitor<'_> for EntryText {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a number")
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(format!("{number:?}"))
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }
}
