//! All the memory that an instruction can touch, given the ranges of its registers.

use millstream_isa::access::{Access, Limits, Use};
use millstream_isa::operand::{Rows, Source, Space};
use millstream_isa::{FaultCode, Op};

use super::ranges::Registers;

pub(super) struct Footprint {
    /// Those that could race. Reads of the read-only image cannot.
    pub(super) accesses: Vec<Access>,
    pub(super) overlaps_itself: bool,
}

impl Footprint {
    /// Fails if the registers do not matter to the operation and a device would refuse it.
    pub(super) fn of(op: &Op, registers: &Registers, limits: &Limits) -> Result<Self, FaultCode> {
        let lowest = op.resolve(|reg, offset| registers.term(reg, offset).least);
        if lowest == op.resolve(|reg, offset| registers.term(reg, offset).most) {
            lowest.check(limits)?;
        }
        let mut accesses = hull(&without_in_place_reads(*op), registers);
        let overlaps_itself = accesses.iter().filter(|access| access.usage == Use::Write).any(|write| {
            accesses.iter().any(|read| read.usage != Use::Write && read.region.may_overlap(&write.region))
        });
        if without_in_place_reads(*op) != *op {
            accesses = hull(op, registers);
        }
        accesses.retain(|Access { region, .. }| {
            region.space != Space::Dram || region.end() > limits.dram.read_only_bytes
        });
        Ok(Self { accesses, overlaps_itself })
    }
}

fn hull(op: &Op, registers: &Registers) -> Vec<Access> {
    // A negative address or count stops the device before it touches anything.
    let lowest = op.resolve(|reg, offset| registers.term(reg, offset).least.max(0));
    let highest = op.resolve(|reg, offset| registers.term(reg, offset).most.max(0));
    if highest.is_empty() {
        return Vec::new();
    }
    let widen = |(low, mut high): (Access, Access)| {
        high.region.row_bytes += high.region.start - low.region.start;
        high.region.start = low.region.start;
        high
    };
    lowest.accesses().into_iter().zip(highest.accesses()).map(widen).collect()
}

/// The operation without the sources that it is allowed to overwrite as it goes.
fn without_in_place_reads(mut op: Op) -> Op {
    let drop_equal = |dst: Rows, sources: &mut [&mut Source]| {
        sources
            .iter_mut()
            .filter(|source| ***source == Source::Full(dst))
            .for_each(|source| **source = Source::Constant(0));
    };
    if let Op::Binary(op) = &mut op {
        drop_equal(op.dst, &mut [&mut op.a, &mut op.b]);
    } else if let Op::MulAdd(op) = &mut op {
        drop_equal(op.dst, &mut [&mut op.a, &mut op.b, &mut op.c]);
    } else if let Op::Special(op) = &mut op {
        drop_equal(op.dst, &mut [&mut op.src]);
    }
    op
}
