//! What to try, and on what part of the work.

use millstream_image::Recurrence;
use millstream_isa::Machine;

use super::Inquiry;
use crate::resource::scaled;
use crate::workload::Subject;
use crate::{Resource, Work, Workload};

/// A prompt that is more than twice as long has its changes tried on a part of about so many tokens.
const TRIED_TOKENS: usize = 2048;
/// Keys that are worth doubling besides those of a resource.
const OTHER_DOUBLINGS: [&[&str]; 5] = [
    &["matrix.rows_per_cycle"],
    &["matrix.accumulator_rows"],
    &["scratchpad.read_ports", "scratchpad.write_ports"],
    &["stream_buffer.bytes"],
    &["memory.burst_bytes"],
];

/// A change that is yet to be judged.
pub(super) struct Candidate {
    pub(super) settings: Vec<String>,
    pub(super) doubles: Option<Resource>,
    pub(super) machine: Machine,
    pub(super) recurrence: Option<Recurrence>,
    /// It acts only through the compiler, so the screen cannot see it on the same programs.
    pub(super) needs_compiler: bool,
}

/// Each resource's doubling, and the other changes if any are to be listed.
pub(super) fn candidates(inquiry: &Inquiry, workload: &Workload) -> Vec<Candidate> {
    let machine = workload.machine;
    let candidate = |settings: Vec<String>, doubles| {
        let machine = machine.with_settings(&settings).ok().filter(|changed| changed != machine)?;
        Some(Candidate { settings, doubles, machine, recurrence: None, needs_compiler: false })
    };
    let resources = Resource::ALL.map(|resource| candidate(resource.doubled(machine), Some(resource)));
    let mut candidates = Vec::from_iter(resources.into_iter().flatten());
    if inquiry.changes == 0 {
        return candidates;
    }
    candidates.extend(OTHER_DOUBLINGS.iter().filter_map(|keys| candidate(scaled(machine, keys, &[]), None)));
    if let (Subject::Model(manifest, Work::Prefill { .. }), Some(_)) = (workload.subject, inquiry.source) {
        let roomier = candidate(scaled(machine, &["scratchpad.bytes"], &[]), None);
        candidates.extend(roomier.map(|roomier| Candidate { needs_compiler: true, ..roomier }));
        if manifest.recurrent && manifest.recurrence == Recurrence::Stepwise {
            candidates.push(Candidate {
                settings: vec![format!("recurrence={}", Recurrence::Chunked.name())],
                doubles: None,
                machine: machine.clone(),
                recurrence: Some(Recurrence::Chunked),
                needs_compiler: true,
            });
        }
    }
    candidates
}

/// Whole chunks from the middle of a long prompt, where attention costs what it does on average.
pub(super) fn middle_of_long_prompt<'a>(workload: &Workload<'a>) -> Option<Workload<'a>> {
    let Subject::Model(manifest, work @ Work::Prefill { tokens, chunk, .. }) = workload.subject else {
        return None;
    };
    let each = work.chunk(manifest)?;
    let calls = TRIED_TOKENS.div_ceil(each);
    let first = (tokens > 2 * calls * each).then(|| (tokens / each - calls) / 2)?;
    let submissions = workload.submissions[first..first + calls].to_vec();
    let part = Work::Prefill { position: submissions[0].position, tokens: calls * each, chunk };
    Some(Workload { subject: Subject::Model(manifest, part), submissions, ..workload.clone() })
}
