//! Takes a request's JSON apart field by field, so that none is left unread.

use std::path::Path;

use millstream_io::whole_number;
use serde_json::{Map, Value};

use super::error::{Refusal, Result};

/// Of a value or a name that an error quotes.
const QUOTED_CHARACTERS: usize = 60;

/// The fields not yet taken. A null one counts as absent.
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn parse(body: &[u8]) -> Result<Self> {
        let refuse =
            |problem: String| Refusal::bad("invalid_json", format!("{problem}; send one JSON object"));
        let text = millstream_io::files::decode_text(Path::new("the body"), body)
            .map_err(|error| refuse(error.to_string()))?;
        match serde_json::from_str(&text) {
            Ok(Value::Object(fields)) => Ok(Self::new(fields)),
            Ok(_) => Err(refuse("the body is no object".to_owned())),
            Err(cause) => Err(refuse(format!("the body is not valid JSON: {cause}"))),
        }
    }

    pub fn new(mut fields: Map<String, Value>) -> Self {
        fields.retain(|_, value| !value.is_null());
        Self(fields)
    }

    /// A field as `read` understands it, or else an error that says what it `must_be`.
    pub fn take<T>(
        &mut self,
        name: &str,
        must_be: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let read = |value: Value| {
            let refusal = || format!("`{name}` is {}, but must be {must_be}", quoted(&value.to_string()));
            read(&value).ok_or_else(|| Refusal::bad("invalid_value", refusal()).about(name))
        };
        self.0.remove(name).map(read).transpose()
    }

    pub fn require<T>(
        &mut self,
        name: &str,
        must_be: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<T> {
        let missing = || {
            Refusal::bad("missing_required_parameter", format!("`{name}` is missing; it must be {must_be}"))
        };
        self.take(name, must_be, read)?.ok_or_else(|| missing().about(name))
    }

    pub fn switch(&mut self, name: &str) -> Result<bool> {
        Ok(self.take(name, "true or false", Value::as_bool)?.unwrap_or(false))
    }

    pub fn number(&mut self, name: &str, most: f32) -> Result<Option<f32>> {
        let read =
            |value: &Value| Some(value.as_f64()? as f32).filter(|number| (0.0..=most).contains(number));
        self.take(name, &format!("a number from 0 to {most}"), read)
    }

    pub fn count(&mut self, name: &str, least: i64) -> Result<Option<i64>> {
        let read = |value: &Value| whole(value).filter(|&number| number >= least);
        self.take(name, &format!("a whole number, at least {least}"), read)
    }

    /// Takes a field that is not implemented, if its value asks for nothing.
    pub fn idle(&mut self, name: &str, idle_values: &[Value]) -> Result<()> {
        let same = |a: &Value, b: &Value| a == b || a.is_number() && a.as_f64() == b.as_f64();
        match self.0.remove(name) {
            Some(value) if !idle_values.iter().any(|idle| same(idle, &value)) => {
                let message =
                    format!("`{name}` is not supported; leave it out, or set it to {}", idle_values[0]);
                Err(Refusal::bad("unsupported_parameter", message).about(name))
            }
            _ => Ok(()),
        }
    }

    /// Refuses whatever has not been taken.
    pub fn finish(self) -> Result<()> {
        self.0.keys().next().map(|name| quoted(name)).map_or(Ok(()), |name| {
            Err(Refusal::bad("unknown_parameter", format!("`{name}` is not supported here; leave it out"))
                .about(&name))
        })
    }
}

/// A number, whole however it is spelt. A request is written by a program, so a string is a mistake.
pub fn whole<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    whole_number(value).filter(|_| value.is_number())
}

pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
