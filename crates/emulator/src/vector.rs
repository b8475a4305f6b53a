//! The vector unit's arithmetic: element-wise operations and reductions over rows.

use std::ops::Range;

use millstream_isa::arith::{self, EXPONENT_MASK, INT16_LIMIT, SIGN_MASK};
use millstream_isa::op::{Binary, BinaryFn, MulAdd, Quantize, Reduce, ReduceFn, Special};
use millstream_isa::operand::{Rows, Short, Source};
use millstream_isa::reference::Memory;
use millstream_isa::special::{EXP2, RECIP};

use crate::pool::Pool;
use crate::shared::Shared;
use crate::simd::{LANES, Simd, VECTOR_BYTES};
use crate::special;

/// Below this many elements, moving rows to another core costs more than it saves.
const SHARED_ELEMENTS: usize = 20 << 10;
/// Elements in one thread's task.
const TASK_ELEMENTS: usize = 4 << 10;
const LANE_NUMBERS: [u32; LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// Runs one operation. Each method requires that it has passed its checks against the memory.
pub(crate) struct VectorUnit<'a, S> {
    simd: S,
    scratchpad: Shared<'a>,
    pool: &'a mut Pool,
}

/// One row of an operand, with subnormals flushed as it is read.
#[derive(Clone, Copy)]
struct Feed<S: Simd> {
    /// Null if the row is `value` throughout.
    row: *const u8,
    value: S::V,
}

impl<S: Simd> Feed<S> {
    #[inline(always)]
    unsafe fn new(s: S, scratchpad: Shared, source: Source, row: usize) -> Self {
        let (row, bits) = match source {
            Source::Full(at) => (scratchpad.at(at.row(row)).cast_const(), 0),
            // SAFETY: the operation's checks cover this word.
            Source::Column(at) => (std::ptr::null(), unsafe { scratchpad.word(at.row(row)) }),
            Source::Constant(bits) => (std::ptr::null(), bits),
        };
        Self { row, value: s.flush(s.splat(bits)) }
    }

    #[inline(always)]
    unsafe fn at(self, s: S, col: usize) -> S::V {
        // SAFETY: rows start on a group and the scratchpad ends on one, so a row's last vector is inside it.
        if self.row.is_null() { self.value } else { s.flush(unsafe { s.load(self.row.add(4 * col)) }) }
    }
}

/// Turns the bits of clean floats into integers that order as `max` does, and back again.
#[inline(always)]
fn rank<S: Simd>(s: S, v: S::V) -> S::V {
    s.xor(v, s.shr(s.shr_signed(v, 31), 1))
}

#[inline(always)]
fn max<S: Simd>(s: S, a: S::V, b: S::V) -> S::V {
    rank(s, s.max(rank(s, s.clean(a)), rank(s, s.clean(b))))
}

impl<'a, S: Simd> VectorUnit<'a, S> {
    pub(crate) fn new(simd: S, memory: &'a mut Memory, pool: &'a mut Pool) -> Self {
        Self { simd, scratchpad: Shared::new(memory.scratchpad), pool }
    }

    /// Calls `work` for each row, on several threads if that pays. `cost` is its relative cost for an element.
    #[inline(always)]
    fn each_row(self, rows: Short, cols: Short, cost: usize, work: impl Fn(usize) + Sync) {
        let (s, rows, row_cost) = (self.simd, rows.index(), cols.index() * cost);
        let run = |range: Range<usize>| {
            s.enable(
                #[inline(always)]
                || {
                    for row in range {
                        work(row);
                    }
                },
            );
        };
        if rows * row_cost < SHARED_ELEMENTS {
            return run(0..rows);
        }
        let batch = TASK_ELEMENTS.div_ceil(row_cost);
        self.pool.run(rows.div_ceil(batch), true, &|tasks| {
            tasks.for_each(|task| run(task * batch..rows.min((task + 1) * batch)))
        });
    }

