//! What the stepwise and the chunked form of a recurrence share: its operands, and its state in DRAM.
//!
//! Each head has a state `S` with a row for each value element and a column for each key element. A token
//! decays it, adds `update ⊗ key` and reads `S · query`. Sums run along rows, so wide machines can take many
//! rows at once.

use millstream_isa::op::ConvertFn;
use millstream_quantize::StateBits;

use super::tensor::Tensor;
use crate::build::{Block, Builder, Num, Result, half_row_bytes, row_bytes};

/// How the update comes from the value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    /// `strength × (value − S · key)`
    Delta,
    /// `strength × value`
    Additive,
}

/// The copies of the state that a call reads and writes.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub(super) from: Num,
    /// With `None`, the state after token `i` goes to slot `i`.
    pub(super) to: Option<Num>,
}

pub(super) struct Stream {
    pub(super) rule: Rule,
    pub(super) result: Tensor,
    pub(super) queries: Tensor,
    pub(super) keys: Tensor,
    pub(super) values: Tensor,
    /// Flat with an element for each head, or with an element for each key element of each head.
    pub(super) log_decay: Tensor,
    /// Flat, with an element for each head.
    pub(super) strength: Tensor,
    pub(super) slots: Slots,
    pub(super) bits: StateBits,
    /// The DRAM address of the first slot.
    pub(super) states: u64,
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
    pub(super) fn heads(&self) -> usize {
        self.values.shape.heads
    }

    pub(super) fn decays_by_channel(&self) -> bool {
        self.log_decay.shape.elements() != self.heads()
    }

    fn stored_row_bytes(&self) -> u32 {
        match self.bits {
            StateBits::ThirtyTwo => row_bytes(self.keys.shape.width),
            StateBits::Sixteen => half_row_bytes(self.keys.shape.width),
        }
    }

    fn head_bytes(&self) -> u64 {
        self.values.shape.width as u64 * u64::from(self.stored_row_bytes())
    }

    pub(super) fn slot_bytes(&self) -> u64 {
        self.heads() as u64 * self.head_bytes()
    }

    /// The DRAM address of a slot.
    pub(super) fn slot(&self, b: &mut Builder, slot: Num) -> Num {
        b.index(self.states, slot, self.slot_bytes())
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

    pub(super) fn state(&self, b: &mut Builder) -> Result<State> {
        let (rows, cols) = (self.values.shape.width, self.keys.shape.width);
        let floats = b.floats(rows, cols)?;
        let stored = match self.bits {
            StateBits::ThirtyTwo => floats,
            StateBits::Sixteen => {
                Block::new(b.temporary(self.head_bytes())?, self.stored_row_bytes(), rows, cols.div_ceil(2))
            }
        };
        Ok(State { floats, stored })
    }

    /// Loads `rows` rows of a head's state from the slot at `slot`.
    pub(super) fn load(&self, b: &mut Builder, state: State, slot: Num, head: Num, rows: Num) {
        let address = b.index(slot, head, self.head_bytes());
        b.load(state.stored.with_rows(rows), address, state.stored.stride);
    }

    pub(super) fn store(&self, b: &mut Builder, state: State, slot: Num, head: Num) {
        let address = b.index(slot, head, self.head_bytes());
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
