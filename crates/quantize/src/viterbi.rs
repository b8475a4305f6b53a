//! Rounds a group to a trellis code by Viterbi's search. Each survivor has its own scale and its own error feedback.
//!
//! A scale's low bits are the state that its path starts in, so one search tries eight consecutive scales.

use millstream_isa::GROUP;
use millstream_isa::format::TILE_ROWS;
use millstream_isa::format::trellis::{self, MEMORY};

use crate::fit::{Grid, peaks, whole};
use crate::group::{Columns, Rounded};
use crate::lanes::{Lanes, by_row, inverses, select, vectorized};

const STATES: usize = 1 << MEMORY;
/// Runs of eight scales that are searched for each sign, without error feedback and with it.
const QUICK_RUNS: usize = 2;
const THOROUGH_RUNS: usize = 4;

/// For each row, the best path into one state.
#[derive(Clone, Copy, Default)]
struct Survivor {
    losses: Lanes,
    scales: Lanes,
    inverses: Lanes,
    paths: [u32; TILE_ROWS],
}

impl Survivor {
    /// For each row, the one of the two that loses less.
    #[inline(always)]
    fn better(self, other: Self) -> Self {
        let is_other = |row: usize| other.losses[row] < self.losses[row];
        Self {
            losses: select(is_other, other.losses, self.losses),
            scales: select(is_other, other.scales, self.scales),
            inverses: select(is_other, other.inverses, self.inverses),
            paths: select(is_other, other.paths, self.paths),
        }
    }
}

/// The survivors stay in place: bit `t mod 3` of a state's number is its path bit at the latest such place `t`.
struct Search<'a> {
    columns: &'a Columns<'a>,
    grid: &'a Grid,
    survivors: [Survivor; STATES],
    /// Each survivor's targets, with its own errors fed back.
    targets: [[Lanes; GROUP]; STATES],
}

pub(crate) fn round(columns: &Columns, grid: &Grid) -> Rounded {
    vectorized(
        #[inline(always)]
        || {
            let targets = [[[0.0; TILE_ROWS]; GROUP]; STATES];
            let best = Search { columns, grid, survivors: Default::default(), targets }.best();
            follow(columns, grid, &best)
        },
    )
}

/// Whether a group of so many columns has one at a place. Where it has none, the path bit is zero.
#[inline(always)]
fn is_used(place: usize, columns: usize) -> bool {
    trellis::place(place) < columns
}

