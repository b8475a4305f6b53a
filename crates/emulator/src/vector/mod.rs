//! The vector unit: how it walks its operands, and its element-wise operations.

mod extremes;
mod reduce;
mod special;

use millstream_isa::arith::{self, EXPONENT_MASK, INT16_LIMIT, SIGN_MASK};
use millstream_isa::op::{Binary, BinaryFn, Convert, ConvertFn, MulAdd, Quantize};
use millstream_isa::operand::{Rows, VectorSource};

use self::extremes::Extremes;
use crate::memory::Memory;
use crate::part::Part;
use crate::simd::{LANES, Simd, VECTOR_BYTES};

/// Runs a part of one operation. Each method requires what [`Backend`](crate::backend::Backend) does.
pub(crate) struct VectorUnit<'a, S> {
    pub(crate) simd: S,
    pub(crate) memory: Memory<'a>,
    pub(crate) part: Part,
}

/// What is done about subnormals and NaNs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operands {
    /// They are only added and multiplied, so one look at them can show that there will be none.
    Scanned,
    /// The operation sees to them itself, or has no need to.
    AsTheyAre,
}

/// One row of an operand.
#[derive(Clone, Copy)]
struct Feed {
    row: *const u8,
    /// Bytes from one vector to the next. A broadcast reads the same one again, which spares the loops a branch.
    step: usize,
}

