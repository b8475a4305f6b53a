//! The vector unit's arithmetic: element-wise operations and reductions over rows.

use std::ops::Range;

use millstream_isa::GROUP;
use millstream_isa::arith::{self, EXPONENT_MASK, INT16_LIMIT, SIGN_MASK};
use millstream_isa::op::{Binary, BinaryFn, MulAdd, Quantize, Reduce, ReduceFn, Special};
use millstream_isa::operand::{Rows, Term32, VectorSource};
use millstream_isa::reference::MemoryView;
use millstream_isa::special::{EXP2, RECIP};

use crate::pool::Pool;
use crate::shared::Shared;
use crate::simd::{LANES, Simd, VECTOR_BYTES};
use crate::special;
use crate::subnormals::Subnormals;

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

/// What an operation does with its sources.
#[derive(Clone, Copy)]
enum Work {
    /// Only adds and multiplies them, so that they alone decide whether subnormals can arise.
    Arithmetic,
    /// Something else, at so many times that cost.
    Other(usize),
}

/// One row of an operand.
#[derive(Clone, Copy)]
struct Feed {
    row: *const u8,
    /// Bytes from one vector to the next. A broadcast reads the same one again, which spares the loops a branch.
    step: usize,
}

impl Feed {
    /// A broadcast value is kept in `spare`, which must outlive the feed.
    #[inline(always)]
    unsafe fn new<S: Simd>(
        s: S,
        scratchpad: Shared,
        source: VectorSource,
        row: usize,
        spare: &mut S::V,
    ) -> Self {
        *spare = s.splat(match source {
            VectorSource::Full(at) => return Self { row: scratchpad.at(at.row(row)), step: VECTOR_BYTES },
            // SAFETY: the operation's checks cover this word.
            VectorSource::Column(at) => unsafe { scratchpad.word(at.row(row)) },
            VectorSource::Constant(bits) => bits,
        });
        Self { row: std::ptr::from_ref(spare).cast(), step: 0 }
    }

    #[inline(always)]
    unsafe fn at<S: Simd>(self, s: S, vector: usize, subnormals: Subnormals) -> S::V {
        // SAFETY: rows start on a group and the scratchpad ends on one, so a row's last group is inside it.
        subnormals.flush(s, unsafe { s.load(self.row.add(vector * self.step)) })
    }
}

