//! The `tojson` filter of transformers, which is Python's `json.dumps`. Jinja's own escapes HTML and
//! spaces differently, and a model notices.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, State, Value};

use super::text::float;
use crate::template::bounds::{check_depth, check_size, invalid};

pub(super) fn tojson(
    state: &State,
    value: &Value,
    ensure_ascii: Option<bool>,
    options: Kwargs,
) -> Result<String, Error> {
    let indent = match options.get::<Option<Value>>("indent")? {
        None => None,
        Some(indent) => Some(match indent.as_str() {
            Some(text) => text.to_owned(),
            None => {
                let width = usize::try_from(indent)?;
                check_size(width)?;
                " ".repeat(width)
            }
        }),
    };
    let separators: [String; 2] = match options.get::<Option<Vec<String>>>("separators")? {
        Some(pair) => pair.try_into().map_err(|_| invalid("tojson needs two separators"))?,
        None => [if indent.is_some() { "," } else { ", " }.into(), ": ".into()],
    };
    // The options were copied, whether or not the result holds them.
    state.consume_fuel(indent.iter().chain(&separators).map(|text| text.len() as u64).sum())?;
    let mut writer = Writer {
        json: String::new(),
        ensure_ascii: options.get::<Option<bool>>("ensure_ascii")?.or(ensure_ascii).unwrap_or(false),
        sort_keys: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
        indent,
        separators,
    };
    options.assert_all_used()?;
    writer.value(value, 0)?;
    Ok(writer.json)
}

struct Writer {
    json: String,
    ensure_ascii: bool,
    sort_keys: bool,
    indent: Option<String>,
    /// Between items, and after a key.
    separators: [String; 2],
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        check_depth(depth)?;
        match value.kind() {
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => {
                self.container(['[', ']'], value.try_iter()?.map(|item| (None, item)).collect(), depth)?;
            }
            ValueKind::Map => {
                let pairs = value.as_object().and_then(|map| map.try_iter_pairs()).into_iter().flatten();
                let mut entries: Vec<_> = pairs.map(|(key, item)| (Some(key), item)).collect();
                if self.sort_keys {
                    entries.sort_by(|a, b| a.0.cmp(&b.0));
                }
                self.container(['{', '}'], entries, depth)?;
            }
            _ => self.json.push_str(&scalar(value)?),
        }
        check_size(self.json.len())
    }

    fn container(
        &mut self,
        brackets: [char; 2],
        entries: Vec<(Option<Value>, Value)>,
        depth: usize,
    ) -> Result<(), Error> {
        self.json.push(brackets[0]);
        for (index, (key, item)) in entries.iter().enumerate() {
            if index > 0 {
                self.json.push_str(&self.separators[0]);
            }
            self.new_line(depth + 1)?;
            if let Some(key) = key {
                self.string(&key.as_str().map_or_else(|| scalar(key), |text| Ok(text.to_owned()))?);
                self.json.push_str(&self.separators[1]);
            }
            self.value(item, depth + 1)?;
        }
        if !entries.is_empty() {
            self.new_line(depth)?;
        }
        self.json.push(brackets[1]);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Error> {
        if let Some(indent) = &self.indent {
            check_size(self.json.len() + indent.len() * depth)?;
            self.json.push('\n');
            self.json.push_str(&indent.repeat(depth));
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        for character in serde_json::Value::from(text).to_string().chars() {
            if self.ensure_ascii && character > '~' {
                self.json
                    .extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.json.push(character);
            }
        }
    }
}

fn scalar(value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::None => Ok("null".into()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number if value.is_integer() => Ok(value.to_string()),
        ValueKind::Number => Ok(float(f64::try_from(value.clone())?).replace("inf", "Infinity")),
        kind => Err(invalid(format!("tojson cannot write a value that is {kind}"))),
    }
}
