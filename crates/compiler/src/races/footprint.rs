//! All the memory that an instruction can touch, given the ranges of its registers.

use millstream_isa::Op;
use millstream_isa::access::{Access, Limits, Use};
use millstream_isa::operand::{Rows, Space, VectorSource};

use super::RaceError;
use super::ranges::Registers;

/// The accesses that could race, each with its operand's name. Reads of DRAM's read-only part cannot.
pub(super) struct Footprint(pub(super) Vec<(&'static str, Access)>);

impl Footprint {
    /// Fails if the operation may write what it reads, or if the registers do not matter to it and a device would
    /// refuse it.
    pub(super) fn of(
        index: usize,
        op: &Op,
        registers: &Registers,
        limits: &Limits,
    ) -> Result<Self, RaceError> {
        let lowest = op.resolve(|reg, offset| registers.term(reg, offset).least);
        if lowest == op.resolve(|reg, offset| registers.term(reg, offset).most)
            && let Some(violation) = lowest.violation(limits)
        {
            return Err(RaceError::Fault { index, violation });
        }
        let mut accesses = hull(&without_in_place_reads(*op), registers);
        for (_, write) in accesses.iter().filter(|(_, access)| access.usage == Use::Write) {
            let overlaps = |read: &Access| read.usage != Use::Write && read.region.may_overlap(&write.region);
            if let Some(&(source_operand, _)) = accesses.iter().find(|(_, read)| overlaps(read)) {
                return Err(RaceError::SelfOverlap { index, source_operand });
            }
        }
        if without_in_place_reads(*op) != *op {
            accesses = hull(op, registers);
        }
        accesses.retain(|(_, Access { region, .. })| {
            region.space != Space::Dram || region.end() > limits.dram.read_only_bytes
        });
        Ok(Self(accesses))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(&'static str, Access)> {
        self.0.iter()
    }
}

fn hull(op: &Op, registers: &Registers) -> Vec<(&'static str, Access)> {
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
    let accesses = lowest.accesses().into_iter().zip(highest.accesses()).map(widen);
    op.accessing_operands().into_iter().zip(accesses).collect()
}

/// The operation without the sources that it is allowed to overwrite as it goes.
fn without_in_place_reads(mut op: Op) -> Op {
    let drop_equal = |dst: Rows, sources: &mut [&mut VectorSource]| {
        sources
            .iter_mut()
            .filter(|source| ***source == VectorSource::Full(dst))
            .for_each(|source| **source = VectorSource::Constant(0));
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
