//! The matrix unit: lays out the activations, shares the tiles between threads and scales the sums.

use std::ops::Range;

use millstream_isa::format::{BLOCK_STEPS, TILE_ROWS};
use millstream_isa::op::{MatMul, Orientation};
use millstream_isa::operand::{Rows, Space, Term32};
use millstream_isa::reference::MemoryView;
use millstream_isa::{Format, GROUP, arith};

use crate::pool::Pool;
use crate::shared::Shared;
use crate::simd::{Simd, VECTOR_BYTES, prefetch};
use crate::tile;

/// Below this many multiplications, waking another core costs more than it saves.
const SHARED_PRODUCTS: usize = 48 << 10;
/// Activations that are laid out at once, in lines. This bounds the workspace and keeps it in cache.
const BATCH_LINES: usize = 4096;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u32; BLOCK_STEPS]);

/// Buffers that are kept between products.
#[derive(Default)]
pub(crate) struct Workspace {
    activations: Vec<Line>,
    /// For each product that runs beside other work, a line with its step and then its outputs.
    results: Vec<Line>,
}

/// Work for the calling thread while others multiply. It can ask whether they still have tiles to take.
pub(crate) type Errand<'a> = &'a mut dyn FnMut(&mut MemoryView, &dyn Fn() -> bool);

fn at_least(lines: &mut Vec<Line>, count: usize) -> &mut [Line] {
    lines.resize(lines.len().max(count), Line([0; BLOCK_STEPS]));
    &mut lines[..count]
}

thread_local! {
    /// A tile of a transposed matrix, turned to face the plain way.
    static TURNED: std::cell::Cell<Vec<Line>> = const { std::cell::Cell::new(Vec::new()) };
}

/// One product, for a batch of its rows.
struct Product<'a, S> {
    simd: S,
    op: &'a MatMul,
    /// The format of the tiles that the kernel sees.
    format: Format,
    blocks: usize,
    rows: Range<usize>,
    weights: *const u8,
    activations: &'a [Line],
    scratchpad: Shared<'a>,
}

// SAFETY: the weights are only read, and each thread writes the outputs of its own tiles.
unsafe impl<S: Sync> Sync for Product<'_, S> {}

/// Activation rows that the kernel sees for each real one. Against 16-bit weights, a row is split into its
/// high and low bytes, since two full 16-bit products could already overflow a lane.
const fn parts(format: Format) -> usize {
    if format.is_wide() { 2 } else { 1 }
}

/// Splits rows into the runs that the kernel takes at once: each run's first row and its length.
#[inline(always)]
fn runs(rows: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut first = 0;
    std::iter::from_fn(move || {
        let length = 1 << (rows - first).min(most).checked_ilog2()?;
        first += length;
        Some((first - length, length))
    })
}

/// # Safety
/// `op` must have passed its checks against `memory`, and not be empty.
pub(crate) unsafe fn multiply<S: Simd>(
    simd: S,
    op: &MatMul,
    memory: &mut MemoryView,
    pool: &mut Pool,
    workspace: &mut Workspace,
) {
    let format = if op.orientation == Orientation::Transposed { Format::W16 } else { op.format };
    let blocks = op.inputs.index().div_ceil(GROUP);
    let batch = (BATCH_LINES / (blocks * parts(format))).max(1).next_multiple_of(S::MATRIX_ROWS);
    for first in (0..op.rows.index()).step_by(batch) {
        let rows = first..op.rows.index().min(first + batch);
        let lines = rows.len() * parts(format) * blocks;
        let activations = at_least(&mut workspace.activations, lines);
        simd.enable(
            #[inline(always)]
            || lay_out(simd, op, format, rows.clone(), memory.scratchpad, activations),
        );
        let in_dram =
            (op.weights.space == Space::Dram).then(|| memory.from(Space::Dram, op.weights.tile(0)).as_ptr());
        let scratchpad = Shared::new(memory.scratchpad);
        let weights = in_dram.unwrap_or_else(|| scratchpad.at(op.weights.tile(0)));
        let worth_sharing = lines * GROUP * op.outputs.index() >= SHARED_PRODUCTS;
        let product = Product { simd, op, format, blocks, rows, weights, activations, scratchpad };
        let tiles = op.outputs.index().div_ceil(TILE_ROWS);
        if op.rows.index() < S::MATRIX_ROWS {
            read_ahead(op, memory.read_only, pool);
        }
        // SAFETY: the caller's promise.
        pool.run(tiles, worth_sharing, &|mut tasks| unsafe { product.work(&mut tasks) });
    }
}

