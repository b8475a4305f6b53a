//! The matrix unit. Weights and activations are read where they lie, and nothing is kept between products.

mod codes;
mod sums;
mod unpack;

use std::mem::MaybeUninit;
use std::ops::Range;

use millstream_isa::format::TILE_ROWS;
use millstream_isa::op::{MatMul, Orientation};
use millstream_isa::{Format, GROUP, LINE_BYTES, arith};

use self::codes::{Codes, Stored, Widened, rows_to_widen};
use self::sums::{Activations, MOST_BLOCKS, MOST_WIDE_BLOCKS, Total, add_panel};
use self::unpack::{Panel, TRANSPOSING_ROUNDS, UNPACKED_BLOCKS, Unpacked};
use crate::memory::Memory;
use crate::part::Part;
use crate::prefetch::{Prefetcher, STREAMS, Streams};
use crate::simd::{Simd, prefetch_to_write};

/// Rows that meet a panel while it is at hand. Their totals must stay in the nearest cache.
const BATCH_ROWS: usize = 64;
/// With no more rows than this, a product mostly waits for its weights.
const FEW_ROWS: usize = 3;
/// How far past the next block a comb asks for its own weights: enough to cover the latency of memory.
const LEAD_BYTES: usize = 512;

/// Some rows and tiles of a product. A tile here is 16 outputs, whichever way the matrix is read.
#[derive(Clone)]
pub(crate) struct Piece {
    pub(crate) rows: Range<usize>,
    pub(crate) tiles: Range<usize>,
    /// Makes it a *comb*, which also has every tile that is a multiple of this further on. It reads them side by side.
    pub(crate) spacing: Option<usize>,
}

impl Piece {
    /// The part's columns must start with a tile.
    pub(crate) fn of(Part { rows, cols }: Part) -> Self {
        Self { rows, tiles: cols.start / TILE_ROWS..cols.end.div_ceil(TILE_ROWS), spacing: None }
    }

    /// Where its weights lie. Those of a transposed matrix are spread through it, and are taken to start as far into it
    /// as the tiles before would fill.
    pub(crate) fn weights(&self, op: &MatMul, memory: Memory) -> Streams {
        let stride = match op.orientation {
            Orientation::Plain => op.weights.stride as usize,
            Orientation::Transposed => weight_bytes(op) / tiles(op),
        };
        let first = memory.at(op.weights.space, op.weights.tile(0)) as usize + self.tiles.start * stride;
        match self.spacing {
            Some(spacing) => Streams { first, spacing: spacing * stride },
            None => Streams::covering(first, self.tiles.len() * stride),
        }
    }
}

pub(crate) fn tiles(op: &MatMul) -> usize {
    op.outputs.index().div_ceil(TILE_ROWS)
}

/// The spacing of a product's combs, if they would read its weights faster than runs of tiles.
pub(crate) fn comb_spacing(op: &MatMul) -> Option<usize> {
    (op.orientation == Orientation::Plain && op.rows.index() <= FEW_ROWS).then(|| tiles(op).div_ceil(STREAMS))
}

/// The bytes of the matrix that a product covers.
pub(crate) fn weight_bytes(op: &MatMul) -> usize {
    let (rows, cols) = op.stored_shape();
    op.format.matrix_bytes(rows, cols) as usize
}

/// Runs `$work` in a function of its own for each of the formats, in which the type `$known` stands for it.
macro_rules! specialise {
    ($simd:expr, $format:expr, [$($name:ident)+], |$known:ident| $work:expr) => {
        match $format {
            $(Format::$name => $simd.enable(#[inline(always)] || {
                type $known = Stored<{ Format::$name as usize }>;
                $work
            }),)+
            #[allow(unreachable_patterns, reason = "some uses list every format")]
            other => unreachable!("{other} never comes this way"),
        }
    };
}

/// # Safety
/// As for [`Backend::multiply`](crate::backend::Backend::multiply).
pub(crate) unsafe fn multiply<S: Simd>(simd: S, op: &MatMul, piece: &Piece, memory: Memory, ahead: Streams) {
    for first in piece.rows.clone().step_by(BATCH_ROWS) {
        let rows = first..piece.rows.end.min(first + BATCH_ROWS);
        let mut padded = [MaybeUninit::uninit(); BATCH_ROWS];
        // SAFETY: the caller's promise.
        let ragged_end = unsafe { pad_last_block(op, rows.clone(), memory, &mut padded) };
        let batch = Batch { simd, op, memory, codes: choose_codes::<S>(op, rows.len()), rows, ragged_end };
        // SAFETY: the caller's promise.
        simd.enable(
            #[inline(always)]
            || unsafe { batch.multiply(piece, ahead) },
        );
    }
}

