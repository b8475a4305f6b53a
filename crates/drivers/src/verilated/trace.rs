//! Sorts the core's trace, in which the units run side by side, into instructions in program order.

use std::collections::VecDeque;

use millstream_isa::operand::Space;
use millstream_isa::{LINE_BYTES, Unit};

use crate::verilated::pins::{BEAT_BYTES, Outputs};

/// One beat into the scratchpad or DRAM.
pub(crate) struct Write {
    pub(crate) space: Space,
    pub(crate) address: u64,
    /// One for each byte of the data.
    pub(crate) strobes: u128,
    pub(crate) data: [u8; BEAT_BYTES],
}

impl Write {
    /// One past the last byte that it writes, from its address.
    pub(crate) fn reach(&self) -> usize {
        (u128::BITS - self.strobes.leading_zeros()) as usize
    }

    /// `bytes` start at its address, and are as long as its reach.
    pub(crate) fn apply(&self, bytes: &mut [u8]) {
        for (offset, byte) in bytes.iter_mut().enumerate() {
            if self.strobes >> offset & 1 != 0 {
                *byte = self.data[offset];
            }
        }
    }
}

/// An instruction that is complete, as are all before it.
pub(crate) struct Retired {
    pub(crate) index: usize,
    pub(crate) writes: Vec<Write>,
}

#[derive(Default)]
pub(crate) struct Trace {
    /// Issued and not retired: each one's index, and the number of its unit if it has one.
    issued: VecDeque<(usize, Option<usize>)>,
    /// For each unit, the writes of its oldest unfinished instruction.
    writing: [Vec<Write>; 4],
    /// For each unit, the writes of its instructions that are complete and not retired.
    complete: [VecDeque<Vec<Write>>; 4],
    /// The store unit reports an answer a cycle after it comes.
    answered: Vec<Write>,
}

impl Trace {
    /// Takes one cycle's outputs, and the writes that DRAM answered in it.
    #[inline]
    pub(crate) fn record(&mut self, core: &Outputs, answered: &mut Vec<Write>) {
        self.writing[Unit::Store as usize].append(&mut self.answered);
        self.answered.append(answered);
        let unit_in = |bits: u8| (bits != 0).then_some(bits.trailing_zeros() as usize);
        if core.issued != 0 {
            self.issued.push_back((core.issued_index as usize, unit_in(core.issued_to)));
        }
        if let Some(unit) = unit_in(core.written_by) {
            let addresses = (u64::from(core.written_line) * LINE_BYTES as u64..).step_by(BEAT_BYTES);
            let beats = addresses.zip(core.written_strobes.into_iter().zip(&core.written_data));
            for (address, (strobes, &data)) in beats.filter(|(_, (strobes, _))| *strobes != 0) {
                let pairs = (0..u64::BITS).filter(|pair| strobes >> pair & 1 != 0);
                let strobes = pairs.fold(0, |strobes, pair| strobes | 0b11 << (2 * pair));
                self.writing[unit].push(Write { space: Space::Scratchpad, address, strobes, data });
            }
        }
        for unit in (0..Unit::ALL.len()).filter(|unit| core.complete >> unit & 1 != 0) {
            self.complete[unit].push_back(std::mem::take(&mut self.writing[unit]));
        }
    }

    #[inline]
    pub(crate) fn retire(&mut self) -> Option<Retired> {
        let &(index, unit) = self.issued.front()?;
        let writes = unit.map_or(Some(Vec::new()), |unit| self.complete[unit].pop_front())?;
        self.issued.pop_front();
        Some(Retired { index, writes })
    }
}
