//! Where the analytic engine has been held to the simulator. `docs/timing.md` has the errors inside and outside.
//!
//! Its closed forms are exact for each instruction alone, and approximate how instructions get in each other's way. That
//! hardly matters while one resource sets the pace, and in long work it averages out, unless the vector unit is starved.

use millstream_cost_model::Wait;
use millstream_isa::Unit;

use crate::{Profile, Resource};

/// Estimates that are nearer than this share may be in either order. In range, nineteen in twenty are nearer to the simulator.
pub const ANALYTIC_ERROR: f64 = 0.03;
/// A resource that is at least so busy sets the pace.
const SATURATED: f64 = 0.95;
/// In shorter work the pipelines never settle, and the simulator takes no time.
const LEAST_CYCLES: u64 = 500_000;
const LONG_CYCLES: u64 = 5_000_000;
/// The share of the time for which the vector unit may wait for the scratchpad's ports.
const STARVED: f64 = 0.03;

/// Why an estimate is out of range, if it is.
pub(crate) fn why_out_of_range(estimate: &Profile) -> Option<&'static str> {
    let busy = Resource::ALL.into_iter().filter_map(|resource| estimate.busy_share(resource));
    let vector = estimate.units.iter().find(|unit| unit.name == Unit::Vector.name())?;
    let starved = vector.waits.get(Wait::ScratchpadPort.name()).copied().unwrap_or(0);
    if estimate.cycles < LEAST_CYCLES {
        Some("the work is very short")
    } else if busy.fold(0.0, f64::max) >= SATURATED {
        None
    } else if estimate.cycles < LONG_CYCLES {
        Some("the work is short and no one resource sets its pace")
    } else {
        (starved as f64 >= STARVED * estimate.cycles as f64)
            .then_some("the units contend for the scratchpad's ports")
    }
}
