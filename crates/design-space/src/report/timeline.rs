//! The units over time: all the work, and one layer of it close up.

use millstream_cost_model::{Component, Event};
use millstream_image::Origin;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::plot::{Canvas, Drawn, Svg, WHOLE_WIDTH, anchored, draw, frame, mesh};
use super::step::Colours;
use crate::Profile;

const COLUMNS: u64 = 520;
const MOST_CLOSE_EVENTS: usize = 1 << 18;
const PANEL_HEIGHT: u32 = 170;
/// Columns are drawn to so many heights, so that like neighbours become one shape.
const HEIGHTS: f64 = 8.0;
const TRACKS: usize = Component::Sequencer.number();

/// For each track and column of time, the cycles that each operator has there.
struct Columns {
    start: u64,
    width: u64,
    tracks: [Vec<Vec<u64>>; TRACKS],
    /// Loads overlap, and must not count twice.
    ends: [u64; TRACKS],
}

pub(super) struct Timeline {
    /// In the order of their numbers.
    operators: Vec<String>,
    whole: Columns,
    layer: Option<usize>,
    /// That layer's events in the first call, with their operators.
    close: Vec<(Event, usize)>,
}

impl Columns {
    fn new(start: u64, cycles: u64) -> Self {
        Self {
            start,
            width: cycles.div_ceil(COLUMNS).max(1),
            tracks: Default::default(),
            ends: [start; TRACKS],
        }
    }

    fn add(&mut self, event: Event, operator: usize) {
        let track = event.component.number();
        let end = event.end - self.start;
        let mut now = event.start.max(self.ends[track]) - self.start;
        self.ends[track] = self.ends[track].max(event.end);
        while now < end {
            let column = (now / self.width) as usize;
            let track = &mut self.tracks[track];
            track.resize(track.len().max(column + 1), Default::default());
            let until = end.min((column as u64 + 1) * self.width);
            let cycles = &mut track[column];
            cycles.resize(cycles.len().max(operator + 1), 0);
            cycles[operator] += until - std::mem::replace(&mut now, until);
        }
    }

    fn draw(&self, canvas: &Canvas, what: &str, colours: &[RGBColor]) -> Drawn {
        let width = self.width as f64;
        let columns = self.tracks.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let mut chart = frame(canvas)
            .y_label_area_size(0)
            .margin_left(62)
            .build_cartesian_2d(0.0..columns as f64 * width, -(TRACKS as f64)..0.0)?;
        mesh!(chart, format!("cycles of {what}"), "").disable_y_mesh().draw()?;
        for (component, track) in Component::ALL.iter().zip(&self.tracks) {
            let floor = -1.0 - component.number() as f64;
            let look = |cycles: &Vec<u64>| {
                let height = (cycles.iter().sum::<u64>() as f64 / width * HEIGHTS).ceil() / HEIGHTS;
                (
                    cycles
                        .iter()
                        .zip(colours)
                        .max_by_key(|(cycles, _)| **cycles)
                        .map_or(WHITE, |(_, colour)| *colour),
                    height,
                )
            };
            let looks = Vec::from_iter(track.iter().map(look));
            let mut left = 0.0;
            for run in looks.chunk_by(|a, b| a == b) {
                let (colour, height) = run[0];
                let right = left + run.len() as f64 * width;
                let shape = Rectangle::new([(left, floor + 0.85 * height), (right, floor)], colour.filled());
                chart.draw_series((height > 0.0).then_some(shape))?;
                left = right;
            }
            let (x, y) = chart.backend_coord(&(0.0, floor + 0.42));
            let (_, top) = canvas.get_base_pixel();
            canvas.draw_text(component.name(), &anchored(HPos::Right), (x - 8, y - top))?;
        }
        Ok(())
    }
}

impl Timeline {
    /// The estimate sets the scale, and picks the layer: the costliest of those in the middle half.
    pub(super) fn new(estimate: &Profile) -> Self {
        let layers: Vec<_> = estimate.layers.iter().filter(|layer| layer.layer.is_some()).collect();
        let middle = layers[layers.len() / 4..layers.len() - layers.len() / 4].iter();
        Self {
            operators: Vec::new(),
            whole: Columns::new(0, estimate.cycles),
            layer: middle.max_by_key(|layer| layer.total.cycles).and_then(|layer| layer.layer),
            close: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, call: usize, event: Event, origin: Option<&Origin>) {
        let (label, layer) = origin.map_or(("", None), |origin| (&origin.label, origin.layer));
        let operator = self.operators.iter().position(|known| known == label).unwrap_or_else(|| {
            self.operators.push(label.to_owned());
            self.operators.len() - 1
        });
        self.whole.add(event, operator);
        if layer == self.layer && call == 0 && self.close.len() < MOST_CLOSE_EVENTS {
            self.close.push((event, operator));
        }
    }

    pub(super) fn draw(&self, colours: &Colours) -> Svg {
        let colours: Vec<RGBColor> = self.operators.iter().map(|name| colours.get(name)).collect();
        let start = self.close.iter().map(|(event, _)| event.start).min().unwrap_or(0);
        let mut close =
            Columns::new(start, self.close.iter().map(|(event, _)| event.end - start).max().unwrap_or(0));
        self.close.iter().for_each(|&(event, operator)| close.add(event, operator));
        draw((WHOLE_WIDTH, 2 * PANEL_HEIGHT), |canvas| {
            let (upper, lower) = canvas.split_vertically(PANEL_HEIGHT);
            self.whole.draw(&upper, "all the work", &colours)?;
            close.draw(&lower, &format!("layer {} alone", self.layer.unwrap_or(0)), &colours)
        })
    }
}