impl Search<'_> {
    #[inline(always)]
    fn best(&mut self) -> Survivor {
        let (peaks, is_thorough) = (peaks(self.columns.targets), self.columns.has_feedback());
        let runs = if is_thorough { THOROUGH_RUNS } else { QUICK_RUNS };
        let mut best = Survivor { losses: [f32::INFINITY; TILE_ROWS], ..Survivor::default() };
        for &stretch in self.grid.stretches(is_thorough) {
            let middles = self.grid.stretched_scales(peaks, stretch);
            for run in 0..runs {
                self.search(by_row(|row| first_scale(middles[row], run, runs)));
                for survivor in self.survivors {
                    best = best.better(survivor);
                }
            }
        }
        best
    }

    #[inline(always)]
    fn search(&mut self, first_scales: Lanes) {
        let count = self.columns.targets.len();
        for state in 0..STATES {
            let scales = by_row(|row| first_scales[row] + state as f32);
            self.survivors[state] = Survivor { scales, inverses: inverses(scales), ..Survivor::default() };
            if self.columns.has_feedback() {
                self.targets[state][..count].copy_from_slice(self.columns.targets);
            }
        }
        let mut left = count;
        for place in 0..GROUP {
            left -= usize::from(is_used(place, count));
            let (oldest, column) = (1 << (place % MEMORY), is_used(place, count).then_some(left));
            for state in (0..STATES).filter(|state| state & oldest == 0) {
                self.butterfly([state, state | oldest], place, column, left);
            }
        }
    }

    /// Takes two states that differ in their oldest bit to the two that differ in their newest. `left` columns remain.
    #[inline(always)]
    fn butterfly(&mut self, states: [usize; 2], place: usize, column: Option<usize>, left: usize) {
        let before = [self.survivors[states[0]], self.survivors[states[1]]];
        let shared = ((states[0] << MEMORY | states[0]) >> (place % MEMORY)) % STATES;
        let (mut takes_second, mut errors) = ([[0; TILE_ROWS]; 2], [[0.0; TILE_ROWS]; 2]);
        let targets = column.map(|k| match self.columns.has_feedback() {
            true => [self.targets[states[0]][k], self.targets[states[1]][k]],
            false => [self.columns.targets[k]; 2],
        });
        for bit in 0..2 {
            let (mut branches, mut values) = (before, [[0.0; TILE_ROWS]; 2]);
            if let Some((k, targets)) = column.zip(targets) {
                for oldest in 0..2 {
                    let ladder = &self.grid.ladders[trellis::subset(bit << MEMORY | shared | oldest)];
                    let (Survivor { losses, scales, inverses, .. }, targets) =
                        (before[oldest], targets[oldest]);
                    let levels = ladder.nearest(by_row(|row| targets[row] * inverses[row]));
                    values[oldest] = by_row(|row| levels[row] * scales[row]);
                    let misses = by_row(|row| targets[row] - values[oldest][row]);
                    let importance = self.columns.importance[k];
                    branches[oldest].losses =
                        by_row(|row| losses[row] + misses[row] * misses[row] * importance);
                }
            } else if bit == 1 {
                branches.iter_mut().for_each(|branch| branch.losses = [f32::INFINITY; TILE_ROWS]);
            }
            let is_second = |row: usize| branches[1].losses[row] < branches[0].losses[row];
            if let Some(k) = column {
                let (originals, values) =
                    (self.columns.originals[k], select(is_second, values[1], values[0]));
                errors[bit] = by_row(|row| originals[row] - values[row]);
            }
            takes_second[bit] = by_row(|row| -i32::from(is_second(row)));
            let after = branches[0].better(branches[1]);
            self.survivors[states[bit]] =
                Survivor { paths: by_row(|row| after.paths[row] | (bit as u32) << place), ..after };
        }
        if self.columns.has_feedback() {
            let shares = column.map_or(&[0.0; GROUP][..left], |k| self.columns.shares(k));
            let (low, high) = self.targets.split_at_mut(states[1]);
            for ((first, second), &share) in low[states[0]].iter_mut().zip(&mut high[0]).zip(shares) {
                let before = [*first, *second];
                for (bit, after) in [first, second].into_iter().enumerate() {
                    let targets = select(|row| takes_second[bit][row] < 0, before[1], before[0]);
                    *after = by_row(|row| targets[row] + share * errors[bit][row]);
                }
            }
        }
    }
}

/// The least of the eight scales in one of the consecutive `runs` that lie around `middle`, on its side of zero.
#[inline(always)]
fn first_scale(middle: f32, run: usize, runs: usize) -> f32 {
    let (states, runs) = (STATES as i32, runs as i32);
    let nearest_zero = (middle.abs() as i32 - (runs - 1) * states / 2) / states;
    let number = nearest_zero.clamp(0, 128 / states - runs) + run as i32;
    (states * if middle.is_sign_negative() { -1 - number } else { number }) as f32
}

/// Rounds along the paths that were found.
#[inline(always)]
fn follow(columns: &Columns, grid: &Grid, &Survivor { scales, paths, .. }: &Survivor) -> Rounded {
    let starts = whole(scales);
    let paths = by_row(|row| u64::from(paths[row]) << MEMORY | starts[row] as u64 % STATES as u64);
    let (mut codes, mut errors) = ([[0; TILE_ROWS]; GROUP], [[0.0; TILE_ROWS]; GROUP]);
    let mut places = (0..GROUP).filter(|&place| is_used(place, columns.targets.len()));
    let losses = columns.round(
        scales,
        &mut errors,
        #[inline(always)]
        |k, x| {
            let place = places.next().expect("each column has a place");
            let windows = by_row(|row| (paths[row] >> place) as u32);
            let subsets = by_row(|row| trellis::subset(windows[row] as usize) as u32);
            let (mut levels, mut ranks) = ([0.0; TILE_ROWS], [0.0; TILE_ROWS]);
            for (subset, ladder) in (0..).zip(&grid.ladders) {
                levels = select(|row| subsets[row] == subset, ladder.nearest(x), levels);
                ranks = select(|row| subsets[row] == subset, ladder.nearest_code(x), ranks);
            }
            let ranks = whole(ranks);
            codes[k] = by_row(|row| trellis::code((windows[row] >> MEMORY & 1) as i16, ranks[row]));
            levels
        },
    );
    Rounded { scales, losses, codes, errors }
}