/// Lets a closure that has a name take `#[inline(always)]`, which only an argument can.
fn inlined<F>(closure: F) -> F {
    closure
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
    pub(crate) fn new(simd: S, memory: &'a mut MemoryView, pool: &'a mut Pool) -> Self {
        Self { simd, scratchpad: Shared::new(memory.scratchpad), pool }
    }

    /// Calls `work` for each row, on several threads if that pays.
    #[inline(always)]
    unsafe fn each_row(
        self,
        (rows, cols): (Term32, Term32),
        sources: &[VectorSource],
        kind: Work,
        work: impl Fn(usize, Subnormals) + Sync,
    ) {
        let (s, scratchpad, rows, cols) = (self.simd, self.scratchpad, rows.index(), cols.index());
        let row_cost = cols * if let Work::Other(cost) = kind { cost } else { 1 };
        let run = |range: Range<usize>| {
            s.enable(
                #[inline(always)]
                || {
                    if matches!(kind, Work::Arithmetic)
                        // SAFETY: the caller's promise.
                        && unsafe { Subnormals::among(s, scratchpad, sources, range.clone(), cols) }
                            == Subnormals::Absent
                    {
                        for row in range {
                            work(row, Subnormals::Absent);
                        }
                    } else {
                        for row in range {
                            work(row, Subnormals::Possible);
                        }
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

    /// Calls `emit` with each vector of the sources, the address of its row in `dst`, its column and its lanes.
    #[inline(always)]
    unsafe fn each_vector<const SOURCES: usize>(
        self,
        (dst, rows, cols): (Rows, Term32, Term32),
        sources: [VectorSource; SOURCES],
        kind: Work,
        emit: impl Fn([S::V; SOURCES], Subnormals, *mut u8, usize, usize) + Sync,
    ) {
        let (s, scratchpad) = (self.simd, self.scratchpad);
        // SAFETY: the caller's promise.
        unsafe {
            self.each_row(
                (rows, cols),
                &sources,
                kind,
                #[inline(always)]
                move |row, subnormals| {
                    let (mut feeds, mut spares) =
                        ([Feed { row: std::ptr::null(), step: 0 }; SOURCES], [s.splat(0); SOURCES]);
                    for ((feed, spare), source) in feeds.iter_mut().zip(&mut spares).zip(sources) {
                        *feed = Feed::new(s, scratchpad, source, row, spare);
                    }
                    let (to, cols, mut values) =
                        (scratchpad.at(dst.row(row)), cols.index(), [s.splat(0); SOURCES]);
                    let mut vector = inlined(
                        #[inline(always)]
                        |vector: usize, lanes: usize| {
                            for (value, feed) in values.iter_mut().zip(feeds) {
                                *value = feed.at(s, vector, subnormals);
                            }
                            emit(values, subnormals, to, vector * LANES, lanes);
                        },
                    );
                    for whole in 0..cols / LANES {
                        vector(whole, LANES);
                    }
                    if cols % LANES != 0 {
                        vector(cols / LANES, cols % LANES);
                    }
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn map<const SOURCES: usize>(
        self,
        shape: (Rows, Term32, Term32),
        sources: [VectorSource; SOURCES],
        kind: Work,
        function: impl Fn([S::V; SOURCES], Subnormals) -> S::V + Sync,
    ) {
        let s = self.simd;
        // SAFETY: the caller's promise; only the row's own columns are written.
        unsafe {
            self.each_vector(
                shape,
                sources,
                kind,
                #[inline(always)]
                move |values, subnormals, to, col, lanes| {
                    s.store_some(to.add(4 * col), function(values, subnormals), lanes)
                },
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
                        Work::Arithmetic,
                        #[inline(always)]
                        move |[$a, $b], subnormals| subnormals.clean(s, $value),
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
            BinaryFn::Add => apply!(|a, b| s.float_add(a, b)),
            BinaryFn::Sub => apply!(|a, b| s.float_add(a, negated!(b))),
            BinaryFn::Mul => apply!(|a, b| s.float_mul(a, b)),
            BinaryFn::Min => apply!(|a, b| negated!(max(s, negated!(a), negated!(b)))),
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
                Work::Arithmetic,
                #[inline(always)]
                move |[a, b, c], subnormals| {
                    subnormals.clean(s, s.float_add(subnormals.flush(s, s.float_mul(a, b)), c))
                },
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
                Work::Other(3),
                #[inline(always)]
                |[x], _| special::exp(s, exp2, x),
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
                Work::Other(6),
                #[inline(always)]
                |[x], _| special::sigmoid(s, exp2, recip, x),
            )
        }
    }

    pub(crate) unsafe fn quantize(self, op: &Quantize) {
        let s = self.simd;
        // SAFETY: the caller's promise; `staging` holds a whole vector of halves.
        unsafe {
            self.each_vector(
                (op.dst, op.rows, op.cols),
                [op.src, op.step],
                Work::Other(1),
                #[inline(always)]
                move |[x, step], _, to, col, lanes| {
                    let inverse =
                        s.max(s.sub(s.splat(254 << 23), s.and(step, s.splat(EXPONENT_MASK))), s.splat(0));
                    let scaled = s.float_mul(x, inverse);
                    let codes = s.round_to_int(s.float_clamp(
                        s.if_nan(scaled, s.splat(0), scaled),
                        -INT16_LIMIT,
                        INT16_LIMIT,
                    ));
                    if lanes == LANES {
                        s.store_as_halves(to.add(2 * col), codes);
                    } else {
                        let mut staging = [0; VECTOR_BYTES / 2];
                        s.store_as_halves(staging.as_mut_ptr(), codes);
                        to.add(2 * col).copy_from_nonoverlapping(staging.as_ptr(), 2 * lanes);
                    }
                },
            );
        }
    }

    pub(crate) unsafe fn reduce(self, op: &Reduce) {
        let s = self.simd;
        macro_rules! fold {
            ($start:expr, |$x:ident| $enter:expr, |$a:ident, $b:ident, $subnormals:pat_param| $join:expr, |$bits:ident| $leave:expr) => {
                // SAFETY: the caller's promise.
                unsafe {
                    self.fold(
                        op,
                        $start,
                        #[inline(always)]
                        |$x| $enter,
                        #[inline(always)]
                        |$a, $b, $subnormals| $join,
                        |$bits| $leave,
                    )
                }
            };
        }
        match op.function {
            ReduceFn::Sum => {
                fold!(0, |x| x, |a, b, subnormals| subnormals.flush(s, s.float_add(a, b)), |bits| {
                    f32::from_bits(bits)
                })
            }
            ReduceFn::Max => fold!(
                SIGN_MASK,
                |x| rank(s, s.if_nan(x, s.splat(arith::NAN_BITS), x)),
                |a, b, _| s.max(a, b),
                |bits| { f32::from_bits(bits ^ ((bits as i32 >> 31) as u32 >> 1)) }
            ),
            // Magnitudes order as their bits do, with every NaN above infinity.
            ReduceFn::Peak | ReduceFn::Step => {
                fold!(0, |x| s.and(x, s.splat(!SIGN_MASK)), |a, b, _| s.max(a, b), |bits| {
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
        join: impl Fn(S::V, S::V, Subnormals) -> S::V + Sync,
        leave: impl Fn(u32) -> f32 + Sync,
    ) {
        let (s, scratchpad, cols) = (self.simd, self.scratchpad, op.cols.index());
        let plain = op.b == VectorSource::from(1.0);
        let (sources, dst) = ([op.a, op.b], op.dst);
        // SAFETY: the caller's promise.
        unsafe {
            self.each_row(
                (op.rows, op.cols),
                &sources,
                Work::Arithmetic,
                #[inline(always)]
                move |row, subnormals| {
                    let [spare_a, spare_b] = &mut [s.splat(0); 2];
                    let a = Feed::new(s, scratchpad, sources[0], row, spare_a);
                    let b = Feed::new(s, scratchpad, sources[1], row, spare_b);
                    let add = inlined(
                        #[inline(always)]
                        |partial: S::V, vector: usize| {
                            let x = a.at(s, vector, subnormals);
                            let product = if plain {
                                x
                            } else {
                                subnormals.flush(s, s.float_mul(x, b.at(s, vector, subnormals)))
                            };
                            join(partial, enter(product), subnormals)
                        },
                    );
                    let mut halves = [s.splat(start); 2];
                    for group in 0..cols / GROUP {
                        halves = [add(halves[0], 2 * group), add(halves[1], 2 * group + 1)];
                    }
                    for (half, vector) in halves.iter_mut().zip(cols / GROUP * 2..cols.div_ceil(LANES)) {
                        let (left, lanes) =
                            (s.splat((cols - vector * LANES) as u32), s.load(LANE_NUMBERS.as_ptr().cast()));
                        *half = s.if_greater(left, lanes, add(*half, vector), *half);
                    }
                    let mut partial = join(halves[0], halves[1], subnormals);
                    partial = join(partial, s.move_down(partial, 8), subnormals);
                    partial = join(partial, s.move_down(partial, 4), subnormals);
                    partial = join(partial, s.move_down(partial, 2), subnormals);
                    partial = join(partial, s.move_down(partial, 1), subnormals);
                    scratchpad
                        .at(dst.row(row))
                        .cast::<f32>()
                        .write_unaligned(arith::clean(leave(s.first_lane(partial))));
                },
            );
        }
    }
}
