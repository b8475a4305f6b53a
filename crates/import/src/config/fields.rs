//! Typed, range-checked access to one object of a config. A null field counts as omitted.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::LazyLock;

use millstream_graph::Unary;
use millstream_io::{json, number, same_word, switch, whole_number};
use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::limits;

const ACTIVATIONS: &[(&str, Unary)] = &[
    ("silu", Unary::Silu),
    ("swish", Unary::Silu),
    ("gelu", Unary::Gelu),
    ("gelu_python", Unary::Gelu),
    ("gelu_pytorch_tanh", Unary::GeluTanh),
    ("gelu_python_tanh", Unary::GeluTanh),
    ("gelu_accurate", Unary::GeluTanh),
    ("gelu_new", Unary::GeluTanh),
    ("gelu_fast", Unary::GeluTanh),
    ("relu", Unary::Relu),
    ("relu2", Unary::ReluSquared),
];

/// Scales, caps and bases outside this range are mistakes, and could overflow f32 later.
const POSITIVE: RangeInclusive<f64> = 1e-15..=1e15;

/// One JSON object, and where it is, for errors.
#[derive(Clone)]
pub(crate) struct Fields<'a> {
    path: &'a Path,
    prefix: String,
    map: &'a Map<String, Value>,
}

impl<'a> Fields<'a> {
    pub fn new(path: &'a Path, map: &'a Map<String, Value>) -> Self {
        Self { path, prefix: String::new(), map }
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        json::field(self.map, key).filter(|value| !value.is_null())
    }

    /// For the few fields where null and omitted mean different things.
    pub fn is_null(&self, key: &str) -> bool {
        json::field(self.map, key).is_some_and(Value::is_null)
    }

    pub fn is_empty(&self) -> bool {
        self.map.is_empty()
    }

    /// Of a field's two names, the one that is in use.
    pub fn either<'k>(&self, key: &'k str, otherwise: &'k str) -> &'k str {
        if self.get(key).is_some() { key } else { otherwise }
    }

    /// The field's name from the top of the file.
    pub fn full_name(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn error(&self, key: &str, problem: impl Into<String>) -> Error {
        Error::Field { path: self.path.to_owned(), field: self.full_name(key), problem: problem.into() }
    }

    /// An error that quotes the field's value and says what it must be instead.
    pub fn must_be(&self, key: &str, expected: impl Display) -> Error {
        self.error(key, format!("is {}, but must be {expected}", quote(self.get(key))))
    }

    fn typed<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(|value| read(value).ok_or_else(|| self.must_be(key, expected))).transpose()
    }

    /// A nested object; an empty one if it is omitted.
    pub fn section(&self, key: &str) -> Result<Self> {
        static EMPTY: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        let map = self.typed(key, "an object", Value::as_object)?.unwrap_or(&EMPTY);
        Ok(Self { path: self.path, prefix: self.full_name(key) + ".", map })
    }

    /// An object that stands in for the omitted field `key`.
    pub fn stand_in(&self, key: &str, object: &'a Value) -> Self {
        let map = object.as_object().expect("a default section is an object");
        Self { path: self.path, prefix: self.full_name(key) + ".", map }
    }

