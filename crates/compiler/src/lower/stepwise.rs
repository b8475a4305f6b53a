//! A recurrence token by token. A head's state stays on chip for the whole chunk, and while one head is being
//! worked on the previous one is stored and the next one loaded.

use millstream_isa::op::{ReduceFn, ScalarFn, SpecialFn};

use super::recurrence::{Head, Rule, State, Stream};
use super::tensor::Tensor;
use crate::build::{Block, Builder, Num, Result};

/// What every head's steps share.
struct Steps<'a> {
    stream: &'a Stream,
    /// The DRAM address of the slot that is read.
    from: Num,
    decay: Tensor,
    update: Block,
}

pub(super) fn lower(b: &mut Builder, stream: &Stream) -> Result {
    let width = stream.values.shape.width;
    let (states, from) = ([stream.state(b)?, stream.state(b)?], stream.slot(b, stream.slots.from));
    stream.load(b, states[0], from, 0.into(), width.into());
    let decay = Tensor::temporary(b, stream.log_decay.shape, stream.values.tokens)?;
    let logs = stream.log_decay.rows(b);
    b.special(SpecialFn::Exp, Block { address: decay.address, ..logs }, logs);
    let steps = Steps { stream, from, decay, update: b.floats(1, width)? };
    match stream.slots.to {
        Some(to) => steps.keep_last(b, states, to),
        None => steps.keep_each(b, states),
    }
}

impl Steps<'_> {
    /// Stores each head's state after the last token. Heads take turns in the two buffers.
    fn keep_last(&self, b: &mut Builder, states: [State; 2], to: Num) -> Result {
        let (stream, to) = (self.stream, self.stream.slot(b, to));
        b.alternate(stream.heads(), |b, number, parity| {
            self.load_next(b, states[1 - parity], number)?;
            let (state, head) = (states[parity], stream.head(b, number, self.decay));
            b.repeat(stream.values.tokens.count, |b, token| self.step(b, state, state, head, token))?;
            stream.store(b, state, to, number);
            Ok(())
        })
    }

    /// Stores each head's state after every token. A step's first pass moves the state to another buffer, so that
    /// it need not wait for that store, and the buffer that it was loaded into is free after the first token.
    fn keep_each(&self, b: &mut Builder, [loaded, even]: [State; 2]) -> Result {
        let (stream, tokens) = (self.stream, self.stream.values.tokens);
        let states = [even, stream.state(b)?];
        b.repeat(stream.heads(), |b, number| {
            let head = stream.head(b, number, self.decay);
            for token in 0..tokens.most {
                let (before, after) =
                    (if token == 0 { loaded } else { states[1 - token % 2] }, states[token % 2]);
                let advance = |b: &mut Builder, _| {
                    self.step(b, before, after, head, token.into())?;
                    let slot = stream.slot(b, token.into());
                    stream.store(b, after, slot, number);
                    Ok(())
                };
                if token == 0 {
                    b.repeat(1, advance)?;
                    self.load_next(b, loaded, number)?;
                } else {
                    b.scope(|b| {
                        let present = b.compute(ScalarFn::Min, tokens.count + -(token as i64), 1);
                        let present = b.compute(ScalarFn::Max, present, 0);
                        b.repeat(present, advance)
                    })?;
                }
            }
            Ok(())
        })
    }

    /// Loads the state of the head after `number`; nothing after the last.
    fn load_next(&self, b: &mut Builder, state: State, number: Num) -> Result {
        b.scope(|b| {
            let heads_left = b.compute(ScalarFn::Sub, (self.stream.heads() - 1).into(), number);
            let any = b.compute(ScalarFn::Min, heads_left, 1);
            let rows = b.times(any, self.stream.values.shape.width);
            self.stream.load(b, state, self.from, number + 1, rows);
            Ok(())
        })
    }

    /// Four passes over the state for the delta rule, and three without it.
    fn step(&self, b: &mut Builder, before: State, after: State, head: Head, token: Num) -> Result {
        b.scope(|b| {
            let (token, state, update) = (head.tokens(b, token, 1.into()), after.floats, self.update);
            let decay =
                if self.stream.decays_by_channel() { token.decay.shared_row() } else { token.decay.scalar() };
            before.open(b);
            b.mul(state, before.floats, decay);
            match self.stream.rule {
                Rule::Delta => {
                    b.reduce(ReduceFn::Sum, update.turned(), state, token.keys.shared_row());
                    b.sub(update, token.values, update);
                    b.mul(update, update, token.strength.scalar());
                }
                Rule::Additive => b.mul(update, token.values, token.strength.scalar()),
            }
            b.mul_add(state, update.turned().column(), token.keys.shared_row(), state);
            b.reduce(ReduceFn::Sum, token.result.turned(), state, token.queries.shared_row());
            after.close(b);
            Ok(())
        })
    }
}
