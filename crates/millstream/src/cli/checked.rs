//! The core, bare or on a board, as a device that is held to the emulator's bytes and to the cycle simulator's cycles.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use millstream_cost_model::{FastMemory, Router, Run, simulate};
use millstream_drivers::kv260::Board;
use millstream_drivers::verilated::{Lockstep, Mismatch, Shadow};
use millstream_image::{Image, Manifest, ProgramInfo, ProgramKind};
use millstream_isa::reference::Memory;
use millstream_isa::{Arguments, Device, DeviceError, Entry, Instruction, Op};

use crate::Result;
use crate::devices::Devices;

/// Cycles on the core, and in the simulator.
#[derive(Clone, Copy, Default)]
pub struct Cycles {
    pub device: u64,
    pub predicted: u64,
}

impl Cycles {
    /// The simulator's error, as a share of the core's cycles.
    pub fn error(self) -> f64 {
        (self.predicted as f64 - self.device as f64) / self.device.max(1) as f64
    }
}

impl std::ops::AddAssign for Cycles {
    fn add_assign(&mut self, other: Self) {
        self.device += other.device;
        self.predicted += other.predicted;
    }
}

/// What the calls so far have shown.
#[derive(Default)]
pub struct Findings {
    /// While set, the emulator runs programs alone.
    pub skipping: bool,
    /// Each call that ended alike on both, with its program's name.
    pub calls: Vec<(&'static str, Cycles)>,
    /// Only the bare core has the trace that gives these.
    pub operators: BTreeMap<String, Cycles>,
    /// The time that those calls took, with the comparison.
    pub time: Duration,
    pub mismatch: Option<(ProgramInfo, Mismatch)>,
}

/// The columns that each `topk` has marked in each of its rows, oldest first.
#[derive(Clone, Default)]
struct Marks(Arc<Mutex<VecDeque<Vec<usize>>>>);

impl Marks {
    fn record(&self, op: &Op, memory: &mut Memory) {
        if let (Op::TopK(top), false) = (op, op.is_empty()) {
            for row in (0..top.rows.index()).map(|row| top.dst.row(row)) {
                let marked = (0..top.cols.index()).filter(|col| memory.word(row + 4 * col) != 0);
                self.0.lock().unwrap().push_back(marked.collect());
            }
        }
    }
}

impl Router for Marks {
    fn choose(&mut self, _: usize, _: usize, _: usize, _: usize) -> Vec<usize> {
        self.0.lock().unwrap().pop_front().unwrap_or_default()
    }
}

enum Subject {
    Core(Box<Lockstep>),
    Board(Box<Shadow<Board>>),
}

impl Subject {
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

pub struct Checked {
    subject: Subject,
    image: Arc<Image>,
    /// Each is decoded when it is first run.
    programs: Vec<(ProgramKind, Vec<Instruction>)>,
    marks: Marks,
    pub findings: Arc<Mutex<Findings>>,
}

impl Checked {
    /// Starts the device that the flags name, with the image on it.
    pub fn new(flags: &Devices, image: Arc<Image>) -> Result<Self> {
        let (marks, mut engine) = (Marks::default(), flags.engine()?);
        let recorder = marks.clone();
        let execute = Box::new(move |op: &Op, memory: &mut Memory| {
            engine.execute(op, memory).map(|()| recorder.record(op, memory))
        });
        let Manifest { machine, dram, .. } = image.manifest();
        let writable_bytes = dram.writable_bytes();
        let subject = if flags.kind().is_board() {
            let board = flags.start_board(machine, &image.dram(), writable_bytes)?;
            Subject::Board(Box::new(Shadow::new(board, machine, image.dram(), writable_bytes, execute)?))
        } else {
            let rtl = flags.rtl.start(machine, image.dram(), writable_bytes)?;
            Subject::Core(Box::new(Lockstep::new(rtl, machine, execute)?))
        };
        Ok(Self { subject, image, programs: Vec::new(), marks, findings: Arc::default() })
    }

    /// Simulates the call that the core has just run, with the same routes.
    fn predict(&mut self, info: &ProgramInfo, arguments: Arguments, findings: &mut Findings) -> Result {
        let place =
            self.programs.iter().position(|(kind, _)| *kind == info.kind).unwrap_or(self.programs.len());
        if place == self.programs.len() {
            self.programs.push((info.kind, self.image.instructions(info)?));
        }
        let manifest = self.image.manifest();
        let run = Run {
            machine: &manifest.machine,
            program: &self.programs[place].1,
            entry: info.entry,
            dram: manifest.dram,
            arguments,
            router: &mut self.marks.clone(),
            trace: None,
            progress: &mut |_| (),
        };
        let timing = simulate(run, &mut FastMemory::new(&manifest.machine));
        let timing = timing.map_err(|error| DeviceError::Unavailable(error.to_string()))?;
        let device = match &mut self.subject {
            Subject::Board(shadow) => shadow.device.counters()?.cycles,
            Subject::Core(lockstep) => {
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
        Ok(())
    }
}

impl Device for Checked {
    fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), DeviceError> {
        self.subject.device().write(address, bytes)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> std::result::Result<(), DeviceError> {
        self.subject.device().read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> std::result::Result<(), DeviceError> {
        let (image, findings) = (self.image.clone(), self.findings.clone());
        let info = image.manifest().programs.iter().find(|info| info.entry == entry);
        let info =
            info.ok_or_else(|| DeviceError::Unavailable("the image has no such program".to_owned()))?;
        let findings = &mut *findings.lock().unwrap();
        self.marks.0.lock().unwrap().clear();
        self.subject.set_skipping(findings.skipping);
        let started = Instant::now();
        let status = self.subject.device().run(entry, arguments);
        findings.mismatch = self.subject.mismatch().map(|mismatch| (info.clone(), mismatch.clone()));
        if status.is_err() || findings.skipping {
            return status;
        }
        findings.time += started.elapsed();
        self.predict(info, *arguments, findings).map_err(|error| DeviceError::Unavailable(error.to_string()))
    }
}
