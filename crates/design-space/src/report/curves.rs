//! The charts of many runs: a sweep's front and heat map, and a search's depth curves.

use std::collections::BTreeMap;

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::plot::{COLOURS, GREY, HALF, Svg, WHOLE_WIDTH, anchored, around, draw, frame, mesh, short};
use crate::Axis;
use crate::sweep::{Findings, Phase, Scenario};

const WIDTH_KEYS: [&str; 4] =
    ["vector.lanes", "matrix.weights_per_cycle", "matrix.rows_per_cycle", "matrix.engines"];
const BANDWIDTH_KEYS: [&str; 4] =
    ["memory.read_mb_per_s", "memory.read_bytes_per_cycle", "memory.link_mb_per_s", "memory.links"];
/// Beyond these a chart shows a sample of the points, and a heat map no numbers.
const MOST_DOTS: usize = 2000;
const MOST_LABELLED: (usize, usize) = (10, 14);
const LEGEND_WIDTH: u32 = 160;

/// What lowering one family costs, layer by layer.
pub struct DepthCurve {
    /// Its name in a precision map.
    pub family: String,
    /// The mean KL in each layer. A family outside the layers has one point, with no layer.
    pub points: Vec<(Option<usize>, f64)>,
}

pub(super) fn front(scenario: &Scenario, phase: Phase) -> Svg {
    let front = &scenario.ranking(phase).front;
    let colour = COLOURS[phase as usize];
    let all =
        || scenario.points.iter().map(|candidate| (candidate.area, 1e3 * candidate.seconds[phase as usize]));
    let (xs, ys) = (around(all().map(|(x, _)| x), 1.2), around(all().map(|(_, y)| y), 1.2));
    draw(HALF, |canvas| {
        // Less than a decade of a logarithmic axis would have no ticks.
        let ticks = |range: &std::ops::Range<f64>| {
            let at = |tick: u8| range.start * (range.end / range.start).powf((f64::from(tick) + 0.5) / 6.0);
            let rounded = |value: f64| format!("{value:.1e}").parse().unwrap_or(value);
            range.clone().log_scale().with_key_points((0..6).map(at).map(rounded).collect())
        };
        let mut chart = frame(canvas).build_cartesian_2d(ticks(&xs), ticks(&ys))?;
        mesh!(chart, "area, in KV260s", "milliseconds").draw()?;
        let sample = all().step_by(scenario.points.len().div_ceil(MOST_DOTS));
        chart.draw_series(sample.map(|point| Circle::new(point, 2, GREY.filled())))?;
        let places = || front.iter().map(|point| (point.kv260s, 1e3 * point.seconds));
        chart.draw_series(LineSeries::new(places(), colour.stroke_width(2)))?;
        for (point, place) in front.iter().zip(places()) {
            let inside = if point.beyond_fit { WHITE } else { colour };
            chart.draw_series([
                Circle::new(place, 5, colour.filled()),
                Circle::new(place, 3, inside.filled()),
            ])?;
            let simulated =
                point.simulated_cycles.map(|cycles| (place.0, place.1 * cycles as f64 / point.cycles as f64));
            chart.draw_series(simulated.map(|place| Cross::new(place, 3, BLACK)))?;
        }
        Ok(())
    })
}

