//! The values that a format's codes can take, and the scales that are worth trying.

use std::sync::LazyLock;

use millstream_isa::Format;
use millstream_isa::format::{Coding, TILE_ROWS};

use crate::lanes::{Lanes, by_row, select};
use crate::mxfp4;

/// Adding and subtracting this rounds a small number to a whole one, ties to even, without a library call.
const ROUNDER: f32 = 12_582_912.0;
const GREATEST_GROUP_SCALE: f32 = 127.0;
/// The group scale of a ternary row in `w2`. A power of two divides the row's magnitude exactly.
const TERNARY_SCALE: f32 = 64.0;
/// Scales that a thorough search tries for each sign. Twice as many lower the error by only another hundredth.
const TRIALS: usize = 16;

static GRIDS: LazyLock<Vec<Grid>> = LazyLock::new(|| Format::ALL.iter().copied().map(Grid::build).collect());

/// A level, and the least number that rounds to it.
#[derive(Clone, Copy)]
struct Rung {
    from: f32,
    level: f32,
    code: f32,
}

/// Levels to round to, in ascending order.
pub(crate) struct Ladder(Vec<Rung>);

impl Ladder {
    /// Each level's code is its number among `levels`.
    fn new<'a>(levels: impl IntoIterator<Item = &'a i8>) -> Self {
        let mut levels = Vec::from_iter(levels.into_iter().copied().zip(0u8..));
        levels.sort_unstable();
        levels.dedup_by_key(|(level, _)| *level);
        let mut below = f32::NEG_INFINITY;
        let rung = |(level, code): (i8, u8)| {
            let from = (std::mem::replace(&mut below, level.into()) + f32::from(level)) / 2.0;
            Rung { from, level: level.into(), code: code.into() }
        };
        Self(levels.into_iter().map(rung).collect())
    }

    #[inline(always)]
    pub(crate) fn nearest(&self, x: Lanes) -> Lanes {
        climb(&self.0, x, |rung| rung.level)
    }

    /// The same, unrolled for a ladder of `N` levels.
    #[inline(always)]
    pub(crate) fn nearest_of<const N: usize>(&self, x: Lanes) -> Lanes {
        climb(&self.0[..N], x, |rung| rung.level)
    }

    #[inline(always)]
    pub(crate) fn nearest_code(&self, x: Lanes) -> Lanes {
        climb(&self.0, x, |rung| rung.code)
    }
}

#[inline(always)]
fn climb(rungs: &[Rung], x: Lanes, of: impl Fn(&Rung) -> f32) -> Lanes {
    let mut found = [of(&rungs[0]); TILE_ROWS];
    for rung in &rungs[1..] {
        found = select(|row| x[row] >= rung.from, [of(rung); TILE_ROWS], found);
    }
    found
}

/// The values that a format's codes can take.
pub(crate) struct Grid {
    format: Format,
    least: f32,
    most: f32,
    /// None for integers, one for plain levels, and one for each subset of a trellis.
    pub(crate) ladders: Vec<Ladder>,
    /// Group scales for a quick search, relative to the one that sends the largest weight to `least`. Coarse grids gain
    /// by clipping that weight; fine ones only from where the other weights happen to fall.
    quick: Vec<f32>,
    /// The same for a thorough one.
    thorough: Vec<f32>,
    /// The greatest of those that a row's scale leaves room for.
    headroom: f32,
}

