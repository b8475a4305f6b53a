//! The core, bare or on a board, as a device that is held to the emulator's bytes and to the cycle simulator's cycles.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use millstream_cost_model::{
    AddressedMemory, DramModel, FastMemory, Router, Run, Timing, TimingError, simulate,
};
use millstream_emulator::Engine;
use millstream_image::{Image, Manifest, ProgramInfo};
use millstream_io::{ErrorKind, Failure};
use millstream_isa::reference::MemoryView;
use millstream_isa::{Arguments, Device, DeviceError, Entry, InstructionSet, Op, decode_program};

use crate::kv260::Board;
use crate::verilated::{Execute, Lockstep, Mismatch, Rtl, Shadow};

#[derive(Debug, thiserror::Error)]
enum CheckError {
    #[error("the image has no program at address {}", .0.address)]
    UnknownProgram(Entry),
    #[error("the cycle simulator cannot follow the hardware: {0}")]
    Simulator(#[source] TimingError),
}

impl Failure for CheckError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Device
    }
}

/// Cycles on the core, and in the simulator.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cycles {
    /// What the hardware counted.
    pub device: u64,
    /// What the simulator did.
    pub predicted: u64,
}

impl std::ops::AddAssign for Cycles {
    fn add_assign(&mut self, other: Self) {
        self.device += other.device;
        self.predicted += other.predicted;
    }
}

/// What the calls so far have shown.
#[derive(Debug, Default)]
pub struct Findings {
    /// Each call that ended alike on both, with its program's name.
    pub calls: Vec<(&'static str, Cycles)>,
    /// Only the bare core has the trace that gives these.
    pub operators: BTreeMap<String, Cycles>,
    /// The time that those calls took, with the comparison.
    pub time: Duration,
    /// The difference that ended the last call, and that call's program.
    pub mismatch: Option<(ProgramInfo, Mismatch)>,
}

#[derive(Default)]
struct State {
    findings: Findings,
    skipping: bool,
    /// The columns that each `topk` of this call has marked in each of its rows, oldest first.
    marks: VecDeque<Vec<usize>>,
}

/// Steers and watches a [`Checked`] device that a session owns.
#[derive(Clone, Default)]
pub struct Monitor(Arc<Mutex<State>>);

impl Monitor {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While this is set, the emulator runs programs alone, and the hardware's DRAM is given their results.
    pub fn set_skipping(&self, skipping: bool) {
        self.state().skipping = skipping;
    }

    /// What has been found so far.
    pub fn take_findings(&self) -> Findings {
        std::mem::take(&mut self.state().findings)
    }

    /// The emulator as a reference, which notes the routes that the simulator must follow.
    fn reference(&self, mut engine: Engine) -> Execute {
        let monitor = self.clone();
        Box::new(move |op: &Op, memory: &mut MemoryView| {
            engine.execute(op, memory)?;
            if let (Op::TopK(top), false) = (op, op.is_empty()) {
                for row in (0..top.rows.index()).map(|row| top.dst.row(row)) {
                    let marked = (0..top.cols.index()).filter(|col| memory.word(row + 4 * col) != 0);
                    monitor.state().marks.push_back(marked.collect());
                }
            }
            Ok(())
        })
    }
}

struct Marks(VecDeque<Vec<usize>>);

impl Router for Marks {
    fn choose(&mut self, _: usize, _: usize, _: usize) -> Vec<usize> {
        self.0.pop_front().unwrap_or_default()
    }
}

enum Hardware {
    Core(Box<Lockstep>),
    Board(Box<Shadow<Board>>),
}

impl Hardware {
    fn device(&mut self) -> &mut dyn Device {
        match self {
            Self::Core(lockstep) => &mut **lockstep,
            Self::Board(shadow) => &mut **shadow,
        }
    }

    fn set_skipping(&mut self, skipping: bool) {
        match self {
            Self::Core(lockstep) => lockstep.skipping = skipping,
            Self::Board(shadow) => shadow.skipping = skipping,
        }
    }

