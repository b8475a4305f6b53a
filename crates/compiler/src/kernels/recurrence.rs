//! What the stepwise and the chunked form of a recurrence share: its operands, and its state in DRAM.
//!
//! Each head has a state `S` with a row for each value element and a column for each key element. A token
//! decays it, adds `update ⊗ key` and reads `S · query`. Sums run along rows, so wide machines can take many
//! rows at once.

use millstream_isa::op::ConvertFn;
use millstream_quantize::StateBits;

use super::site::{Site, Slots};
use super::tensor::Tensor;
use crate::build::{Address, Block, Builder, Num};
use crate::ir::Recurrence;

/// The first slot's state of the piece's first head.
fn first_state(site: &Site, kernel: Recurrence) -> Address {
    site.symbols[0] + site.op.piece.first as u64 * kernel.head_bytes()
}

/// A resident state has a row of words for each head.
pub(super) fn load_state(b: &mut Builder, site: &Site, kernel: Recurrence) {
    let address = b.advance(first_state(site, kernel), site.tile.slots.from, kernel.slot_bytes());
    b.load(site.output(0).fixed(), address, kernel.head_bytes() as u32);
}

pub(super) fn store_state(b: &mut Builder, site: &Site, kernel: Recurrence) {
    let slot = site.tile.slots.to.expect("a state is resident only if just the last is kept");
    let address = b.advance(first_state(site, kernel), slot, kernel.slot_bytes());
    b.store(address, kernel.head_bytes() as u32, site.input(0).fixed());
}

pub(super) struct Stream {
    pub(super) kernel: Recurrence,
    pub(super) result: Tensor,
    pub(super) queries: Tensor,
    pub(super) keys: Tensor,
    pub(super) values: Tensor,
    /// Flat with an element for each head, or with an element for each key element of each head.
    pub(super) log_decay: Tensor,
    /// Flat, with an element for each head.
    pub(super) strength: Tensor,
    pub(super) slots: Slots,
    /// The first head's state in the first slot.
    pub(super) states: Address,
}

/// One head's operands, with a row for each token.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) result: Block,
    pub(super) queries: Block,
    pub(super) keys: Block,
    pub(super) values: Block,
    /// One column, or one for each key element.
    pub(super) decay: Block,
    /// One column.
    pub(super) strength: Block,
}

/// Room for one head's state.
#[derive(Clone, Copy)]
pub(super) struct State {
    pub(super) floats: Block,
    /// As DRAM has it, in words: `floats` itself, or its halves.
    stored: Block,
}

impl Stream {
    pub(super) fn at(site: &Site, kernel: Recurrence) -> Self {
        let [queries, keys, values, log_decay, strength] =
            std::array::from_fn(|place| site.input(place).tensor());
        Self {
            kernel,
            result: site.output(0).tensor(),
            queries,
            keys,
            values,
            log_decay,
            strength,
            slots: site.tile.slots,
            states: first_state(site, kernel),
        }
    }

    pub(super) fn heads(&self) -> usize {
        self.values.shape.heads
    }

    pub(super) fn decays_by_channel(&self) -> bool {
        self.log_decay.shape.elements() != self.heads()
    }

    pub(super) fn slot(&self, b: &mut Builder, slot: Num) -> Address {
        b.advance(self.states, slot, self.kernel.slot_bytes())
    }

    /// The operands of a head. `decay` is shaped as the log decay.
    pub(super) fn head(&self, b: &mut Builder, head: Num, decay: Tensor) -> Head {
        let key_head = b.divide(head, self.heads() / self.keys.shape.heads);
        let (keys_at, values_at) = (
            b.times(key_head, self.keys.head_stride() as usize),
            b.times(head, self.values.head_stride() as usize),
        );
        let element_at = b.times(head, 4);
        let decay_at =
            if self.decays_by_channel() { b.times(head, decay.head_stride() as usize) } else { element_at };
        let mut at = |tensor: Tensor, offset: Num| Block {
            address: b.index(tensor.address, offset, 1),
            ..tensor.flat()
        };
        Head {
            result: at(self.result, values_at),
            queries: at(self.queries, keys_at),
            keys: at(self.keys, keys_at),
            values: at(self.values, values_at),
            decay: at(decay, decay_at).with_cols(if self.decays_by_channel() {
                self.keys.shape.width
            } else {
                1
            }),
            strength: at(self.strength, element_at).with_cols(1),
        }
    }

    /// Room for a head's state, as temporaries.
    pub(super) fn state(&self, b: &mut Builder) -> State {
        let stored = b.temporary(self.kernel.head_bytes());
        self.state_at(b, stored)
    }

    /// The same for a state whose stored form has its room already.
    pub(super) fn state_at(&self, b: &mut Builder, address: Num) -> State {
        let (rows, cols) = (self.values.shape.width, self.keys.shape.width);
        let stored = Block::new(address, self.kernel.row_bytes, rows, cols);
        match self.kernel.bits {
            StateBits::ThirtyTwo => State { floats: stored, stored },
            StateBits::Sixteen => {
                State { floats: b.floats(rows, cols), stored: stored.with_cols(cols.div_ceil(2)) }
            }
        }
    }

    /// Loads `rows` rows of a head's state from a slot.
    pub(super) fn load(&self, b: &mut Builder, state: State, slot: Address, head: Num, rows: Num) {
        let address = b.advance(slot, head, self.kernel.head_bytes());
        b.load(state.stored.with_rows(rows), address, state.stored.stride);
    }

    pub(super) fn store(&self, b: &mut Builder, state: State, slot: Address, head: Num) {
        let address = b.advance(slot, head, self.kernel.head_bytes());
        b.store(address, state.stored.stride, state.stored);
    }
}

impl State {
    /// Makes `floats` hold the stored state.
    pub(super) fn open(self, b: &mut Builder) {
        if self.stored != self.floats {
            b.convert(ConvertFn::Widen, self.floats, self.stored);
        }
    }

    /// Rounds `floats` to the stored form.
    pub(super) fn close(self, b: &mut Builder) {
        if self.stored != self.floats {
            b.convert(ConvertFn::Narrow, self.stored.with_cols(self.floats.cols), self.floats);
        }
    }
}

impl Head {
    /// The same operands, as `rows` tokens from `first` on.
    pub(super) fn tokens(self, b: &mut Builder, first: Num, rows: Num) -> Self {
        let [result, queries, keys, values, decay, strength] =
            [self.result, self.queries, self.keys, self.values, self.decay, self.strength]
                .map(|block| b.down(block, first).with_rows(rows));
        Self { result, queries, keys, values, decay, strength }
    }
}
