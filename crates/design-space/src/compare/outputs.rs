//! Holds each arm of a comparison to a reference: its precision on another machine, a token at a time.

use millstream_compiler::Options;
use millstream_image::Recurrence;
use millstream_isa::Machine;
use millstream_isa::machine::MachineError;
use serde::Serialize;

/// It holds any model that another machine does.
const REFERENCE_PRESET: &str = "hbm";
/// The chunked form may differ by this share of the logits' range.
const CHUNKED_TOLERANCE: f32 = 0.005;

/// One arm's logits against the reference's.
#[derive(Clone, Debug, Serialize)]
pub struct OutputCheck {
    pub(super) agrees: bool,
    identical: bool,
    greatest_difference: f32,
}

impl std::fmt::Display for OutputCheck {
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

fn judge(ours: &[f32], reference: &[f32], recurrence: Recurrence) -> OutputCheck {
    let (least, most) = reference
        .iter()
        .fold((f32::MAX, f32::MIN), |(least, most), &logit| (least.min(logit), most.max(logit)));
    let differences = ours.iter().zip(reference).map(|(ours, theirs)| (ours - theirs).abs());
    let greatest_difference = differences.max_by(f32::total_cmp).unwrap_or(f32::NAN);
    let identical = least < most && greatest_difference == 0.0;
    let is_near =
        recurrence == Recurrence::Chunked && greatest_difference < CHUNKED_TOLERANCE * (most - least);
    OutputCheck { agrees: identical || is_near, identical, greatest_difference }
}

/// Checks both arms. `logits` compiles the model with some options, and runs the same few tokens each time.
pub fn check_outputs<E: From<MachineError>>(
    arms: [&Options; 2],
    logits: impl Fn(&Options) -> Result<Vec<f32>, E>,
) -> Result<[OutputCheck; 2], E> {
    let reference = |arm: &Options| {
        let machine = Machine::preset(REFERENCE_PRESET)?;
        logits(&Options { machine, chunk: Some(1), recurrence: Recurrence::Stepwise, ..arm.clone() })
    };
    let first = reference(arms[0])?;
    let second = if arms[0].precision == arms[1].precision { first.clone() } else { reference(arms[1])? };
    let check =
        |arm: &Options, reference: &[f32]| logits(arm).map(|ours| judge(&ours, reference, arm.recurrence));
    Ok([check(arms[0], &first)?, check(arms[1], &second)?])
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