/// Of width against bandwidth, or else of the first two of the machine's axes.
pub(super) fn heat_map(findings: &Findings, scenario: &Scenario, phase: Phase) -> Option<Svg> {
    let axes = &findings.sweep.axes;
    let pick = |keys: &[&str], taken: Option<usize>| {
        let free = (0..axes.len()).filter(|&axis| axes[axis].is_of_machine() && Some(axis) != taken);
        free.min_by_key(|&axis| {
            keys.iter().position(|key| axes[axis].keys().any(|own| own == *key)).unwrap_or(keys.len())
        })
    };
    let has = |axis: &Axis| axis.keys().any(|key| BANDWIDTH_KEYS.contains(&key));
    let across = pick(&WIDTH_KEYS, axes.iter().position(has))?;
    let up = pick(&BANDWIDTH_KEYS, Some(across))?;
    let mut cells = BTreeMap::<(usize, usize), f64>::new();
    for candidate in &scenario.points {
        let tokens = if phase == Phase::Decode { 1 } else { candidate.point.prefill_tokens? };
        let cell = cells.entry((candidate.steps[across], candidate.steps[up])).or_default();
        *cell = cell.max(tokens as f64 / candidate.seconds[phase as usize]);
    }
    let range = around(cells.values().copied(), 1.02);
    let size = (axes[across].0.len(), axes[up].0.len());
    Some(draw(HALF, |canvas| {
        let mut chart =
            frame(canvas).y_label_area_size(92).build_cartesian_2d(0.0..size.0 as f64, 0.0..size.1 as f64)?;
        let first_key = |axis: usize| axes[axis].keys().next().unwrap_or_default();
        mesh!(chart, first_key(across), first_key(up)).disable_mesh().x_labels(0).y_labels(0).draw()?;
        for (&(x, y), &rate) in &cells {
            let heat = (rate / range.start).ln() / (range.end / range.start).ln();
            let (x, y) = (x as f64, y as f64);
            let shade = COLOURS[phase as usize].mix(0.08 + 0.72 * heat);
            chart.draw_series([Rectangle::new(
                [(x + 0.01, y + 0.98), (x + 0.99, y + 0.02)],
                shade.filled(),
            )])?;
            if size.0 <= MOST_LABELLED.0 && size.1 <= MOST_LABELLED.1 {
                canvas.draw_text(
                    &short(rate),
                    &anchored(HPos::Center),
                    chart.backend_coord(&(x + 0.5, y + 0.5)),
                )?;
            }
        }
        let label = |axis: usize, step: usize| crate::setting::plain(&axes[axis].0[step][0].value());
        for step in (0..size.0).step_by(size.0.div_ceil(MOST_LABELLED.0)) {
            let (x, y) = chart.backend_coord(&(step as f64 + 0.5, 0.0));
            canvas.draw_text(&label(across, step), &anchored(HPos::Center), (x, y + 12))?;
        }
        for step in (0..size.1).step_by(size.1.div_ceil(MOST_LABELLED.1)) {
            let (x, y) = chart.backend_coord(&(0.0, step as f64 + 0.5));
            canvas.draw_text(&label(up, step), &anchored(HPos::Right), (x - 6, y))?;
        }
        Ok(())
    }))
}

/// A family outside the layers is a level line.
pub(super) fn depth(curves: &[DepthCurve]) -> Svg {
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let last = points().filter_map(|(layer, _)| *layer).max().unwrap_or(0).max(1);
    let ys = around(points().map(|(_, kl)| *kl).filter(|kl| *kl > 0.0), 3.2);
    draw((WHOLE_WIDTH, HALF.1), |canvas| {
        let mut chart = frame(canvas)
            .y_label_area_size(84)
            .margin_right(LEGEND_WIDTH)
            .build_cartesian_2d(0.0..last as f64, ys.clone().log_scale())?;
        mesh!(chart, "layer", "mean KL").x_labels(last.min(16) + 1).draw()?;
        for ((curve, &colour), place) in curves.iter().zip(COLOURS.iter().cycle()).zip(0..) {
            let span = |&(layer, kl): &(Option<usize>, f64)| {
                layer
                    .map_or(vec![0, last], |layer| vec![layer])
                    .into_iter()
                    .map(move |layer| (layer as f64, kl.max(ys.start)))
            };
            let line = LineSeries::new(curve.points.iter().flat_map(span), colour.filled().stroke_width(2))
                .point_size(3);
            chart.draw_series(line)?;
            let (x, y) = ((WHOLE_WIDTH - LEGEND_WIDTH) as i32 + 20, 20 + 22 * place);
            canvas.draw(&Rectangle::new([(x, y - 2), (x + 16, y + 2)], colour.filled()))?;
            canvas.draw_text(&curve.family, &anchored(HPos::Left), (x + 24, y))?;
        }
        Ok(())
    })
}
