//! The operations that only move bytes.

use std::ops::Range;

use millstream_isa::format::{self, TILE_ROWS};
use millstream_isa::op::{Load, Mask, Move, Pack, Store};
use millstream_isa::operand::{Rows, Term32, VectorSource};
use millstream_isa::reference::MemoryView;
use millstream_isa::{GROUP, LINE_BYTES};

/// A transfer's rows and the bytes in each. Rows that follow each other on both sides count as one.
fn merged(rows: Term32, cols: Term32, strides: [u32; 2]) -> (usize, usize) {
    let (rows, bytes) = (rows.index(), 4 * cols.index());
    if strides.iter().all(|&stride| stride as usize == bytes) { (1, rows * bytes) } else { (rows, bytes) }
}

pub(crate) fn load(op: &Load, memory: &mut MemoryView) {
    let (rows, bytes) = merged(op.rows, op.cols, [op.src.stride, op.dst.stride]);
    for row in 0..rows {
        let from = match op.src.row(row).checked_sub(memory.read_only.len()) {
            Some(offset) => &memory.writable[offset..],
            None => &memory.read_only[op.src.row(row)..],
        };
        memory.scratchpad[op.dst.row(row)..][..bytes].copy_from_slice(&from[..bytes]);
    }
}

pub(crate) fn store(op: &Store, memory: &mut MemoryView) {
    let (rows, bytes) = merged(op.rows, op.cols, [op.src.stride, op.dst.stride]);
    for row in 0..rows {
        let to = &mut memory.writable[op.dst.row(row) - memory.read_only.len()..][..bytes];
        to.copy_from_slice(&memory.scratchpad[op.src.row(row)..][..bytes]);
    }
}

pub(crate) fn copy(op: &Move, memory: &mut MemoryView) {
    for row in 0..op.rows.index() {
        copy_columns(memory, op.dst, op.src, row, 0..op.cols.index());
    }
}

pub(crate) fn mask(op: &Mask, memory: &mut MemoryView) {
    for row in 0..op.rows.index() {
        let band = op.band(row);
        copy_columns(memory, op.dst, op.fill, row, 0..band.start);
        copy_columns(memory, op.dst, op.fill, row, band.end..op.cols.index());
    }
}

#[inline]
fn copy_columns(memory: &mut MemoryView, dst: Rows, src: VectorSource, row: usize, cols: Range<usize>) {
    let (to, bytes) = (dst.row(row) + 4 * cols.start, 4 * cols.len());
    let word = match src {
        VectorSource::Full(at) => {
            let from = at.row(row) + 4 * cols.start;
            return memory.scratchpad.copy_within(from..from + bytes, to);
        }
        VectorSource::Column(at) => memory.word(at.row(row)),
        VectorSource::Constant(bits) => bits,
    };
    memory.scratchpad[to..][..bytes].as_chunks_mut().0.fill(word.to_le_bytes());
}

pub(crate) fn pack(op: &Pack, memory: &mut MemoryView) {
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
