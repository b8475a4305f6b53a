//! Sends each operation to its kernel.

use millstream_isa::access::Region;
use millstream_isa::op::{MatMul, SpecialFn};
use millstream_isa::operand::Space;
use millstream_isa::reference::MemoryView;
use millstream_isa::{DeviceError, FaultCode, GROUP, Op};

use crate::cursor::Cursor;
use crate::error::StartError;
use crate::matrix::{self, Errand, Workspace};
use crate::pool::Pool;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};
use crate::simd::{Portable, Simd};
use crate::vector::VectorUnit;
use crate::{EmulatorOptions, Kernels, transfer};

/// The most products that run as one job.
const MOST_BESIDE: usize = 8;

/// One kind of kernels. Operations must have passed their checks.
trait Backend: Send {
    fn execute(&self, op: &Op, memory: &mut MemoryView, crew: &mut Crew);
    fn multiply_beside(&self, ops: &[MatMul], memory: &mut MemoryView, crew: &mut Crew, errand: Errand);
}

impl<S: Simd> Backend for S {
    fn execute(&self, op: &Op, memory: &mut MemoryView, crew: &mut Crew) {
        dispatch(*self, op, memory, &mut crew.pool, &mut crew.workspace);
    }

    fn multiply_beside(&self, ops: &[MatMul], memory: &mut MemoryView, crew: &mut Crew, errand: Errand) {
        // SAFETY: `Engine::run` has checked each product, and that it can run beside other work.
        unsafe { matrix::multiply_beside(*self, ops, memory, (&mut crew.pool, &mut crew.workspace), errand) }
    }
}

struct Crew {
    pool: Pool,
    workspace: Workspace,
}

impl Crew {
    fn new(threads: usize) -> Result<Self, DeviceError> {
        Ok(Self { pool: Pool::new(threads)?, workspace: Workspace::default() })
    }
}

/// Executes operations on memory that the caller owns.
pub struct Engine {
    /// `None` for the scalar definition.
    backend: Option<Box<dyn Backend>>,
    everyone: Crew,
    /// The calling thread, for while the others are busy.
    caller: Crew,
}

fn with(simd: impl Simd) -> Option<Box<dyn Backend>> {
    Some(Box::new(simd))
}

fn execute_checked(backend: Option<&dyn Backend>, op: &Op, memory: &mut MemoryView, crew: &mut Crew) {
    // Kernels read whole vectors, up to the end of a row's last group.
    assert!(memory.scratchpad.len().is_multiple_of(4 * GROUP));
    match backend {
        _ if op.is_empty() => {}
        Some(backend) => backend.execute(op, memory, crew),
        None => memory.execute(op),
    }
}

/// Whether `op` touches an output of any of the products.
fn depends(op: &Op, products: &[MatMul]) -> bool {
    let output = |product: &MatMul| {
        let (start, row_bytes) = (product.dst.row(0) as u64, 4 * product.outputs.get());
        Region { space: Space::Scratchpad, start, rows: 1, row_bytes, stride: 0 }
    };
    op.accesses()
        .iter()
        .any(|access| products.iter().any(|product| access.region.may_overlap(&output(product))))
}

impl Engine {
    /// Starts the threads. Fails if this processor cannot run the kernels.
    pub fn new(EmulatorOptions { threads, kernels }: EmulatorOptions) -> Result<Self, DeviceError> {
        let backend = match kernels {
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx512 => Avx512::detect().map(with),
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx2 => Avx2::detect().map(with),
            #[cfg(not(target_arch = "x86_64"))]
            Kernels::Avx512 | Kernels::Avx2 => None,
            #[cfg(target_arch = "aarch64")]
            Kernels::Neon => Some(with(crate::simd::Neon)),
            #[cfg(not(target_arch = "aarch64"))]
            Kernels::Neon => None,
            Kernels::Portable => Some(with(Portable)),
            Kernels::Scalar => Some(None),
        };
        let backend = backend.ok_or(StartError::Kernels(kernels))?;
        Ok(Self { backend, everyone: Crew::new(threads)?, caller: Crew::new(1)? })
    }