/// Weights lie in the order of their use, so an idle worker can play the stream buffer's part.
fn read_ahead(op: &MatMul, read_only: &[u8], pool: &Pool) {
    let end = op.weights.tile(op.outputs.index().div_ceil(TILE_ROWS));
    if op.weights.space == Space::Dram && end < read_only.len() {
        pool.read_ahead_after_next_job(&read_only[end..]);
    }
}

/// Whether a product is one of a decode step's large ones, whose weights nothing can change.
pub(crate) fn can_run_beside(op: &MatMul, memory: &MemoryView) -> bool {
    (op.rows.index(), op.orientation, op.weights.space) == (1, Orientation::Plain, Space::Dram)
        && op.weights.tile(0) < memory.read_only.len()
        && op.inputs.index() * op.outputs.index() >= SHARED_PRODUCTS
}

/// Multiplies on the workers while the caller does an errand. Inputs are copied before the errand starts, and
/// outputs are written after it ends.
///
/// # Safety
/// Each of `ops` must have passed its checks against `memory`, and [`can_run_beside`].
pub(crate) unsafe fn multiply_beside<S: Simd>(
    simd: S,
    ops: &[MatMul],
    memory: &mut MemoryView,
    (pool, workspace): (&mut Pool, &mut Workspace),
    errand: Errand,
) {
    let lines = |op: &MatMul| parts(op.format) * op.inputs.index().div_ceil(GROUP);
    let tiles = |op: &MatMul| op.outputs.index().div_ceil(TILE_ROWS);
    let mut free_lines = at_least(&mut workspace.activations, ops.iter().map(lines).sum());
    let results = at_least(&mut workspace.results, ops.iter().map(|op| 1 + tiles(op)).sum());
    // SAFETY: lines are plain words without padding.
    let results: &mut [u8] = unsafe { results.align_to_mut().1 };
    let (mut moved, mut end) = (Vec::with_capacity(ops.len()), 0);
    for op in ops {
        let [step, dst] =
            [end, end + VECTOR_BYTES].map(|at| Rows { address: Term32::constant(at as i64), stride: 0 });
        results[end..][..4].copy_from_slice(&memory.word(op.step.row(0)).to_le_bytes());
        moved.push(MatMul { step, dst, ..*op });
        end += (1 + tiles(op)) * VECTOR_BYTES;
    }
    let (scratchpad, mut products, mut total) = (Shared::new(results), Vec::with_capacity(ops.len()), 0);
    for op in &moved {
        let activations;
        (activations, free_lines) = free_lines.split_at_mut(lines(op));
        simd.enable(
            #[inline(always)]
            || lay_out(simd, op, op.format, 0..1, memory.scratchpad, activations),
        );
        let (weights, blocks) =
            (memory.read_only[op.weights.tile(0)..].as_ptr(), lines(op) / parts(op.format));
        products.push((
            total,
            Product { simd, op, format: op.format, blocks, rows: 0..1, weights, activations, scratchpad },
        ));
        total += tiles(op);
        read_ahead(op, memory.read_only, pool);
    }
    let work = |task: usize| {
        let (first, product) = &products[products.partition_point(|(first, _)| *first <= task) - 1];
        // SAFETY: the caller's promise, and `results` has room for the outputs.
        unsafe { product.work(&mut std::iter::once(task - first)) }
    };
    pool.run_after(total, &|tasks| tasks.for_each(work), &mut |tiles_left| errand(memory, tiles_left));
    for (op, moved) in ops.iter().zip(&moved) {
        let outputs = &results[moved.dst.row(0)..][..4 * op.outputs.index()];
        memory.scratchpad[op.dst.row(0)..][..outputs.len()].copy_from_slice(outputs);
    }
}

/// Copies activations into the kernel's order: by run, then block, then row. Inputs past the last are zero.
#[inline(always)]
fn lay_out<S: Simd>(
    s: S,
    op: &MatMul,
    format: Format,
    rows: Range<usize>,
    scratchpad: &[u8],
    lines: &mut [Line],
) {
    let (parts, row_bytes) = (parts(format), 2 * op.inputs.index());
    let blocks = row_bytes.div_ceil(VECTOR_BYTES);
    for (first, length) in runs(rows.len() * parts, S::MATRIX_ROWS) {
        for within in (0..length).step_by(parts) {
            let row = &scratchpad[op.src.row(rows.start + (first + within) / parts)..][..row_bytes];
            let (whole, rest) = row.as_chunks::<VECTOR_BYTES>();
            let mut padded = [0; VECTOR_BYTES];
            if !rest.is_empty() {
                padded[..rest.len()].copy_from_slice(rest);
            }
            for block in 0..blocks {
                let to = lines[first * blocks + block * length + within..][..parts].as_mut_ptr();
                // SAFETY: the source is a whole line, and `to` has room for `parts` of them.
                unsafe {
                    let values = s.load(whole.get(block).unwrap_or(&padded).as_ptr());
                    if parts == 1 {
                        s.store(to.cast(), values);
                    } else {
                        s.store(to.cast(), s.halves_shr_signed(values, 8));
                        s.store(to.add(1).cast(), s.and(values, s.splat(0x00ff_00ff)));
                    }
                }
            }
        }
    }
}

