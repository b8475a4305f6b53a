//! Flags take numbers in every spelling that files do.

use crate::{float, number, size};

/// Such as `1024`, `1e3`, `0x400`, `128k` or `8MiB`.
pub fn whole<T: TryFrom<i128>>(text: &str) -> Result<T, String> {
    let value: i128 = size(text).ok_or("expected a whole number, such as 8192, 8e3, 8k or 8MiB")?;
    value
        .try_into()
        .map_err(|_| if value < 0 { "it must not be negative" } else { "it is too large" }.to_owned())
}

/// Any number.
pub fn real<T: Real>(text: &str) -> Result<T, String> {
    T::parse(text).ok_or_else(|| "expected a number, such as 0.7 or 1e-3".to_owned())
}

pub trait Real: Sized {
    fn parse(text: &str) -> Option<Self>;
}

impl Real for f32 {
    fn parse(text: &str) -> Option<Self> {
        float(text)
    }
}

impl Real for f64 {
    fn parse(text: &str) -> Option<Self> {
        number(text)
    }
}
