//! Times a sweep's points.

use std::collections::BTreeMap;

use millstream_compiler::{Options, machine_limits};
use millstream_io::check_cancelled;
use millstream_isa::Machine;
use rayon::prelude::*;

use super::point::{Counts, Outcome, Phase, Recheck, Rejection};
use super::{Sweep, SweepError};
use crate::{Design, DesignError, Engine, Estimator, ProfileError, Profiler, Programs, RecordedRoutes, Work};

/// Is handed each point's index and outcome as it is done.
type Keep<'a> = &'a (dyn Fn(usize, Outcome) -> Result<(), SweepError> + Sync);

/// Both phases of a compiled model, ready for any machine that has the same programs.
struct Timer<'a> {
    programs: &'a Programs,
    works: [Work; 2],
    seed: u64,
    /// Without them, it simulates.
    estimators: Option<[Estimator<'a>; 2]>,
}

impl<'a> Timer<'a> {
    fn new(sweep: &Sweep, design: &Design, programs: &'a Programs) -> Result<Self, ProfileError> {
        let works = Phase::ALL.map(|phase| phase.work(design, programs));
        let estimator = |work| Estimator::new(programs, work, &RecordedRoutes::new(), sweep.seed);
        let estimators = match sweep.engine {
            Engine::Analytic => Some([estimator(works[0])?, estimator(works[1])?]),
            Engine::Cycle => None,
        };
        Ok(Self { programs, works, seed: sweep.seed, estimators })
    }

    /// A phase's cycles and its floor.
    fn cycles(&self, phase: Phase, machine: &Machine) -> Result<(u64, u64), ProfileError> {
        if let Some(estimators) = &self.estimators {
            return estimators[phase as usize].cycles(machine);
        }
        let profiler = Profiler { machine, seed: self.seed, ..Profiler::new(self.programs) };
        profiler.run(self.works[phase as usize]).map(|profile| (profile.cycles, profile.floor_cycles))
    }

    fn counts(&self, machine: &Machine) -> Result<Counts, ProfileError> {
        let (cycles, floor_cycles) = self.cycles(Phase::Decode, machine)?;
        let (prefill_cycles, _) = self.cycles(Phase::Prefill, machine)?;
        let prefill_tokens = self.works[Phase::Prefill as usize].positions();
        Ok(Counts { cycles, floor_cycles, prefill_cycles, prefill_tokens, chunk: self.programs.chunk() })
    }
}

impl Sweep {
    /// A point's design and programs.
    pub(crate) fn compile(&self, index: usize) -> Result<(Design, Programs), DesignError> {
        let design = self.design(index)?;
        let programs =
            Programs::compile(&self.model(index).graph, &design.options, Work::Prefill(0, 0).programs())?;
        Ok((design, programs))
    }

    /// Times some points on all threads. Those that differ only in keys that no program depends on are compiled once.
    pub(super) fn time(&self, indices: &[usize], keep: Keep) -> Result<(), SweepError> {
        let mut groups = BTreeMap::<String, Vec<usize>>::new();
        for &index in indices {
            check_cancelled()?;
            match self.design(index) {
                Ok(Design { options, position, prefill }) => {
                    let Options { machine, precision, context, chunk, recurrence, .. } = options;
                    let work = (self.place(index).0, position, prefill);
                    let shaping = (work, machine_limits(&machine), precision, context, chunk, recurrence);
                    groups.entry(format!("{shaping:?}")).or_default().push(index);
                }
                Err(error) => keep(index, Err(Rejection::of(error.into())?))?,
            }
        }
        // Taking groups in turn bounds how many sets of programs are in memory.
        Vec::from_iter(groups.into_values())
            .chunks(rayon::current_num_threads())
            .try_for_each(|some| some.par_iter().try_for_each(|group| self.time_group(group, keep)))
    }

    fn time_group(&self, indices: &[usize], keep: Keep) -> Result<(), SweepError> {
        check_cancelled()?;
        let reject_all = |error: DesignError| {
            let rejection = Rejection::of(error)?;
            indices.iter().try_for_each(|&index| keep(index, Err(rejection.clone())))
        };
        let (design, programs) = match self.compile(indices[0]) {
            Ok(compiled) => compiled,
            Err(error) => return reject_all(error),
        };
        let timer = match Timer::new(self, &design, &programs) {
            Ok(timer) => timer,
            Err(error) => return reject_all(error.into()),
        };
        indices.par_iter().try_for_each(|&index| {
            let machine = self.design(index).map_err(DesignError::from)?.options.machine;
            match timer.counts(&machine) {
                Ok(counts) => keep(index, Ok(counts)),
                Err(error) => keep(index, Err(Rejection::of(error.into())?)),
            }
        })
    }

    /// Runs a point on the cycle simulator.
    pub(super) fn recheck(&self, index: usize, phase: Phase) -> Result<Recheck, DesignError> {
        let (design, programs) = self.compile(index)?;
        let profile =
            Profiler { seed: self.seed, ..Profiler::new(&programs) }.run(phase.work(&design, &programs))?;
        Ok(Recheck { index, phase, simulated_cycles: profile.cycles })
    }
}
