//! The cycle simulator over the calls of some work.

use std::io::Write;

use millstream_cost_model::{AddressedMemory, DramModel, Event, Run, Simulator, Timing, simulate};
use millstream_image::Origin;
use millstream_io::{Progress, check_cancelled};

use crate::accounts::Accounts;
use crate::routes::{CallRouter, UsedExperts};
use crate::trace::Trace;
use crate::{Engine, Profile, ProfileError, Workload};

/// Progress is counted in so many steps.
const PROGRESS_STEPS: u64 = 10_000;

/// For [`Profiler::progress`]: shows the observer the share of a task that is done.
pub fn show_progress(task: &str) -> impl FnMut(f64) + use<> {
    let mut progress = Progress::new(task, PROGRESS_STEPS);
    let mut shown = 0;
    move |share| {
        let steps = shown.max((share * PROGRESS_STEPS as f64) as u64);
        progress.advance(steps - std::mem::replace(&mut shown, steps));
    }
}

/// Is told of a call's number, an event with its cycles counted from the start of the work, and its operator.
type Watcher<'a> = &'a mut dyn FnMut(usize, Event, Option<&Origin>);

/// Simulates work. By default it has the fast model of memory, no trace and no progress.
#[derive(Default)]
pub struct Profiler<'a> {
    /// A model that knows addresses, in place of the fast model.
    pub dram: Option<DramModel>,
    /// Bounds what the simulator [remembers](Simulator::with_history_bytes), in place of its default.
    pub history_bytes: Option<usize>,
    /// Receives a timeline.
    pub trace: Option<&'a mut dyn Write>,
    /// Sees the same events.
    pub watcher: Option<Watcher<'a>>,
    /// Is told now and then what share of the work is done.
    pub progress: Option<&'a mut dyn FnMut(f64)>,
}

impl Profiler<'_> {
    /// Profiles work.
    pub fn run(self, workload: &Workload) -> Result<Profile, ProfileError> {
        let experiments = &workload.machine.experiments;
        let bus = &workload.machine.platform.bus;
        let sharing = [
            ("matrix.engines", experiments.engines > 1),
            ("sram.bytes", experiments.sram_bytes > 0),
            ("bus.cores", bus.cores > 1),
            ("bus.other_mb_per_s", bus.other_mb_per_s > 0),
        ];
        match (self.dram, sharing.into_iter().find(|(_, shares)| *shares)) {
            (None, _) => {
                // One for all calls, so that a chunk reuses what it shares with those before it.
                let mut simulator =
                    self.history_bytes.map_or_else(Simulator::default, Simulator::with_history_bytes);
                self.run_with(workload, |run| Ok(simulator.run(run)?))
            }
            (Some(_), Some((key, _))) => Err(ProfileError::SharedMemory(key)),
            (Some(model), None) => self.run_with(workload, |run| {
                let mut memory = AddressedMemory::new(run.machine, model)?;
                Ok(simulate(run, &mut memory)?)
            }),
        }
    }

    fn run_with(
        mut self,
        workload: &Workload,
        mut simulate: impl FnMut(Run) -> Result<Timing, ProfileError>,
    ) -> Result<Profile, ProfileError> {
        let Workload { machine, submissions, .. } = workload;
        let mut trace = self.trace.take().map(|out| Trace::new(out, machine.platform.clock_mhz));
        let mut accounts = Accounts::default();
        let mut used = UsedExperts::new();
        for (number, next) in submissions.iter().enumerate() {
            check_cancelled()?;
            let offset = accounts.total.cycles;
            let is_watched = trace.is_some() || self.watcher.is_some();
            let record = &mut |event: Event| {
                let event = Event { start: offset + event.start, end: offset + event.end, ..event };
                let origin = next.origin(event.index);
                trace.iter_mut().for_each(|trace| trace.add(event, &next.program[event.index], origin));
                self.watcher.iter_mut().for_each(|watcher| watcher(number, event, origin));
            };
            let progress = &mut |index: usize| {
                let done =
                    (number as f64 + index as f64 / next.program.len() as f64) / submissions.len() as f64;
                self.progress.iter_mut().for_each(|progress| progress(done));
            };
            let run = Run {
                machine,
                program: next.program,
                entry: next.entry,
                dram: workload.dram,
                arguments: next.arguments,
                router: &mut CallRouter::new(next, workload, &mut used),
                trace: is_watched.then_some(record),
                progress,
            };
            accounts.add(next, &simulate(run)?, 1)?;
            trace.as_mut().map(Trace::check).transpose()?;
            progress(next.program.len());
        }
        trace.map(Trace::finish).transpose()?;
        let needs = accounts.needs(workload, &used)?;
        Ok(accounts.close(Engine::Cycle, workload, &needs)?)
    }
}
