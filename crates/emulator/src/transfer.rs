//! The operations that only move bytes.

use std::ops::Range;

use millstream_isa::format::{self, TILE_ROWS};
use millstream_isa::op::{Load, Mask, Move, Pack, Store};
use millstream_isa::operand::{Rows, Short, Source};
use millstream_isa::reference::Memory;
use millstream_isa::{GROUP, LINE_BYTES};

/// A transfer's rows and the bytes in each. Rows that follow each other on both sides count as one.
fn merged(rows: Short, cols: Short, strides: [u32; 2]) -> (usize, usize) {
    let (rows, bytes) = (rows.index(), 4 * cols.index());
    if strides.iter().all(|&stride| stride as usize == bytes) { (1, rows * bytes) } else { (rows, bytes) }
}

pub(crate) fn load(op: &Load, memory: &mut Memory) {
    let (rows, bytes) = merged(op.rows, op.cols, [op.src.stride, op.dst.stride]);
    for row in 0..rows {
        let from = match op.src.row(row).checked_sub(memory.image.len()) {
            Some(offset) => &memory.writable[offset..],
            None => &memory.image[op.src.row(row)..],
        };
        memory.scratchpad[op.dst.row(row)..][..bytes].copy_from_slice(&from[..bytes]);
    }
}

pub(crate) fn store(op: &Store, memory: &mut Memory) {
    let (rows, bytes) = merged(op.rows, op.cols, [op.src.stride, op.dst.stride]);
    for row in 0..rows {
        let to = &mut memory.writable[op.dst.row(row) - memory.image.len()..][..bytes];
        to.copy_from_slice(&memory.scratchpad[op.src.row(row)..][..bytes]);
    }
}

pub(crate) fn copy(op: &Move, memory: &mut Memory) {
    for row in 0..op.rows.index() {
        copy_columns(memory, op.dst, op.src, row, 0..op.cols.index());
    }
}

pub(crate) fn mask(op: &Mask, memory: &mut Memory) {
    for row in 0..op.rows.index() {
        let band = op.band(row);
        copy_columns(memory, op.dst, op.fill, row, 0..band.start);
        copy_columns(memory, op.dst, op.fill, row, band.end..op.cols.index());
    }
}

#[inline]
fn copy_columns(memory: &mut Memory, dst: Rows, src: Source, row: usize, cols: Range<usize>) {
    let (to, bytes) = (dst.row(row) + 4 * cols.start, 4 * cols.len());
    let word = match src {
        Source::Full(at) => {
            let from = at.row(row) + 4 * cols.start;
            return memory.scratchpad.copy_within(from..from + bytes, to);
        }
        Source::Column(at) => memory.word(at.row(row)),
        Source::Constant(bits) => bits,
    };
    memory.scratchpad[to..][..bytes].as_chunks_mut().0.fill(word.to_le_bytes());
}

pub(crate) fn pack(op: &Pack, memory: &mut Memory) {
    let (cols, tile_bytes) = (op.cols.index(), op.format.tile_bytes(op.cols.index()));
    let mut codes = vec![0; 2 * cols.next_multiple_of(GROUP)];
    for row in 0..op.rows.index() {
        codes[..2 * cols].copy_from_slice(&memory.scratchpad[op.src.row(row)..][..2 * cols]);
        let scale = f32::from_bits(memory.word(op.scale.row(row)));
        let slot = (op.first.index() + row) % op.capacity as usize;
        let tile = &mut memory.from_mut(op.dst.space, op.dst.tile(slot / TILE_ROWS))[..tile_bytes];
        format::set_row_scale(tile, slot % TILE_ROWS, scale);
        // Without group scales, the steps of all blocks follow each other.
        let (steps, pairs) = (&mut tile[LINE_BYTES..], codes.as_chunks::<4>().0);
        if op.format.is_wide() {
            for (step, pair) in steps.as_chunks_mut::<LINE_BYTES>().0.iter_mut().zip(pairs) {
                step.as_chunks_mut().0[slot % TILE_ROWS] = *pair;
            }
        } else {
            let saturate = |low, high| i16::from_le_bytes([low, high]).clamp(-127, 127) as u8;
            for (step, &[a, b, c, d]) in steps.as_chunks_mut::<{ LINE_BYTES / 2 }>().0.iter_mut().zip(pairs) {
                step.as_chunks_mut().0[slot % TILE_ROWS] = [saturate(a, b), saturate(c, d)];
            }
        }
    }
}