impl Feed {
    /// The first `lanes` lanes of a vector.
    #[inline(always)]
    unsafe fn at<S: Simd>(self, s: S, vector: usize, lanes: usize, extremes: Extremes) -> S::V {
        // SAFETY: the caller asks only for columns of the row.
        extremes.flush(s, unsafe { s.load_some(self.row.add(vector * self.step), lanes) })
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

#[inline(always)]
fn negated<S: Simd>(s: S, v: S::V) -> S::V {
    s.xor(v, s.splat(SIGN_MASK))
}

/// Writes a function of each vector of the sources to `dst`.
macro_rules! map {
    ($unit:ident, $dst:expr, $sources:expr, $operands:expr, |$values:pat_param, $extremes:pat_param| $value:expr) => {{
        let s = $unit.simd;
        // SAFETY: the caller's promise; only the part's own columns are written.
        unsafe {
            $unit.joining_rows($dst, &$sources).each_vector(
                $dst,
                $sources,
                $operands,
                #[inline(always)]
                move |$values, $extremes, to, col, lanes| s.store_some(to.add(4 * col), $value, lanes),
            )
        }
    }};
}

impl<S: Simd> VectorUnit<'_, S> {
    /// For work on each f32 by itself. Makes one row of the part's if they follow each other in every operand.
    #[inline]
    fn joining_rows(mut self, dst: Rows, sources: &[VectorSource]) -> Self {
        let Part { rows, cols } = self.part.clone();
        let is_joined = |source: &VectorSource| match source {
            VectorSource::Full(at) => at.stride == dst.stride,
            VectorSource::Column(at) => at.stride == 0,
            VectorSource::Constant(_) => true,
        };
        if dst.stride as usize == 4 * cols.len() && sources.iter().all(is_joined) {
            let cols = cols.start..cols.start + rows.len() * cols.len();
            self.part = Part { rows: rows.start..rows.start + 1, cols };
        }
        self
    }

    /// Calls `work` with each row's number and its feeds.
    #[inline(always)]
    unsafe fn each_row<const SOURCES: usize>(
        self,
        sources: [VectorSource; SOURCES],
        operands: Operands,
        work: impl Fn(usize, [Feed; SOURCES], Extremes),
    ) {
        let Self { simd: s, memory, part } = self;
        let (rows, skipped) = (part.rows.clone(), 4 * part.cols.start);
        let all_rows = inlined(
            #[inline(always)]
            move |extremes: Extremes| {
                let mut broadcasts = [s.splat(0); SOURCES];
                let mut feeds = [Feed { row: std::ptr::null(), step: 0 }; SOURCES];
                let (mut strides, mut columns) = ([0; SOURCES], [None; SOURCES]);
                let broadcasts = broadcasts.as_mut_ptr();
                for (number, source) in sources.into_iter().enumerate() {
                    let broadcast = broadcasts.wrapping_add(number);
                    feeds[number].row = broadcast.cast();
                    match source {
                        VectorSource::Full(at) => {
                            let row = memory.scratchpad(at.row(rows.start) + skipped);
                            (feeds[number], strides[number]) =
                                (Feed { row, step: VECTOR_BYTES }, at.stride as usize);
                        }
                        VectorSource::Column(at) if at.stride > 0 => columns[number] = Some(at),
                        // SAFETY: the caller's promise, and each source has a broadcast.
                        VectorSource::Column(at) => unsafe {
                            broadcast.write(s.splat(memory.word(at.row(0))))
                        },
                        // SAFETY: each source has a broadcast.
                        VectorSource::Constant(bits) => unsafe { broadcast.write(s.splat(bits)) },
                    }
                }
                for row in rows.clone() {
                    for (number, column) in columns.iter().enumerate() {
                        if let Some(at) = column {
                            // SAFETY: as above.
                            unsafe { broadcasts.add(number).write(s.splat(memory.word(at.row(row)))) };
                        }
                    }
                    work(row, feeds, extremes);
                    for (feed, stride) in feeds.iter_mut().zip(strides) {
                        feed.row = feed.row.wrapping_add(stride);
                    }
                }
            },
        );
        let extremes = match operands {
            // SAFETY: the caller's promise.
            Operands::Scanned => unsafe { Extremes::among(s, memory, &sources, &part) },
            Operands::AsTheyAre => Extremes::Absent,
        };
        match extremes {
            Extremes::Absent => s.enable(
                #[inline(always)]
                move || all_rows(Extremes::Absent),
            ),
            Extremes::Possible => s.enable(
                #[inline(always)]
                move || all_rows(Extremes::Possible),
            ),
        }
    }

    /// Calls `emit` with each vector of the sources, the address of its row in `dst`, its column and its lanes.
    #[inline(always)]
    unsafe fn each_vector<const SOURCES: usize>(
        self,
        dst: Rows,
        sources: [VectorSource; SOURCES],
        operands: Operands,
        emit: impl Fn([S::V; SOURCES], Extremes, *mut u8, usize, usize),
    ) {
        let (s, memory) = (self.simd, self.memory);
        let (first, cols) = (self.part.cols.start, self.part.cols.len());
        // SAFETY: the caller's promise.
        unsafe {
            self.each_row(
                sources,
                operands,
                #[inline(always)]
                move |row, feeds, extremes| {
                    let to = memory.scratchpad(dst.row(row));
                    let vector = inlined(
                        #[inline(always)]
                        |vector: usize, lanes: usize| {
                            let mut values = [s.splat(0); SOURCES];
                            for (value, feed) in values.iter_mut().zip(feeds) {
                                *value = feed.at(s, vector, lanes, extremes);
                            }
                            emit(values, extremes, to, first + vector * LANES, lanes);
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

    /// Writes a function of each element of `src`, one at a time.
    #[inline(always)]
    unsafe fn each_element<From, To>(self, dst: Rows, src: Rows, function: impl Fn(From) -> To) {
        for row in self.part.rows {
            let from = self.memory.scratchpad(src.row(row)).cast::<From>();
            let to = self.memory.scratchpad(dst.row(row)).cast::<To>();
            for col in self.part.cols.clone() {
                // SAFETY: the caller's promise.
                unsafe { to.add(col).write_unaligned(function(from.add(col).read_unaligned())) };
            }
        }
    }

    pub(crate) unsafe fn binary(self, op: &Binary) {
        use Operands::{AsTheyAre, Scanned};
        let (s, dst, sources) = (self.simd, op.dst, [op.a, op.b]);
        match op.function {
            BinaryFn::Add => {
                map!(self, dst, sources, Scanned, |[a, b], extremes| extremes.clean(s, s.float_add(a, b)))
            }
            BinaryFn::Sub => {
                map!(self, dst, sources, Scanned, |[a, b], extremes| extremes
                    .clean(s, s.float_add(a, negated(s, b))))
            }
            BinaryFn::Mul => {
                map!(self, dst, sources, Scanned, |[a, b], extremes| extremes.clean(s, s.float_mul(a, b)))
            }
            BinaryFn::Min => {
                map!(self, dst, sources, AsTheyAre, |[a, b], _| s
                    .clean(negated(s, max(s, negated(s, a), negated(s, b)))))
            }
            BinaryFn::Max => map!(self, dst, sources, AsTheyAre, |[a, b], _| max(s, a, b)),
        }
    }

    pub(crate) unsafe fn mul_add(self, op: &MulAdd) {
        let s = self.simd;
        map!(self, op.dst, [op.a, op.b, op.c], Operands::Scanned, |[a, b, c], extremes| {
            extremes.clean(s, s.float_add(extremes.flush(s, s.float_mul(a, b)), c))
        })
    }

    pub(crate) unsafe fn convert(self, op: &Convert) {
        // SAFETY: the caller's promise.
        unsafe {
            match op.function {
                ConvertFn::Narrow => self.each_element(op.dst, op.src, arith::narrow),
                ConvertFn::Widen => self.each_element(op.dst, op.src, arith::widen),
            }
        }
    }

    pub(crate) unsafe fn quantize(self, op: &Quantize) {
        let s = self.simd;
        // SAFETY: the caller's promise; `staging` holds a whole vector of halves.
        unsafe {
            self.each_vector(
                op.dst,
                [op.src, op.step],
                Operands::AsTheyAre,
                #[inline(always)]
                move |[x, step], _, to, col, lanes| {
                    let inverse =
                        s.max(s.sub(s.splat(254 << 23), s.and(step, s.splat(EXPONENT_MASK))), s.splat(0));
                    let scaled = s.float_mul(s.flush(x), inverse);
                    let number = s.if_nan(scaled, s.splat(0), scaled);
                    let codes = s.round_to_int(s.float_clamp(number, -INT16_LIMIT, INT16_LIMIT));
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
}
