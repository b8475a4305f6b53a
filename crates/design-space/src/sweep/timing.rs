//! Times a sweep's points.

use millstream_io::check_cancelled;
use rayon::prelude::*;

use super::point::{Counts, Outcome, Phase, Recheck, Rejection};
use super::{Sweep, SweepError};
use crate::{Design, DesignError, Engine, Profiler, Programs, Work};

/// Is handed each point's index and outcome as it is done.
type Keep<'a> = &'a (dyn Fn(usize, Outcome) -> Result<(), SweepError> + Sync);

impl Sweep {
    /// A point's design and programs.
    pub(crate) fn compile(&self, index: usize) -> Result<(Design, Programs), DesignError> {
        let design = self.design(index)?;
        let programs =
            Programs::compile(&self.model(index).graph, &design.options, Work::prefill(0).programs())?;
        Ok((design, programs))
    }

    /// Times some points on all threads. Each is compiled for its own machine, whose widths shape the schedule.
    pub(super) fn time(&self, indices: &[usize], keep: Keep) -> Result<(), SweepError> {
        indices.par_iter().try_for_each(|&index| {
            check_cancelled()?;
            match self.counts(index) {
                Ok(counts) => keep(index, Ok(counts)),
                Err(error) => keep(index, Err(Rejection::of(error)?)),
            }
        })
    }

    fn counts(&self, index: usize) -> Result<Counts, DesignError> {
        let (design, programs) = self.compile(index)?;
        let prompt = Phase::Prefill.work(&design, &programs);
        let time = |work| programs.workload(work)?.seeded(self.seed).time(self.engine, Profiler::default());
        let (decode, prefill) = (time(Phase::Decode.work(&design, &programs))?, time(prompt)?);
        let estimates = [&decode, &prefill].into_iter().filter(|profile| profile.engine == Engine::Analytic);
        Ok(Counts {
            cycles: decode.cycles,
            floor_cycles: decode.floor_cycles,
            prefill_cycles: prefill.cycles,
            prefill_tokens: prompt.positions(),
            chunk: prompt.chunk(&programs.manifest).unwrap_or(1),
            estimated: [&decode, &prefill].map(|profile| profile.engine == Engine::Analytic),
            out_of_range: estimates.filter_map(|profile| profile.out_of_range).next().map(str::to_owned),
        })
    }

    /// Runs a point on the cycle simulator.
    pub(super) fn recheck(&self, index: usize, phase: Phase) -> Result<Recheck, DesignError> {
        let (design, programs) = self.compile(index)?;
        let profile = programs.workload(phase.work(&design, &programs))?.seeded(self.seed).simulate()?;
        Ok(Recheck { index, phase, simulated_cycles: profile.cycles })
    }
}
