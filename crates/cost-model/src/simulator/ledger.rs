//! A program's accounts and its trace. Instructions issue in order, and each component takes its own in order, so the
//! ledger can tell which one each of the hardware's marks is about.

use std::collections::VecDeque;

use millstream_io::check_cancelled;
use millstream_isa::{INSTRUCTION_BYTES, Unit};

use super::clock::{CHECK_CYCLES, Ending};
use super::{Feed, Stretch};
use crate::units::Mark;
use crate::{Activity, Component, Event, Timing, TimingError, Traffic, Wait};

/// How often the caller hears of progress.
const PROGRESS_CYCLES: u64 = 1 << 22;

pub(super) struct Ledger<'a> {
    instructions: Vec<Traffic>,
    components: [Activity; Component::ALL.len()],
    /// Of all stretches so far.
    cycles: u64,
    /// The index and the unit of each instruction in the sequencer's pipeline.
    unissued: VecDeque<(usize, Option<Unit>)>,
    /// For each unit, the cycle of issue and the index of its instructions that are not complete.
    outstanding: [VecDeque<(u64, usize)>; 4],
    last_issued: usize,
    /// The first cycle that has not been charged, and the cycles that the next instruction to issue will be.
    charged_until: u64,
    carried: u64,
    is_closed: bool,
    tracer: Option<Tracer<'a>>,
    progress: &'a mut dyn FnMut(usize),
}

impl<'a> Ledger<'a> {
    pub(super) fn new(
        program_length: usize,
        trace: Option<&'a mut dyn FnMut(Event)>,
        progress: &'a mut dyn FnMut(usize),
    ) -> Self {
        let own_bytes = Traffic { dram_read_bytes: INSTRUCTION_BYTES as u64, ..Traffic::default() };
        Self {
            instructions: vec![own_bytes; program_length],
            components: Default::default(),
            cycles: 0,
            unissued: VecDeque::new(),
            outstanding: Default::default(),
            last_issued: 0,
            charged_until: 0,
            carried: 0,
            is_closed: program_length == 0,
            tracer: trace.map(|trace| Tracer { tracks: Default::default(), trace }),
            progress,
        }
    }

    pub(super) fn cycles(&self) -> u64 {
        self.cycles
    }

    /// Whether the program has finished.
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Adds the next stretch, and retires its instructions from the feed.
    pub(super) fn add(&mut self, stretch: &Stretch, feed: &mut Feed) -> Result<(), TimingError> {
        for executed in feed.retire(stretch.instructions, stretch.started) {
            self.instructions[executed.index] += executed.traffic;
            self.unissued.push_back((executed.index, executed.decoded.unit));
            if let (Some(tracer), Some(unit)) = (&mut self.tracer, executed.decoded.unit) {
                tracer.expect(unit, (executed.index, executed.traffic));
            }
        }
        let start = self.cycles;
        for &(cycle, mark) in &stretch.marks {
            self.follow(start + cycle, mark);
        }
        self.components.iter_mut().zip(stretch.components).for_each(|(sum, activity)| *sum += activity);
        self.cycles += stretch.cycles;

        let reached = self.oldest().unwrap_or(self.last_issued);
        match stretch.ending {
            Ending::Paused => {}
            Ending::Finished => self.is_closed = true,
            Ending::Fault(fault) => return Err(fault.into()),
            Ending::Stuck => return Err(TimingError::Stuck(reached)),
        }
        if start / CHECK_CYCLES != self.cycles / CHECK_CYCLES {
            check_cancelled()?;
        }
        if start / PROGRESS_CYCLES != self.cycles / PROGRESS_CYCLES {
            (self.progress)(reached);
        }
        Ok(())
    }

    pub(super) fn into_timing(mut self) -> Timing {
        self.charge_until(self.cycles);
        if let Some(last) = self.instructions.get_mut(self.last_issued) {
            last.cycles += self.carried;
        }
        let host_cycles = self.components[Component::Sequencer.number()].waits[Wait::Host.number()];
        Timing { instructions: self.instructions, components: self.components, host_cycles }
    }

    fn follow(&mut self, cycle: u64, mark: Mark) {
        match (mark, &mut self.tracer) {
            (Mark::Issue, _) => self.issue(cycle),
            (Mark::Complete(unit), _) => {
                self.charge_until(cycle + 1);
                self.outstanding[unit as usize].pop_front();
            }
            (Mark::Start(component), Some(tracer)) => tracer.start(component, cycle),
            (Mark::Pass(component), Some(tracer)) => tracer.pass(component),
            (Mark::End(component), Some(tracer)) => tracer.end(component, cycle),
            (Mark::Start(_) | Mark::Pass(_) | Mark::End(_), None) => {}
        }
    }

    fn issue(&mut self, cycle: u64) {
        self.charge_until(cycle + 1);
        let Some((index, unit)) = self.unissued.pop_front() else { return };
        self.instructions[index].cycles += std::mem::take(&mut self.carried);
        self.last_issued = index;
        let Some(unit) = unit else { return };
        self.outstanding[unit as usize].push_back((cycle, index));
    }

    /// Gives the cycles before `end` to the oldest unfinished instruction, or else to the next to issue.
    fn charge_until(&mut self, end: u64) {
        let cycles = end - std::mem::replace(&mut self.charged_until, end);
        match self.oldest() {
            Some(index) => self.instructions[index].cycles += cycles,
            None => self.carried += cycles,
        }
    }

    /// The index of the oldest instruction that a unit has not completed.
    fn oldest(&self) -> Option<usize> {
        self.outstanding.iter().filter_map(VecDeque::front).min().map(|&(_, index)| index)
    }
}

/// An instruction's index, and the traffic of one issue of it.
type Traced = (usize, Traffic);

/// A component's instructions.
#[derive(Default)]
struct Track {
    queued: VecDeque<Traced>,
    /// With the cycle in which each started.
    started: VecDeque<(Traced, u64)>,
    /// Of the last event.
    end: u64,
}

/// Pairs the marks of each component into events.
struct Tracer<'a> {
    tracks: [Track; Component::ALL.len()],
    trace: &'a mut dyn FnMut(Event),
}

impl Tracer<'_> {
    fn expect(&mut self, unit: Unit, instruction: Traced) {
        self.tracks[Component::Unit(unit).number()].queued.push_back(instruction);
        if unit == Unit::Matrix {
            self.tracks[Component::Fetch.number()].queued.push_back(instruction);
        }
    }

    fn start(&mut self, component: Component, cycle: u64) {
        let track = &mut self.tracks[component.number()];
        track.started.extend(track.queued.pop_front().map(|instruction| (instruction, cycle)));
    }

    fn pass(&mut self, component: Component) {
        self.tracks[component.number()].queued.pop_front();
    }

    fn end(&mut self, component: Component, cycle: u64) {
        let track = &mut self.tracks[component.number()];
        let Some(((index, traffic), started)) = track.started.pop_front() else { return };
        // Only loads truly overlap. The other units just read ahead while they finish the instruction before.
        let start = if component == Component::LOAD { started } else { started.max(track.end) };
        track.end = cycle + 1;
        (self.trace)(Event { component, index, start, end: track.end, traffic });
    }
}
