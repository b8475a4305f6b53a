//! Speed against position, or against a prompt's length, with the models side by side.

use indexmap::IndexMap;
use plotters::prelude::*;

use super::labels::{Labelled, Patch, draw_labels};
use super::plot::{COLOURS, HALF, Svg, WHOLE_WIDTH, draw, frame, log_axis, mesh, text_width};
use super::ticks::around;
use crate::numbers::{in_binary_unit, short};
use crate::sweep::{Findings, Phase};

/// With more machines, each curve has the best one at each place.
const MOST_MACHINES: usize = 4;
const MOST_TICKS: usize = 12;

/// A chart, with its title and caption.
pub(super) struct Curves {
    pub(super) title: String,
    pub(super) caption: &'static str,
    pub(super) svg: Svg,
}

/// For each axis that moves the position, the context or the prompt's length.
pub(super) fn against_work(findings: &Findings) -> Vec<Curves> {
    let of_axis = |(number, axis): (usize, &crate::Axis)| {
        let key = axis.keys().next().filter(|_| axis.0.len() > 1)?;
        let (phase, title, unit) = match key {
            "position" | "context" => (Phase::Decode, format!("Decode against {key}"), "tokens a second"),
            "prefill" => {
                (Phase::Prefill, "Time to the first token against the prompt's length".to_owned(), "seconds")
            }
            _ => return None,
        };
        let has_all = findings.sweep.machines() <= MOST_MACHINES;
        let caption = if has_all { "" } else { "Each point is on the machine that is fastest there." };
        Some(Curves { title, caption, svg: chart(&series(findings, number, phase, has_all), key, unit) })
    };
    findings.sweep.axes.iter().enumerate().filter_map(of_axis).collect()
}

/// Each curve's points, by its name.
fn series(
    findings: &Findings,
    along: usize,
    phase: Phase,
    has_all: bool,
) -> IndexMap<String, Vec<(f64, f64)>> {
    let axes = &findings.sweep.axes;
    let models = findings.sweep.model_names();
    let mut series = IndexMap::<String, Vec<_>>::new();
    for scenario in &findings.scenarios {
        let best = scenario.ranking(phase).best;
        for candidate in
            scenario.points.iter().filter(|candidate| has_all || Some(candidate.point.index) == best)
        {
            let others =
                (0..axes.len()).filter(|&axis| axis != along && (has_all || !axes[axis].is_of_machine()));
            let values = others.map(|axis| format!(", {}", axes[axis].brief_label(candidate.steps[axis])));
            let name = format!("{}{}", models[scenario.model], String::from_iter(values));
            let seconds = candidate.seconds[phase as usize];
            let value = if phase == Phase::Decode { seconds.recip() } else { seconds };
            // A logarithmic axis has no place for position 0.
            series.entry(name).or_default().push((axes[along].size(candidate.steps[along]).max(1.0), value));
        }
    }
    series.values_mut().for_each(|points| points.sort_by(|one, other| one.0.total_cmp(&other.0)));
    series
}

fn chart(series: &IndexMap<String, Vec<(f64, f64)>>, across: &str, up: &str) -> Svg {
    let points = || series.values().flatten();
    let (xs, ys) = (around(points().map(|(x, _)| *x), 1.3), around(points().map(|(_, y)| *y), 1.4));
    let mut ticks = Vec::from_iter(points().map(|(x, _)| *x));
    ticks.sort_by(f64::total_cmp);
    ticks.dedup();
    let ticks = ticks.iter().copied().step_by(ticks.len().div_ceil(MOST_TICKS).max(1)).collect();
    let names_width = series.keys().map(|name| text_width(name)).max().unwrap_or(0).min(400) + 30;
    draw((WHOLE_WIDTH, HALF.1 + 40), |canvas| {
        let mut chart = frame(canvas)
            .margin_right(names_width)
            .build_cartesian_2d(xs.clone().log_scale().with_key_points(ticks), log_axis!(ys))?;
        // The last position of a context of 1M is called 1M too.
        let tick =
            |&x: &f64| in_binary_unit(x as u64 + u64::from(x as u64 % 1024 == 1023), ["", "k", "M", "G"]);
        mesh!(chart, across, up).x_label_formatter(&tick).draw()?;
        let (mut names, mut values, mut taken) = (Vec::new(), Vec::new(), Vec::new());
        for ((name, points), colour) in series.iter().zip(COLOURS.iter().cycle()) {
            chart.draw_series(
                LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2)).point_size(3),
            )?;
            let pixels = Vec::from_iter(points.iter().map(|point| chart.backend_coord(point)));
            taken.extend(pixels.windows(2).flat_map(|ends| Patch::along(ends[0], ends[1])));
            names.extend(pixels.last().map(|&at| Labelled { at, radius: 9, text: name.clone() }));
            values.extend(pixels.iter().zip(points).map(|(&at, (_, y))| Labelled {
                at,
                radius: 4,
                text: short(*y),
            }));
        }
        names.extend(values.into_iter().filter(|_| series.len() <= MOST_MACHINES));
        let area =
            Patch { right: WHOLE_WIDTH as i32, ..Patch::spanning(chart.plotting_area().get_pixel_range()) };
        draw_labels(canvas, &names, area, taken)
    })
}
