//! Rounds one group of a tile under each of several scales, and keeps each row's best.
//!
//! Error feedback moves every weight, so no scale can be judged without carrying the rounding out.

use millstream_isa::format::{TILE_ROWS, trellis};
use millstream_isa::{Format, GROUP};

use crate::fit::{Grid, peaks};
pub(crate) use crate::lanes::Lanes;
use crate::lanes::{by_row, inverses, select, vectorized};
use crate::linalg::View;
use crate::{mxfp4, viterbi};

/// Up to a group of columns, which are rounded from the last to the first. A format may [fix their order](fixed_place).
pub(crate) struct Group<'a> {
    pub(crate) originals: &'a [Lanes],
    /// With the corrections for every column that has been rounded already.
    pub(crate) targets: &'a [Lanes],
    /// The share of the error of each column that goes to each earlier one. Without it the rounding is plain, and quick.
    pub(crate) spread: Option<View<'a>>,
    pub(crate) importance: &'a [f32],
}

pub(crate) struct Rounded {
    pub(crate) scales: Lanes,
    pub(crate) losses: Lanes,
    pub(crate) codes: [[i16; TILE_ROWS]; GROUP],
    /// The original less what stands for it.
    pub(crate) errors: [Lanes; GROUP],
}

/// What the columns of a [`Group`] must be sorted by, in a format that takes them in only one order.
pub(crate) fn fixed_place(format: Format, col: usize) -> Option<usize> {
    format.is_trellis().then(|| GROUP - 1 - trellis::place(col % GROUP))
}

/// A group as the searches take it.
pub(crate) struct Columns<'a> {
    pub(crate) originals: &'a [Lanes],
    pub(crate) targets: &'a [Lanes],
    pub(crate) importance: &'a [f32],
    spread: Option<&'a [[f32; GROUP]; GROUP]>,
}

impl Group<'_> {
    pub(crate) fn round(&self, format: Format) -> Rounded {
        let Self { originals, targets, importance, .. } = *self;
        let spread = self.spread.map(|spread| {
            let mut shares = [[0.0; GROUP]; GROUP];
            for (later, shares) in shares[..targets.len()].iter_mut().enumerate() {
                shares[..later].iter_mut().enumerate().for_each(|(k, share)| *share = spread[(later, k)]);
            }
            shares
        });
        let (columns, grid) =
            (Columns { originals, targets, importance, spread: spread.as_ref() }, Grid::new(format));
        if format.is_trellis() {
            return viterbi::round(&columns, format);
        }
        vectorized(
            #[inline(always)]
            || {
                let (scales, mut codes) = (columns.best_scales(format, grid), [[0; TILE_ROWS]; GROUP]);
                let mut errors = [[0.0; TILE_ROWS]; GROUP];
                let losses = columns.round(
                    scales,
                    &mut errors,
                    #[inline(always)]
                    |k, x| {
                        let values = grid.nearest(x);
                        codes[k] = grid.codes(values);
                        values
                    },
                );
                Rounded { scales, losses, codes, errors }
            },
        )
    }
}

