//! The values that settings take.

use std::fmt::Display;
use std::ops::RangeInclusive;

use millstream_io::{float, whole_number};
use serde_json::Value;

/// A setting whose value cannot be used. It reads as "`setting` must `requirement`".
#[derive(Clone, Debug, thiserror::Error)]
#[error("{setting} must {requirement}")]
pub struct SettingError {
    /// Its name.
    pub setting: &'static str,
    /// What it fails to do.
    pub requirement: String,
}

impl SettingError {
    pub(crate) fn new(setting: &'static str, requirement: impl Display) -> Self {
        Self { setting, requirement: requirement.to_string() }
    }
}

/// The numbers that are allowed, and those in words.
pub(crate) struct Allowed(RangeInclusive<f32>, &'static str);

pub(crate) const PROBABILITY: Allowed = Allowed(0.0..=1.0, "from 0 to 1");
pub(crate) const NOT_NEGATIVE: Allowed = Allowed(0.0..=f32::MAX, "finite and at least 0");
pub(crate) const POSITIVE: Allowed = Allowed(f32::MIN_POSITIVE..=f32::MAX, "finite and above 0");
pub(crate) const FINITE: Allowed = Allowed(f32::MIN..=f32::MAX, "finite");

impl Allowed {
    pub fn check(&self, setting: &'static str, value: f32) -> Result<(), SettingError> {
        let Self(range, words) = self;
        if range.contains(&value) {
            Ok(())
        } else {
            Err(SettingError::new(setting, format_args!("be {words}, but is {value}")))
        }
    }
}

/// A type that a setting has.
pub(super) trait FromJson: Sized {
    const EXPECTED: &'static str;

    fn from_json(value: &Value) -> Option<Self>;
}

impl FromJson for f32 {
    const EXPECTED: &'static str = "a number";

    fn from_json(value: &Value) -> Option<Self> {
        float(value)
    }
}

impl FromJson for usize {
    const EXPECTED: &'static str = "a whole number of at least 0";

    fn from_json(value: &Value) -> Option<Self> {
        millstream_io::count(value)
    }
}

impl FromJson for Vec<u32> {
    const EXPECTED: &'static str = "a token id or a list of them, such as [5, 7]";

    fn from_json(value: &Value) -> Option<Self> {
        one_or_many(value, whole_number)
    }
}

impl FromJson for Vec<String> {
    const EXPECTED: &'static str = r#"a string or a list of them, such as ["END"]"#;

    fn from_json(value: &Value) -> Option<Self> {
        one_or_many(value, |text| text.as_str().map(str::to_owned))
    }
}

impl FromJson for Vec<Vec<u32>> {
    const EXPECTED: &'static str = "a list of lists of token ids, such as [[5], [7, 9]]";

    fn from_json(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(ids).collect()
    }
}

impl FromJson for Vec<(Vec<u32>, f32)> {
    const EXPECTED: &'static str = "a list of token ids with their bias, such as [[[7, 9], -2.5]]";

    fn from_json(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(|entry| with_number(entry, ids)).collect()
    }
}

impl FromJson for (usize, f32) {
    const EXPECTED: &'static str = "a number of tokens and a factor, such as [50, 1.05]";

    fn from_json(value: &Value) -> Option<Self> {
        with_number(value, whole_number)
    }
}

fn ids(value: &Value) -> Option<Vec<u32>> {
    value.as_array()?.iter().map(whole_number).collect()
}

fn one_or_many<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(read).collect()
}

fn with_number<T>(pair: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<(T, f32)> {
    let [first, number] = pair.as_array()?.as_slice() else { return None };
    Some((read(first)?, float(number)?))
}
