//! Checks that a measurement means something. A sick run gives no verdict.

use crate::measures::mean;
use crate::{Error, Position, Result};

/// The fewest positions on which a contract can be judged.
pub const LEAST_POSITIONS: usize = 4096;
/// The least that a model's mean entropy must be below that of a flat distribution, as a share of it.
const LEAST_SHARPNESS: f64 = 0.05;

fn check(healthy: bool, sickness: impl Into<String>) -> Result {
    if healthy { Ok(()) } else { Err(Error::Untrusted(sickness.into())) }
}

/// Logits are filled with NaN before each call.
pub(crate) fn device_ran(rows: &[f32]) -> Result {
    let finite = rows.iter().fold(true, |finite, value| finite & value.is_finite());
    check(finite, "the device did not run, or gave logits that are not finite")
}

pub(crate) fn baseline_repeats(first: &[f32], second: &[f32]) -> Result {
    let same = first.iter().map(|value| value.to_bits()).eq(second.iter().map(|value| value.to_bits()));
    check(same, "two runs of the baseline are not bit-equal")
}

pub(crate) fn enough_to_judge(positions: usize) -> Result {
    let sickness =
        format!("a verdict needs at least {LEAST_POSITIONS} positions, not {positions}; raise --positions");
    check(positions >= LEAST_POSITIONS, sickness)
}

pub(crate) fn not_flat(positions: &[Position]) -> Result {
    ["baseline", "candidate"].into_iter().enumerate().try_for_each(|(side, name)| {
        let sharpness = mean(positions.iter().map(|position| position.sharpness[side]));
        check(
            sharpness >= LEAST_SHARPNESS,
            format!("the {name}'s distributions are flat, as an untrained model's are"),
        )
    })
}

pub(crate) fn candidate_differs(positions: &[Position]) -> Result {
    let differs = positions.iter().any(|position| !position.same_bits);
    check(differs, "the candidate gives the very bits of the baseline; give it a lower precision than w16")
}

/// One scope may be dead in a model, but not all.
pub(crate) fn probes_differ(any_differs: bool) -> Result {
    check(any_differs, "no probe changes the model's distributions")
}
