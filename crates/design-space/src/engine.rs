//! The choice between the two engines.

use millstream_cost_model::TimingError;
use serde::Serialize;

use crate::workload::Subject;
use crate::{Estimator, Profile, ProfileError, Profiler, Work, Workload};

/// The simulator takes a few seconds for so many.
const SHORT_CYCLES: u64 = 50_000_000;

/// What counts the cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// Steps every unit once a cycle.
    Cycle,
    /// Works from closed forms.
    Analytic,
}

impl Engine {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Cycle, Self::Analytic];

    /// The word that chooses it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cycle => "cycle",
            Self::Analytic => "analytic",
        }
    }

    /// What its figures are.
    pub(crate) const fn kind(self) -> &'static str {
        match self {
            Self::Cycle => "simulated",
            Self::Analytic => "estimated",
        }
    }
}

impl Workload<'_> {
    /// Times it on an engine. The `profiler` serves the simulator, which also takes over from the analytic engine where
    /// that is out of range, if the work is short enough.
    pub fn time(&self, engine: Engine, profiler: Profiler) -> Result<Profile, ProfileError> {
        if engine == Engine::Cycle {
            return profiler.run(self);
        }
        let estimate = self.estimate()?;
        match estimate.out_of_range {
            None => Ok(estimate),
            out_of_range => Ok(Profile { out_of_range, ..self.simulate_if_short(estimate, profiler)? }),
        }
    }

    /// For a figure that is given in passing: simulates it if that takes no more than a few seconds, and else estimates.
    pub fn time_promptly(&self, history_bytes: Option<usize>) -> Result<Profile, ProfileError> {
        self.simulate_if_short(self.estimate()?, Profiler { history_bytes, ..Profiler::default() })
    }

    /// Whether it is a decode step that would keep the simulator for long, and that the analytic engine holds for.
    pub fn is_step_best_estimated(&self) -> Result<bool, ProfileError> {
        if !matches!(self.subject, Subject::Model(_, Work::Decode(_))) {
            return Ok(false);
        }
        let estimate = self.estimate()?;
        Ok(estimate.cycles > SHORT_CYCLES && estimate.out_of_range.is_none())
    }

    fn simulate_if_short(&self, estimate: Profile, profiler: Profiler) -> Result<Profile, ProfileError> {
        if estimate.cycles > SHORT_CYCLES {
            return Ok(estimate);
        }
        match profiler.run(self) {
            // The simulator gives up on a memory so slow that it seems to hang.
            Err(ProfileError::Timing(TimingError::Stuck(_))) => Ok(estimate),
            simulated => simulated,
        }
    }

    /// On the cycle simulator, with the fast model of memory.
    pub fn simulate(&self) -> Result<Profile, ProfileError> {
        Profiler::default().run(self)
    }

    /// By the closed forms alone, whether or not they hold here.
    pub fn estimate(&self) -> Result<Profile, ProfileError> {
        Estimator::new(self)?.profile(self.machine)
    }
}
