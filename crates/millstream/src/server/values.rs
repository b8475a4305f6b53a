//! The values that a request's fields take, each of which says what it must be.

use std::fmt::Display;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::error::quote;

/// Past this, a number with a fraction or an exponent may have been rounded.
const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Reads a value with `read`, or says what it is and what it `must_be`.
fn checked<'de, D: Deserializer<'de>, T>(
    json: D,
    must_be: impl Display,
    read: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    let value = Value::deserialize(json)?;
    let refusal = || format!("it is {}, but must be {must_be}", quote(&value.to_string()));
    read(&value).ok_or_else(|| D::Error::custom(refusal()))
}

/// A number that is whole, however it is spelt: some encoders write 5 as `5.0`.
fn whole<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    let number = value.as_number()?;
    let exact = || number.as_f64().filter(|real| real.fract() == 0.0 && real.abs() < EXACT_BELOW);
    number.as_i128().or_else(|| Some(exact()? as i128))?.try_into().ok()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn one_or_many<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    read(value).map(|one| vec![one]).or_else(|| value.as_array()?.iter().map(read).collect())
}

/// A number within bounds.
#[derive(Clone, Copy)]
pub struct Real<const LEAST: i8, const MOST: i8>(pub f32);

impl<'de, const LEAST: i8, const MOST: i8> Deserialize<'de> for Real<LEAST, MOST> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        checked(json, format_args!("a number from {LEAST} to {MOST}"), |value| {
            let number = value.as_f64()? as f32;
            (f32::from(LEAST)..=f32::from(MOST)).contains(&number).then_some(Self(number))
        })
    }
}

/// A number above 0.
#[derive(Clone, Copy)]
pub struct Positive(pub f32);

impl<'de> Deserialize<'de> for Positive {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        checked(json, "a number above 0", |value| {
            let number = value.as_f64()? as f32;
            (number > 0.0 && number.is_finite()).then_some(Self(number))
        })
    }
}

/// A whole number with a lower bound. A negative one, which other servers take for "no limit", is read as 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Count<const LEAST: i64>(pub usize);

impl<'de, const LEAST: i64> Deserialize<'de> for Count<LEAST> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        checked(json, format_args!("a whole number, at least {LEAST}"), |value| {
            whole(value).filter(|&number: &i64| number >= LEAST).map(|number| Self(number.max(0) as usize))
        })
    }
}

/// A seed, unless it is -1, which asks for a fresh one as in vLLM and llama.cpp.
#[derive(Clone, Copy, Default)]
pub struct Seed(pub Option<u64>);

impl<'de> Deserialize<'de> for Seed {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        checked(json, "a whole number", |value| {
            whole(value).map(|seed: i128| Self((seed != -1).then_some(seed as u64)))
        })
    }
}

/// Stop strings. An empty one asks for nothing, and is left out.
#[derive(Default)]
pub struct Stops(pub Vec<String>);

impl<'de> Deserialize<'de> for Stops {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut strings = checked(json, "a string or a list of them", |value| one_or_many(value, text))?;
        strings.retain(|string| !string.is_empty());
        Ok(Self(strings))
    }
}

/// A prompt that takes no template.
pub enum RawPrompt {
    Text(String),
    Ids(Vec<u32>),
}

pub struct RawPrompts(pub Vec<RawPrompt>);

impl<'de> Deserialize<'de> for RawPrompts {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let ids = |value: &Value| value.as_array()?.iter().map(whole).collect::<Option<_>>();
        let prompt =
            |value: &Value| text(value).map(RawPrompt::Text).or_else(|| ids(value).map(RawPrompt::Ids));
        checked(json, "a string, a list of token ids, or a list of those", |value| {
            one_or_many(value, prompt).map(Self)
        })
    }
}
