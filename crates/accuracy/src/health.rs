//! Checks that a measurement means something. An invalid run gives no verdict.

use crate::Position;
use crate::measures::mean;

/// The fewest positions on which a contract can be judged.
pub const LEAST_POSITIONS: usize = 4096;
/// The least that a model's mean entropy must be below that of a flat distribution, as a share of it.
const LEAST_SHARPNESS: f64 = 0.05;

/// Why a measurement means nothing.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Invalid {
    /// After these `tokens`.
    #[error("the device did not run, or gave logits that are not finite")]
    NotFinite { tokens: Vec<u32> },
    #[error("two runs of the baseline are not bit-equal")]
    Unrepeatable,
    #[error(
        "a verdict needs at least {LEAST_POSITIONS} positions, not {positions}; raise the `positions` option"
    )]
    TooFewPositions { positions: usize },
    #[error("the {side}'s distributions are flat, as an untrained model's are")]
    Flat { side: &'static str },
    #[error(
        "the candidate gives the very bits of the baseline; give it a lower precision, or judge w16 with the `float_baseline` option"
    )]
    SameBits,
    #[error("no probe changes the model's distributions")]
    DeadProbes,
    #[error(
        "the model was calibrated on a passage of {text}, which flatters it; score a text that it has not seen"
    )]
    CalibrationText { text: String },
}

pub(crate) fn check(is_valid: bool, otherwise: Invalid) -> Result<(), Invalid> {
    if is_valid { Ok(()) } else { Err(otherwise) }
}

/// Logits are filled with NaN before each call.
pub(crate) fn device_ran(rows: &[f32], tokens: &[u32]) -> Result<(), Invalid> {
    let finite = rows.iter().fold(true, |finite, value| finite & value.is_finite());
    if finite { Ok(()) } else { Err(Invalid::NotFinite { tokens: tokens.to_vec() }) }
}

pub(crate) fn baseline_repeats(first: &[f32], second: &[f32]) -> Result<(), Invalid> {
    let same = first.iter().map(|value| value.to_bits()).eq(second.iter().map(|value| value.to_bits()));
    check(same, Invalid::Unrepeatable)
}

pub(crate) fn enough_to_judge(positions: usize) -> Result<(), Invalid> {
    check(positions >= LEAST_POSITIONS, Invalid::TooFewPositions { positions })
}

pub(crate) fn not_flat(positions: &[Position]) -> Result<(), Invalid> {
    ["baseline", "candidate"].into_iter().enumerate().try_for_each(|(index, side)| {
        let sharpness = mean(positions.iter().map(|position| position.sharpness[index]));
        check(sharpness >= LEAST_SHARPNESS, Invalid::Flat { side })
    })
}

pub(crate) fn candidate_differs(positions: &[Position]) -> Result<(), Invalid> {
    check(positions.iter().any(|position| !position.same_bits), Invalid::SameBits)
}
