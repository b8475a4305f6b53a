//! The analytic engine over the calls of some work.

use millstream_cost_model::{Execution, Rates, TimingError};
use millstream_io::check_cancelled;
use millstream_isa::Machine;

use crate::accounts::Accounts;
use crate::range::why_out_of_range;
use crate::routes::{CallRouter, UsedExperts};
use crate::{Engine, Profile, ProfileError, Workload};

/// A long prompt's chunks are cut into so many runs, and each is taken to cost what its middle one does.
const RUNS_OF_CHUNKS: usize = 8;

/// Some work on a compiled model, ready to be estimated on any machine that has the same programs.
pub struct Estimator<'a> {
    workload: Workload<'a>,
    /// Of the calls with these numbers, each with how many calls it stands for.
    executions: Vec<(usize, Execution, u64)>,
    used: UsedExperts,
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
    /// Follows the calls' loops and routes.
    pub fn new(workload: &Workload<'a>) -> Result<Self, ProfileError> {
        let mut used = UsedExperts::new();
        let mut executions = Vec::new();
        for (number, times) in samples(workload.submissions.len()) {
            check_cancelled()?;
            let next = &workload.submissions[number];
            let router = &mut CallRouter::new(next, workload, &mut used);
            let execution = Execution::new(next.program, workload.limits(), &next.arguments, router);
            executions.push((number, execution.map_err(TimingError::from)?, times));
        }
        Ok(Self { workload: workload.clone(), executions, used })
    }

    /// The whole estimate. Closed forms can lose a little of a saturated resource's time, so it is raised to that, and to
    /// both floors, if it falls below them.
    pub fn profile(&self, machine: &Machine) -> Result<Profile, ProfileError> {
        let workload = self.workload.clone().on(machine);
        let mut accounts = Accounts::default();
        for (number, execution, times) in &self.executions {
            check_cancelled()?;
            accounts.add(&workload.submissions[*number], &execution.estimate(machine)?, *times)?;
        }
        let needs = accounts.needs(&workload, &self.used)?;
        let floor = needs.floor(machine, workload.dram)?.cycles.max(needs.compute_floor_cycles(machine));
        let (_, busiest) = accounts.busiest(&Rates::of(machine));
        accounts.stretch_to(TimingError::check_count("cycles", floor.max(busiest))?);
        let profile = accounts.close(Engine::Analytic, &workload, &needs)?;
        Ok(Profile { out_of_range: why_out_of_range(&profile), ..profile })
    }
}

#[test]
fn samples_stand_for_every_call() {
    assert_eq!(samples(3), [(0, 1), (1, 1), (2, 1)]);
    for calls in [0, 1, 9, 10, 12_345] {
        assert_eq!(samples(calls).iter().map(|(_, times)| times).sum::<u64>(), calls as u64);
    }
}