    /// Calls `emit` with each vector of the sources, the address of its row in `dst`, and its column.
    #[inline(always)]
    unsafe fn each_vector<const SOURCES: usize>(
        self,
        (dst, rows, cols): (Rows, Short, Short),
        sources: [Source; SOURCES],
        cost: usize,
        emit: impl Fn([S::V; SOURCES], *mut u8, usize) + Sync,
    ) {
        let (s, scratchpad) = (self.simd, self.scratchpad);
        self.each_row(
            rows,
            cols,
            cost,
            #[inline(always)]
            |row| {
                let mut feeds = [Feed { row: std::ptr::null(), value: s.splat(0) }; SOURCES];
                let mut values = [s.splat(0); SOURCES];
                let (to, cols) = (scratchpad.at(dst.row(row)), cols.index());
                // SAFETY: the caller's promise.
                unsafe {
                    for (feed, source) in feeds.iter_mut().zip(sources) {
                        *feed = Feed::new(s, scratchpad, source, row);
                    }
                    for vector in 0..cols.div_ceil(LANES) {
                        for (value, feed) in values.iter_mut().zip(feeds) {
                            *value = feed.at(s, vector * LANES);
                        }
                        emit(values, to, vector * LANES);
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn map<const SOURCES: usize>(
        self,
        shape: (Rows, Short, Short),
        sources: [Source; SOURCES],
        cost: usize,
        function: impl Fn([S::V; SOURCES]) -> S::V + Sync,
    ) {
        let (s, cols) = (self.simd, shape.2.index());
        // SAFETY: the caller's promise; only the row's own columns are written.
        unsafe {
            self.each_vector(
                shape,
                sources,
                cost,
                #[inline(always)]
                move |values, to, col| s.store_some(to.add(4 * col), function(values), cols - col),
            );
        }
    }

    pub(crate) unsafe fn binary(self, op: &Binary) {
        let s = self.simd;
        macro_rules! apply {
            (|$a:ident, $b:ident| $value:expr) => {
                // SAFETY: the caller's promise.
                unsafe {
                    self.map(
                        (op.dst, op.rows, op.cols),
                        [op.a, op.b],
                        1,
                        #[inline(always)]
                        |[$a, $b]| $value,
                    )
                }
            };
        }
        macro_rules! negated {
            ($v:expr) => {
                s.xor($v, s.splat(SIGN_MASK))
            };
        }
        match op.function {
            BinaryFn::Add => apply!(|a, b| s.clean(s.float_add(a, b))),
            BinaryFn::Sub => apply!(|a, b| s.clean(s.float_add(a, negated!(b)))),
            BinaryFn::Mul => apply!(|a, b| s.clean(s.float_mul(a, b))),
            BinaryFn::Min => apply!(|a, b| s.clean(negated!(max(s, negated!(a), negated!(b))))),
            BinaryFn::Max => apply!(|a, b| max(s, a, b)),
        }
    }

    pub(crate) unsafe fn mul_add(self, op: &MulAdd) {
        let s = self.simd;
        // SAFETY: the caller's promise.
        unsafe {
            self.map(
                (op.dst, op.rows, op.cols),
                [op.a, op.b, op.c],
                1,
                #[inline(always)]
                |[a, b, c]| s.clean(s.float_add(s.flush(s.float_mul(a, b)), c)),
            );
        }
    }

    pub(crate) unsafe fn exp(self, op: &Special) {
        let (s, exp2) = (self.simd, &*EXP2);
        // SAFETY: the caller's promise.
        unsafe {
            self.map(
                (op.dst, op.rows, op.cols),
                [op.src],
                3,
                #[inline(always)]
                |[x]| special::exp(s, exp2, x),
            )
        }
    }

    pub(crate) unsafe fn sigmoid(self, op: &Special) {
        let (s, exp2, recip) = (self.simd, &*EXP2, &*RECIP);
        // SAFETY: the caller's promise.
        unsafe {
            self.map(
                (op.dst, op.rows, op.cols),
                [op.src],
                6,
                #[inline(always)]
                |[x]| special::sigmoid(s, exp2, recip, x),
            )
        }
    }

    pub(crate) unsafe fn quantize(self, op: &Quantize) {
        let (s, cols) = (self.simd, op.cols.index());
        // SAFETY: the caller's promise; `staging` holds a whole vector of halves.
        unsafe {
            self.each_vector(
                (op.dst, op.rows, op.cols),
                [op.src, op.step],
                1,
                #[inline(always)]
                move |[x, step], to, col| {
                    let inverse =
                        s.max(s.sub(s.splat(254 << 23), s.and(step, s.splat(EXPONENT_MASK))), s.splat(0));
                    let scaled = s.float_mul(x, inverse);
                    let codes = s.round_to_int(s.float_clamp(
                        s.if_nan(scaled, s.splat(0), scaled),
                        -INT16_LIMIT,
                        INT16_LIMIT,
                    ));
                    if cols - col >= LANES {
                        s.store_as_halves(to.add(2 * col), codes);
                    } else {
                        let mut staging = [0; VECTOR_BYTES / 2];
                        s.store_as_halves(staging.as_mut_ptr(), codes);
                        to.add(2 * col).copy_from_nonoverlapping(staging.as_ptr(), 2 * (cols - col));
                    }
                },
            );
        }
    }

    pub(crate) unsafe fn reduce(self, op: &Reduce) {
        let s = self.simd;
        macro_rules! fold {
            ($start:expr, |$x:ident| $enter:expr, |$a:ident, $b:ident| $join:expr, |$bits:ident| $leave:expr) => {
                // SAFETY: the caller's promise.
                unsafe {
                    self.fold(
                        op,
                        $start,
                        #[inline(always)]
                        |$x| $enter,
                        #[inline(always)]
                        |$a, $b| $join,
                        |$bits| $leave,
                    )
                }
            };
        }
        match op.function {
            ReduceFn::Sum => fold!(0, |x| x, |a, b| s.flush(s.float_add(a, b)), |bits| f32::from_bits(bits)),
            ReduceFn::Max => fold!(
                SIGN_MASK,
                |x| rank(s, s.if_nan(x, s.splat(arith::NAN_BITS), x)),
                |a, b| s.max(a, b),
                |bits| { f32::from_bits(bits ^ ((bits as i32 >> 31) as u32 >> 1)) }
            ),
            // Magnitudes order as their bits do, with every NaN above infinity.
            ReduceFn::Peak | ReduceFn::Step => {
                fold!(0, |x| s.and(x, s.splat(!SIGN_MASK)), |a, b| s.max(a, b), |bits| {
                    if op.function == ReduceFn::Step {
                        arith::step(f32::from_bits(bits))
                    } else {
                        f32::from_bits(bits)
                    }
                })
            }
        }
    }

    /// Joins each row's products into 32 partial results, and those by halving.
    #[inline(always)]
    unsafe fn fold(
        self,
        op: &Reduce,
        start: u32,
        enter: impl Fn(S::V) -> S::V + Sync,
        join: impl Fn(S::V, S::V) -> S::V + Sync,
        leave: impl Fn(u32) -> f32 + Sync,
    ) {
        let (s, scratchpad, cols) = (self.simd, self.scratchpad, op.cols.index());
        let plain = op.b == Source::from(1.0);
        self.each_row(
            op.rows,
            op.cols,
            1,
            #[inline(always)]
            // SAFETY: the caller's promise.
            |row| unsafe {
                let (a, b) = (Feed::new(s, scratchpad, op.a, row), Feed::new(s, scratchpad, op.b, row));
                // The two trade places after each vector, so `next` is always the one that it belongs to.
                let (mut next, mut other) = (s.splat(start), s.splat(start));
                for vector in 0..cols.div_ceil(LANES) {
                    let col = vector * LANES;
                    let product =
                        if plain { a.at(s, col) } else { s.flush(s.float_mul(a.at(s, col), b.at(s, col))) };
                    let mut joined = join(next, enter(product));
                    if cols - col < LANES {
                        joined = s.if_greater(
                            s.splat((cols - col) as u32),
                            s.load(LANE_NUMBERS.as_ptr().cast()),
                            joined,
                            next,
                        );
                    }
                    (next, other) = (other, joined);
                }
                let mut partial = join(next, other);
                partial = join(partial, s.move_down(partial, 8));
                partial = join(partial, s.move_down(partial, 4));
                partial = join(partial, s.move_down(partial, 2));
                partial = join(partial, s.move_down(partial, 1));
                scratchpad
                    .at(op.dst.row(row))
                    .cast::<f32>()
                    .write_unaligned(arith::clean(leave(s.first_lane(partial))));
            },
        );
    }
}