    /// The fields that are there, null or not.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.map.keys().map(String::as_str)
    }

    pub fn text(&self, key: &str) -> Result<Option<&'a str>> {
        self.typed(key, "a string", |value| value.as_str().map(str::trim))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.typed(key, "true or false", switch)?.unwrap_or(default))
    }

    /// A flag that transformers tests without checking its type, so that null is off.
    pub fn switch(&self, key: &str, default: bool) -> Result<bool> {
        self.flag(key, default && !self.is_null(key))
    }

    pub fn integer(&self, key: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.typed(key, &expected, |value| as_integer(value, &range))
    }

    /// A dimension from 1 to `limit`.
    pub fn size(&self, key: &str, default: usize, limit: usize) -> Result<usize> {
        Ok(self.integer(key, 1..=limit)?.unwrap_or(default))
    }

    /// A dimension that null turns off.
    pub fn nullable_size(&self, key: &str, default: Option<usize>, limit: usize) -> Result<Option<usize>> {
        Ok(self.integer(key, 1..=limit)?.or(default.filter(|_| !self.is_null(key))))
    }

    pub fn integers(&self, key: &str, range: RangeInclusive<usize>) -> Result<Option<Vec<usize>>> {
        let expected = format!("a list of whole numbers from {} to {}", range.start(), range.end());
        self.typed(key, &expected, |list| {
            list.as_array()?.iter().map(|item| as_integer(item, &range)).collect()
        })
    }

    pub fn number(&self, key: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let expected = format!("a number from {:?} to {:?}", range.start(), range.end());
        self.typed(key, &expected, |value| number(value).filter(|found| range.contains(found)))
    }

    pub fn positive(&self, key: &str) -> Result<Option<f64>> {
        self.number(key, POSITIVE)
    }

    /// A multiplier, which is 1 if it is omitted.
    pub fn factor(&self, key: &str) -> Result<f32> {
        Ok(self.positive(key)?.unwrap_or(1.0) as f32)
    }

    /// A list of exactly `count` multipliers.
    pub fn factors(&self, key: &str, count: usize) -> Result<Option<Vec<f32>>> {
        self.typed(key, &format!("a list of {count} positive numbers"), |list| {
            let factor = |item| Some(number(item).filter(|found| POSITIVE.contains(found))? as f32);
            list.as_array().filter(|list| list.len() == count)?.iter().map(factor).collect()
        })
    }

    /// A soft cap, which null turns off.
    pub fn cap(&self, key: &str, default: Option<f32>) -> Result<Option<f32>> {
        Ok(self.positive(key)?.map(|cap| cap as f32).or(default.filter(|_| !self.is_null(key))))
    }

    /// A norm's epsilon.
    pub fn epsilon(&self, key: &str, default: f64) -> Result<f32> {
        Ok(self.number(key, 0.0..=1.0)?.unwrap_or(default) as f32)
    }

    /// `[low, high]` with `0 ≤ low ≤ high`; only `high` may be infinite.
    pub fn interval(&self, key: &str) -> Result<Option<(f32, f32)>> {
        self.typed(key, "a pair [low, high] with 0 ≤ low ≤ high", |pair| {
            let [low, high] = pair.as_array()?.as_slice() else { return None };
            let (low, high) = (number(low)? as f32, number(high)? as f32);
            (low.is_finite() && 0.0 <= low && low <= high).then_some((low, high))
        })
    }

    /// The meaning of a string that must be one of `choices`.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.get(key).map(|value| self.look_up(key, value, choices)).transpose()
    }

    pub fn activation(&self, key: &str, default: Unary) -> Result<Unary> {
        Ok(self.choice(key, ACTIVATIONS)?.unwrap_or(default))
    }

    /// A list of `choices`, as long as `layers` allows.
    pub fn layer_list<T: Copy>(
        &self,
        key: &str,
        layers: RangeInclusive<usize>,
        choices: &[(&str, T)],
    ) -> Result<Option<Vec<T>>> {
        let Some(list) = self.typed(key, "a list", Value::as_array)? else { return Ok(None) };
        if !layers.contains(&list.len()) {
            let problem = format!(
                "has {} entries, but must have one for each layer (see `num_hidden_layers`; at most {})",
                list.len(),
                limits::LAYERS
            );
            return Err(self.error(key, problem));
        }
        list.iter().map(|item| self.look_up(key, item, choices)).collect::<Result<_>>().map(Some)
    }

    fn look_up<T: Copy>(&self, key: &str, value: &Value, choices: &[(&str, T)]) -> Result<T> {
        let found =
            choices.iter().find(|(name, _)| value.as_str().is_some_and(|given| same_word(given, name)));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            let value = quote(Some(value));
            self.error(key, format!("has {value}, which is not implemented; use one of {}", names.join(", ")))
        })
    }

    /// Refuses a field that is set to anything but the one value that is implemented.
    pub fn only(&self, key: &str, implemented: impl Into<Value>) -> Result<()> {
        let implemented = implemented.into();
        let same = |value: &Value| match &implemented {
            Value::Bool(on) => switch(value) == Some(*on),
            Value::Number(wanted) => number(value) == wanted.as_f64(),
            Value::String(name) => value.as_str().is_some_and(|given| same_word(given, name)),
            Value::Null | Value::Array(_) | Value::Object(_) => *value == implemented,
        };
        if self.get(key).is_none_or(same) {
            return Ok(());
        }
        let value = quote(self.get(key));
        Err(self.error(
            key,
            format!("is {value}, which is not implemented; use a model where it is {implemented}"),
        ))
    }

    /// Refuses a product of sizes above `limit`.
    pub fn limit_product(&self, factors: &[(&str, usize)], limit: usize) -> Result<()> {
        let product = factors.iter().fold(1, |product: usize, &(_, size)| product.saturating_mul(size));
        if product <= limit {
            return Ok(());
        }
        let names: Vec<_> = factors.iter().map(|&(name, _)| name).collect();
        Err(self.error(&names.join(" × "), format!("is {product}, but must be at most {limit}")))
    }

    /// Refuses a count that does not split into equal parts.
    pub fn require_multiple(&self, (key, whole): (&str, usize), (of, parts): (&str, usize)) -> Result<()> {
        if whole.is_multiple_of(parts) {
            return Ok(());
        }
        Err(self.error(key, format!("is {whole}, but must be a multiple of `{of}`, which is {parts}")))
    }
}

fn as_integer(value: &Value, range: &RangeInclusive<usize>) -> Option<usize> {
    whole_number(value).filter(|integer| range.contains(integer))
}

/// A value for an error message, cut short if it is long.
fn quote(value: Option<&Value>) -> String {
    let text = match value {
        None => return "missing".into(),
        Some(value) => number(value).filter(|n| !n.is_finite()).map_or(value.to_string(), |n| n.to_string()),
    };
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
