//! The analytic engine over the calls of some work.

use millstream_cost_model::{Outline, TimingError};
use millstream_image::ProgramInfo;
use millstream_isa::Machine;
use millstream_isa::access::Limits;

use crate::books::{Books, floor_cycles};
use crate::floor::Needs;
use crate::routes::{CallRouter, UsedExperts};
use crate::{Engine, Profile, ProfileError, Programs, RecordedRoutes, Work};

/// Estimates that are nearer than this share may be in either order. Nineteen in twenty are nearer to the simulator.
pub const ANALYTIC_ERROR: f64 = 0.05;
/// A long prompt's chunks are cut into so many runs, and each is taken to cost what its middle one does.
const RUNS_OF_CHUNKS: usize = 8;

/// Some work on a compiled model, ready to be estimated on any machine that has the same programs.
pub struct Estimator<'a> {
    programs: &'a Programs,
    /// Each with the number of calls that it stands for.
    outlines: Vec<(&'a ProgramInfo, Outline, u64)>,
    needs: Needs<'a>,
}

/// The calls to outline, and how many each stands for. The last has the head, and may be short.
fn samples(calls: usize) -> Vec<(usize, u64)> {
    let earlier = calls.saturating_sub(1);
    let runs =
        (0..RUNS_OF_CHUNKS).map(|run| run * earlier / RUNS_OF_CHUNKS..(run + 1) * earlier / RUNS_OF_CHUNKS);
    let middles = runs.filter(|run| !run.is_empty()).map(|run| (run.start + run.len() / 2, run.len() as u64));
    middles.chain((calls > 0).then_some((earlier, 1))).collect()
}

impl<'a> Estimator<'a> {
    /// Tokens that `routes` lacks are routed at random, from `seed`.
    pub fn new(
        programs: &'a Programs,
        work: Work,
        routes: &RecordedRoutes,
        seed: u64,
    ) -> Result<Self, ProfileError> {
        let (submissions, mut used, manifest) =
            (programs.submissions(work)?, UsedExperts::new(), &programs.manifest);
        let limits = Limits { scratchpad_bytes: manifest.machine.core.scratchpad.bytes, dram: manifest.dram };
        let outline = |(number, times): (usize, u64)| {
            let next = &submissions[number];
            let router = &mut CallRouter::new(next, seed, routes, &mut used);
            Ok((
                next.info,
                Outline::new(next.program, limits, &next.info.registers(&next.call), router)?,
                times,
            ))
        };
        let outlines =
            samples(submissions.len()).into_iter().map(outline).collect::<Result<_, TimingError>>()?;
        Ok(Self { programs, outlines, needs: Needs::of(manifest, &submissions, &used) })
    }

    /// The whole estimate.
    pub fn profile(&self, machine: &Machine) -> Profile {
        let mut books = Books::default();
        self.outlines
            .iter()
            .for_each(|(info, outline, times)| books.add(info, &outline.estimate(machine), *times));
        books.close(Engine::Analytic, machine, self.programs.manifest.dram, &self.needs)
    }

    /// Only its cycles and its floor.
    pub fn cycles(&self, machine: &Machine) -> (u64, u64) {
        let cycles =
            self.outlines.iter().map(|(_, outline, times)| outline.estimate(machine).total().cycles * times);
        (cycles.sum(), floor_cycles(machine, self.programs.manifest.dram, &self.needs))
    }
}

#[test]
fn samples_stand_for_every_call() {
    assert_eq!(samples(3), [(0, 1), (1, 1), (2, 1)]);
    for calls in [0, 1, 9, 10, 12_345] {
        assert_eq!(samples(calls).iter().map(|(_, times)| times).sum::<u64>(), calls as u64);
    }
}
