//! The clock: steps the components in the order of their claims on the scratchpad, and keeps the accounts.

use millstream_io::check_cancelled;
use millstream_isa::access::Limits;
use millstream_isa::{Arguments, DramLayout, Entry, Instruction, Machine, Sequencer, Unit};

use crate::queue::{Semaphores, Status};
use crate::routes::Shadow;
use crate::units::{Client, Core, Fetch, Front, Load, Matrix, Queues, ReadPort, Store, StreamBuffer, Vector};
use crate::{Activity, Component, Event, MemoryPort, Router, Timing, TimingError, Wait};

/// How often the caller hears of progress, and a machine that has stopped is noticed.
pub(crate) const REPORT_CYCLES: u64 = 1 << 22;
/// How often the observer is asked whether to go on.
const CANCEL_CYCLES: u64 = 1 << 18;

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
    /// Is told of each component's work on each instruction.
    pub trace: Option<&'a mut dyn FnMut(Event)>,
    /// Is told now and then which instruction has been reached.
    pub progress: &'a mut dyn FnMut(usize),
}

/// Runs a program from an idle machine to an idle machine.
pub fn simulate(run: Run, memory: &mut impl MemoryPort) -> Result<Timing, TimingError> {
    let Run { machine, program, entry, dram, arguments, router, trace, progress } = run;
    let sequencer =
        Sequencer::new(program.len(), machine.core.sequencer.loop_buffer_instructions as usize, &arguments);
    let limits = Limits { scratchpad_bytes: machine.core.scratchpad.bytes, dram };
    let mut front =
        Front::new(machine, program, entry, limits, sequencer, Shadow::new(limits.scratchpad_bytes, router));
    let mut core = Core {
        machine,
        latencies: &machine.core.latencies,
        now: 0,
        semaphores: Semaphores::default(),
        reads: 0,
        writes: 0,
        stream: StreamBuffer::new(machine),
        fetched: 0,
        completing: 0,
        trace: trace.map(|trace| trace as &mut dyn FnMut(Event)),
    };
    let (mut queues, mut port) = (Queues::default(), ReadPort::default());
    let (mut load, mut fetch, mut matrix) = (Load::default(), Fetch::default(), Matrix::default());
    let (mut vector, mut store) = (Vector::default(), Store::default());
    let mut components = [Activity::default(); Component::ALL.len()];
    let mut oldest = None;
    let mut work_at_last_report = 0;
    let mut ended = program.is_empty();

    while !ended {
        oldest = oldest.or_else(|| queues.oldest());
        ended = oldest.is_none() && front.has_stopped() && port.is_idle();
        front.charge(oldest);

        (core.reads, core.writes) = (machine.scratchpad_reads(), machine.scratchpad_writes());
        let beat = port.clock(memory, core.now, machine);
        let beat_for = |client: Client| beat.filter(|beat| beat.client == client);
        let mut note = |component: Component, status: Status| match status {
            Ok(()) => components[component.number()].busy += 1,
            Err(wait) => components[component.number()].waits[wait.number()] += 1,
        };
        note(
            Component::Sequencer,
            front.step(&mut core, &mut queues, &mut port, beat_for(Client::Instructions)),
        );
        note(
            Component::Unit(Unit::Load),
            load.step(&mut core, &mut queues.load, &mut port, beat_for(Client::Load)),
        );
        note(Component::Unit(Unit::Matrix), matrix.step(&mut core, &mut queues.matrix));
        note(Component::Unit(Unit::Store), store.step(&mut core, &mut queues.store, memory));
        note(Component::Fetch, fetch.step(&mut core, &mut queues.fetch, &mut port, beat_for(Client::Fetch)));
        note(Component::Unit(Unit::Vector), vector.step(&mut core, &mut queues.vector));
        core.stream.clock(core.now);

        if core.completing != 0 {
            complete(&mut core, &mut queues);
            oldest = None;
        }
        if let Some(fault) = front.fault {
            return Err(fault.into());
        }
        core.now += 1;
        if core.now.is_multiple_of(CANCEL_CYCLES) {
            check_cancelled()?;
        }
        if core.now.is_multiple_of(REPORT_CYCLES) {
            let work =
                components.iter().map(|activity| activity.busy + activity.waits[Wait::Host.number()]).sum();
            let reached = oldest.unwrap_or(front.last);
            if std::mem::replace(&mut work_at_last_report, work) == work {
                return Err(TimingError::Stuck(reached));
            }
            progress(reached);
        }
    }
    let host_cycles = components[Component::Sequencer.number()].waits[Wait::Host.number()];
    Ok(Timing { instructions: front.into_traffic(), components, host_cycles })
}

/// Counts the instructions that this cycle has completed.
fn complete(core: &mut Core, queues: &mut Queues) {
    let completing = std::mem::take(&mut core.completing);
    for unit in (0..Unit::ALL.len()).filter(|unit| completing >> unit & 1 != 0) {
        queues.outstanding[unit].pop_front();
        core.semaphores.completed[unit] += 1;
    }
}
