//! A recurrence token by token. A head's state stays on chip for the whole chunk, and while one head is being
//! worked on the previous one is stored and the next one loaded.

use millstream_isa::op::{ReduceFn, ScalarFn, SpecialFn};

use super::recurrence::{Head, Rule, Stream};
use super::tensor::Tensor;
use crate::build::{Block, Builder, Result};

pub(super) fn lower(b: &mut Builder, stream: &Stream) -> Result {
    let (tokens, heads, width) = (stream.values.tokens, stream.heads(), stream.values.shape.width);
    let states = [stream.state(b)?, stream.state(b)?];
    let (from, to) = (stream.slot(b, stream.slots.from), stream.slots.to.map(|to| stream.slot(b, to)));
    stream.load(b, states[0], from, 0.into(), width.into());

    let decay = Tensor::temporary(b, stream.log_decay.shape, tokens)?;
    let update = b.floats(1, width)?;
    b.scope(|b| {
        let logs = stream.log_decay.rows(b);
        b.special(SpecialFn::Exp, Block { address: decay.address, ..logs }, logs);
        Ok(())
    })?;

    b.alternate(heads, |b, number, parity| {
        b.scope(|b| {
            // No rows after the last head.
            let heads_left = b.compute(ScalarFn::Sub, (heads - 1).into(), number);
            let any = b.compute(ScalarFn::Min, heads_left, 1);
            let rows = b.times(any, width);
            stream.load(b, states[1 - parity], from, number + 1, rows);
            Ok(())
        })?;
        let (state, head) = (states[parity], stream.head(b, number, decay));
        b.repeat(tokens.count, |b, token| {
            state.open(b);
            b.scope(|b| {
                let operands = head.tokens(b, token, 1.into());
                step(b, stream, state.floats, operands, update);
                Ok(())
            })?;
            state.close(b);
            if to.is_none() {
                let slot = stream.slot(b, token);
                stream.store(b, state, slot, number);
            }
            Ok(())
        })?;
        if let Some(to) = to {
            stream.store(b, state, to, number);
        }
        Ok(())
    })
}

/// Four passes over the state for the delta rule, and three without it.
fn step(b: &mut Builder, stream: &Stream, state: Block, token: Head, update: Block) {
    b.mul(
        state,
        state,
        if stream.decays_by_channel() { token.decay.shared_row() } else { token.decay.scalar() },
    );
    match stream.rule {
        Rule::Delta => {
            b.reduce(ReduceFn::Sum, update.turned(), state, token.keys.shared_row());
            b.sub(update, token.values, update);
            b.mul(update, update, token.strength.scalar());
        }
        Rule::Additive => b.mul(update, token.values, token.strength.scalar()),
    }
    b.mul_add(state, update.turned().column(), token.keys.shared_row(), state);
    b.reduce(ReduceFn::Sum, token.result.turned(), state, token.queries.shared_row());
}
