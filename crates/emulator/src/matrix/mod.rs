//! The matrix unit. Weights and activations are read where they lie, and nothing is kept between products.

mod sums;
mod unpack;

use std::mem::MaybeUninit;
use std::ops::Range;

use millstream_isa::format::{Coding, TILE_ROWS};
use millstream_isa::op::{MatMul, Orientation};
use millstream_isa::{Format, GROUP, LINE_BYTES, arith};

use self::sums::{Activations, Codes, MOST_BLOCKS, MOST_WIDE_BLOCKS, Stream, Total, add_panel};
use self::unpack::{Panel, UNPACKED_BLOCKS, Unpacked};
use crate::memory::Memory;
use crate::part::Part;
use crate::simd::{Simd, prefetch_to_write};

/// Rows that meet a panel while it is at hand. Their totals must stay in the nearest cache.
const BATCH_ROWS: usize = 64;

/// The bytes of the matrix that a product covers.
pub(crate) fn weight_bytes(op: &MatMul) -> usize {
    let (rows, cols) = op.stored_shape();
    op.format.matrix_bytes(rows, cols) as usize
}

/// Where the weights of the outputs from `output` on start. Those of a transposed matrix are spread through it, and
/// this is as far into it as the outputs before would fill.
pub(crate) fn weights_from(op: &MatMul, output: usize, memory: Memory) -> *const u8 {
    let skipped = match op.orientation {
        Orientation::Plain => output / TILE_ROWS * op.weights.stride as usize,
        Orientation::Transposed => output / TILE_ROWS * op.format.tile_bytes(op.inputs.index()),
    };
    memory.at(op.weights.space, op.weights.tile(0)).wrapping_add(skipped)
}

pub(crate) fn weights_end(op: &MatMul, memory: Memory) -> *const u8 {
    weights_from(op, op.outputs.index().next_multiple_of(TILE_ROWS), memory)
}

/// Runs `$work` in a function of its own for each of the formats, in which `$constant` is known to the compiler.
macro_rules! specialise {
    ($simd:expr, $format:expr, [$($name:ident)+], |$constant:ident| $work:expr) => {
        match $format {
            $(Format::$name => $simd.enable(#[inline(always)] || {
                let $constant = Format::$name;
                $work
            }),)+
            #[allow(unreachable_patterns, reason = "some uses list every format")]
            other => unreachable!("{other} never comes this way"),
        }
    };
}

/// # Safety
/// As for [`Backend::multiply`](crate::backend::Backend::multiply).
pub(crate) unsafe fn multiply<S: Simd>(simd: S, op: &MatMul, part: Part, memory: Memory, ahead: *const u8) {
    for first in part.rows.clone().step_by(BATCH_ROWS) {
        let rows = first..part.rows.end.min(first + BATCH_ROWS);
        let mut padded = [MaybeUninit::uninit(); BATCH_ROWS];
        // SAFETY: the caller's promise.
        let ragged_end = unsafe { pad_last_block(op, rows.clone(), memory, &mut padded) };
        let batch = Batch { simd, op, memory, codes: choose_codes::<S>(op, rows.len()), rows, ragged_end };
        // SAFETY: the caller's promise.
        simd.enable(
            #[inline(always)]
            || unsafe { batch.multiply(part.cols.clone(), ahead) },
        );
    }
}

/// Each run of rows unpacks the stored codes anew, unless there are so many runs that doing it once is cheaper.
fn choose_codes<S: Simd>(op: &MatMul, rows: usize) -> Codes {
    let [bytes, levels, planes] = S::ROWS_TO_WIDEN;
    let least_rows = match op.format.geometry().coding {
        _ if op.format.is_wide() => usize::MAX,
        _ if op.orientation == Orientation::Transposed => 0,
        Coding::Bytes => bytes,
        Coding::Levels(_) => levels,
        Coding::Planes => planes,
    };
    if rows >= least_rows { Codes::Widened } else { Codes::Stored(op.format) }
}

/// Copies the activations of a last block that is not whole, with zeros after them.
#[inline]
unsafe fn pad_last_block(
    op: &MatMul,
    rows: Range<usize>,
    memory: Memory,
    padded: &mut [MaybeUninit<[u8; LINE_BYTES]>],
) -> Activations {
    let bytes = 2 * (op.inputs.index() % GROUP);
    if bytes > 0 {
        for (row, line) in rows.zip(&mut *padded) {
            let from = memory.scratchpad(op.src.row(row) + 2 * op.inputs.index() - bytes);
            // SAFETY: these are the last bytes of a row of the product.
            unsafe { line.write([0; LINE_BYTES]).as_mut_ptr().copy_from_nonoverlapping(from, bytes) };
        }
    }
    Activations { first: padded.as_ptr().cast(), stride: LINE_BYTES }
}

/// A part of a product, with no more than [`BATCH_ROWS`] rows. Its methods require what [`multiply`] does.
struct Batch<'a, S> {
    simd: S,
    op: &'a MatMul,
    memory: Memory<'a>,
    rows: Range<usize>,
    codes: Codes,
    ragged_end: Activations,
}

