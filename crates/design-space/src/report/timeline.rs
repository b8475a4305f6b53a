//! The resources over time: all the work, and one layer of it close up.

use indexmap::IndexSet;
use millstream_cost_model::{Component, Event, Rates};
use millstream_image::Origin;
use millstream_isa::Unit;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::colours::of_operator;
use super::plot::{Canvas, Drawn, GRID, Svg, WHOLE_WIDTH, anchored, draw, frame, mesh};
use crate::{Profile, Resource};

const COLUMNS: u64 = 520;
const MOST_CLOSE_SLICES: usize = 1 << 18;
const PANEL_HEIGHT: u32 = 190;
/// Columns are drawn to so many heights, so that like neighbours become one shape.
const HEIGHTS: f64 = 20.0;
/// The share of a track that a resource fills when it is fully busy.
const FULL: f64 = 0.86;
const TRACKS: [Resource; 3] = [Resource::Memory, Resource::Matrix, Resource::Vector];

/// An instruction's use of a resource, which is taken to be even from its start to its end.
#[derive(Clone, Copy)]
struct Slice {
    track: usize,
    start: u64,
    end: u64,
    held: f64,
    operator: usize,
}

/// For each track and column of time, the cycles for which each operator holds the resource.
struct Columns {
    start: u64,
    width: u64,
    tracks: [Vec<Vec<f64>>; TRACKS.len()],
}

pub(super) struct Timeline {
    rates: Rates,
    operators: IndexSet<String>,
    whole: Columns,
    layer: Option<usize>,
    /// The slices of the first call, from that layer's first weights on, and when its last ended.
    close: Vec<Slice>,
    close_end: u64,
}

impl Columns {
    fn new(start: u64, cycles: u64) -> Self {
        Self { start, width: cycles.div_ceil(COLUMNS).max(1), tracks: Default::default() }
    }

    /// Adds what lies before `until`.
    fn add(&mut self, slice: Slice, until: u64) {
        let density = slice.held / (slice.end - slice.start).max(1) as f64;
        let end = slice.end.min(until).saturating_sub(self.start);
        let mut now = slice.start.saturating_sub(self.start);
        while now < end {
            let column = (now / self.width) as usize;
            let track = &mut self.tracks[slice.track];
            track.resize(track.len().max(column + 1), Default::default());
            let next = end.min((column as u64 + 1) * self.width);
            let held = &mut track[column];
            held.resize(held.len().max(slice.operator + 1), 0.0);
            held[slice.operator] += density * (next - std::mem::replace(&mut now, next)) as f64;
        }
    }

    fn draw(&self, canvas: &Canvas, what: &str, colours: &[RGBColor]) -> Drawn {
        let width = self.width as f64;
        let length = self.tracks.iter().map(Vec::len).max().unwrap_or(0).max(1) as f64 * width;
        let mut chart = frame(canvas)
            .y_label_area_size(0)
            .margin_left(68)
            .build_cartesian_2d(0.0..length, -(TRACKS.len() as f64)..0.0)?;
        mesh!(chart, format!("cycles of {what}"), "").disable_mesh().draw()?;
        for ((resource, track), number) in TRACKS.iter().zip(&self.tracks).zip(0..) {
            let floor = -1.0 - f64::from(number);
            // Requests that overfill a column are served in those after it.
            let mut backlog = 0.0;
            let look = |held: &Vec<f64>| {
                backlog += held.iter().sum::<f64>() / width;
                let served = f64::min(backlog, 1.0);
                backlog -= served;
                let height = (served * HEIGHTS).round() / HEIGHTS;
                let most = held.iter().zip(colours).max_by(|one, other| one.0.total_cmp(other.0));
                (most.map_or(WHITE, |(_, colour)| *colour), height)
            };
            chart.draw_series([Rectangle::new(
                [(0.0, floor + FULL), (length, floor)],
                GRID.mix(0.6).filled(),
            )])?;
            let looks = Vec::from_iter(track.iter().map(look));
            let mut left = 0.0;
            for run in looks.chunk_by(|a, b| a == b) {
                let (colour, height) = run[0];
                let right = left + run.len() as f64 * width;
                let shape = Rectangle::new([(left, floor + FULL * height), (right, floor)], colour.filled());
                chart.draw_series((height > 0.0).then_some(shape))?;
                left = right;
            }
            let (x, y) = chart.backend_coord(&(0.0, floor + FULL / 2.0));
            let (_, top) = canvas.get_base_pixel();
            canvas.draw_text(resource.name(), &anchored(HPos::Right), (x - 8, y - top))?;
        }
        Ok(())
    }
}

impl Timeline {
    /// The estimate sets the scale, and picks the layer: the costliest of those in the middle half.
    pub(super) fn new(estimate: &Profile, rates: Rates) -> Self {
        let layers: Vec<_> = estimate.layers.iter().filter(|layer| layer.layer.is_some()).collect();
        let middle = layers[layers.len() / 4..layers.len() - layers.len() / 4].iter();
        Self {
            rates,
            operators: IndexSet::new(),
            whole: Columns::new(0, estimate.cycles),
            layer: middle.max_by_key(|layer| layer.total.cycles).and_then(|layer| layer.layer),
            close: Vec::new(),
            close_end: 0,
        }
    }

    pub(super) fn add(&mut self, call: usize, event: Event, origin: Option<&Origin>) {
        let Event { start, end, traffic, .. } = event;
        let (track, held) = match event.component {
            Component::Fetch | Component::Unit(Unit::Load | Unit::Store) => {
                (0, self.rates.cycles(traffic.dram_read_bytes, traffic.dram_write_bytes))
            }
            Component::Unit(Unit::Matrix) => (1, traffic.matrix_cycles as f64),
            Component::Unit(Unit::Vector) => (2, traffic.vector_cycles as f64),
            Component::Sequencer => return,
        };
        let (label, layer) = origin.map_or(("", None), |origin| (&origin.label, origin.layer));
        let operator = self
            .operators
            .get_index_of(label)
            .unwrap_or_else(|| self.operators.insert_full(label.to_owned()).0);
        let slice = Slice { track, start, end, held, operator };
        self.whole.add(slice, u64::MAX);
        let is_own = layer == self.layer;
        if call == 0
            && (is_own && event.component == Component::Fetch || !self.close.is_empty())
            && self.close.len() < MOST_CLOSE_SLICES
        {
            self.close.push(slice);
            self.close_end = if is_own { end } else { self.close_end };
        }
    }

    pub(super) fn draw(&self) -> Svg {
        let colours = Vec::from_iter(self.operators.iter().map(|name| of_operator(name)));
        let start = self.close.first().map_or(0, |slice| slice.start);
        let mut close = Columns::new(start, self.close_end.saturating_sub(start));
        self.close.iter().for_each(|&slice| close.add(slice, self.close_end));
        let panels = 1 + u32::from(self.layer.is_some());
        draw((WHOLE_WIDTH, panels * PANEL_HEIGHT), |canvas| {
            let (upper, lower) = canvas.split_vertically(PANEL_HEIGHT);
            self.whole.draw(&upper, "all the work", &colours)?;
            self.layer.map_or(Ok(()), |layer| close.draw(&lower, &format!("layer {layer}"), &colours))
        })
    }
}
