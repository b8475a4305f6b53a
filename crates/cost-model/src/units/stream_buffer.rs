//! The ring of codes between the fetch and the multipliers, and the two queues of scales beside it.

use std::collections::VecDeque;

use millstream_isa::Machine;
use millstream_isa::format::BLOCKS_PER_SPAN;

use crate::cost::{Amounts, LINE, Product, stream_room};

/// More cycles than weights take from either memory's port into the buffer.
const AHEAD: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Part {
    RowScales,
    GroupScales,
    /// A block, or a transposed half-block.
    #[default]
    Codes,
}

/// Where the arriving bytes are in a product's tiles.
#[derive(Clone, Default, PartialEq, Hash)]
struct Sorter {
    products: VecDeque<(Product, u64)>,
    /// Of the oldest product's bytes.
    product_left: u64,
    blocks: u64,
    block: u64,
    part: Part,
    part_bytes: u64,
    part_left: u64,
    /// How many more parts like this one follow it.
    repeats: u64,
}

impl Sorter {
    #[inline]
    fn next_part(&mut self) {
        match self.repeats.checked_sub(1) {
            Some(repeats) => self.repeats = repeats,
            None => self.next_kind_of_part(),
        }
        self.part_left = self.part_bytes;
    }

    fn next_kind_of_part(&mut self) {
        if self.product_left == 0 {
            self.product_left = self.products[0].1;
            (self.blocks, self.block) = (self.products[0].0.halves() / 2, u64::MAX);
        }
        let (product, _) = &self.products[0];
        let starts_span =
            product.format.has_group_scales() && self.block.is_multiple_of(BLOCKS_PER_SPAN as u64);
        let count;
        (self.part, self.part_bytes, count, self.block) = match self.part {
            _ if product.transposed => {
                (Part::Codes, product.half_bytes(), self.product_left / product.half_bytes(), 0)
            }
            _ if self.block >= self.blocks => (Part::RowScales, LINE, 1, 0),
            Part::RowScales | Part::Codes if starts_span => (Part::GroupScales, LINE, 1, self.block),
            Part::RowScales | Part::GroupScales | Part::Codes => {
                let end = self.blocks.min(self.block + BLOCKS_PER_SPAN as u64);
                (Part::Codes, 2 * product.half_bytes(), end - self.block, end)
            }
        };
        self.repeats = count - 1;
        self.product_left -= count * self.part_bytes;
        if self.product_left == 0 {
            self.products.pop_front();
        }
    }
}

#[derive(Clone, PartialEq, Hash)]
pub(crate) struct StreamBuffer {
    room: Amounts,
    /// What has arrived and not left, with all the bytes of the bursts that are on their way.
    held: Amounts,
    /// What the ring keeps free: a whole burst, and a line that arrives ahead of its place.
    margin: u64,
    /// What leaves in this cycle, and what left in the last, whose room is only now given back.
    pub(crate) leaving: Amounts,
    left: Amounts,
    /// Bytes of whole blocks.
    pub(crate) available: u64,
    pub(crate) bursts_on_the_way: u64,
    /// Products whose fetch has passed its waits, and that the matrix unit has not started.
    pub(crate) fetches_ahead: u64,
    /// For each of the next few cycles, the bytes that enter and the bursts that they end.
    entering: [(u64, u64); AHEAD],
    sorter: Sorter,
}

impl StreamBuffer {
    pub(crate) fn new(machine: &Machine) -> Self {
        Self {
            room: stream_room(machine),
            held: Amounts::default(),
            margin: machine.core.port.burst_bytes + LINE,
            leaving: Amounts::default(),
            left: Amounts::default(),
            available: 0,
            bursts_on_the_way: 0,
            fetches_ahead: 0,
            entering: Default::default(),
            sorter: Sorter::default(),
        }
    }

    /// So many bytes of a product's weights will follow those of the last.
    pub(crate) fn expect(&mut self, product: Product, bytes: u64) {
        self.sorter.products.push_back((product, bytes));
    }

    /// Until it has arrived, a burst takes room for all its bytes in the ring and for a line in each queue.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.held.codes + self.margin < self.room.codes
            && self.held.row_scales + self.bursts_on_the_way < self.room.row_scales
            && self.held.group_scales + self.bursts_on_the_way < self.room.group_scales
    }

    pub(crate) fn reserve(&mut self, bytes: u64) {
        self.held.codes += bytes;
        self.bursts_on_the_way += 1;
    }

    /// The bytes enter in `cycle`, which is less than `AHEAD` away, and can be used in the one after.
    pub(crate) fn fill(&mut self, cycle: u64, bytes: u64, ends_burst: bool) {
        let entering = &mut self.entering[cycle as usize % AHEAD];
        *entering = (entering.0 + bytes, entering.1 + u64::from(ends_burst));
    }

    /// Whether nothing is about to enter, or to give its room back.
    pub(crate) fn is_still(&self) -> bool {
        self.entering == [(0, 0); AHEAD] && self.left == Amounts::default()
    }

    pub(super) fn rebase(&mut self, now: u64) {
        self.entering.rotate_left(now as usize % AHEAD);
    }

    /// Ends a cycle, and says whether anything has entered or left.
    #[inline]
    pub(crate) fn clock(&mut self, now: u64) -> bool {
        if [self.leaving, self.left] == [Amounts::default(); 2]
            && self.entering[now as usize % AHEAD] == (0, 0)
        {
            return false;
        }
        self.available -= self.leaving.codes;
        let left = std::mem::replace(&mut self.left, std::mem::take(&mut self.leaving));
        self.held.codes -= left.codes;
        self.held.row_scales -= left.row_scales;
        self.held.group_scales -= left.group_scales;

        let (mut bytes, bursts) = std::mem::take(&mut self.entering[now as usize % AHEAD]);
        self.bursts_on_the_way -= bursts;
        while bytes > 0 {
            let sorter = &mut self.sorter;
            if sorter.part_left == 0 {
                sorter.next_part();
            }
            let taken = bytes.min(sorter.part_left);
            bytes -= taken;
            sorter.part_left -= taken;
            match sorter.part {
                _ if sorter.part_left > 0 => break,
                Part::Codes => {
                    self.available += sorter.part_bytes;
                    continue;
                }
                Part::RowScales => self.held.row_scales += 1,
                Part::GroupScales => self.held.group_scales += 1,
            }
            self.held.codes -= LINE;
        }
        true
    }
}
