//! Rounds one group of a tile with error feedback, under each of many scales, and keeps each row's best.
//!
//! Feedback moves every weight, so no scale can be judged without carrying the rounding out.

use millstream_isa::format::TILE_ROWS;
use millstream_isa::{Format, GROUP};

use crate::fit::{Grid, peak};
use crate::linalg::View;

/// Scales tried for each sign. Twice as many lower the error by only another hundredth.
const TRIALS: usize = 16;

/// One column of a tile.
pub(crate) type Lanes = [f32; TILE_ROWS];

/// Up to a group of columns, which are rounded from the last to the first.
pub(crate) struct Group<'a> {
    pub(crate) originals: &'a [Lanes],
    /// With the corrections for every column that has been rounded already.
    pub(crate) targets: &'a [Lanes],
    /// The share of the error of each column that goes to each earlier one.
    pub(crate) spread: View<'a>,
    pub(crate) importance: &'a [f32],
}

pub(crate) struct Rounded {
    pub(crate) scales: Lanes,
    pub(crate) losses: Lanes,
    pub(crate) codes: [[i16; TILE_ROWS]; GROUP],
    /// The original less what stands for it.
    pub(crate) errors: [Lanes; GROUP],
}

/// Scales to try, relative to the one that sends the largest weight to the least code.
fn stretches(format: Format) -> impl Iterator<Item = f32> {
    // Only `w4` has levels that differ from their mirror image in more than the last.
    let (least, most, signs): (f32, f32, &[f32]) = match format {
        Format::W4 => (0.86, 1.11, &[1.0, -1.12]),
        Format::W5 => (0.9, 1.12, &[1.0]),
        Format::W6 => (0.95, 1.12, &[1.0]),
        Format::W8 | Format::W16 | Format::C8 => (0.985, 1.12, &[1.0]),
    };
    let stretch = move |trial: usize| least + (most - least) * trial as f32 / (TRIALS - 1) as f32;
    signs.iter().flat_map(move |sign| (0..TRIALS).map(move |trial| sign * stretch(trial)))
}

impl Group<'_> {
    pub(crate) fn round(&self, format: Format) -> Rounded {
        // Each arm is compiled for its own grid, so that the rows go side by side.
        match format {
            Format::W4 => self.search(Format::W4),
            Format::W5 => self.search(Format::W5),
            Format::W6 => self.search(Format::W6),
            Format::W8 | Format::W16 | Format::C8 => self.search(Format::W8),
        }
    }

    #[inline(always)]
    fn search(&self, format: Format) -> Rounded {
        let grid = Grid::new(format);
        let peaks: Lanes = std::array::from_fn(|row| peak(self.targets.iter().map(|column| &column[row])));
        let (mut best, mut least) = ([0.0; TILE_ROWS], [f32::INFINITY; TILE_ROWS]);
        for stretch in stretches(format) {
            let scales = peaks.map(|peak| grid.stretched_scale(peak, stretch));
            let losses = self.with_scales::<false>(grid, scales).losses;
            for row in (0..TILE_ROWS).filter(|&row| scales[row] != 0.0) {
                if losses[row] < least[row] {
                    (best[row], least[row]) = (scales[row], losses[row]);
                }
            }
        }
        self.with_scales::<true>(grid, best)
    }

    #[inline(always)]
    fn with_scales<const CODES: bool>(&self, grid: Grid, scales: Lanes) -> Rounded {
        let inverses = scales.map(|scale| if scale == 0.0 { 0.0 } else { 1.0 / scale });
        let (mut losses, mut codes, mut errors) =
            ([0.0; TILE_ROWS], [[0; TILE_ROWS]; GROUP], [[0.0; TILE_ROWS]; GROUP]);
        let count = self.targets.len();
        for k in (0..count).rev() {
            let mut targets = self.targets[k];
            for (later, errors) in (k + 1..count).zip(&errors[k + 1..]) {
                let share = self.spread[(later, k)];
                targets.iter_mut().zip(errors).for_each(|(target, error)| *target += share * error);
            }
            let (originals, importance) = (self.originals[k], self.importance[k]);
            for row in 0..TILE_ROWS {
                let (code, level) = grid.nearest(targets[row] * inverses[row]);
                errors[k][row] = originals[row] - level * scales[row];
                losses[row] += (targets[row] - level * scales[row]).powi(2) * importance;
                if CODES {
                    codes[k][row] = code;
                }
            }
        }
        Rounded { scales, losses, codes, errors }
    }
}
