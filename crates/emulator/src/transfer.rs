//! The operations that only move bytes. Each function requires what [`Backend`](crate::backend::Backend) does.

use std::ops::Range;
use std::slice;

use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::{Load, Mask, Move, Pack, Store};
use millstream_isa::operand::{Rows, Space, VectorSource};
use millstream_isa::{Format, GROUP, LINE_BYTES};

use crate::memory::Memory;
use crate::part::Part;

/// Each side is its first row and its stride.
#[inline]
unsafe fn copy_rows(
    (to, to_stride): (*mut u8, u32),
    (from, from_stride): (*mut u8, u32),
    Part { rows, cols }: Part,
) {
    let (skipped, bytes) = (4 * cols.start, 4 * cols.len());
    // SAFETY: the caller's promise.
    let copy = |row: usize, bytes: usize| unsafe {
        let from = from.add(row * from_stride as usize + skipped);
        let to = to.add(row * to_stride as usize + skipped);
        // One line is the commonest short row, and with its length known it needs no call.
        if bytes == LINE_BYTES { to.copy_from(from, LINE_BYTES) } else { to.copy_from(from, bytes) }
    };
    if to_stride as usize == bytes && from_stride as usize == bytes {
        copy(rows.start, rows.len() * bytes);
    } else {
        rows.for_each(|row| copy(row, bytes));
    }
}

fn on_chip(rows: Rows, memory: Memory) -> (*mut u8, u32) {
    (memory.scratchpad(rows.row(0)), rows.stride)
}

pub(crate) unsafe fn load(op: &Load, part: Part, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        copy_rows(on_chip(op.dst, memory), (memory.at(Space::Dram, op.src.row(0)), op.src.stride), part)
    }
}

pub(crate) unsafe fn store(op: &Store, part: Part, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        copy_rows((memory.at(Space::Dram, op.dst.row(0)), op.dst.stride), on_chip(op.src, memory), part)
    }
}

pub(crate) unsafe fn copy(op: &Move, part: Part, memory: Memory) {
    // SAFETY: the caller's promise.
    unsafe {
        match op.src {
            VectorSource::Full(src) => copy_rows(on_chip(op.dst, memory), on_chip(src, memory), part),
            _ => part.rows.for_each(|row| overwrite(op.dst, op.src, row, part.cols.clone(), memory)),
        }
    }
}

pub(crate) unsafe fn mask(op: &Mask, part: Part, memory: Memory) {
    for row in part.rows {
        let band = op.band(row);
        for cols in [0..band.start, band.end..part.cols.end].into_iter().filter(|cols| !cols.is_empty()) {
            // SAFETY: the caller's promise.
            unsafe { overwrite(op.dst, op.fill, row, cols, memory) };
        }
    }
}

#[inline]
unsafe fn overwrite(dst: Rows, src: VectorSource, row: usize, cols: Range<usize>, memory: Memory) {
    let to = memory.scratchpad(dst.row(row) + 4 * cols.start);
    // SAFETY: the caller's promise.
    unsafe {
        let word = match src {
            VectorSource::Full(at) => {
                return to.copy_from(memory.scratchpad(at.row(row) + 4 * cols.start), 4 * cols.len());
            }
            VectorSource::Column(at) => memory.word(at.row(row)),
            VectorSource::Constant(bits) => bits,
        };
        slice::from_raw_parts_mut(to.cast(), cols.len()).fill(word.to_le_bytes());
    }
}

pub(crate) unsafe fn pack(op: &Pack, part: Part, memory: Memory) {
    let cols = part.cols.end;
    for row in part.rows {
        let slot = (op.first.index() + row) % op.capacity as usize;
        let tile = memory.at(op.dst.space, op.dst.tile(slot / TILE_ROWS));
        let codes = memory.scratchpad(op.src.row(row)).cast::<i16>();
        // SAFETY: the caller's promise covers the row, its scale and the tile.
        unsafe {
            tile.cast::<u32>().add(slot % TILE_ROWS).write_unaligned(memory.word(op.scale.row(row)));
            let code = |col: usize| if col < cols { codes.add(col).read_unaligned() } else { 0 };
            // Without group scales, the lines of all blocks follow each other.
            let (lines, within) = (tile.add(LINE_BYTES), slot % TILE_ROWS);
            let steps = cols.next_multiple_of(GROUP) / 2;
            match op.format {
                Format::W16 => {
                    let place = |step: usize| lines.cast::<[i16; 2]>().add(step * TILE_ROWS + within);
                    let pairs = codes.cast::<[i16; 2]>();
                    (0..cols / 2)
                        .for_each(|step| place(step).write_unaligned(pairs.add(step).read_unaligned()));
                    for step in cols / 2..steps {
                        place(step).write_unaligned([code(2 * step), code(2 * step + 1)]);
                    }
                }
                Format::C8 => {
                    for step in 0..steps {
                        let pair = [0, 1].map(|lane| Format::C8.packed_code(code(2 * step + lane)) as i8);
                        lines.cast::<[i8; 2]>().add(step * TILE_ROWS + within).write(pair);
                    }
                }
                Format::C4 => {
                    for line in 0..steps / 4 {
                        let nibble = |step, lane| Format::C4.packed_code(code(2 * (4 * line + step) + lane));
                        let words =
                            [0, 1].map(|lane| (0..4).rfold(0, |word, step| word << 4 | nibble(step, lane)));
                        lines.cast::<[i16; 2]>().add(line * TILE_ROWS + within).write_unaligned(words);
                    }
                }
                other => unreachable!("{other} has group scales"),
            }
        }
    }
}
