//! Chooses the exponents of `mxfp4`: one for a row, and above it a shift for each group.
//!
//! A sum has 48 bits and an activation's magnitude is at most 2¹⁵. So a row is safe if the magnitudes of its shifted levels
//! add up to less than 2³². That, and not a fixed span of exponents, is what a row is held to.

use millstream_isa::GROUP;
use millstream_isa::arith::EXPONENT_MASK;
use millstream_isa::format::{MAX_SHIFT, MXFP4_LEVELS};

use crate::fit::peak;

const GREATEST_LEVEL: f32 = 12.0;
const GREATEST_SCALE: f32 = (1 << MAX_SHIFT) as f32;
const SAFE_MAGNITUDES: f64 = (1u64 << 32) as f64;

/// The least normal power of two under which the levels reach `peak`. A group that is exact under any is exact under this
/// one, since twice a level is again a level.
#[inline(always)]
fn covering_power(peak: f32) -> f32 {
    let least = (peak.abs() / GREATEST_LEVEL).max(f32::MIN_POSITIVE);
    f32::from_bits((least.to_bits() + (f32::MIN_POSITIVE.to_bits() - 1)) & EXPONENT_MASK)
}

/// The greatest scale that a group may take, for its peak in units of the row's scale. [`row_scale`] counts on it.
#[inline(always)]
pub(crate) fn group_scale(peak: f32) -> f32 {
    covering_power(peak).clamp(1.0, GREATEST_SCALE)
}

/// The least power of two that any group needs, raised until the row is safe.
pub(crate) fn row_scale(row: &[f32]) -> f32 {
    let groups = row.chunks(GROUP).map(|group| (group, peak(group))).filter(|&(_, peak)| peak != 0.0);
    let groups = Vec::from_iter(groups.map(|(group, peak)| (group, covering_power(peak))));
    let powers = || groups.iter().map(|&(_, power)| power);
    let Some(least) = powers().reduce(f32::min) else { return 0.0 };
    let magnitudes: f64 = row.iter().map(|x| f64::from(x.abs())).sum();

    let mut scale = least.max(powers().fold(0.0, f32::max) / GREATEST_SCALE);
    loop {
        let is_exact = groups.iter().all(|&(group, power)| are_levels(group, power.max(scale)));
        // Rounding, and above all error feedback, may give any weight the greatest level. Groups of zeros count too.
        let most = |group: &[f32]| {
            group.len() as f64 * f64::from(GREATEST_LEVEL) * f64::from(covering_power(peak(group)).max(scale))
        };
        let reach = if is_exact { magnitudes } else { row.chunks(GROUP).map(most).sum() };
        if reach < SAFE_MAGNITUDES * f64::from(scale) {
            return scale;
        }
        scale *= 2.0;
    }
}

fn are_levels(group: &[f32], power: f32) -> bool {
    group
        .iter()
        .all(|&x| MXFP4_LEVELS.iter().fold(false, |found, &level| found | (f32::from(level) * power == x)))
}
