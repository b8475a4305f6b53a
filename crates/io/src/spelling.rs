//! Words, switches and numbers, however they are spelt.

use std::borrow::Cow;

/// A float this large may have been rounded on its way in, so it stands for no one whole number.
const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A value that may be one word or number, in quotes or not.
pub trait Scalar {
    /// Its text; `None` for a list, a table and the like.
    fn spelling(&self) -> Option<Cow<'_, str>>;
}

impl Scalar for str {
    fn spelling(&self) -> Option<Cow<'_, str>> {
        Some(self.into())
    }
}

impl Scalar for toml::Value {
    fn spelling(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::String(text) => Some(text.into()),
            Self::Integer(number) => Some(number.to_string().into()),
            Self::Float(number) => Some(format!("{number:?}").into()),
            Self::Boolean(on) => Some(on.to_string().into()),
            Self::Datetime(_) | Self::Array(_) | Self::Table(_) => None,
        }
    }
}

/// Whether two words differ only in letter case, in spaces around them, or in which of `_`, `-` and a space joins
/// their parts.
pub fn same_word(one: &str, other: &str) -> bool {
    plain_letters(one).eq(plain_letters(other))
}

/// The one spelling of all words that are the [same](same_word).
pub fn plain_word(word: &str) -> String {
    plain_letters(word).collect()
}

fn plain_letters(word: &str) -> impl Iterator<Item = char> {
    word.trim()
        .chars()
        .map(|letter| if matches!(letter, '-' | ' ') { '_' } else { letter.to_ascii_lowercase() })
}

/// `true`, `on`, `yes` or 1, or their opposites.
pub fn switch(value: &(impl Scalar + ?Sized)) -> Option<bool> {
    let text = value.spelling()?;
    let is = |words: [&str; 3], digit: u8| {
        words.iter().any(|word| same_word(word, &text)) || whole_number(value) == Some(digit)
    };
    is(["true", "on", "yes"], 1).then_some(true).or(is(["false", "off", "no"], 0).then_some(false))
}

/// A number such as `1024`, `+1_024`, `0x400`, `1024.0` or `1.024e3`. It may be infinite or NaN.
pub fn number(value: &(impl Scalar + ?Sized)) -> Option<f64> {
    let digits = bare(value)?;
    digits.parse().ok().or_else(|| Some(integer(&digits)? as f64))
}

/// A [`number`] that is whole, and that `T` holds.
pub fn whole_number<T: TryFrom<i128>>(value: &(impl Scalar + ?Sized)) -> Option<T> {
    let digits = bare(value)?;
    let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < EXACT_BELOW;
    integer(&digits).or_else(|| Some(digits.parse().ok().filter(is_whole)? as i128))?.try_into().ok()
}

/// A [`whole_number`], which may be in a binary unit: `128Ki`, `1.5Mi`. A bare `k`, `M` or `G` is one too, as in a
/// context of `128k`.
pub fn count<T: TryFrom<i128>>(value: &(impl Scalar + ?Sized)) -> Option<T> {
    in_unit(value, &[("ki", 1 << 10), ("mi", 1 << 20), ("gi", 1 << 30), ("ti", 1 << 40)])
        .or_else(|| in_unit(value, &[("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30)]))
}

/// A [`count`] of bytes, which may also be in `KiB` to `TiB`, or in `kB` to `TB`, which are powers of 1,000.
pub fn size<T: TryFrom<i128>>(value: &(impl Scalar + ?Sized)) -> Option<T> {
    let binary = [("kib", 1 << 10), ("mib", 1 << 20), ("gib", 1 << 30), ("tib", 1 << 40)];
    let decimal = [("kb", 1_000), ("mb", 1_000_000), ("gb", 1_000_000_000), ("tb", 1_000_000_000_000)];
    count(value)
        .or_else(|| in_unit(value, &binary))
        .or_else(|| in_unit(value, &decimal))
        .or_else(|| in_unit(value, &[("b", 1)]))
}

/// A [`whole_number`], or a number of one of these `units` that comes to one. Their names are in lower case.
pub fn in_unit<T: TryFrom<i128>>(value: &(impl Scalar + ?Sized), units: &[(&str, u64)]) -> Option<T> {
    whole_number(value).or_else(|| {
        let text = bare(value)?;
        let (digits, factor) =
            units.iter().find_map(|&(unit, factor)| Some((text.strip_suffix(unit)?, factor)))?;
        let amount = digits.trim().parse::<f64>().ok()? * factor as f64;
        // `4.35MB` is whole, though the product of its floats need not be.
        let is_whole =
            (amount - amount.round()).abs() <= amount.abs() * f64::EPSILON && amount.abs() < EXACT_BELOW;
        is_whole.then_some(amount.round() as i128)?.try_into().ok()
    })
}

/// A [`number`] as the nearest f32, unless it is finite and too large for one.
pub fn float(value: &(impl Scalar + ?Sized)) -> Option<f32> {
    let (digits, wide) = (bare(value)?, number(value)?);
    // Going through f64 would round twice.
    let nearest = digits.parse().unwrap_or(wide as f32);
    (!nearest.is_infinite() || digits.contains("inf")).then_some(nearest)
}

fn bare(value: &(impl Scalar + ?Sized)) -> Option<String> {
    Some(value.spelling()?.trim().replace('_', "").to_ascii_lowercase())
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, radix) = unsigned.strip_prefix("0x").map_or((unsigned, 10), |digits| (digits, 16));
    let magnitude = i128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-']))?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}
