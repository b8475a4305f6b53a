//! Reductions over rows.

use millstream_isa::GROUP;
use millstream_isa::arith::{self, SIGN_MASK};
use millstream_isa::op::{Reduce, ReduceFn};
use millstream_isa::operand::VectorSource;

use super::extremes::Extremes;
use super::{Feed, Operands, VectorUnit, inlined, rank};
use crate::simd::{LANE_NUMBERS, LANES, Simd};

impl<S: Simd> VectorUnit<'_, S> {
    pub(crate) unsafe fn reduce(self, op: &Reduce) {
        let s = self.simd;
        macro_rules! fold {
            ($operands:expr, $start:expr, |$x:ident| $enter:expr, |$a:ident, $b:ident, $extremes:pat_param| $join:expr, $leave:expr) => {
                // SAFETY: the caller's promise.
                unsafe {
                    self.fold(
                        op,
                        $operands,
                        $start,
                        #[inline(always)]
                        |$x| $enter,
                        #[inline(always)]
                        |$a, $b, $extremes| $join,
                        $leave,
                    )
                }
            };
        }
        // Flushing keeps numbers in order, so that of the greatest can wait until it is found.
        let compared = if is_plain(op) { Operands::AsTheyAre } else { Operands::Scanned };
        match op.function {
            ReduceFn::Sum => fold!(
                Operands::Scanned,
                0,
                |x| x,
                |a, b, extremes| extremes.flush(s, s.float_add(a, b)),
                f32::from_bits
            ),
            ReduceFn::Max => fold!(
                compared,
                SIGN_MASK,
                |x| rank(s, s.if_nan(x, s.splat(arith::NAN_BITS), x)),
                |a, b, _| s.max(a, b),
                |bits| f32::from_bits(bits ^ ((bits as i32 >> 31) as u32 >> 1))
            ),
            // Magnitudes order as their bits do, with every NaN above infinity.
            ReduceFn::Peak | ReduceFn::Step => {
                fold!(compared, 0, |x| s.and(x, s.splat(!SIGN_MASK)), |a, b, _| s.max(a, b), |bits| {
                    let peak = f32::from_bits(bits);
                    if op.function == ReduceFn::Step { arith::step(peak) } else { peak }
                })
            }
        }
    }

    /// Joins each row's products into 32 partial results, and those by halving.
    #[inline(always)]
    unsafe fn fold(
        self,
        op: &Reduce,
        operands: Operands,
        start: u32,
        enter: impl Fn(S::V) -> S::V,
        join: impl Fn(S::V, S::V, Extremes) -> S::V,
        leave: impl Fn(u32) -> f32,
    ) {
        let (s, memory, cols) = (self.simd, self.memory, self.part.cols.end);
        let (plain, sources, dst) = (is_plain(op), [op.a, op.b], op.dst);
        // SAFETY: the caller's promise.
        unsafe {
            self.each_row(
                sources,
                operands,
                #[inline(always)]
                move |row, [a, b]: [Feed; 2], extremes| {
                    let add = inlined(
                        #[inline(always)]
                        |partial: S::V, vector: usize, lanes: usize| {
                            let mut product = a.at(s, vector, lanes, extremes);
                            if !plain {
                                product =
                                    extremes.flush(s, s.float_mul(product, b.at(s, vector, lanes, extremes)));
                            }
                            join(partial, enter(product), extremes)
                        },
                    );
                    let [mut even, mut odd] = [s.splat(start); 2];
                    for group in 0..cols / GROUP {
                        even = add(even, 2 * group, LANES);
                        odd = add(odd, 2 * group + 1, LANES);
                    }
                    let add_last = inlined(
                        #[inline(always)]
                        |partial: S::V, vector: usize| {
                            let Some(left @ 1..) = cols.checked_sub(vector * LANES) else { return partial };
                            let numbers = s.load(LANE_NUMBERS.as_ptr().cast());
                            s.if_greater(s.splat(left as u32), numbers, add(partial, vector, left), partial)
                        },
                    );
                    let rest = cols / GROUP * 2;
                    let mut partial = join(add_last(even, rest), add_last(odd, rest + 1), extremes);
                    partial = join(partial, s.move_down(partial, 8), extremes);
                    partial = join(partial, s.move_down(partial, 4), extremes);
                    partial = join(partial, s.move_down(partial, 2), extremes);
                    partial = join(partial, s.move_down(partial, 1), extremes);
                    let result = arith::clean(leave(s.first_lane(partial)));
                    memory.scratchpad(dst.row(row)).cast::<f32>().write_unaligned(result);
                },
            );
        }
    }
}

/// Whether it reduces its first factor as it is.
fn is_plain(op: &Reduce) -> bool {
    op.b == VectorSource::from(1.0)
}