    /// Checks a resolved operation as a device does, and carries it out.
    ///
    /// # Panics
    /// If the scratchpad is not a whole number of groups of f32, as that of every valid machine is.
    pub fn execute(&mut self, op: &Op, memory: &mut MemoryView) -> Result<(), FaultCode> {
        op.check(&memory.limits())?;
        execute_checked(self.backend.as_deref(), op, memory, &mut self.everyone);
        Ok(())
    }

    /// Runs a program, with the result of program order. Programs put vector work that the threads cannot share beside
    /// large products, for the hardware's sake; so the workers start on those while this thread goes ahead.
    pub(crate) fn run(&mut self, cursor: &mut Cursor, memory: &mut MemoryView) {
        let (backend, mut products) = (self.backend.as_deref(), Vec::new());
        let helped = backend.filter(|_| !self.everyone.pool.is_alone());
        let large = |op: &Op, memory: &MemoryView| match op {
            Op::MatMul(product) if helped.is_some() && matrix::can_run_beside(product, memory) => {
                Some(*product)
            }
            _ => None,
        };
        while let Some(op) = cursor.current() {
            let Some((helped, first)) = helped.zip(large(op, memory)) else {
                execute_checked(backend, op, memory, &mut self.everyone);
                cursor.step(memory);
                continue;
            };
            products.clear();
            let mut next = Some(first);
            while let Some(product) = next.filter(|_| products.len() < MOST_BESIDE) {
                products.push(product);
                cursor.step(memory);
                next = cursor.current().and_then(|op| large(op, memory).filter(|_| !depends(op, &products)));
            }
            helped.multiply_beside(&products, memory, &mut self.everyone, &mut |memory, tiles_left| {
                while let Some(op) = cursor.current()
                    && large(op, memory).is_none()
                    && !depends(op, &products)
                    && tiles_left()
                {
                    execute_checked(backend, op, memory, &mut self.caller);
                    cursor.step(memory);
                }
            });
        }
    }
}

fn dispatch<S: Simd>(simd: S, op: &Op, memory: &mut MemoryView, pool: &mut Pool, workspace: &mut Workspace) {
    // SAFETY: the engine has checked that every access of `op` is aligned and inside `memory`.
    unsafe {
        match op {
            Op::Sync(_) | Op::Scalar(_) | Op::Bound(_) | Op::Loop(_) | Op::Read(_) => {}
            Op::MatMul(op) => matrix::multiply(simd, op, memory, pool, workspace),
            Op::Binary(op) => VectorUnit::new(simd, memory, pool).binary(op),
            Op::MulAdd(op) => VectorUnit::new(simd, memory, pool).mul_add(op),
            Op::Special(special) => match special.function {
                SpecialFn::Exp => VectorUnit::new(simd, memory, pool).exp(special),
                SpecialFn::Sigmoid => VectorUnit::new(simd, memory, pool).sigmoid(special),
                // Models take these of a few numbers for each token.
                SpecialFn::Log | SpecialFn::Recip | SpecialFn::Rsqrt => memory.execute(op),
            },
            Op::Reduce(op) => VectorUnit::new(simd, memory, pool).reduce(op),
            Op::Quantize(op) => VectorUnit::new(simd, memory, pool).quantize(op),
            Op::Load(op) => transfer::load(op, memory),
            Op::Store(op) => transfer::store(op, memory),
            Op::Pack(op) => transfer::pack(op, memory),
            Op::Move(op) => transfer::copy(op, memory),
            Op::Mask(op) => transfer::mask(op, memory),
            Op::Convert(_) | Op::TopK(_) | Op::Find(_) => memory.execute(op),
        }
    }
}
