//! What the host's submissions and tasks cost, in cycles of the core.

use millstream_isa::Machine;
use millstream_isa::machine::Platform;

#[derive(Clone, Copy)]
pub(crate) struct Host {
    /// Before a program starts.
    pub(crate) submission: u64,
    /// With its share of the submissions that later chains take.
    pub(crate) task: f64,
    /// The first task goes with the program's own submission.
    started: bool,
}

impl Host {
    pub(crate) fn of(machine: &Machine) -> Self {
        let Platform { clock_mhz, memory, bus, host } = &machine.platform;
        let load = bus.other_mb_per_s as f64 / memory.read_mb_per_s as f64;
        let per_ns = *clock_mhz as f64 / 1e3 * (1.0 + load * host.contention_percent as f64 / 100.0);
        let submission = host.submission_ns as f64 * per_ns;
        let task = host.task_ns as f64 * per_ns;
        let resubmitted = if host.chain_tasks == 0 { 0.0 } else { 1.0 / host.chain_tasks as f64 };
        Self {
            submission: submission.round() as u64,
            task: task + resubmitted * (submission - task),
            started: false,
        }
    }

    /// The cycles before a product of so many tasks, which begin once the matrix unit is idle. `None` if it need not wait.
    pub(crate) fn tasks(&mut self, tasks: u64) -> Option<u64> {
        let paid = tasks - u64::from(tasks > 0 && !std::mem::replace(&mut self.started, true));
        (paid > 0 && self.task > 0.0).then(|| (paid as f64 * self.task).round() as u64)
    }
}

/// Whether tasks cost the host anything, so that each product waits for the one before it.
pub fn host_steps_in(machine: &Machine) -> bool {
    Host::of(machine).task > 0.0
}
