//! What each instruction asks of its unit, before any waiting.

use millstream_isa::op::ConvertFn;
use millstream_isa::operand::{Term32, VectorSource};
use millstream_isa::{DramLayout, Machine, Op, Waits};

use super::matmul::lay_out;
use super::product::Product;
use super::runs::Runs;
use super::shape::Shape;
use super::sizes::column_bytes;
use super::steps::Steps;
use super::stored::Stored;
use crate::Component;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Cost {
    /// It needs no unit.
    Sequencer,
    Load(Runs),
    Matrix {
        fetch: Runs,
        fetch_waits: Waits,
        product: Product,
    },
    Vector(Steps),
    Store(Stored),
}

impl Cost {
    /// Those in whose queues it goes.
    pub(crate) fn components(&self) -> &'static [Component] {
        match self {
            Self::Sequencer => &[],
            Self::Load(_) => &[Component::LOAD],
            Self::Matrix { .. } => &[Component::MATRIX, Component::Fetch],
            Self::Vector(_) => &[Component::VECTOR],
            Self::Store(_) => &[Component::STORE],
        }
    }

    /// Keeps of each address only what a unit's own timing depends on. Runs are cut into bursts from their starts, so
    /// that is just where a column lies within a read of the scratchpad.
    pub(crate) fn drop_addresses(&mut self, machine: &Machine) {
        match self {
            Self::Sequencer => {}
            Self::Load(runs) | Self::Matrix { fetch: runs, .. } | Self::Store(Stored { runs, .. }) => {
                *runs = Runs { address: 0, stride: 0, pass_stride: 0, ..*runs };
            }
            Self::Vector(steps) => {
                for (address, _) in steps.columns.iter_mut().flatten() {
                    *address %= column_bytes(machine);
                }
            }
        }
    }

    /// What it reads from DRAM or writes to it.
    pub(crate) fn dram_bytes(&self) -> u64 {
        match self {
            Self::Sequencer | Self::Vector(_) => 0,
            Self::Load(runs) | Self::Matrix { fetch: runs, .. } | Self::Store(Stored { runs, .. }) => {
                runs.dram_bytes()
            }
        }
    }
}

/// The cost of a resolved operation.
pub(crate) fn cost(op: &Op, machine: &Machine, dram: DramLayout) -> Cost {
    let shape = |rows, cols| Shape::new(machine, rows, cols);
    let map = |rows, cols, sources: &[VectorSource]| Cost::Vector(shape(rows, cols).map(sources));
    match *op {
        Op::Sync(_) | Op::Bound(_) | Op::Loop(_) | Op::Scalar(_) | Op::Read(_) => Cost::Sequencer,
        Op::Load(op) => Cost::Load(Runs::rows(op.src, op.rows, op.cols, machine)),
        Op::Store(op) => {
            Cost::Store(Stored { runs: Runs::rows(op.dst, op.rows, op.cols, machine), block_bytes: None })
        }
        Op::Pack(op) => Cost::Store(Stored::of_pack(&op)),
        Op::MatMul(op) => {
            let (fetch, product) = lay_out(&op, machine, dram);
            Cost::Matrix { fetch, fetch_waits: op.fetch, product }
        }
        Op::Binary(op) => map(op.rows, op.cols, &[op.a, op.b]),
        Op::MulAdd(op) => map(op.rows, op.cols, &[op.a, op.b, op.c]),
        Op::Quantize(op) => map(op.rows, op.cols, &[op.src, op.step]),
        Op::Convert(op) => {
            Cost::Vector(shape(op.rows, op.cols).convert(op.src, op.function == ConvertFn::Widen))
        }
        Op::Mask(op) => map(op.rows, op.cols, &[op.fill]),
        Op::Special(op) => Cost::Vector(shape(op.rows, op.cols).special(op.src, op.function)),
        Op::Move(op) => Cost::Vector(shape(op.rows, op.cols).copy(op.dst, op.src)),
        Op::Reduce(op) => Cost::Vector(shape(op.rows, op.cols).reduce(&[op.a, op.b], op.function)),
        Op::TopK(op) => Cost::Vector(shape(op.rows, op.cols).rank(op.src, op.count.into())),
        Op::Find(op) => Cost::Vector(shape(op.rows, Term32::constant(1)).list(op.src)),
    }
}
