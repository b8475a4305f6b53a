//! Times a sweep's points.

use millstream_io::check_cancelled;
use rayon::prelude::*;

use super::point::{Counts, Outcome, Phase, Recheck, Rejection};
use super::{Sweep, SweepError};
use crate::{Design, DesignError, Engine, Estimator, ProfileError, Profiler, Programs, RecordedRoutes, Work};

/// Is handed each point's index and outcome as it is done.
type Keep<'a> = &'a (dyn Fn(usize, Outcome) -> Result<(), SweepError> + Sync);

impl Sweep {
    /// A point's design and programs.
    pub(crate) fn compile(&self, index: usize) -> Result<(Design, Programs), DesignError> {
        let design = self.design(index)?;
        let programs =
            Programs::compile(&self.model(index).graph, &design.options, Work::Prefill(0, 0).programs())?;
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
        let (cycles, floor_cycles) = self.cycles(&programs, Phase::Decode.work(&design, &programs))?;
        let (prefill_cycles, _) = self.cycles(&programs, prompt)?;
        let chunk = prompt.chunk(&programs.manifest).unwrap_or(1);
        Ok(Counts { cycles, floor_cycles, prefill_cycles, prefill_tokens: prompt.positions(), chunk })
    }

    /// Some work's cycles and its floor.
    fn cycles(&self, programs: &Programs, work: Work) -> Result<(u64, u64), ProfileError> {
        match self.engine {
            Engine::Analytic => Estimator::new(programs, work, &RecordedRoutes::new(), self.seed)?
                .cycles(&programs.manifest.machine),
            Engine::Cycle => {
                let profile = Profiler { seed: self.seed, ..Profiler::new(programs) }.run(work)?;
                Ok((profile.cycles, profile.floor_cycles))
            }
        }
    }

    /// Runs a point on the cycle simulator.
    pub(super) fn recheck(&self, index: usize, phase: Phase) -> Result<Recheck, DesignError> {
        let (design, programs) = self.compile(index)?;
        let profile =
            Profiler { seed: self.seed, ..Profiler::new(&programs) }.run(phase.work(&design, &programs))?;
        Ok(Recheck { index, phase, simulated_cycles: profile.cycles })
    }
}