    fn mismatch(&self) -> Option<&Mismatch> {
        match self {
            Self::Core(lockstep) => lockstep.mismatch(),
            Self::Board(shadow) => shadow.mismatch(),
        }
    }
}

/// Hardware that runs an image's programs, and stops at its first difference from the emulator.
pub struct Checked {
    hardware: Hardware,
    image: Arc<Image>,
    monitor: Monitor,
    /// The simulator's memory, if not the fast model. It should be the hardware's.
    pub dram: Option<DramModel>,
}

impl Checked {
    /// Compares what each instruction writes. The core must be new, and hold the image.
    pub fn core(rtl: Rtl, image: Arc<Image>, engine: Engine) -> Result<Self, DeviceError> {
        let monitor = Monitor::default();
        let lockstep = Lockstep::new(rtl, &image.manifest().machine, monitor.reference(engine))?;
        Ok(Self { hardware: Hardware::Core(Box::new(lockstep)), image, monitor, dram: None })
    }

    /// Compares what each program leaves in DRAM. The board must be new, and hold the image.
    pub fn board(board: Board, image: Arc<Image>, engine: Engine) -> Result<Self, DeviceError> {
        let monitor = Monitor::default();
        let Manifest { machine, dram, .. } = image.manifest();
        let shadow =
            Shadow::new(board, machine, image.dram(), dram.writable_bytes(), monitor.reference(engine))?;
        Ok(Self { hardware: Hardware::Board(Box::new(shadow)), image, monitor, dram: None })
    }

    /// A handle that outlives the move into a session.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Simulates the call that the hardware has just run, with the same routes.
    fn predict(&self, entry: Entry, arguments: Arguments, mut marks: Marks) -> Result<Timing, DeviceError> {
        let Manifest { machine, dram, .. } = self.image.manifest();
        let program = decode_program(entry.code((*self.image.dram()).as_ref())?)?;
        let run = Run {
            machine,
            program: &program,
            entry,
            dram: *dram,
            arguments,
            router: &mut marks,
            trace: None,
            progress: &mut |_| (),
        };
        let timing = match self.dram {
            None => simulate(run, &mut FastMemory::new(machine)),
            Some(model) => {
                simulate(run, &mut AddressedMemory::new(machine, model).map_err(DeviceError::specific)?)
            }
        };
        timing.map_err(|error| DeviceError::specific(CheckError::Simulator(error)))
    }

    fn record(&mut self, info: &ProgramInfo, timing: &Timing, time: Duration) -> Result<(), DeviceError> {
        let findings = &mut self.monitor.state().findings;
        let device = match &mut self.hardware {
            Hardware::Board(shadow) => shadow.device.counters()?.cycles,
            Hardware::Core(lockstep) => {
                let measured = lockstep.rtl().instruction_cycles();
                for (index, (&device, traffic)) in measured.iter().zip(&timing.instructions).enumerate() {
                    let label = info.origin(index).map_or("", |origin| &origin.label);
                    *findings.operators.entry(label.to_owned()).or_default() +=
                        Cycles { device, predicted: traffic.cycles };
                }
                measured.iter().sum()
            }
        };
        findings.calls.push((info.kind.name(), Cycles { device, predicted: timing.total().cycles }));
        findings.time += time;
        Ok(())
    }
}

impl Device for Checked {
    fn instruction_set(&self) -> InstructionSet {
        match &self.hardware {
            Hardware::Core(lockstep) => lockstep.instruction_set(),
            Hardware::Board(shadow) => shadow.instruction_set(),
        }
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.hardware.device().write(address, bytes)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.hardware.device().read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        let image = self.image.clone();
        let info = image.manifest().programs.iter().find(|info| info.entry == entry);
        let info = info.ok_or_else(|| DeviceError::specific(CheckError::UnknownProgram(entry)))?;
        let skipping = self.monitor.state().skipping;
        self.hardware.set_skipping(skipping);

        let started = Instant::now();
        let status = self.hardware.device().run(entry, arguments);
        let time = started.elapsed();
        let mismatch = self.hardware.mismatch().map(|mismatch| (info.clone(), mismatch.clone()));
        self.monitor.state().findings.mismatch = mismatch;
        let marks = Marks(std::mem::take(&mut self.monitor.state().marks));
        if status.is_err() || skipping {
            return status;
        }
        let timing = self.predict(entry, *arguments, marks)?;
        self.record(info, &timing, time)
    }
}
