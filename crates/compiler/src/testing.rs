//! Runs programs without a host, for the tests in this crate.

use millstream_emulator::{Engine, Kernels};
use millstream_graph::{Model, Weights};
use millstream_image::Argument;
use millstream_import::Checkpoint;
use millstream_isa::reference::MemoryView;
use millstream_isa::{Arguments, Instruction, Machine, Op, Sequencer};
use millstream_quantize::Precision;

use crate::{Options, Plan};

pub(crate) fn options(preset: &str) -> Options {
    let precision = Precision::uniform(millstream_isa::Format::W8);
    Options { context: Some(512), ..Options::new(Machine::preset(preset).unwrap(), precision) }
}

pub(crate) struct Fixture {
    checkpoint: Checkpoint,
    pub(crate) model: Model,
}

impl Fixture {
    pub(crate) fn open(name: &str) -> Self {
        let checkpoint = Checkpoint::open(format!("../../tests/models/{name}")).unwrap();
        Self { model: checkpoint.model().unwrap(), checkpoint }
    }

    /// A device with the plan's image, and the embeddings of so many tokens.
    pub(crate) fn device(&self, plan: &Plan, tokens: usize) -> Bench {
        let (mut read_only, manifest) = (Vec::new(), &plan.manifest);
        plan.write_image(&self.checkpoint, None, &mut read_only).unwrap();
        let mut bench = Bench::new(&manifest.machine, read_only, manifest.dram.writable_bytes());
        let table = self.checkpoint.read(&self.model.embedding).unwrap();
        for (row, embedding) in table.chunks(self.model.hidden()).skip(50).take(tokens).enumerate() {
            bench.write(manifest.programs[0].embeddings.row(row), embedding);
        }
        bench
    }
}

/// A device whose memories a test can see.
pub(crate) struct Bench {
    pub(crate) read_only: Vec<u8>,
    pub(crate) writable: Vec<u8>,
    pub(crate) scratchpad: Vec<u8>,
    engine: Engine,
}

pub(crate) fn arguments(position: usize, rows: usize) -> Arguments {
    let mut registers = Arguments::default();
    for (register, argument) in registers.iter_mut().zip(crate::tiles::ARGUMENTS) {
        *register = match argument {
            Argument::Position => position as i64,
            Argument::Rows | Argument::LogitRows => rows as i64,
            Argument::StateFrom | Argument::StateTo => 0,
        };
    }
    registers
}

impl Bench {
    pub(crate) fn new(machine: &Machine, read_only: Vec<u8>, writable_bytes: u64) -> Self {
        let engine =
            Engine::new(millstream_emulator::EmulatorOptions { threads: 1, kernels: Kernels::best() })
                .unwrap();
        Self {
            read_only,
            writable: vec![0; writable_bytes as usize],
            scratchpad: vec![0; machine.core.scratchpad.bytes as usize],
            engine,
        }
    }

    pub(crate) fn write(&mut self, address: u64, values: &[f32]) {
        let words = self.writable[address as usize - self.read_only.len()..].as_chunks_mut().0;
        words.iter_mut().zip(values).for_each(|(word, x)| *word = x.to_le_bytes());
    }

    pub(crate) fn memory(&mut self) -> MemoryView<'_> {
        MemoryView {
            read_only: &self.read_only,
            writable: &mut self.writable,
            scratchpad: &mut self.scratchpad,
        }
    }

    pub(crate) fn execute(&mut self, op: &Op) {
        let mut memory = MemoryView {
            read_only: &self.read_only,
            writable: &mut self.writable,
            scratchpad: &mut self.scratchpad,
        };
        self.engine.execute(op, &mut memory).unwrap();
    }

    pub(crate) fn run_in_order(&mut self, program: &[Instruction], position: usize, rows: usize) {
        let mut sequencer = Sequencer::new(program.len(), usize::MAX, &arguments(position, rows));
        while let Some(index) = sequencer.advance() {
            let op = sequencer.issue(&program[index].op).unwrap();
            self.execute(&op);
            if let Op::Read(read) = op {
                sequencer.set(read.dst, self.memory().word(read.src.index()).into());
            }
        }
    }
}
