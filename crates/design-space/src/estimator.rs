//! The analytic engine over the calls of some work.

use millstream_cost_model::{Execution, TimingError};
use millstream_image::ProgramInfo;
use millstream_io::check_cancelled;
use millstream_isa::Machine;
use millstream_isa::access::Limits;

use crate::accounts::Accounts;
use crate::floor::Needs;
use crate::routes::{CallRouter, UsedExperts};
use crate::{Engine, Profile, ProfileError, Programs, RecordedRoutes, Work};

/// Estimates that are nearer than this share may be in either order. Nineteen in twenty are nearer to the simulator.
pub const ANALYTIC_ERROR: f64 = 0.07;
/// A long prompt's chunks are cut into so many runs, and each is taken to cost what its middle one does.
const RUNS_OF_CHUNKS: usize = 8;

/// Some work on a compiled model, ready to be estimated on any machine that has the same programs.
pub struct Estimator<'a> {
    programs: &'a Programs,
    work: Work,
    /// Each with the number of calls that it stands for.
    executions: Vec<(&'a ProgramInfo, Execution, u64)>,
    needs: Needs<'a>,
}

/// The calls to estimate, and how many each stands for. The last has the head, and may be short.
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
        let manifest = &programs.manifest;
        let submissions = programs.submissions(work)?;
        let limits = Limits { scratchpad_bytes: manifest.machine.core.scratchpad.bytes, dram: manifest.dram };
        let mut used = UsedExperts::new();
        let mut executions = Vec::new();
        for (number, times) in samples(submissions.len()) {
            check_cancelled()?;
            let next = &submissions[number];
            let router = &mut CallRouter::new(next, seed, routes, &mut used);
            let execution = Execution::new(next.program, limits, &next.info.registers(&next.call), router);
            executions.push((next.info, execution.map_err(TimingError::from)?, times));
        }
        Ok(Self { programs, work, executions, needs: Needs::of(manifest, &submissions, &used)? })
    }

    /// The whole estimate. Closed forms can lose a little of a saturated memory's time, so it is raised to the floor if
    /// it falls below that.
    pub fn profile(&self, machine: &Machine) -> Result<Profile, ProfileError> {
        let manifest = &self.programs.manifest;
        let mut accounts = Accounts::default();
        for (info, execution, times) in &self.executions {
            check_cancelled()?;
            accounts.add(info, &execution.estimate(machine)?, *times)?;
        }
        accounts.stretch_to(self.needs.floor_cycles(machine, manifest.dram)?);
        Ok(accounts.close(Engine::Analytic, (manifest, machine), self.work, &self.needs)?)
    }

    /// Only its cycles and its floor.
    pub fn cycles(&self, machine: &Machine) -> Result<(u64, u64), ProfileError> {
        let mut cycles = 0u64;
        for (_, execution, times) in &self.executions {
            check_cancelled()?;
            cycles =
                cycles.saturating_add(execution.estimate(machine)?.total().cycles.saturating_mul(*times));
        }
        let floor = self.needs.floor_cycles(machine, self.programs.manifest.dram)?;
        Ok((TimingError::check_count("cycles", cycles)?.max(floor), floor))
    }
}

#[test]
fn samples_stand_for_every_call() {
    assert_eq!(samples(3), [(0, 1), (1, 1), (2, 1)]);
    for calls in [0, 1, 9, 10, 12_345] {
        assert_eq!(samples(calls).iter().map(|(_, times)| times).sum::<u64>(), calls as u64);
    }
}
