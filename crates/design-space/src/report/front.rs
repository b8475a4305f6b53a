//! A sweep's Pareto front.

use plotters::prelude::*;

use super::labels::{Labelled, Patch, draw_labels};
use super::plot::{COLOURS, GREY, HALF, Svg, draw, frame, log_axis, mesh};
use super::ticks::around;
use crate::sweep::{Findings, FrontPoint, Phase, Scenario};

/// Beyond these the chart shows a sample of the points, and names a sample of the front.
const MOST_DOTS: usize = 2000;
const MOST_NAMED: usize = 10;
/// Names with more letters in all would cover the chart, so the points get letters instead.
const MOST_LETTERS: usize = 160;

/// The points of the front that have names, from the smallest, by their indices.
struct Names {
    names: Vec<(usize, String)>,
    are_lettered: bool,
}

impl Names {
    fn of(findings: &Findings, scenario: &Scenario, phase: Phase) -> Self {
        let front = &scenario.ranking(phase).front;
        let name = |index: usize| {
            let steps = findings.sweep.axes.iter().zip(findings.sweep.place(index).1);
            let values =
                steps.filter(|(axis, _)| axis.is_of_machine()).map(|(axis, step)| axis.brief_label(step));
            (index, Vec::from_iter(values).join(" / "))
        };
        let named = front.iter().rev().step_by(front.len().div_ceil(MOST_NAMED).max(1)).rev();
        let names = Vec::from_iter(named.map(|point| name(point.index)));
        Self { are_lettered: names.iter().map(|(_, name)| name.len()).sum::<usize>() > MOST_LETTERS, names }
    }

    fn on_chart(&self, index: usize) -> Option<String> {
        let (letter, (_, name)) = ('A'..).zip(&self.names).find(|(_, (own, _))| *own == index)?;
        Some(if self.are_lettered { letter.to_string() } else { name.clone() })
    }
}

/// How to read the names of the points.
pub(super) fn key_to_names(findings: &Findings, scenario: &Scenario, phase: Phase) -> String {
    let axes = findings.sweep.axes.iter().filter(|axis| axis.is_of_machine());
    let keys = Vec::from_iter(axes.map(|axis| axis.name())).join(" / ");
    let Names { names, are_lettered } = Names::of(findings, scenario, phase);
    let lettered =
        ('A'..).zip(names).filter(|_| are_lettered).map(|(letter, (_, name))| format!("\n{letter}: {name}"));
    format!("Points are named by {keys}.{}", String::from_iter(lettered))
}

pub(super) fn front(findings: &Findings, scenario: &Scenario, phase: Phase) -> Svg {
    let front = &scenario.ranking(phase).front;
    let colour = COLOURS[phase as usize];
    let all =
        || scenario.points.iter().map(|candidate| (candidate.area, 1e3 * candidate.seconds[phase as usize]));
    let (xs, ys) = (around(all().map(|(x, _)| x), 1.15), around(all().map(|(_, y)| y), 1.35));
    let names = Names::of(findings, scenario, phase);
    draw(HALF, |canvas| {
        let mut chart = frame(canvas).build_cartesian_2d(log_axis!(xs), log_axis!(ys))?;
        mesh!(chart, "area, in KV260s", "milliseconds").draw()?;
        let sample = all().step_by(scenario.points.len().div_ceil(MOST_DOTS));
        chart.draw_series(sample.map(|point| Circle::new(point, 2, GREY.filled())))?;
        let places = Vec::from_iter(front.iter().map(|point| (point.kv260s, 1e3 * point.seconds)));
        chart.draw_series(LineSeries::new(places.iter().copied(), colour.stroke_width(2)))?;
        for (point, &place) in front.iter().zip(&places) {
            let inside = if point.beyond_fit { WHITE } else { colour };
            chart.draw_series([
                Circle::new(place, 5, colour.filled()),
                Circle::new(place, 3, inside.filled()),
            ])?;
            let simulated =
                point.simulated_cycles.map(|cycles| (place.0, place.1 * cycles as f64 / point.cycles as f64));
            chart.draw_series(simulated.map(|place| Cross::new(place, 3, BLACK)))?;
        }
        let pixels = Vec::from_iter(places.iter().map(|place| chart.backend_coord(place)));
        let label = |(point, &at): (&FrontPoint, _)| {
            Some(Labelled { at, radius: 6, text: names.on_chart(point.index)? })
        };
        let labels = Vec::from_iter(front.iter().zip(&pixels).filter_map(label));
        let line = pixels.windows(2).flat_map(|ends| Patch::along(ends[0], ends[1])).collect();
        draw_labels(canvas, &labels, Patch::spanning(chart.plotting_area().get_pixel_range()), line)
    })
}