impl<S: Simd> Batch<'_, S> {
    #[inline(always)]
    unsafe fn multiply(&self, outputs: Range<usize>, mut ahead: *const u8) {
        let (s, op, inputs) = (self.simd, self.op, self.op.inputs.index());
        let (whole_blocks, tile_bytes) = (inputs / GROUP, op.format.tile_bytes(inputs));
        let requests = inputs.div_ceil(GROUP) * self.codes.requests::<S>(self.rows.len());
        let pace = tile_bytes.div_ceil(requests).min(LINE_BYTES);
        let panel_blocks = match self.codes {
            Codes::Stored(Format::W16) => MOST_WIDE_BLOCKS,
            Codes::Stored(_) => MOST_BLOCKS,
            Codes::Widened => UNPACKED_BLOCKS,
        };
        let mut room = [const { MaybeUninit::uninit() }; BATCH_ROWS];
        let mut unpacked = Unpacked::new();
        for tile in outputs.start / TILE_ROWS..outputs.end.div_ceil(TILE_ROWS) {
            let room = &mut room[..self.rows.len()];
            room.fill(MaybeUninit::new(Total::zero(s)));
            // SAFETY: they have just been written.
            let totals = unsafe { &mut *(std::ptr::from_mut(room) as *mut [Total<S>]) };
            for row in self.rows.clone() {
                prefetch_to_write(self.memory.scratchpad(op.dst.row(row) + 4 * tile * TILE_ROWS));
            }
            let mut stream = Stream { next: ahead, pace };
            ahead = ahead.wrapping_add(tile_bytes);
            let mut first = 0;
            while first * GROUP < inputs {
                let (blocks, activations) = if first < whole_blocks {
                    let line = self.memory.scratchpad(op.src.row(self.rows.start) + first * LINE_BYTES);
                    (
                        first..whole_blocks.min(first + panel_blocks),
                        Activations { first: line, stride: op.src.stride as usize },
                    )
                } else {
                    (first..first + 1, self.ragged_end)
                };
                first = blocks.end;
                // SAFETY: the caller's promise.
                unsafe {
                    self.add(&self.panel(tile, blocks, &mut unpacked), activations, totals, &mut stream)
                };
            }
            // SAFETY: the caller's promise.
            unsafe { self.write(tile, outputs.end - tile * TILE_ROWS, totals) };
        }
    }

    /// Some blocks of the weights of 16 outputs, with the codes that were chosen.
    #[inline(always)]
    unsafe fn panel(&self, tile: usize, blocks: Range<usize>, unpacked: &mut Unpacked<S>) -> Panel<S> {
        let (s, op) = (self.simd, self.op);
        if op.orientation == Orientation::Transposed {
            let stored = 2 * blocks.start..op.inputs.index().div_ceil(TILE_ROWS).min(2 * blocks.end);
            let offset = op.format.block_offset(0) + tile * op.format.block_bytes() / 2;
            let columns = self.memory.at(op.weights.space, op.weights.tile(stored.start) + offset);
            // SAFETY: the caller's promise.
            return specialise!(s, op.format, [W16 C8], |format| unsafe {
                unpacked.transpose(s, format, columns, op.weights.stride as usize, stored.len())
            });
        }
        let panel = Panel {
            tile: self.memory.at(op.weights.space, op.weights.tile(tile)),
            blocks,
            scales: std::ptr::null(),
        };
        match self.codes {
            Codes::Stored(_) => panel,
            Codes::Widened => {
                // SAFETY: the caller's promise.
                specialise!(s, op.format, [W8 W6 W5 W4 C8], |format| unsafe { unpacked.widen(s, format, &panel) })
            }
        }
    }

    #[inline(always)]
    unsafe fn add(
        &self,
        panel: &Panel<S>,
        activations: Activations,
        totals: &mut [Total<S>],
        stream: &mut Stream,
    ) {
        let s = self.simd;
        // SAFETY: the caller's promise.
        unsafe {
            match self.codes {
                Codes::Stored(format) => specialise!(s, format, [W16 W8 W6 W5 W4 C8], |format| {
                    add_panel(s, Codes::Stored(format), panel, activations, totals, stream)
                }),
                Codes::Widened => s.enable(
                    #[inline(always)]
                    || add_panel(s, Codes::Widened, panel, activations, totals, stream),
                ),
            }
        }
    }

    /// Scales the totals of a tile, and writes the first `lanes` of each.
    #[inline(always)]
    unsafe fn write(&self, tile: usize, lanes: usize, totals: &[Total<S>]) {
        let (s, memory, first) = (self.simd, self.memory, tile * TILE_ROWS);
        let MatMul { dst, step, weights, orientation, .. } = *self.op;
        let row_scales = match orientation {
            // SAFETY: the caller's promise.
            Orientation::Plain => s.flush(unsafe { s.load(memory.at(weights.space, weights.tile(tile))) }),
            Orientation::Transposed => s.splat_float(1.0),
        };
        for (row, total) in (self.rows.start..).zip(totals) {
            // SAFETY: the caller's promise.
            unsafe {
                let power = s.splat_float(arith::power(f32::from_bits(memory.word(step.row(row)))));
                // A whole number times a normal one cannot be subnormal, so only the last product is cleaned.
                let result = s.clean(s.float_mul(s.float_mul(total.to_float(s), row_scales), power));
                s.store_some(memory.scratchpad(dst.row(row) + 4 * first), result, lanes);
            }
        }
    }
}
