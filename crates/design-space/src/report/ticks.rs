//! Round ticks for a logarithmic axis, however narrow or wide its range.

use std::ops::Range;

const LEAST_TICKS: usize = 4;
const MOST_TICKS: usize = 8;
/// The leading digits of ticks, from the sparsest to the densest.
const LEADS: [&[f64]; 4] = [&[1.0], &[1.0, 3.0], &[1.0, 2.0, 5.0], &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0]];

/// A range for a logarithmic axis, with room around the values.
pub(super) fn around(values: impl Iterator<Item = f64>, room: f64) -> Range<f64> {
    let (least, most) =
        values.fold((f64::MAX, 0.0), |(least, most), value| (value.min(least), value.max(most)));
    if least <= most { least / room..most * room } else { 0.1..1.0 }
}

pub(super) fn round_ticks(range: &Range<f64>) -> Vec<f64> {
    let decades = range.start.log10().floor() as i32..=range.end.log10().ceil() as i32;
    let with_leads = |leads: &[f64]| {
        let all = decades.clone().flat_map(|decade| leads.iter().map(move |lead| lead * 10f64.powi(decade)));
        Vec::from_iter(all.filter(|tick| range.contains(tick)))
    };
    let ticks = LEADS.into_iter().map(with_leads).find(|ticks| ticks.len() >= LEAST_TICKS);
    let ticks = ticks.unwrap_or_else(|| even_ticks(range));
    ticks.iter().copied().step_by(ticks.len().div_ceil(MOST_TICKS).max(1)).collect()
}

/// For a range so narrow that it looks linear.
fn even_ticks(range: &Range<f64>) -> Vec<f64> {
    let widest = (range.end - range.start) / LEAST_TICKS as f64;
    let decade = 10f64.powf(widest.log10().floor());
    let step =
        [5.0, 2.0].map(|lead| lead * decade).into_iter().find(|&step| step <= widest).unwrap_or(decade);
    let multiples = (range.start / step).ceil() as i64..=(range.end / step).floor() as i64;
    multiples.map(|multiple| multiple as f64 * step).collect()
}

#[test]
fn ticks_are_round() {
    assert_eq!(round_ticks(&(7.0..19.0)), [8.0, 10.0, 12.0, 14.0, 16.0, 18.0]);
    assert_eq!(round_ticks(&(4.0..60.0)), [5.0, 10.0, 20.0, 50.0]);
    assert_eq!(round_ticks(&(0.5..2e4)), [1.0, 10.0, 100.0, 1e3, 1e4]);
    assert!(round_ticks(&(1e-9..1e12)).len() <= MOST_TICKS);
}
