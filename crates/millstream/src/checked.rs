//! The core as a device that is held to the emulator's bytes and to the cycle simulator's cycles.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millstream_compiler::ProgramInfo;
use millstream_emulator::Engine;
use millstream_isa::reference::Memory;
use millstream_isa::{Arguments, Device, DeviceError, Entry, Op};
use millstream_rtl::{Lockstep, Mismatch, Rtl};
use millstream_runtime::Image;
use millstream_timing::{FastMemory, Router, Run, simulate};

use crate::output::Result;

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
    pub operators: BTreeMap<String, Cycles>,
    /// The time that those calls took, with the comparison.
    pub time: Duration,
    pub mismatch: Option<(ProgramInfo, Mismatch)>,
}

/// The columns that each `topk` has marked in each of its rows, oldest first.
#[derive(Clone, Default)]
struct Marks(Rc<RefCell<VecDeque<Vec<usize>>>>);

impl Marks {
    fn record(&self, op: &Op, memory: &mut Memory) {
        if let (Op::TopK(top), false) = (op, op.is_empty()) {
            for row in (0..top.rows.index()).map(|row| top.dst.row(row)) {
                let marked = (0..top.cols.index()).filter(|col| memory.word(row + 4 * col) != 0);
                self.0.borrow_mut().push_back(marked.collect());
            }
        }
    }
}

impl Router for Marks {
    fn choose(&mut self, _: usize, _: usize, _: usize, _: usize) -> Vec<usize> {
        self.0.borrow_mut().pop_front().unwrap_or_default()
    }
}

pub struct Checked {
    lockstep: Lockstep,
    image: Arc<Image>,
    marks: Marks,
    pub findings: Rc<RefCell<Findings>>,
}

impl Checked {
    /// The core must be new, and hold the image.
    pub fn new(rtl: Rtl, mut engine: Engine, image: Arc<Image>) -> Result<Self> {
        let marks = Marks::default();
        let recorder = marks.clone();
        let execute = move |op: &Op, memory: &mut Memory| {
            engine.execute(op, memory).map(|()| recorder.record(op, memory))
        };
        let lockstep = Lockstep::new(rtl, &image.manifest().machine, Box::new(execute))?;
        Ok(Self { lockstep, image, marks, findings: Rc::default() })
    }

    /// Simulates the call that the core has just run, with the same routes.
    fn predict(&self, info: &ProgramInfo, arguments: Arguments, findings: &mut Findings) -> Result {
        let manifest = self.image.manifest();
        let run = Run {
            machine: &manifest.machine,
            program: &self.image.instructions(info)?,
            entry: info.entry,
            dram: manifest.dram,
            arguments,
            router: &mut self.marks.clone(),
            trace: None,
            progress: &mut |_| (),
        };
        let timing = simulate(run, &mut FastMemory::new(&manifest.machine));
        let timing = timing.map_err(|error| DeviceError::Unavailable(error.to_string()))?;
        let mut total = Cycles::default();
        let both = self.lockstep.rtl().instruction_cycles().iter().zip(&timing.instructions);
        for (index, (&device, traffic)) in both.enumerate() {
            let cycles = Cycles { device, predicted: traffic.cycles };
            let label = info.origin(index).map_or("", |origin| &origin.label);
            *findings.operators.entry(label.to_owned()).or_default() += cycles;
            total += cycles;
        }
        findings.calls.push((info.kind.name(), total));
        Ok(())
    }
}

impl Device for Checked {
    fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), DeviceError> {
        self.lockstep.write(address, bytes)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> std::result::Result<(), DeviceError> {
        self.lockstep.read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> std::result::Result<(), DeviceError> {
        let info = self.image.manifest().programs.iter().find(|info| info.entry == entry);
        let info =
            info.ok_or_else(|| DeviceError::Unavailable("the image has no such program".to_owned()))?;
        let findings = &mut *self.findings.borrow_mut();
        self.marks.0.borrow_mut().clear();
        self.lockstep.skipping = findings.skipping;
        let started = Instant::now();
        let status = self.lockstep.run(entry, arguments);
        findings.mismatch = self.lockstep.mismatch().map(|mismatch| (info.clone(), mismatch.clone()));
        if status.is_err() || findings.skipping {
            return status;
        }
        findings.time += started.elapsed();
        self.predict(info, *arguments, findings).map_err(|error| DeviceError::Unavailable(error.to_string()))
    }
}
