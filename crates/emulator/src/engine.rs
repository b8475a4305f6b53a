//! Sends each operation to its kernel.

use millstream_isa::op::SpecialFn;
use millstream_isa::reference::Memory;
use millstream_isa::{DeviceError, FaultCode, GROUP, Op};

use crate::matrix::{self, Workspace};
use crate::pool::Pool;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Avx2, Avx512};
use crate::simd::{Portable, Simd};
use crate::vector::VectorUnit;
use crate::{Kernels, Options, transfer};

type Execute = Box<dyn Fn(&Op, &mut Memory, &mut Pool, &mut Workspace) + Send>;

/// Executes single operations on memory that the caller owns.
pub struct Engine {
    execute: Execute,
    pool: Pool,
    workspace: Workspace,
}

fn with<S: Simd>(simd: S) -> Execute {
    Box::new(move |op, memory, pool, workspace| dispatch(simd, op, memory, pool, workspace))
}

impl Engine {
    /// Starts the threads. Fails if this processor cannot run the kernels.
    pub fn new(Options { threads, kernels }: Options) -> Result<Self, DeviceError> {
        let execute: Option<Execute> = match kernels {
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx512 => Avx512::detect().map(with),
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx2 => Avx2::detect().map(with),
            #[cfg(not(target_arch = "x86_64"))]
            Kernels::Avx512 | Kernels::Avx2 => None,
            Kernels::Portable => Some(with(Portable)),
            Kernels::Scalar => Some(Box::new(|op, memory, _, _| memory.execute(op))),
        };
        let execute = execute.ok_or_else(|| {
            let (asked, best) = (kernels.name(), Kernels::best().name());
            DeviceError::Unavailable(format!("this processor cannot run the {asked} kernels; use {best}"))
        })?;
        Ok(Self { execute, pool: Pool::new(threads)?, workspace: Workspace::default() })
    }

    /// Checks a resolved operation as a device does, and carries it out.
    ///
    /// # Panics
    /// If the scratchpad is not a whole number of groups of f32, as that of every valid machine is.
    pub fn execute(&mut self, op: &Op, memory: &mut Memory) -> Result<(), FaultCode> {
        // Kernels read whole vectors, up to the end of a row's last group.
        assert!(memory.scratchpad.len().is_multiple_of(4 * GROUP));
        op.check(&memory.limits())?;
        if !op.is_empty() {
            (self.execute)(op, memory, &mut self.pool, &mut self.workspace);
        }
        Ok(())
    }
}

fn dispatch<S: Simd>(simd: S, op: &Op, memory: &mut Memory, pool: &mut Pool, workspace: &mut Workspace) {
    // SAFETY: `Engine::execute` has checked that every access of `op` is aligned and inside `memory`.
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
