//! How numbers are written for people.

use std::fmt::{self, Display};

/// A share as a percentage, or nothing.
pub(crate) fn percent(share: Option<f64>) -> String {
    share.map_or_else(String::new, |share| format!("{:.1}%", 100.0 * share))
}

/// A number with its thousands set apart.
pub(crate) struct Grouped(pub(crate) u64);

impl Display for Grouped {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let digits = self.0.to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        formatter.pad(&groups.join(","))
    }
}

/// With so many decimals, or below 1 with as many more as three significant figures take.
pub(crate) fn decimals(value: f64, least: usize) -> String {
    let needed = if value > 0.0 && value < 1.0 { (2.0 - value.log10().floor()) as usize } else { 0 };
    format!("{value:.*}", least.max(needed))
}

/// Three digits at most, with k, M, G, T or P.
pub(crate) fn short(number: f64) -> String {
    let thousands = (number.abs().log10() / 3.0).floor().clamp(0.0, 5.0);
    let scaled = number / 1000f64.powf(thousands);
    let decimals = if scaled == 0.0 { 0.0 } else { (2.0 - scaled.abs().log10().floor()).clamp(0.0, 9.0) };
    let digits = format!("{scaled:.*}", decimals as usize);
    let digits =
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", ["", "k", "M", "G", "T", "P"][thousands as usize])
}

/// In the largest of four `units`, 1,024 times apart, of which it is a whole number.
pub(crate) fn in_binary_unit(number: u64, units: [&str; 4]) -> String {
    let power = if number == 0 { 0 } else { (number.trailing_zeros() / 10).min(3) };
    format!("{}{}", number >> (10 * power), units[power as usize])
}

#[test]
fn numbers_are_shortened() {
    assert_eq!(
        [0.0, 0.00125, 0.5, 100.0, 1234.0, 2.5e7].map(short),
        ["0", "0.00125", "0.5", "100", "1.23k", "25M"]
    );
}

#[test]
fn a_small_figure_is_not_printed_as_zero() {
    assert_eq!(
        [20.04, 0.5, 0.000_123_4, 0.0].map(|value| decimals(value, 1)),
        ["20.0", "0.500", "0.000123", "0.0"]
    );
}
