//! Holds each arm of a comparison to a reference: its precision on another machine, a token at a time.

use std::path::Path;

use millstream_accuracy::{Subject, roomy_machine};
use millstream_compiler::Options;
use millstream_image::Recurrence;
use serde::Serialize;

use crate::source::Source;
use crate::{Error, Result};

/// Tokens in one prompt, and then one by one.
const PROMPT: usize = 40;
const STEPS: usize = 2;
/// The chunked form may differ by this share of the logits' range.
const CHUNKED_TOLERANCE: f32 = 0.005;

#[derive(Serialize)]
pub struct Verdict {
    pub agrees: bool,
    identical: bool,
    greatest_difference: f32,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.identical, self.agrees) {
            (true, _) => write!(out, "the reference's, bit for bit"),
            (false, true) => write!(
                out,
                "within {:.1e} of the reference's, as the chunked form allows",
                self.greatest_difference
            ),
            (false, false) => {
                write!(out, "flat, or up to {:.1e} from the reference's", self.greatest_difference)
            }
        }
    }
}

fn logits(folder: &Path, options: &Options, threads: usize) -> Result<Vec<f32>> {
    let mut session =
        Subject::new(crate::source::bundle(folder)?.image_in_memory(options, None)?).start(threads)?;
    let vocabulary = session.image().vocabulary();
    let ids: Vec<u32> = (1..=session.context().min(PROMPT + STEPS))
        .map(|place| (place * place * 37 % vocabulary) as u32)
        .collect();
    let ((prompt, steps), mut logits) = (ids.split_at(ids.len().saturating_sub(STEPS).max(1)), Vec::new());
    for ids in [prompt].into_iter().chain(steps.chunks(1)) {
        session.spoil_logits(1)?;
        session.feed(ids)?;
        logits.extend(session.logits(0)?);
    }
    Ok(logits)
}

fn judge(ours: &[f32], reference: &[f32], recurrence: Recurrence) -> Verdict {
    let (least, most) = reference
        .iter()
        .fold((f32::MAX, f32::MIN), |(least, most), &logit| (least.min(logit), most.max(logit)));
    let differences = ours.iter().zip(reference).map(|(ours, theirs)| (ours - theirs).abs());
    let greatest_difference = differences.max_by(f32::total_cmp).unwrap_or(f32::NAN);
    let identical = least < most && greatest_difference == 0.0;
    let is_near =
        recurrence == Recurrence::Chunked && greatest_difference < CHUNKED_TOLERANCE * (most - least);
    Verdict { agrees: identical || is_near, identical, greatest_difference }
}

/// `None` if the weights are not on this computer.
pub fn check(source: &Source, arms: [&Options; 2], threads: usize) -> Result<Option<[Verdict; 2]>> {
    let Some(folder) = source.weights_at_hand()? else { return Ok(None) };
    let reference = |arm: &Options| {
        let options = Options {
            machine: roomy_machine()?,
            chunk: Some(1),
            recurrence: Recurrence::Stepwise,
            ..arm.clone()
        };
        logits(&folder, &options, threads)
    };
    let first = reference(arms[0])?;
    let second = if arms[0].precision == arms[1].precision { first.clone() } else { reference(arms[1])? };
    let check = |arm: &Options, reference: &[f32]| {
        Ok::<_, Error>(judge(&logits(&folder, arm, threads)?, reference, arm.recurrence))
    };
    Ok(Some([check(arms[0], &first)?, check(arms[1], &second)?]))
}

#[test]
fn only_the_chunked_form_may_differ_and_nothing_may_be_flat() {
    let agrees = |ours: [f32; 2], reference: [f32; 2]| {
        Recurrence::ALL.map(|form| judge(&ours, &reference, form).agrees)
    };
    assert_eq!(agrees([0.0, 10.0], [0.0, 10.0]), [true, true]);
    assert_eq!(agrees([0.01, 10.0], [0.0, 10.0]), [false, true]);
    for (ours, reference) in
        [([1.0, 10.0], [0.0, 10.0]), ([f32::NAN, 10.0], [0.0, 10.0]), ([0.0; 2], [0.0; 2])]
    {
        assert_eq!(agrees(ours, reference), [false, false]);
    }
}
