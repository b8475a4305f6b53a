//! The vector unit: how it walks its operands, and its element-wise operations.

mod reduce;
mod special;
mod subnormals;

use millstream_isa::arith::{self, EXPONENT_MASK, INT16_LIMIT, SIGN_MASK};
use millstream_isa::op::{Binary, BinaryFn, Convert, ConvertFn, MulAdd, Quantize};
use millstream_isa::operand::{Rows, VectorSource};

use self::subnormals::Subnormals;
use crate::memory::Memory;
use crate::part::Part;
use crate::simd::{LANES, Simd, VECTOR_BYTES};

/// Runs a part of one operation. Each method requires what [`Backend`](crate::backend::Backend) does.
pub(crate) struct VectorUnit<'a, S> {
    pub(crate) simd: S,
    pub(crate) memory: Memory<'a>,
    pub(crate) part: Part,
}

/// What is done about subnormal operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operands {
    /// They are only added and multiplied, so one look at them can show that nothing needs flushing.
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
    unsafe fn at<S: Simd>(self, s: S, vector: usize, lanes: usize, subnormals: Subnormals) -> S::V {
        // SAFETY: the caller asks only for columns of the row.
        subnormals.flush(s, unsafe { s.load_some(self.row.add(vector * self.step), lanes) })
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
    ($unit:ident, $dst:expr, $sources:expr, $operands:expr, |$values:pat_param, $subnormals:pat_param| $value:expr) => {{
        let s = $unit.simd;
        // SAFETY: the caller's promise; only the part's own columns are written.
        unsafe {
            $unit.each_vector(
                $dst,
                $sources,
                $operands,
                #[inline(always)]
                move |$values, $subnormals, to, col, lanes| s.store_some(to.add(4 * col), $value, lanes),
            )
        }
    }};
}

impl<S: Simd> VectorUnit<'_, S> {
    /// Calls `work` with each row's number and its feeds.
    #[inline(always)]
    unsafe fn each_row<const SOURCES: usize>(
        self,
        sources: [VectorSource; SOURCES],
        operands: Operands,
        work: impl Fn(usize, [Feed; SOURCES], Subnormals),
    ) {
        let Self { simd: s, memory, part } = self;
        let (rows, skipped) = (part.rows.clone(), 4 * part.cols.start);
        let all_rows = inlined(
            #[inline(always)]
            move |subnormals: Subnormals| {
                let mut broadcasts = [s.splat(0); SOURCES];
                let mut feeds = [Feed { row: std::ptr::null(), step: 0 }; SOURCES];
                for row in rows.clone() {
                    for ((feed, broadcast), source) in feeds.iter_mut().zip(&mut broadcasts).zip(sources) {
                        *broadcast = s.splat(match source {
                            VectorSource::Full(at) => {
                                *feed = Feed {
                                    row: memory.scratchpad(at.row(row) + skipped),
                                    step: VECTOR_BYTES,
                                };
                                continue;
                            }
                            // SAFETY: the caller's promise.
                            VectorSource::Column(at) => unsafe { memory.word(at.row(row)) },
                            VectorSource::Constant(bits) => bits,
                        });
                        *feed = Feed { row: std::ptr::from_ref(broadcast).cast(), step: 0 };
                    }
                    work(row, feeds, subnormals);
                }
            },
        );
        let subnormals = match operands {
            // SAFETY: the caller's promise.
            Operands::Scanned => unsafe { Subnormals::among(s, memory, &sources, &part) },
            Operands::AsTheyAre => Subnormals::Absent,
        };
        match subnormals {
            Subnormals::Absent => s.enable(
                #[inline(always)]
                move || all_rows(Subnormals::Absent),
            ),
            Subnormals::Possible => s.enable(
                #[inline(always)]
                move || all_rows(Subnormals::Possible),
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
        emit: impl Fn([S::V; SOURCES], Subnormals, *mut u8, usize, usize),
    ) {
        let (s, memory) = (self.simd, self.memory);
        let (first, cols) = (self.part.cols.start, self.part.cols.len());
        // SAFETY: the caller's promise.
        unsafe {
            self.each_row(
                sources,
                operands,
                #[inline(always)]
                move |row, feeds, subnormals| {
                    let to = memory.scratchpad(dst.row(row));
                    let vector = inlined(
                        #[inline(always)]
                        |vector: usize, lanes: usize| {
                            let mut values = [s.splat(0); SOURCES];
                            for (value, feed) in values.iter_mut().zip(feeds) {
                                *value = feed.at(s, vector, lanes, subnormals);
                            }
                            emit(values, subnormals, to, first + vector * LANES, lanes);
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
                map!(self, dst, sources, Scanned, |[a, b], tiny| tiny.clean(s, s.float_add(a, b)))
            }
            BinaryFn::Sub => {
                map!(self, dst, sources, Scanned, |[a, b], tiny| tiny.clean(s, s.float_add(a, negated(s, b))))
            }
            BinaryFn::Mul => {
                map!(self, dst, sources, Scanned, |[a, b], tiny| tiny.clean(s, s.float_mul(a, b)))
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
        map!(self, op.dst, [op.a, op.b, op.c], Operands::Scanned, |[a, b, c], tiny| {
            tiny.clean(s, s.float_add(tiny.flush(s, s.float_mul(a, b)), c))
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