/// Each run of rows unpacks the stored codes anew, unless there are so many runs that doing it once is cheaper.
fn choose_codes<S: Simd>(op: &MatMul, rows: usize) -> Codes {
    let least_rows = match op.orientation {
        _ if op.format.is_wide() => usize::MAX,
        Orientation::Transposed => 0,
        Orientation::Plain => rows_to_widen::<S>(op.format),
    };
    if rows >= least_rows {
        Codes::Widened { shifts: op.format.has_shifts() }
    } else {
        Codes::Stored(op.format)
    }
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

/// Evenly spaced tiles that are read side by side.
#[derive(Clone, Copy)]
struct Teeth {
    first: usize,
    count: usize,
    spacing: usize,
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
    unsafe fn multiply(&self, piece: &Piece, ahead: Streams) {
        let (s, op, all_tiles) = (self.simd, self.op, tiles(self.op));
        let spacing = piece.spacing.unwrap_or(all_tiles);
        let (least_teeth, with_one_more) = (all_tiles / spacing, all_tiles % spacing);
        let (start, advance) = self.prefetching(piece, ahead);
        let mut room = [const { MaybeUninit::uninit() }; BATCH_ROWS];
        let mut unpacked = Unpacked::new();
        for (done, first) in piece.tiles.clone().enumerate() {
            let teeth = least_teeth + usize::from(first < with_one_more);
            let room = &mut room[..(teeth - 1) * FEW_ROWS + self.rows.len()];
            room.fill(MaybeUninit::new(Total::zero(s)));
            // SAFETY: they have just been written.
            let totals = unsafe { &mut *(std::ptr::from_mut(room) as *mut [Total<S>]) };
            for tooth in 0..teeth {
                for row in self.rows.clone() {
                    let output = (first + tooth * spacing) * TILE_ROWS;
                    prefetch_to_write(self.memory.scratchpad(op.dst.row(row) + 4 * output));
                }
            }
            // The pace is rounded up, so each tile starts afresh.
            let prefetcher = Prefetcher { next: start.next.after(done * advance), ..start };
            let is_turning = piece.spacing.is_some() && first + 1 == piece.tiles.end;
            let tiles = Teeth { first, count: teeth, spacing };
            // SAFETY: the caller's promise.
            unsafe {
                self.add_all_blocks(tiles, totals, &mut unpacked, prefetcher, is_turning.then_some(ahead));
                for tooth in 0..teeth {
                    self.write(first + tooth * spacing, &totals[tooth * FEW_ROWS..]);
                }
            }
        }
    }

    /// How prefetching starts, and how far it goes on with each of the piece's `tiles`. A comb keeps just ahead
    /// in its own weights. Any other piece asks for those that come after its own.
    #[inline(always)]
    fn prefetching(&self, piece: &Piece, ahead: Streams) -> (Prefetcher, usize) {
        let (op, inputs, runs) = (self.op, self.op.inputs.index(), self.codes.runs::<S>(self.rows.len()));
        let transposing = if op.orientation == Orientation::Transposed { TRANSPOSING_ROUNDS } else { 0 };
        let rounds = (self.codes.most_rounds() - transposing).div_ceil(runs).max(1);
        let stream_bytes = op.format.tile_bytes(inputs) / STREAMS;
        let pace =
            stream_bytes.div_ceil(inputs.div_ceil(GROUP) * (runs * rounds + transposing)).min(LINE_BYTES);
        let (next, advance) = match piece.spacing {
            Some(_) => {
                let lead = self.lead_blocks() * op.format.block_bytes();
                (piece.weights(op, self.memory).after(lead), op.weights.stride as usize)
            }
            None => (ahead, stream_bytes),
        };
        (Prefetcher { next, pace, rounds }, advance)
    }

    #[inline(always)]
    fn lead_blocks(&self) -> usize {
        1 + LEAD_BYTES.div_ceil(self.op.format.block_bytes())
    }

    /// Prefetching turns to the streams `then` once it has reached the end of these tiles.
    #[inline(always)]
    unsafe fn add_all_blocks(
        &self,
        tiles: Teeth,
        totals: &mut [Total<S>],
        unpacked: &mut Unpacked<S>,
        mut prefetcher: Prefetcher,
        then: Option<Streams>,
    ) {
        let (s, op, inputs) = (self.simd, self.op, self.op.inputs.index());
        let (panel_blocks, exact_blocks) = match self.codes {
            Codes::Stored(Format::W16) => (MOST_WIDE_BLOCKS, MOST_WIDE_BLOCKS),
            Codes::Stored(_) => (MOST_BLOCKS, MOST_BLOCKS),
            Codes::Widened { .. } => (UNPACKED_BLOCKS, MOST_BLOCKS),
        };
        let (mut first, mut last_corrected) = (0, 0);
        let whole_blocks = inputs / GROUP;
        let turn = then.map(|then| (whole_blocks.saturating_sub(self.lead_blocks()), then));
        while first * GROUP < inputs {
            let mut end = whole_blocks.min(first + panel_blocks);
            match turn {
                Some((block, _)) if first < block => end = end.min(block),
                Some((block, then)) if first == block => prefetcher.next = then,
                _ => {}
            }
            let (blocks, activations) = if first < whole_blocks {
                let line = self.memory.scratchpad(op.src.row(self.rows.start) + first * LINE_BYTES);
                let activations = Activations { first: line, stride: op.src.stride as usize };
                (first..end, activations)
            } else {
                (first..first + 1, self.ragged_end)
            };
            if blocks.end - last_corrected > exact_blocks {
                totals.iter_mut().for_each(
                    #[inline(always)]
                    |total| *total = total.corrected(s),
                );
                last_corrected = first;
            }
            first = blocks.end;
            // SAFETY: the caller's promise.
            unsafe {
                let panel = self.panel(tiles, blocks, unpacked, &mut prefetcher);
                self.add(&panel, activations, totals, &mut prefetcher);
            }
        }
    }

    /// Some blocks of the weights of some tiles, with the codes that were chosen.
    #[inline(always)]
    unsafe fn panel(
        &self,
        Teeth { first: tile, count, spacing }: Teeth,
        blocks: Range<usize>,
        unpacked: &mut Unpacked<S>,
        prefetcher: &mut Prefetcher,
    ) -> Panel<S> {
        let (s, op) = (self.simd, self.op);
        if op.orientation == Orientation::Transposed {
            let stored = 2 * blocks.start..op.inputs.index().div_ceil(TILE_ROWS).min(2 * blocks.end);
            let offset = op.format.block_offset(0) + tile * op.format.block_bytes() / 2;
            let columns = self.memory.at(op.weights.space, op.weights.tile(stored.start) + offset);
            // SAFETY: the caller's promise.
            return specialise!(s, op.format, [W16 C8 C4], |C| unsafe {
                unpacked.transpose::<C>(s, columns, op.weights.stride as usize, stored.len(), prefetcher)
            });
        }
        let panel = Panel {
            tile: self.memory.at(op.weights.space, op.weights.tile(tile)),
            tiles: count,
            spacing: spacing * op.weights.stride as usize,
            blocks,
            scales: std::ptr::null(),
        };
        match self.codes {
            Codes::Stored(_) => panel,
            Codes::Widened { .. } => {
                // SAFETY: the caller's promise.
                specialise!(s, op.format, [W8 W6 W5 W4 C8 W3 W2 Mxfp4 C4 T4 T2], |C| unsafe { unpacked.widen::<C>(s, &panel) })
            }
        }
    }

    #[inline(always)]
    unsafe fn add(
        &self,
        panel: &Panel<S>,
        activations: Activations,
        totals: &mut [Total<S>],
        prefetcher: &mut Prefetcher,
    ) {
        let (s, rows) = (self.simd, (activations, self.rows.len()));
        // SAFETY: the caller's promise.
        unsafe {
            match self.codes {
                Codes::Stored(format) => {
                    specialise!(s, format, [W16 W8 W6 W5 W4 C8 W3 W2 Mxfp4 C4 T4 T2], |C| {
                        add_panel::<S, C>(s, panel, rows, totals, prefetcher)
                    })
                }
                Codes::Widened { shifts: false } => s.enable(
                    #[inline(always)]
                    || add_panel::<S, Widened<false>>(s, panel, rows, totals, prefetcher),
                ),
                Codes::Widened { shifts: true } => s.enable(
                    #[inline(always)]
                    || add_panel::<S, Widened<true>>(s, panel, rows, totals, prefetcher),
                ),
            }
        }
    }

    /// Scales the totals of a tile, and writes them.
    #[inline(always)]
    unsafe fn write(&self, tile: usize, totals: &[Total<S>]) {
        let (s, memory, first) = (self.simd, self.memory, tile * TILE_ROWS);
        let MatMul { dst, step, weights, orientation, outputs, .. } = *self.op;
        let row_scales = match orientation {
            // SAFETY: the caller's promise.
            Orientation::Plain => s.flush(unsafe { s.load(memory.at(weights.space, weights.tile(tile))) }),
            Orientation::Transposed => s.splat_float(1.0),
        };
        for (row, total) in self.rows.clone().zip(totals) {
            // SAFETY: the caller's promise.
            unsafe {
                let power = s.splat_float(arith::power(f32::from_bits(memory.word(step.row(row)))));
                // A whole number times a normal one cannot be subnormal, so only the last product is cleaned.
                let result = s.clean(s.float_mul(s.float_mul(total.to_float(s), row_scales), power));
                s.store_some(memory.scratchpad(dst.row(row) + 4 * first), result, outputs.index() - first);
            }
        }
    }
}
