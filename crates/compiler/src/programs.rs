//! Which programs a model gets, and how many tokens each takes.

use millstream_image::{DEFAULT_CHUNK, MAX_CHUNK, MAX_TILE, ProgramKind, Slot};

use crate::CompileError;
use crate::passes::{Passes, Planned};
use crate::tiles::{Decision, Lowered, Pricer, Search, in_one_stage, in_stages, interleaved};

/// The shares of the scratchpad that searches plan for. A later one is used if the gaps between buffers overfill it.
const SHARES: [f64; 4] = [0.85, 0.7, 0.5, 0.0];
/// That for two streams together, which the scheduler must be free to put far out of step.
const STREAMS_SHARE: f64 = 0.75;
/// A program for long prompts is made if it costs at most this share of what prefill does.
const WORTHWHILE: f64 = 0.93;

/// In the order of [`ProgramKind::ALL`]. No other program depends on those that verify or take long prompts, so they are
/// planned only if they are wanted.
pub(crate) fn plan_programs(
    passes: &mut Passes,
    main: &Lowered,
    draft: Option<&Lowered>,
    wants: impl Fn(ProgramKind) -> bool,
) -> Result<Vec<Planned>, CompileError> {
    let asked = passes.options.chunk;
    if asked == Some(0) {
        return Err(CompileError::Options("the chunk is 0, but must be at least 1 token".to_owned()));
    }
    let longest = asked.unwrap_or(DEFAULT_CHUNK).min(MAX_CHUNK).min(passes.context);
    let search = Search::new(main);
    let decode = whole_calls(passes, main, &search, ProgramKind::Decode, (1, true))?;
    let mut prefill = whole_calls(
        passes,
        main,
        &search,
        ProgramKind::Prefill,
        (longest.min(MAX_TILE), asked.is_some_and(|asked| asked <= MAX_TILE)),
    )?;
    // The draft network runs on all the tokens of the call before it.
    let draft = draft.map(|draft| {
        whole_calls(passes, draft, &Search::new(draft), ProgramKind::Draft, (prefill.call, true))
    });
    let draft = draft.transpose()?;
    prefill.max_rows = draft.as_ref().map_or(prefill.call, |draft| draft.call);
    let guesses = prefill.max_rows.min(Slot::WORKING);
    let verify = wants(ProgramKind::Verify)
        .then(|| whole_calls(passes, main, &search, ProgramKind::Verify, (guesses, true)));
    let verify = verify.transpose()?;
    let prompt = (wants(ProgramKind::Prompt) && longest > prefill.max_rows).then(|| {
        if asked.is_some_and(|asked| asked > MAX_TILE) {
            let planned = in_calls_of(passes, main, &search, longest)?;
            return Ok(Some(Planned { min_rows: prefill.max_rows + 1, ..planned }));
        }
        let staged = layer_by_layer(passes, main, &search, &prefill, longest);
        Ok(staged.or_else(|| in_two_streams(passes, main, &search, &prefill, longest)))
    });
    let prompt = prompt.unwrap_or(Ok::<_, CompileError>(None))?;
    Ok([decode, prefill].into_iter().chain(verify).chain(draft).chain(prompt).collect())
}

/// A program whose tile is its whole call. It spills only if not even one token fits the scratchpad otherwise.
fn whole_calls(
    passes: &mut Passes,
    lowered: &Lowered,
    search: &Search,
    kind: ProgramKind,
    tokens: (usize, bool),
) -> Result<Planned, CompileError> {
    let program = passes.program(kind);
    first_that_fits(passes, lowered, kind, |share, pricer| {
        match in_one_stage(search, program, tokens, share, pricer) {
            Some(decision) => Ok(decision),
            None => in_stages(search, program, 1, share, pricer),
        }
    })
}

/// Runs the passes on what is decided for each share of the scratchpad in turn, until its buffers fit.
fn first_that_fits(
    passes: &mut Passes,
    lowered: &Lowered,
    kind: ProgramKind,
    decide: impl Fn(f64, &mut Pricer) -> Result<Decision, CompileError>,
) -> Result<Planned, CompileError> {
    let mut needed = 0;
    for share in SHARES {
        let decision = decide(share, &mut passes.pricer)?;
        match passes.run(lowered, &decision) {
            Ok(planned) => return Ok(planned),
            Err(bytes) => needed = bytes,
        }
    }
    let available = passes.options.machine.core.scratchpad.bytes;
    Err(CompileError::Scratchpad { operator: format!("the {} program", kind.name()), needed, available })
}

/// Layer by layer, whatever it costs.
fn in_calls_of(
    passes: &mut Passes,
    main: &Lowered,
    search: &Search,
    call: usize,
) -> Result<Planned, CompileError> {
    let program = passes.program(ProgramKind::Prompt);
    first_that_fits(passes, main, ProgramKind::Prompt, |share, pricer| {
        in_stages(search, program, call, share, pricer)
    })
}

/// The same, if it pays.
fn layer_by_layer(
    passes: &mut Passes,
    main: &Lowered,
    search: &Search,
    prefill: &Planned,
    call: usize,
) -> Option<Planned> {
    let usual = prefill.estimate.times(call as f64 / prefill.call as f64);
    // At best, all the memory's time would be saved, and all the waiting for it.
    if usual.weight() - usual.memory_weight() - usual.stalled > WORTHWHILE * usual.weight() {
        return None;
    }
    let program = passes.program(ProgramKind::Prompt);
    for share in SHARES {
        let decision: Decision = in_stages(search, program, call, share, &mut passes.pricer).ok()?;
        let own = decision.estimate;
        if own.weight() > WORTHWHILE * usual.weight() || own.cycles > usual.cycles {
            return None;
        }
        if let Ok(planned) = passes.run(main, &decision) {
            // A shorter call saves in proportion, and still pays the fixed part.
            let even = own.fixed / (usual.cycles - own.cycles + own.fixed);
            let min_rows = ((even * call as f64).ceil() as usize).clamp(prefill.max_rows + 1, call);
            return Some(Planned { min_rows, ..planned });
        }
    }
    None
}

fn in_two_streams(
    passes: &mut Passes,
    main: &Lowered,
    search: &Search,
    prefill: &Planned,
    most: usize,
) -> Option<Planned> {
    let decision =
        interleaved(search, passes.program(ProgramKind::Prompt), most, STREAMS_SHARE, &mut passes.pricer)?;
    let planned = passes.run(main, &decision).ok()?;
    let per_token = |planned: &Planned| planned.scheduled_cycles / planned.call as f64;
    // With less than half a tile in the second stream, little is left to overlap.
    let min_rows = (3 * planned.call / 4).max(prefill.max_rows + 1).min(planned.call);
    (per_token(&planned) <= WORTHWHILE * per_token(prefill)).then_some(Planned { min_rows, ..planned })
}
