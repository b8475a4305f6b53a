//! Finds the codes and scales that best stand for one row of weights.
//!
//! Only basic f32 operations are used, in a fixed order, so every host packs the same bytes.

use millstream_isa::format::W4_LEVELS;
use millstream_isa::{Format, GROUP};

/// Adding and subtracting this rounds a small number to a whole one, ties to even, without a library call.
const ROUNDER: f32 = 12_582_912.0;
const GREATEST_GROUP_SCALE: f32 = 127.0;

/// The index of the nearest `w4` level for each half unit from −128 up. Midpoints fall on half units.
const NEAREST_LEVEL: [u8; 512] = {
    let (mut table, mut half_unit, mut level) = ([0; 512], 0, 0);
    while half_unit < 512 {
        if level < 15 && half_unit as i32 - 256 >= W4_LEVELS[level] as i32 + W4_LEVELS[level + 1] as i32 {
            level += 1;
        }
        table[half_unit] = level as u8;
        half_unit += 1;
    }
    table
};

/// The values that a format's codes can take.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    format: Format,
    least: f32,
    most: f32,
    /// Group scales to try, relative to the one that sends the largest weight to `least`. Coarse grids gain by
    /// clipping that weight; fine ones only from where the other weights happen to fall.
    stretches: [f32; 4],
}

impl Grid {
    pub(crate) fn new(format: Format) -> Self {
        let half_range = (1u32 << (format.code_bits() - 1)) as f32;
        let (least, most) = match format {
            Format::W4 => (W4_LEVELS[0].into(), W4_LEVELS[15].into()),
            _ => (-half_range, half_range - 1.0),
        };
        let stretches = match format {
            Format::W4 | Format::W5 => [0.89, 0.95, 1.0, 1.06],
            Format::W6 => [0.96, 0.99, 1.02, 1.05],
            Format::W8 | Format::W16 | Format::C8 => [0.995, 1.005, 1.015, 1.025],
        };
        Self { format, least, most, stretches }
    }

    /// The stored code nearest to `x`, and its value.
    #[inline(always)]
    pub(crate) fn nearest(&self, x: f32) -> (i16, f32) {
        let x = x.clamp(self.least, self.most);
        if self.format == Format::W4 {
            let index = NEAREST_LEVEL[(2.0 * x + 256.0) as usize % 512];
            (index.into(), W4_LEVELS[usize::from(index) % 16].into())
        } else {
            let value = x + ROUNDER - ROUNDER;
            (value as i16, value)
        }
    }

    /// The row scale that leaves room for every group's widest trial; zero for a row of zeros.
    pub(crate) fn row_scale(&self, row: &[f32]) -> f32 {
        let scale = match self.format.has_group_scales() {
            true => peak(row).abs() / -self.least * self.stretches[3] / GREATEST_GROUP_SCALE,
            false => peak(row).abs() / self.most,
        };
        if scale.is_normal() { scale } else { 0.0 }
    }

    /// A group's weights in units of their row's scale, padded with zeros.
    #[inline(always)]
    pub(crate) fn group(weights: &[f32], row_scale: f32) -> [f32; GROUP] {
        let mut group = [0.0; GROUP];
        group.iter_mut().zip(weights).for_each(|(scaled, weight)| *scaled = weight / row_scale);
        group
    }

    /// The whole group scale that is `stretch` times the one that sends `peak` to the least code.
    #[inline(always)]
    pub(crate) fn stretched_scale(&self, peak: f32, stretch: f32) -> f32 {
        let scale = peak / self.least * stretch;
        // Rounding up keeps a small scale from clipping far more than the trial meant to.
        (scale.abs() + 0.5 + ROUNDER - ROUNDER).min(GREATEST_GROUP_SCALE).copysign(scale)
    }

    /// The best of the trial scales for a group that is already divided by its row scale.
    #[inline]
    pub(crate) fn group_scale(&self, group: &[f32; GROUP]) -> i8 {
        let peak = peak(group);
        let mut best = (f32::INFINITY, 0.0);
        for stretch in self.stretches {
            let scale = self.stretched_scale(peak, stretch);
            let error = if scale == 0.0 { f32::INFINITY } else { self.squared_error(group, scale) };
            if error < best.0 {
                best = (error, scale);
            }
        }
        best.1 as i8
    }

    #[inline(always)]
    fn squared_error(&self, group: &[f32; GROUP], scale: f32) -> f32 {
        let (inverse, mut sums) = (1.0 / scale, [0.0; 8]);
        for eight in group.as_chunks::<8>().0 {
            for (sum, &x) in sums.iter_mut().zip(eight) {
                let error = self.nearest(x * inverse).1 * scale - x;
                *sum += error * error;
            }
        }
        sums.iter().sum()
    }
}

/// The weight of greatest magnitude, with its sign.
#[inline]
pub(crate) fn peak<'a>(weights: impl IntoIterator<Item = &'a f32>) -> f32 {
    // Rotating the sign to the bottom makes the bits order by magnitude.
    f32::from_bits(weights.into_iter().map(|x| x.to_bits().rotate_left(1)).max().unwrap_or(0).rotate_right(1))
}