impl Grid {
    pub(crate) fn new(format: Format) -> &'static Self {
        &GRIDS[format as usize]
    }

    fn build(format: Format) -> Self {
        let half_range = (1u32 << (format.code_bits() - 1)) as f32;
        let ends = format.levels().and_then(|levels| levels.iter().min().zip(levels.iter().max()));
        let (least, most) = ends.map_or((-half_range, half_range - 1.0), |(&a, &b)| (a.into(), b.into()));
        let ladders = match format.geometry().coding {
            Coding::Bytes | Coding::Planes => Vec::new(),
            Coding::Levels(levels) => vec![Ladder::new(levels)],
            Coding::Trellis(levels) => {
                (0..4).map(|subset| Ladder::new(levels[subset..].iter().step_by(4))).collect()
            }
        };
        let evenly = |least: f32, most: f32| {
            Vec::from_iter(
                (0..TRIALS).map(|trial| least + (most - least) * trial as f32 / (TRIALS - 1) as f32),
            )
        };
        // Levels that differ from their mirror image in more than the last are worth trying both ways round.
        let mirrored = |stretches: Vec<f32>, by: f32| {
            Vec::from_iter(stretches.iter().copied().chain(stretches.iter().map(|stretch| -by * stretch)))
        };
        let (quick, thorough, headroom) = match format {
            Format::W16 | Format::C8 | Format::C4 | Format::Mxfp4 => (Vec::new(), Vec::new(), 1.0),
            Format::W8 => (vec![0.995, 1.005, 1.015, 1.025], evenly(0.985, 1.12), 1.025),
            Format::W6 => (vec![0.96, 0.99, 1.02, 1.05], evenly(0.95, 1.12), 1.05),
            Format::W5 => (vec![0.89, 0.95, 1.0, 1.06], evenly(0.9, 1.12), 1.06),
            Format::W4 => (vec![0.89, 0.95, 1.0, 1.06], mirrored(evenly(0.86, 1.11), 1.12), 1.06),
            // Twice the scale sends the largest weight to −1, as a ternary group needs.
            Format::W2 => (
                [vec![2.0], mirrored(vec![0.7, 0.85, 1.0], 1.1)].concat(),
                [vec![2.0], mirrored(evenly(0.55, 1.15), 1.1)].concat(),
                1.1,
            ),
            // A trellis searches the scales around one of each sign.
            Format::T4 => (vec![1.02, -1.12], vec![1.02, -1.12], 1.12),
            Format::W3 => (vec![0.98, -1.06], vec![0.98, -1.06], 1.06),
            Format::T2 => (vec![0.88, -0.96], vec![0.88, -0.96], 0.96),
        };
        Self { format, least, most, ladders, quick, thorough, headroom }
    }

    /// The values nearest to `x`, in a format that is no trellis code.
    #[inline(always)]
    pub(crate) fn nearest(&self, x: Lanes) -> Lanes {
        let (least, most) = ([self.least; TILE_ROWS], [self.most; TILE_ROWS]);
        if let Some(ladder) = self.ladders.first() {
            return ladder.nearest(x);
        }
        let x = select(|row| x[row] > least[row], x, least);
        let x = select(|row| x[row] < most[row], x, most);
        by_row(|row| x[row] + ROUNDER - ROUNDER)
    }

    /// What is stored for each of those values.
    #[inline(always)]
    pub(crate) fn codes(&self, values: Lanes) -> [i16; TILE_ROWS] {
        whole(match self.ladders.first() {
            Some(ladder) => ladder.nearest_code(values),
            None => values,
        })
    }

    /// The row scale that leaves room for every group's widest trial; zero for a row of zeros.
    pub(crate) fn row_scale(&self, row: &[f32]) -> f32 {
        let peak = peak(row);
        let is_ternary = || row.iter().all(|x| *x == 0.0 || x.abs() == peak.abs());
        let scale = match self.format {
            Format::Mxfp4 => mxfp4::row_scale(row),
            Format::W2 if is_ternary() => peak.abs() / TERNARY_SCALE,
            Format::C4 => peak / self.least,
            format if format.has_group_scales() => {
                peak.abs() / -self.least * self.headroom / GREATEST_GROUP_SCALE
            }
            _ => peak.abs() / self.most,
        };
        if scale.is_normal() { scale } else { 0.0 }
    }

    pub(crate) fn stretches(&self, is_thorough: bool) -> &[f32] {
        if is_thorough { &self.thorough } else { &self.quick }
    }

    /// The whole group scales that are `stretch` times those that send `peaks` to the least code.
    #[inline(always)]
    pub(crate) fn stretched_scales(&self, peaks: Lanes, stretch: f32) -> Lanes {
        by_row(|row| {
            let scale = peaks[row] / self.least * stretch;
            // Rounding up keeps a small scale from clipping far more than the trial meant to.
            (scale.abs() + 0.5 + ROUNDER - ROUNDER).min(GREATEST_GROUP_SCALE).copysign(scale)
        })
    }
}

/// Whole numbers as such. A cast would check each for its range, one by one.
#[inline(always)]
pub(crate) fn whole(x: Lanes) -> [i16; TILE_ROWS] {
    by_row(|row| (x[row] + ROUNDER).to_bits() as i16)
}

/// Rotating the sign to the bottom makes the bits order by magnitude.
#[inline(always)]
fn magnitude_order(x: f32) -> u32 {
    x.to_bits().rotate_left(1)
}

/// The weight of greatest magnitude, with its sign.
#[inline(always)]
pub(crate) fn peak(weights: &[f32]) -> f32 {
    f32::from_bits(weights.iter().fold(0, |most, &x| magnitude_order(x).max(most)).rotate_right(1))
}

/// The [`peak`] of each row.
#[inline(always)]
pub(crate) fn peaks(columns: &[Lanes]) -> Lanes {
    let mut most = [0; TILE_ROWS];
    for column in columns {
        most = by_row(|row| magnitude_order(column[row]).max(most[row]));
    }
    by_row(|row| f32::from_bits(most[row].rotate_right(1)))
}
