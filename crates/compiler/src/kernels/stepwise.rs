//! A recurrence token by token. A head's state stays on chip for the whole tile.

use millstream_isa::op::{ReduceFn, ScalarFn, SpecialFn};

use super::recurrence::{Head, State, Stream};
use super::tensor::Tensor;
use crate::build::{Address, Block, Builder, Num};
use crate::ir::Rule;

/// What every head's steps share.
struct Steps<'a> {
    stream: &'a Stream,
    decay: Tensor,
    /// A row for each token if the rule adds what does not depend on the state, and else one.
    updates: Block,
}

/// While one head is being worked on, the previous one's state is stored and the next one's loaded.
pub(super) fn streamed(b: &mut Builder, stream: &Stream) {
    let states = [stream.state(b), stream.state(b)];
    let from = stream.slot(b, stream.slots.from);
    stream.load(b, states[0], from, 0.into(), stream.values.shape.width.into());
    let steps = Steps::new(b, stream);
    b.overlapped(states.len(), |b| match stream.slots.to {
        Some(to) => steps.keep_last(b, states, from, to),
        None => steps.keep_each(b, states, from),
    });
}

/// `states` has a row for each head.
pub(super) fn resident(b: &mut Builder, stream: &Stream, states: Block) {
    let steps = Steps::new(b, stream);
    b.repeat(stream.heads(), |b, number| {
        let address = b.down(states, number).address;
        let (state, head) = (stream.state_at(b, address), steps.head(b, number));
        b.repeat(stream.values.tokens.count, |b, token| steps.step(b, state, state, head, token));
    });
}

impl<'a> Steps<'a> {
    fn new(b: &mut Builder, stream: &'a Stream) -> Self {
        let decay = Tensor::temporary(b, stream.log_decay.shape, stream.values.tokens);
        b.scope(|b| {
            let logs = stream.log_decay.rows(b);
            b.special(SpecialFn::Exp, Block { address: decay.address, ..logs }, logs);
        });
        let rows = if stream.kernel.rule == Rule::Additive { stream.values.tokens.most } else { 1 };
        Self { stream, decay, updates: b.floats(rows, stream.values.shape.width) }
    }

    /// A head's operands. An additive rule's values become its updates, for all tokens at once.
    fn head(&self, b: &mut Builder, number: Num) -> Head {
        let head = self.stream.head(b, number, self.decay);
        if self.stream.kernel.rule == Rule::Delta {
            return head;
        }
        let updates = self.updates.with_rows(head.values.rows);
        b.mul(updates, head.values, head.strength.column());
        Head { values: updates, ..head }
    }

    /// Stores each head's state after the last token. Heads take turns in the two buffers.
    fn keep_last(&self, b: &mut Builder, states: [State; 2], from: Address, to: Num) {
        let (stream, to) = (self.stream, self.stream.slot(b, to));
        b.alternate(stream.heads(), |b, number, parity| {
            self.load_next(b, states[1 - parity], from, number);
            let (state, head) = (states[parity], self.head(b, number));
            b.repeat(stream.values.tokens.count, |b, token| self.step(b, state, state, head, token));
            stream.store(b, state, to, number);
        })
    }

    /// Stores each head's state after every token. A step's first pass moves the state to another buffer, so that
    /// it need not wait for that store, and the buffer that it was loaded into is free after the first token.
    fn keep_each(&self, b: &mut Builder, [loaded, even]: [State; 2], from: Address) {
        let (stream, tokens) = (self.stream, self.stream.values.tokens);
        let states = [even, stream.state(b)];
        b.repeat(stream.heads(), |b, number| {
            let head = self.head(b, number);
            for token in 0..tokens.most {
                let (before, after) =
                    (if token == 0 { loaded } else { states[1 - token % 2] }, states[token % 2]);
                let advance = |b: &mut Builder, _| {
                    self.step(b, before, after, head, token.into());
                    let slot = stream.slot(b, token.into());
                    stream.store(b, after, slot, number);
                };
                if token == 0 {
                    b.repeat(1, advance);
                    self.load_next(b, loaded, from, number);
                } else {
                    b.scope(|b| {
                        let present = b.compute(ScalarFn::Min, tokens.count + -(token as i64), 1);
                        let present = b.compute(ScalarFn::Max, present, 0);
                        b.repeat(present, advance)
                    });
                }
            }
        })
    }

    /// Loads the state of the head after `number`; nothing after the last.
    fn load_next(&self, b: &mut Builder, state: State, from: Address, number: Num) {
        b.scope(|b| {
            let heads_left = b.compute(ScalarFn::Sub, (self.stream.heads() - 1).into(), number);
            let any = b.compute(ScalarFn::Min, heads_left, 1);
            let rows = b.times(any, self.stream.values.shape.width);
            self.stream.load(b, state, from, number + 1, rows);
        })
    }

    /// Four passes over the state for the delta rule, and three without it.
    fn step(&self, b: &mut Builder, before: State, after: State, head: Head, token: Num) {
        b.scope(|b| {
            let token = head.tokens(b, token, 1.into());
            let state = after.floats;
            let decay =
                if self.stream.decays_by_channel() { token.decay.shared_row() } else { token.decay.scalar() };
            before.open(b);
            b.mul(state, before.floats, decay);
            let update = match self.stream.kernel.rule {
                Rule::Delta => {
                    let update = self.updates;
                    b.reduce(ReduceFn::Sum, update.turned(), state, token.keys.shared_row());
                    b.sub(update, token.values, update);
                    b.mul(update, update, token.strength.scalar());
                    update
                }
                Rule::Additive => token.values,
            };
            b.mul_add(state, update.turned().column(), token.keys.shared_row(), state);
            b.reduce(ReduceFn::Sum, token.result.turned(), state, token.queries.shared_row());
            after.close(b);
        })
    }
}
