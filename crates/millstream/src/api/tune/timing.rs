//! How fast a tuned image decodes: by its bytes, in the simulator, and on the emulator.

use std::fmt;
use std::time::Instant;

use millstream_accuracy::Candidate;
use millstream_compiler::{CompileError, Options};
use millstream_design_space::{Engine, Inquiry, Programs, Report, Work};
use millstream_graph::Model;
use millstream_image::Image;
use millstream_io::{check_cancelled, note};
use millstream_isa::Format;
use millstream_quantize::Precision;
use serde::Serialize;

use crate::Result;
use crate::recipe::programs_of;

/// A prediction that is further above the simulation than this is worth a note.
const SHORTFALL: f64 = 1.05;
/// The two images take turns on the emulator so often, and the quickest step of each counts.
const EMULATED_ROUNDS: usize = 4;
const STEPS_IN_A_ROUND: usize = 4;

/// A decode step against one at `w8`.
#[derive(Debug, Serialize)]
pub(super) struct Speedup {
    predicted: f64,
    pub(super) simulated: f64,
    /// On the emulator, by this computer's clock.
    measured: f64,
    cycles: u64,
    w8_cycles: u64,
    position: usize,
    tokens_per_s: f64,
    clock_mhz: u64,
}

impl fmt::Display for Speedup {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { predicted, simulated, measured, position, tokens_per_s, clock_mhz, .. } = self;
        write!(
            out,
            "Decode against w8 at position {position}: {predicted:.3}× predicted from bytes, {simulated:.3}× simulated \
             ({tokens_per_s:.1} tokens/s at {clock_mhz} MHz), and {measured:.2}× measured on the emulator"
        )
    }
}

/// The simulated cycles of a decode step.
pub(super) fn cycles(model: &Model, options: &Options, position: usize) -> Result<u64> {
    let work = Work::Decode(position);
    Ok(Programs::compile(model, options, work.programs())?.workload(work)?.simulate()?.cycles)
}

/// Times the tuned image, and adds its profile to the page. `None` if the machine cannot hold the model at `w8`, to which
/// `round` rounds it.
pub(super) fn speedup(
    tuned: &Candidate,
    model: &Model,
    options: &Options,
    position: usize,
    round: impl Fn(&Options) -> Result<Image>,
    page: &mut Report,
) -> Result<Option<Speedup>> {
    let work = Work::Decode(position);
    let programs = programs_of(tuned.image(), work.programs())?;
    let inquiry = Inquiry { changes: 0, ..Inquiry::new(Engine::Cycle) };
    let ours = page.profile(&programs.workload(work)?, inquiry, &mut |_| ())?;
    let options = Options { precision: Precision::uniform(Format::W8), ..options.clone() };
    let w8 = match Programs::compile(model, &options, work.programs()) {
        Err(CompileError::Dram { .. }) => return Ok(None),
        programs => programs?.workload(work)?.simulate()?,
    };
    let predicted = w8.ledger.total() as f64 / ours.ledger.total() as f64;
    let simulated = w8.cycles as f64 / ours.cycles as f64;
    if predicted > SHORTFALL * simulated {
        note(
            "The speed-up falls short of the bytes saved, since the memory port is not all that limits this model here",
        );
    }
    let [our_seconds, w8_seconds] = emulated_seconds([tuned, &Candidate::new(round(&options)?)], position)?;
    Ok(Some(Speedup {
        predicted,
        simulated,
        measured: w8_seconds / our_seconds,
        cycles: ours.cycles,
        w8_cycles: w8.cycles,
        position,
        tokens_per_s: ours.tokens_per_s,
        clock_mhz: ours.clock_mhz,
    }))
}

/// Of a decode step of each.
fn emulated_seconds(candidates: [&Candidate; 2], position: usize) -> Result<[f64; 2]> {
    let threads = rayon::current_num_threads();
    let mut least = [f64::INFINITY; 2];
    let mut sessions = [candidates[0].start(threads)?, candidates[1].start(threads)?];
    for _ in 0..EMULATED_ROUNDS {
        for (session, least) in sessions.iter_mut().zip(&mut least) {
            for step in 0..STEPS_IN_A_ROUND {
                check_cancelled()?;
                session.skip_to(position)?;
                let started = Instant::now();
                session.feed(&[(step % session.image().vocabulary()) as u32])?;
                *least = least.min(started.elapsed().as_secs_f64());
            }
        }
    }
    Ok(least)
}
