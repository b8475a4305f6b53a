//! Runs a program stage by stage, planning the stage after the next while the workers start on this one.

use millstream_isa::reference::MemoryView;
use millstream_isa::{DeviceError, FaultCode, Op};

use crate::EmulatorOptions;
use crate::backend::{Backend, has_kernel};
use crate::cursor::Cursor;
use crate::error::StartError;
use crate::memory::Memory;
use crate::pool::Pool;
use crate::schedule::Stage;

/// The most threads that an emulator may be given.
pub const MAX_THREADS: usize = 256;

/// Executes operations on memory that the caller owns.
pub struct Engine {
    /// `None` for the scalar definition.
    backend: Option<Box<dyn Backend>>,
    pool: Pool,
    /// Kept between calls for their buffers.
    stages: [Stage; 3],
}

impl Engine {
    /// Starts the threads. Fails if this processor cannot run the kernels.
    pub fn new(EmulatorOptions { threads, kernels }: EmulatorOptions) -> Result<Self, DeviceError> {
        let backend = kernels.backend()?;
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(StartError::ThreadCount(threads).into());
        }
        // More could only get in each other's way. The work is still cut as if they were there.
        let cores = std::thread::available_parallelism().map_or(threads, usize::from);
        Ok(Self {
            backend,
            pool: Pool::new(threads.min(cores))?,
            stages: std::array::from_fn(|_| Stage::new(threads)),
        })
    }

    /// Checks a resolved operation as a device does, and carries it out.
    pub fn execute(&mut self, op: &Op, memory: &mut MemoryView) -> Result<(), FaultCode> {
        let limits = memory.limits();
        op.check(&limits)?;
        let Some(backend) = self.backend.as_deref().filter(|_| has_kernel(op) && !op.is_empty()) else {
            memory.execute(op);
            return Ok(());
        };
        self.stages.iter_mut().for_each(Stage::clear);
        let [stage, nothing, _] = &mut self.stages;
        stage.admit(op, &limits);
        // SAFETY: the stage's one operation has been checked.
        unsafe { stage.run(backend, Memory::new(memory), &mut self.pool, nothing, &mut || ()) };
        Ok(())
    }

    /// Runs a program, with the result of program order. The cursor must check against this memory.
    pub(crate) fn run(&mut self, cursor: &mut Cursor, memory: &mut MemoryView) {
        loop {
            self.run_stages(cursor, Memory::new(memory));
            match cursor.current() {
                Some(Op::Read(read)) => cursor.set(read.dst, memory.word(read.src.index())),
                Some(op) => memory.execute(op),
                None => break,
            }
            cursor.step();
        }
    }

    /// Does all that comes before the next operation that no stage takes.
    fn run_stages(&mut self, cursor: &mut Cursor, memory: Memory) {
        let Some(backend) = self.backend.as_deref() else { return };
        let [mut current, mut next, mut later] = self.stages.each_mut();
        plan(current, cursor);
        plan(next, cursor);
        while !current.is_empty() {
            // SAFETY: the cursor has checked every operation.
            unsafe { current.run(backend, memory, &mut self.pool, next, &mut || plan(later, cursor)) };
            (current, next, later) = (next, later, current);
        }
    }
}

/// Fills a stage with as many of the operations that are due as it takes.
fn plan(stage: &mut Stage, cursor: &mut Cursor) {
    stage.clear();
    while let Some(op) = cursor.current() {
        let is_taken = match op {
            Op::Read(_) => false,
            _ if op.is_empty() => true,
            _ => has_kernel(op) && stage.admit(op, cursor.limits()),
        };
        if !is_taken {
            return;
        }
        cursor.step();
    }
}