impl<S: Simd> Product<'_, S> {
    /// # Safety
    /// As for [`multiply`]; no other thread may be given the same tasks.
    unsafe fn work(&self, tasks: &mut dyn Iterator<Item = usize>) {
        macro_rules! specialise {
            ($($format:ident)+) => {
                match self.format {
                    // SAFETY: the caller's promise.
                    $(Format::$format => self.simd.enable(#[inline(always)] || unsafe { self.tiles(Format::$format, tasks) }),)+
                }
            };
        }
        specialise!(W16 W8 W6 W5 W4 C8);
    }

    #[inline(always)]
    unsafe fn tiles(&self, format: Format, tasks: &mut dyn Iterator<Item = usize>) {
        let transposed = format == Format::W16 && self.op.orientation == Orientation::Transposed;
        let mut turned = if transposed { TURNED.take() } else { Vec::new() };
        for tile in tasks {
            // SAFETY: the caller's promise covers this tile, and the runs lie within the activations.
            unsafe {
                let weights = match transposed {
                    true => self.turn(tile, &mut turned),
                    false => self.weights.add(tile * self.op.weights.stride as usize),
                };
                for (first, length) in runs(self.rows.len() * parts(format), S::MATRIX_ROWS) {
                    match length {
                        8 if S::MATRIX_ROWS == 8 => self.run::<8>(format, weights, tile, first),
                        4 => self.run::<4>(format, weights, tile, first),
                        1 if parts(format) == 1 => self.run::<1>(format, weights, tile, first),
                        _ => self.run::<2>(format, weights, tile, first),
                    }
                }
            }
        }
        if transposed {
            TURNED.set(turned);
        }
    }

    /// Builds the plain `w16` tile of 16 outputs of a transposed matrix, with row scales of 1.
    #[inline(always)]
    unsafe fn turn(&self, tile: usize, turned: &mut Vec<Line>) -> *const u8 {
        let (s, op) = (self.simd, self.op);
        turned.resize(turned.len().max(1 + self.blocks * BLOCK_STEPS), Line([1f32.to_bits(); BLOCK_STEPS]));
        let half_bytes = op.format.block_bytes() / 2;
        let offset = op.format.block_offset(0) + tile * half_bytes;
        // Stale lines after the last stored tile meet activations of zero.
        for (stored, lines) in
            turned[1..].chunks_exact_mut(8).take(op.inputs.index().div_ceil(TILE_ROWS)).enumerate()
        {
            // SAFETY: half a block of a stored tile that the product covers; `lines` has room for eight vectors.
            unsafe {
                let half = self.weights.add(stored * op.weights.stride as usize + offset);
                prefetch(half.wrapping_add(half_bytes));
                let mut steps = [s.splat(0); 8];
                for (number, step) in steps.iter_mut().enumerate() {
                    *step = match op.format {
                        Format::C8 => tile::codes(s, Format::C8, half, number),
                        _ => tile::codes(s, Format::W16, half, number),
                    };
                }
                for (line, step) in lines.iter_mut().zip(s.transpose_steps(steps)) {
                    s.store(line.0.as_mut_ptr().cast(), step);
                }
            }
        }
        turned.as_ptr().cast()
    }

    /// Multiplies one tile by the run of `ROWS` kernel rows from `first`, and writes the results.
    #[inline(always)]
    unsafe fn run<const ROWS: usize>(&self, format: Format, weights: *const u8, tile: usize, first: usize) {
        let (s, op, parts) = (self.simd, self.op, parts(format));
        // SAFETY: the caller's promise covers the tile, the steps and the outputs.
        unsafe {
            let activations = self.activations.as_ptr().add(first * self.blocks).cast();
            let sums = tile::sums::<S, ROWS>(s, format, weights, self.blocks, activations);
            let row_scales = s.flush(s.load(weights));
            for (within, sum) in sums[..ROWS / parts].iter().enumerate() {
                let row = self.rows.start + first / parts + within;
                let power = arith::power(f32::from_bits(self.scratchpad.word(op.step.row(row))));
                // A whole number times a normal one cannot be subnormal, so only the last product is cleaned.
                let result =
                    s.clean(s.float_mul(s.float_mul(sum.to_float(s), row_scales), s.splat_float(power)));
                let to = self.scratchpad.at(op.dst.row(row) + tile * VECTOR_BYTES);
                s.store_some(to, result, op.outputs.index() - tile * TILE_ROWS);
            }
        }
    }
}
