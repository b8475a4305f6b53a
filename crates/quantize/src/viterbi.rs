//! Rounds a group to a trellis code by Viterbi's search. Each survivor has its own scale and its own error feedback.
//!
//! A scale's low bits are the state that its path starts in, so one search tries eight consecutive scales.

use millstream_isa::format::TILE_ROWS;
use millstream_isa::format::trellis::{self, MEMORY};
use millstream_isa::{Format, GROUP};

use crate::fit::{Grid, peaks, whole};
use crate::group::{Columns, Rounded};
use crate::lanes::{Lanes, by_row, inverses, select, vectorized};

const STATES: usize = 1 << MEMORY;
/// Runs of eight scales that are searched for each sign, without error feedback and with it.
const QUICK_RUNS: usize = 2;
const THOROUGH_RUNS: usize = 3;

/// For each row, the best path into one state.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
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

/// A survivor with one more column: what stands for that column, and the losses with it.
#[derive(Clone, Copy, Default)]
struct Branch {
    values: Lanes,
    losses: Lanes,
}

/// Aligned, so that no vector straddles two lines of the cache.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Targets([Lanes; GROUP]);

/// The survivors stay in place: bit `t mod 3` of a state's number is its path bit at the latest such place `t`.
/// `RANKS` is the number of levels in a subset.
struct Search<'a, const RANKS: usize> {
    columns: &'a Columns<'a>,
    grid: &'a Grid,
    survivors: [Survivor; STATES],
    /// Each survivor's targets, with its own errors fed back. Without feedback there are none.
    targets: Vec<Targets>,
}

pub(crate) fn round(columns: &Columns, format: Format) -> Rounded {
    let grid = Grid::new(format);
    let best = match format.code_bits() {
        2 => Search::<2>::run(columns, grid),
        3 => Search::<4>::run(columns, grid),
        _ => Search::<8>::run(columns, grid),
    };
    vectorized(
        #[inline(always)]
        || follow(columns, grid, &best),
    )
}

/// Whether a group of so many columns has one at a place. Where it has none, the path bit is zero.
#[inline(always)]
fn is_used(place: usize, columns: usize) -> bool {
    trellis::place(place) < columns
}

impl<'a, const RANKS: usize> Search<'a, RANKS> {
    fn run(columns: &'a Columns, grid: &'a Grid) -> Survivor {
        let targets = Vec::with_capacity(if columns.has_feedback() { STATES } else { 0 });
        let mut search = Self { columns, grid, survivors: Default::default(), targets };
        vectorized(
            #[inline(always)]
            || search.best(),
        )
    }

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
        }
        if self.columns.has_feedback() {
            let mut targets = Targets([[0.0; TILE_ROWS]; GROUP]);
            targets.0[..count].copy_from_slice(self.columns.targets);
            self.targets.clear();
            self.targets.resize(STATES, targets);
        }
        let mut left = count;
        for place in 0..GROUP {
            let oldest = 1 << (place % MEMORY);
            left -= usize::from(is_used(place, count));
            for pair in 0..STATES / 2 {
                let state = pair + (pair & !(oldest - 1));
                if is_used(place, count) {
                    self.butterfly([state, state | oldest], place, left);
                } else {
                    self.pass_over([state, state | oldest]);
                }
            }
        }
    }

    /// Takes two states that differ in their oldest bit to the two that differ in their newest, by rounding column `k`.
    #[inline(always)]
    fn butterfly(&mut self, states: [usize; 2], place: usize, k: usize) {
        // A branch that stays in its state has one subset, and a branch that crosses to the other state has another.
        let window = ((states[0] << MEMORY | states[0]) >> (place % MEMORY)) % STATES;
        let subsets = [trellis::subset(window), trellis::subset(window | 1)];
        let [first_stays, first_crosses] = self.branches(states[0], subsets, k);
        let [second_stays, second_crosses] = self.branches(states[1], subsets, k);
        let before = [self.survivors[states[0]], self.survivors[states[1]]];
        let (mut takes_second, mut errors) = ([[0; TILE_ROWS]; 2], [[0.0; TILE_ROWS]; 2]);
        let originals = self.columns.originals[k];
        for bit in 0..2 {
            let (first, second) =
                if bit == 0 { (first_stays, second_crosses) } else { (first_crosses, second_stays) };
            let after = Survivor { losses: first.losses, ..before[0] }
                .better(Survivor { losses: second.losses, ..before[1] });
            self.survivors[states[bit]] =
                Survivor { paths: by_row(|row| after.paths[row] | (bit as u32) << place), ..after };
            let is_second = |row: usize| second.losses[row] < first.losses[row];
            let values = select(is_second, second.values, first.values);
            errors[bit] = by_row(|row| originals[row] - values[row]);
            takes_second[bit] = by_row(|row| -i32::from(is_second(row)));
        }
        self.feed_back(states, self.columns.shares(k), takes_second, errors);
    }

    /// Rounds a survivor's column `k` in each of two subsets.
    #[inline(always)]
    fn branches(&self, state: usize, subsets: [usize; 2], k: usize) -> [Branch; 2] {
        let (Survivor { losses, scales, inverses, .. }, importance) =
            (self.survivors[state], self.columns.importance[k]);
        let targets = self.targets.get(state).map_or(self.columns.targets[k], |targets| targets.0[k]);
        let x = by_row(|row| targets[row] * inverses[row]);
        let mut branches = [Branch::default(); 2];
        for at in 0..2 {
            let levels = self.grid.ladders[subsets[at]].nearest_of::<RANKS>(x);
            let values = by_row(|row| levels[row] * scales[row]);
            let misses = by_row(|row| targets[row] - values[row]);
            branches[at] =
                Branch { values, losses: by_row(|row| losses[row] + misses[row] * misses[row] * importance) };
        }
        branches
    }

    /// The same at a place with no column, where only the first state can follow.
    #[inline(always)]
    fn pass_over(&mut self, states: [usize; 2]) {
        let [first, second] = [self.survivors[states[0]], self.survivors[states[1]]];
        self.survivors[states[0]] = first.better(second);
        self.survivors[states[1]].losses = [f32::INFINITY; TILE_ROWS];
        let takes_second = by_row(|row| -i32::from(second.losses[row] < first.losses[row]));
        self.feed_back(states, &[0.0; GROUP], [takes_second; 2], [[0.0; TILE_ROWS]; 2]);
    }

    /// Gives each of two states the targets of the one that it came from, moved by its own error.
    #[inline(always)]
    fn feed_back(
        &mut self,
        states: [usize; 2],
        shares: &[f32],
        takes_second: [[i32; TILE_ROWS]; 2],
        errors: [Lanes; 2],
    ) {
        let Ok([first, second]) = self.targets.get_disjoint_mut(states) else { return };
        for ((first, second), &share) in first.0.iter_mut().zip(&mut second.0).zip(shares) {
            let before = [*first, *second];
            for (bit, after) in [first, second].into_iter().enumerate() {
                let targets = select(|row| takes_second[bit][row] < 0, before[1], before[0]);
                *after = by_row(|row| targets[row] + share * errors[bit][row]);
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
    let paths = by_row(|row| (u64::from(paths[row]) << MEMORY) | (starts[row] as u64 % STATES as u64));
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
