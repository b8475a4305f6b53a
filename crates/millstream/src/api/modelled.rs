//! How fast a loaded model would decode on the machine that it is compiled for.

use std::fmt;

use millstream_design_space::{Engine, Work};
use millstream_image::Image;
use serde::Serialize;

use crate::Result;
use crate::recipe::programs_of;

/// The model is in memory beside the simulator, so that gets less than usual.
const HISTORY_BYTES: usize = 16 << 20;

/// One plain decode step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelledStep {
    /// From an idle machine to an idle machine.
    pub cycles_per_token: u64,
    /// At `clock_mhz`.
    pub tokens_per_s: f64,
    /// The machine's clock.
    pub clock_mhz: u64,
    /// Whether the figure is the cycle simulator's, and not the analytic engine's estimate.
    pub simulated: bool,
}

impl ModelledStep {
    pub(super) fn new(image: &Image, position: usize) -> Result<Self> {
        let work = Work::Decode(position);
        let programs = programs_of(image, work.programs())?;
        let profile = programs.workload(work)?.time_promptly(Some(HISTORY_BYTES))?;
        Ok(Self {
            cycles_per_token: profile.cycles,
            tokens_per_s: profile.tokens_per_s,
            clock_mhz: profile.clock_mhz,
            simulated: profile.engine == Engine::Cycle,
        })
    }
}

impl fmt::Display for ModelledStep {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let method = if self.simulated { "simulated" } else { "estimated" };
        let decimals = if self.tokens_per_s < 1.0 { 4 } else { 1 };
        write!(out, "{method} at {} MHz: {:.decimals$} tokens/s", self.clock_mhz, self.tokens_per_s)
    }
}
