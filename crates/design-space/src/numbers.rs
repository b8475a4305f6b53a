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

#[test]
fn a_small_figure_is_not_printed_as_zero() {
    assert_eq!(
        [20.04, 0.5, 0.000_123_4, 0.0].map(|value| decimals(value, 1)),
        ["20.0", "0.500", "0.000123", "0.0"]
    );
}
