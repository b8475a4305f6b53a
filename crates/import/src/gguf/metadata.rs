//! Typed access to a header's keys.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use super::header::{List, Value};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Metadata<'a> {
    pub path: &'a Path,
    pub keys: &'a BTreeMap<String, Value<'a>>,
}

/// What a key's value, or an entry of its list, can be read as.
pub(super) trait FromValue<'a>: Sized {
    const KIND: &'static str;

    fn from_value(value: Value<'a>) -> Option<Self>;
}

impl FromValue<'_> for usize {
    const KIND: &'static str = "a whole number from 0 to 4294967295";

    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Integer(number) => u32::try_from(number).ok().map(|number| number as usize),
            _ => None,
        }
    }
}

impl FromValue<'_> for f64 {
    const KIND: &'static str = "a number";

    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Integer(number) => Some(number as f64),
            Value::Float(number) => Some(number).filter(|number| !number.is_nan()),
            _ => None,
        }
    }
}

impl FromValue<'_> for bool {
    const KIND: &'static str = "true or false";

    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Switch(on) => Some(on),
            Value::Integer(number @ 0..=1) => Some(number == 1),
            _ => None,
        }
    }
}

impl<'a> FromValue<'a> for &'a str {
    const KIND: &'static str = "UTF-8 text";

    fn from_value(value: Value<'a>) -> Option<Self> {
        if let Value::Text(bytes) = value { str::from_utf8(bytes).ok() } else { None }
    }
}

impl<'a> FromValue<'a> for List<'a> {
    const KIND: &'static str = "a list";

    fn from_value(value: Value<'a>) -> Option<Self> {
        if let Value::List(list) = value { Some(list) } else { None }
    }
}

impl<'a> Metadata<'a> {
    pub fn get<T: FromValue<'a>>(&self, key: &str) -> Result<Option<T>> {
        self.keys
            .get(key)
            .map(|&value| T::from_value(value).ok_or_else(|| self.must_be(key, T::KIND)))
            .transpose()
    }

    pub fn require<T: FromValue<'a>>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.must_be(key, T::KIND))
    }

    /// A list of at most `limit` entries.
    pub fn list<T: FromValue<'a>>(&self, key: &str, limit: usize) -> Result<Option<Vec<T>>> {
        let Some(list) = self.get::<List>(key)? else { return Ok(None) };
        if list.len > limit {
            return Err(self.must_be(key, format_args!("a list of at most {limit}")));
        }
        let entry = |(index, value)| {
            T::from_value(value)
                .ok_or_else(|| self.must_be(key, format_args!("one whose entry {index} is {}", T::KIND)))
        };
        list.iter().enumerate().map(entry).collect::<Result<_>>().map(Some)
    }

    pub fn error(&self, key: &str, problem: impl Into<String>) -> Error {
        Error::Field { path: self.path.to_owned(), field: format!("{key:.200}"), problem: problem.into() }
    }

    /// For a value that no sound file has.
    pub fn must_be(&self, key: &str, expected: impl Display) -> Error {
        self.error(
            key,
            format!("is {}, but must be {expected}; download or convert the model again", self.quote(key)),
        )
    }

    /// For a value that asks for what is not implemented.
    pub fn unsupported(&self, key: &str, remedy: impl Display) -> Error {
        self.error(key, format!("is {}, which is not supported; {remedy}", self.quote(key)))
    }

    fn quote(&self, key: &str) -> String {
        match self.keys.get(key) {
            None => "missing".to_owned(),
            Some(Value::Integer(number)) => number.to_string(),
            Some(Value::Float(number)) => format!("{:?}", *number as f32),
            Some(Value::Switch(on)) => on.to_string(),
            Some(Value::Text(bytes)) => {
                format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(60)]))
            }
            Some(Value::List(list)) => format!("a list of {}", list.len),
        }
    }
}
