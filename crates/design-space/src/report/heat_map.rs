//! A sweep's speed over pairs of its axes.

use std::collections::BTreeMap;

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::plot::{HALF, INK, Svg, anchored, draw, frame, mesh, text_width};
use super::ticks::around;
use crate::numbers::short;
use crate::sweep::{Candidate, Findings, Phase, Scenario};

/// The maps pair the axis that matters most with each of the next so many.
const MOST_MAPS: usize = 2;
/// A map with more columns or rows has no numbers in its cells.
const MOST_NUMBERED: (usize, usize) = (10, 14);
/// From the slowest to the fastest.
const SHADES: [RGBColor; 4] = [
    RGBColor(0xf4, 0xf9, 0xd8),
    RGBColor(0x9c, 0xd8, 0xb8),
    RGBColor(0x2c, 0x7f, 0xb8),
    RGBColor(0x10, 0x26, 0x60),
];

/// The greatest rate among the points that have each key.
fn best_rates<K: Ord>(scenario: &Scenario, phase: Phase, key: impl Fn(&Candidate) -> K) -> BTreeMap<K, f64> {
    let tokens = if phase == Phase::Decode { 1 } else { scenario.prefill_tokens.unwrap_or(1) };
    let mut rates = BTreeMap::<K, f64>::new();
    for candidate in &scenario.points {
        let best = rates.entry(key(candidate)).or_default();
        *best = best.max(tokens as f64 / candidate.seconds[phase as usize]);
    }
    rates
}

/// The pairs of axes to draw. An axis matters as much as the best speed changes along it.
pub(super) fn pairs(findings: &Findings, scenario: &Scenario, phase: Phase) -> Vec<(usize, usize)> {
    let axes =
        findings.sweep.axes.iter().enumerate().filter(|(_, axis)| axis.is_of_machine() && axis.0.len() > 1);
    let effect = |(number, _)| {
        let range =
            around(best_rates(scenario, phase, |candidate| candidate.steps[number]).into_values(), 1.0);
        (number, range.end / range.start)
    };
    let mut effects: Vec<(usize, f64)> = axes.map(effect).collect();
    effects.sort_by(|one, other| other.1.total_cmp(&one.1));
    effects.iter().skip(1).take(MOST_MAPS).map(|&(other, _)| (other, effects[0].0)).collect()
}

/// `heat` is from 0 to 1.
fn shade(heat: f64) -> RGBColor {
    let along = heat.clamp(0.0, 1.0) * (SHADES.len() - 1) as f64;
    let (lower, upper) = (SHADES[along.floor() as usize], SHADES[along.ceil() as usize]);
    let mix = |lower: u8, upper: u8| {
        (f64::from(lower) + along.fract() * (f64::from(upper) - f64::from(lower))) as u8
    };
    RGBColor(mix(lower.0, upper.0), mix(lower.1, upper.1), mix(lower.2, upper.2))
}

/// The ratio of two colours' luminances, as the web's guidelines for contrast define it.
fn contrast(one: RGBColor, other: RGBColor) -> f64 {
    let linear = |channel: u8| (f64::from(channel) / 255.0).powf(2.2);
    let [one, other] = [one, other].map(|RGBColor(red, green, blue)| {
        0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05
    });
    one.max(other) / one.min(other)
}

/// The one that stands out most on a shade.
fn ink_on(shade: RGBColor) -> RGBColor {
    if contrast(shade, WHITE) > contrast(shade, BLACK) { WHITE } else { BLACK }
}

pub(super) fn heat_map(
    findings: &Findings,
    scenario: &Scenario,
    phase: Phase,
    (across, up): (usize, usize),
) -> Svg {
    let cells = best_rates(scenario, phase, |candidate| (candidate.steps[across], candidate.steps[up]));
    // Speeds that hardly differ should not get shades that do.
    let range = around(cells.values().copied(), 1.1);
    let (across, up) = (&findings.sweep.axes[across], &findings.sweep.axes[up]);
    let (columns, rows) = (across.ascending(), up.ascending());
    let widest = |axis: &crate::Axis| (0..axis.0.len()).map(|step| text_width(&axis.brief_label(step))).max();
    let margin = widest(up).unwrap_or(0).min(200) + 36;
    draw(HALF, |canvas| {
        let mut chart = frame(canvas)
            .x_label_area_size(44)
            .y_label_area_size(margin)
            .build_cartesian_2d(0.0..columns.len() as f64, 0.0..rows.len() as f64)?;
        let title = |axis: &crate::Axis| {
            let more = if axis.keys().count() > 1 { " and others" } else { "" };
            format!("{}{more}", axis.keys().next().unwrap_or_default())
        };
        mesh!(chart, title(across), title(up)).disable_mesh().x_labels(0).y_labels(0).draw()?;
        let is_numbered = columns.len() <= MOST_NUMBERED.0 && rows.len() <= MOST_NUMBERED.1;
        for (x, column) in (0..).map(f64::from).zip(&columns) {
            for (y, row) in (0..).map(f64::from).zip(&rows) {
                let middle = chart.backend_coord(&(x + 0.5, y + 0.5));
                let (text, ink) = match cells.get(&(*column, *row)) {
                    Some(&rate) => {
                        let shade = shade((rate / range.start).ln() / (range.end / range.start).ln());
                        let corners = [(x + 0.01, y + 0.98), (x + 0.99, y + 0.02)];
                        chart.draw_series([Rectangle::new(corners, shade.filled())])?;
                        (short(rate), ink_on(shade))
                    }
                    None => ("–".to_owned(), INK),
                };
                if is_numbered {
                    canvas.draw_text(&text, &anchored(HPos::Center).color(&ink), middle)?;
                }
            }
        }
        let fitting = ((HALF.0 as i32 - margin) / (widest(across).unwrap_or(0) + 8)).max(1) as usize;
        for (place, &step) in columns.iter().enumerate().step_by(columns.len().div_ceil(fitting)) {
            let (x, y) = chart.backend_coord(&(place as f64 + 0.5, 0.0));
            canvas.draw_text(&across.brief_label(step), &anchored(HPos::Center), (x, y + 12))?;
        }
        for (place, &step) in rows.iter().enumerate().step_by(rows.len().div_ceil(MOST_NUMBERED.1)) {
            let (x, y) = chart.backend_coord(&(0.0, place as f64 + 0.5));
            canvas.draw_text(&up.brief_label(step), &anchored(HPos::Right), (x - 6, y))?;
        }
        Ok(())
    })
}

#[test]
fn numbers_can_be_read_on_every_shade() {
    for shade in (0..=100).map(|heat| shade(f64::from(heat) / 100.0)) {
        assert!(contrast(shade, ink_on(shade)) >= 4.5, "{shade:?}");
    }
}
