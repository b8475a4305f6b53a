//! The causal convolution. Its state is the inputs of the last few tokens.

use millstream_image::Slot;

use super::recurrence::Slots;
use super::tensor::Tensor;
use crate::build::{Block, Builder, Num, Result};

/// `taps` has a row for each of so many taps. `place` gives the DRAM address of so many bytes of state.
pub(super) fn conv(
    b: &mut Builder,
    result: Tensor,
    x: Tensor,
    (taps, count): (Block, usize),
    slots: Slots,
    place: impl FnOnce(u64) -> u64,
) -> Result {
    let (past, tokens) = (count - 1, x.tokens);
    let window = b.floats(past + tokens.most, x.shape.width)?;
    let slot_bytes = past as u64 * u64::from(window.stride);
    let states = place(slot_bytes * Slot::COUNT as u64);
    let from = b.index(states, slots.from, slot_bytes);
    b.load(window.with_rows(past), from, window.stride);
    b.copy(window.down(past).with_rows(tokens.count), x.flat());

    let (dst, inputs) = (result.flat(), window.with_rows(tokens.count));
    b.mul(dst, inputs, taps.shared_row());
    for tap in 1..count {
        b.mul_add(dst, inputs.down(tap), taps.down(tap).shared_row(), dst);
    }

    let save = |b: &mut Builder, slot: Num, tokens_done: Num| {
        let (to, recent) = (b.index(states, slot, slot_bytes), b.down(window, tokens_done));
        b.store(to, window.stride, recent.with_rows(past));
        Ok(())
    };
    match slots.to {
        Some(slot) => save(b, slot, tokens.count),
        None => b.repeat(tokens.count, |b, token| save(b, token, token + 1)),
    }
}
