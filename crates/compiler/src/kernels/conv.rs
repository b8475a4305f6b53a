//! The causal convolution. Its state is the inputs of the last few tokens.

use super::site::{Operand, Site};
use crate::build::{Address, Builder, Num};

/// The piece's columns of the state in a slot, whose rows are `stride` apart.
fn slot_address(b: &mut Builder, site: &Site, window: Operand, stride: u32, slot: Num) -> Address {
    let slot_bytes = window.fixed().rows.constant().unwrap_or_default() * i64::from(stride);
    b.advance(site.symbols[0] + 4 * site.op.piece.first as u64, slot, slot_bytes)
}

pub(super) fn load_history(b: &mut Builder, site: &Site, stride: u32) {
    let window = site.output(0);
    let address = slot_address(b, site, window, stride, site.tile.slots.from);
    b.load(window.fixed(), address, stride);
}

pub(super) fn conv(b: &mut Builder, site: &Site) {
    let x = site.input(0).tensor().flat();
    let taps = site.input(1);
    let past = taps.view.shape.heads - 1;
    let inputs = site.input(2).fixed().with_rows(x.rows);
    b.copy(inputs.down(past), x);

    let dst = site.output(0).tensor().flat();
    b.mul(dst, inputs, taps.fixed().shared_row());
    for tap in 1..=past {
        b.mul_add(dst, inputs.down(tap), taps.fixed().down(tap).shared_row(), dst);
    }
}

pub(super) fn store_history(b: &mut Builder, site: &Site, stride: u32) {
    let window = site.input(0);
    let save = |b: &mut Builder, slot: Num, tokens_done: Num| {
        let address = slot_address(b, site, window, stride, slot);
        let recent = b.down(window.fixed(), tokens_done);
        b.store(address, stride, recent);
    };
    let tokens = site.tile.tokens.count;
    match site.tile.slots.to {
        Some(slot) => save(b, slot, tokens),
        None => b.repeat(tokens, |b, token| save(b, token, token + 1)),
    }
}
