//! The clock: steps the lanes in the order of their claims on the scratchpad, and keeps the accounts.

use millstream_isa::access::Limits;
use millstream_isa::{
    Arguments, DramLayout, Entry, Fault, Instruction, Machine, MemoryPort, Sequencer, Unit,
};

use crate::queue::{Semaphores, Status};
use crate::routes::Shadow;
use crate::units::{Client, Core, Fetch, Front, Load, Matrix, Queues, ReadPort, Store, Vector};
use crate::{Activity, Event, Lane, Router, Timing};

/// How often the caller hears of progress, and a machine that has stopped is noticed.
const REPORT_CYCLES: u64 = 1 << 22;

/// One run of a program.
pub struct Run<'a> {
    /// The machine.
    pub machine: &'a Machine,
    /// The program's instructions.
    pub program: &'a [Instruction],
    /// Where they lie.
    pub entry: Entry,
    /// The parts of DRAM.
    pub dram: DramLayout,
    /// The registers at the start.
    pub arguments: Arguments,
    /// Decides the routes.
    pub router: &'a mut dyn Router,
    /// Is told of each lane's work on each instruction.
    pub trace: Option<&'a mut dyn FnMut(Event)>,
    /// Is told now and then which instruction has been reached.
    pub progress: &'a mut dyn FnMut(usize),
}

/// Why a program has no timing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimingError {
    /// A device would stop it.
    #[error("the device would stop at {0}")]
    Fault(#[from] Fault),
    /// Nothing worked for millions of cycles.
    #[error(
        "the machine made no progress at instruction {0} for {REPORT_CYCLES} cycles; check its memory's rates"
    )]
    Stuck(usize),
}

/// Runs a program from an idle machine to an idle machine.
pub fn simulate(run: Run, memory: &mut impl MemoryPort) -> Result<Timing, TimingError> {
    let Run { machine, program, entry, dram, arguments, router, trace, progress } = run;
    let sequencer =
        Sequencer::new(program.len(), machine.sequencer.loop_buffer_instructions as usize, &arguments);
    let limits = Limits { scratchpad_bytes: machine.scratchpad.bytes, dram };
    let mut front =
        Front::new(program, entry, limits, sequencer, Shadow::new(limits.scratchpad_bytes, router));
    let mut core = Core {
        machine,
        now: 0,
        semaphores: Semaphores::default(),
        reads: 0,
        writes: 0,
        reserved: 0,
        arrived: 0,
        released: 0,
        completions: Default::default(),
        next_completion: u64::MAX,
        trace: trace.map(|trace| trace as &mut dyn FnMut(Event)),
    };
    let (mut queues, mut port) = (Queues::default(), ReadPort::default());
    let (mut load, mut fetch, mut matrix) = (Load::default(), Fetch::default(), Matrix::default());
    let (mut vector, mut store) = (Vector::default(), Store::default());
    let mut lanes = [Activity::default(); Lane::ALL.len()];
    let (mut oldest, mut work_at_last_report) = (None, 0);

    loop {
        if core.next_completion <= core.now {
            complete(&mut core, &mut queues);
            oldest = None;
        }
        oldest = oldest.or_else(|| queues.oldest());
        if oldest.is_none() && front.finished() {
            return Ok(Timing { instructions: front.traffic, lanes });
        }
        let charged = oldest.or(front.next).unwrap_or(program.len() - 1);
        front.traffic[charged].cycles += 1;

        (core.reads, core.writes) = (machine.scratchpad.read_ports, machine.scratchpad.write_ports);
        let beat = port.beat(memory, core.now, machine);
        let beat_for =
            |wanted: Client| beat.filter(|&(client, _)| client == wanted).map_or(0, |(_, bytes)| bytes);
        let mut note = |lane: Lane, status: Status| match status {
            Ok(()) => lanes[lane.number()].busy += 1,
            Err(wait) => lanes[lane.number()].waits[wait.number()] += 1,
        };
        front.prefetch(&core, &mut port, memory);
        note(Lane::Sequencer, front.step(&mut core, &mut queues));
        note(
            Lane::Unit(Unit::Load),
            load.step(&mut core, &mut queues.load, &mut port, memory, beat_for(Client::Load)),
        );
        note(Lane::Unit(Unit::Matrix), matrix.step(&mut core, &mut queues.matrix));
        note(Lane::Unit(Unit::Store), store.step(&mut core, &mut queues.store, memory));
        let fetched = fetch.step(&mut core, &mut queues.fetch, &mut port, memory);
        note(Lane::Fetch, if beat_for(Client::Fetch) > 0 { Ok(()) } else { fetched });
        note(Lane::Unit(Unit::Vector), vector.step(&mut core, &mut queues.vector));
        // What arrives in a cycle can be used in the next.
        front.arrived += beat_for(Client::Instructions);
        core.arrived += beat_for(Client::Fetch);

        if let Some(fault) = front.fault {
            return Err(fault.into());
        }
        core.now += 1;
        if core.now.is_multiple_of(REPORT_CYCLES) {
            let work = lanes.iter().map(|lane| lane.busy).sum();
            if std::mem::replace(&mut work_at_last_report, work) == work {
                return Err(TimingError::Stuck(charged));
            }
            progress(charged);
        }
    }
}

/// Counts the instructions that are complete by now.
fn complete(core: &mut Core, queues: &mut Queues) {
    for (unit, completions) in core.completions.iter_mut().enumerate() {
        while completions.front().is_some_and(|&cycle| cycle <= core.now) {
            completions.pop_front();
            queues.outstanding[unit].pop_front();
            core.semaphores.completed[unit] += 1;
        }
    }
    core.next_completion = core
        .completions
        .iter()
        .filter_map(|completions| completions.front().copied())
        .min()
        .unwrap_or(u64::MAX);
}