impl Columns<'_> {
    pub(crate) fn has_feedback(&self) -> bool {
        self.spread.is_some()
    }

    /// The share of a column's error that goes to each earlier one.
    #[inline(always)]
    pub(crate) fn shares(&self, k: usize) -> &[f32] {
        self.spread.map_or(&[], |spread| &spread[k][..k])
    }

    #[inline(always)]
    fn best_scales(&self, format: Format, grid: &Grid) -> Lanes {
        if !format.has_group_scales() {
            return [1.0; TILE_ROWS];
        }
        let peaks = peaks(if format.has_shifts() { self.originals } else { self.targets });
        let stretches = if format.has_shifts() { &[1.0, 0.5] } else { grid.stretches(self.has_feedback()) };
        let (mut best, mut least) = ([0.0; TILE_ROWS], [f32::INFINITY; TILE_ROWS]);
        let mut errors = [[0.0; TILE_ROWS]; GROUP];
        for &stretch in stretches {
            let scales = match format.has_shifts() {
                true => by_row(|row| mxfp4::group_scale(peaks[row] * stretch)),
                false => grid.stretched_scales(peaks, stretch),
            };
            let losses = self.round(
                scales,
                &mut errors,
                #[inline(always)]
                |_, x| grid.nearest(x),
            );
            let is_better = |row: usize| (scales[row] != 0.0) & (losses[row] < least[row]);
            (best, least) = (select(is_better, scales, best), select(is_better, losses, least));
        }
        best
    }

    /// Gives each row's loss under `scales`, if `nearest` gives the levels for a column that is divided by them.
    #[inline(always)]
    pub(crate) fn round(
        &self,
        scales: Lanes,
        errors: &mut [Lanes; GROUP],
        mut nearest: impl FnMut(usize, Lanes) -> Lanes,
    ) -> Lanes {
        let (inverses, mut losses) = (inverses(scales), [0.0; TILE_ROWS]);
        // Until its turn, a column's place holds its target.
        errors[..self.targets.len()].copy_from_slice(self.targets);
        for k in (0..self.targets.len()).rev() {
            let (targets, originals, importance) = (errors[k], self.originals[k], self.importance[k]);
            let levels = nearest(k, by_row(|row| targets[row] * inverses[row]));
            let error = by_row(|row| originals[row] - levels[row] * scales[row]);
            let misses = by_row(|row| targets[row] - levels[row] * scales[row]);
            losses = by_row(|row| losses[row] + misses[row] * misses[row] * importance);
            errors[k] = error;
            for (earlier, &share) in errors.iter_mut().zip(self.shares(k)) {
                let targets = *earlier;
                *earlier = by_row(|row| targets[row] + share * error[row]);
            }
        }
        losses
    }
}

#[cfg(test)]
mod tests {
    use millstream_isa::format::MXFP4_LEVELS;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Rounds random weights, which are in units of their row's scale, under a random spread.
    fn round(
        format: Format,
        count: usize,
        mut weight: impl FnMut(&mut ChaCha8Rng) -> f32,
    ) -> (Vec<Lanes>, Rounded) {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let weights = Vec::from_iter((0..count).map(|_| [(); TILE_ROWS].map(|()| weight(&mut rng))));
        let shares = Vec::from_iter((0..count * count).map(|_| rng.random_range(-0.2..0.2)));
        let spread = Some(View::of_columns(&shares, count));
        let rounded =
            Group { originals: &weights, targets: &weights, spread, importance: &[1.0; GROUP] }.round(format);
        (weights, rounded)
    }

    #[test]
    fn error_feedback_leaves_exact_weights_exact() {
        let ternary = round(Format::W2, GROUP, |rng| 64.0 * rng.random_range(-1..=1) as f32);
        let fp4 =
            round(Format::Mxfp4, GROUP, |rng| 65_536.0 * f32::from(MXFP4_LEVELS[rng.random_range(0..16)]));
        assert!([ternary, fp4].iter().all(|(_, rounded)| rounded.errors == [[0.0; TILE_ROWS]; GROUP]));
    }

    #[test]
    fn a_trellis_reports_the_errors_of_what_it_stores() {
        for (format, count) in [(Format::T4, 32), (Format::W3, 32), (Format::T2, 32), (Format::W3, 21)] {
            let (weights, rounded) = round(format, count, |rng| rng.random_range(-9000.0..9000.0));
            let (mut tile, mut order) = (vec![0; format.tile_bytes(count)], Vec::from_iter(0..count));
            order.sort_by_key(|&col| fixed_place(format, col));
            for (row, &scale) in rounded.scales.iter().enumerate() {
                format.set_group_scale(&mut tile, row, 0, scale as i32);
                (0..count).for_each(|k| format.set_code(&mut tile, row, order[k], rounded.codes[k][row]));
                for (k, &col) in order.iter().enumerate() {
                    let stored = f32::from(format.code(&tile, row, col)) * scale;
                    assert_eq!(weights[k][row] - stored, rounded.errors[k][row], "{format}");
                }
            }
        }
    }
}
