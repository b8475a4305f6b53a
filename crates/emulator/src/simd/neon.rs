//! The vector operations in NEON, on four registers each. Only Armv8.0 is used, which is all that a Cortex-A53 has.
#![allow(clippy::undocumented_unsafe_blocks, reason = "one reason holds for all: NEON is part of the target")]

use std::arch::aarch64::*;
use std::array::from_fn;

use super::{Coefficients, LANES, Simd};

const _: () = assert!(cfg!(target_feature = "neon"));

#[derive(Clone, Copy)]
pub(crate) struct Neon;

type V = [int32x4_t; 4];

/// Applies an expression to the first registers of its vector arguments, then to the second ones, and so on.
macro_rules! quarters {
    ($($name:ident($($vector:ident),+ $(; $($scalar:ident: $kind:ty),+)?) = $value:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $($vector: V),+ $($(, $scalar: $kind)+)?) -> V {
            let mut result = self.splat(0);
            for quarter in 0..4 {
                $(let $vector = $vector[quarter];)+
                result[quarter] = unsafe { $value };
            }
            result
        }
    )+};
}

use vreinterpretq_f32_s32 as floats;
use vreinterpretq_s16_s32 as halves;
use vreinterpretq_s32_f32 as bits_of;
use vreinterpretq_s32_s16 as lanes_of;

/// The low halves of eight lanes, and their high halves.
#[inline(always)]
fn unzip(first: int32x4_t, second: int32x4_t) -> [int16x8_t; 2] {
    unsafe { [vuzp1q_s16(halves(first), halves(second)), vuzp2q_s16(halves(first), halves(second))] }
}

/// Sign-extends 16 bytes to halves.
#[inline(always)]
unsafe fn load_widened(from: *const u8) -> [int16x8_t; 2] {
    unsafe {
        let bytes = vld1q_s8(from.cast());
        [vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)]
    }
}

#[inline(always)]
fn dot_arranged(mut sum: V, a: V, b: V) -> V {
    for quarter in 0..4 {
        unsafe {
            let (a, b, at) = (halves(a[quarter]), halves(b[quarter]), quarter & !1);
            sum[at] = vmlal_s16(sum[at], vget_low_s16(a), vget_low_s16(b));
            sum[at + 1] = vmlal_high_s16(sum[at + 1], a, b);
        }
    }
    sum
}

impl Simd for Neon {
    type V = V;
    const MATRIX_ROWS: usize = 4;

    #[inline(never)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat(self, bits: u32) -> V {
        unsafe { [vdupq_n_s32(bits as i32); 4] }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> V {
        unsafe { from.cast::<V>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn load_bytes_as_halves(self, from: *const u8) -> V {
        unsafe {
            let ([a, b], [c, d]) = (load_widened(from), load_widened(from.add(16)));
            [lanes_of(a), lanes_of(b), lanes_of(c), lanes_of(d)]
        }
    }

    #[inline(always)]
    unsafe fn load_bytes_as_lanes(self, from: *const u8) -> V {
        unsafe {
            let [a, b] = load_widened(from);
            [vmovl_s16(vget_low_s16(a)), vmovl_high_s16(a), vmovl_s16(vget_low_s16(b)), vmovl_high_s16(b)]
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8, v: V) {
        unsafe { to.cast::<V>().write_unaligned(v) }
    }

    #[inline(always)]
    unsafe fn store_as_halves(self, to: *mut u8, [a, b, c, d]: V) {
        unsafe { to.cast::<[int16x8_t; 2]>().write_unaligned([unzip(a, b)[0], unzip(c, d)[0]]) }
    }

    // A shift by a negative amount goes right.
    quarters! {
        and(a, b) = vandq_s32(a, b);
        or(a, b) = vorrq_s32(a, b);
        xor(a, b) = veorq_s32(a, b);
        add(a, b) = vaddq_s32(a, b);
        sub(a, b) = vsubq_s32(a, b);
        mul(a, b) = vmulq_s32(a, b);
        max(a, b) = vmaxq_s32(a, b);
        shl(a; bits: u32) = vshlq_s32(a, vdupq_n_s32(bits as i32));
        shr(a; bits: u32) = vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(a), vdupq_n_s32(-(bits as i32))));
        shr_signed(a; bits: u32) = vshlq_s32(a, vdupq_n_s32(-(bits as i32)));
        halves_shl(a; bits: u32) = lanes_of(vshlq_s16(halves(a), vdupq_n_s16(bits as i16)));
        halves_shr_signed(a; bits: u32) = lanes_of(vshlq_s16(halves(a), vdupq_n_s16(-(bits as i16))));
        if_greater(a, b, yes, no) = vbslq_s32(vcgtq_s32(a, b), yes, no);
        if_nan(x, yes, no) = vbslq_s32(vceqq_f32(floats(x), floats(x)), no, yes);
        float_add(a, b) = bits_of(vaddq_f32(floats(a), floats(b)));
        float_mul(a, b) = bits_of(vmulq_f32(floats(a), floats(b)));
        float_clamp(v; least: f32, most: f32) =
            bits_of(vminq_f32(vmaxq_f32(floats(v), vdupq_n_f32(least)), vdupq_n_f32(most)));
        to_float(v) = bits_of(vcvtq_f32_s32(v));
        round_to_int(v) = vcvtnq_s32_f32(floats(v));
    }

    #[inline(always)]
    unsafe fn look_up(self, table: &Coefficients, places: &V) -> [V; 3] {
        let mut lanes = [0u32; LANES];
        unsafe { self.store(lanes.as_mut_ptr().cast(), *places) };
        let mut found = [self.splat(0); 3];
        for (quarter, lanes) in lanes.as_chunks::<4>().0.iter().enumerate() {
            // Loads each lane's row of the table, and transposes the rows.
            unsafe {
                let row =
                    |lane: usize| vld1q_s32(table.by_segment.as_ptr().byte_add(lanes[lane] as usize).cast());
                let (ac, bd) = (vzipq_s32(row(0), row(2)), vzipq_s32(row(1), row(3)));
                found[0][quarter] = vzip1q_s32(ac.0, bd.0);
                found[1][quarter] = vzip2q_s32(ac.0, bd.0);
                found[2][quarter] = vzip1q_s32(ac.1, bd.1);
            }
        }
        found
    }

    #[inline(always)]
    fn move_down(self, [a, b, c, d]: V, lanes: usize) -> V {
        match lanes {
            8 => [c, d, c, d],
            4 => [b; 4],
            2 => [unsafe { vextq_s32::<2>(a, a) }; 4],
            _ => [unsafe { vextq_s32::<1>(a, a) }; 4],
        }
    }

    #[inline(always)]
    fn first_lane(self, v: V) -> u32 {
        unsafe { vgetq_lane_s32::<0>(v[0]) as u32 }
    }

    #[inline(always)]
    fn look_up_nibble(self, table: &[i8; 16], mut v: V, nibble: usize) -> V {
        // Each byte's nibble is looked up, and the byte that is wanted of each half is then sign-extended.
        for quarter in &mut v {
            *quarter = unsafe {
                let bytes = vreinterpretq_u8_s32(*quarter);
                let indices =
                    if nibble % 2 == 1 { vshrq_n_u8::<4>(bytes) } else { vandq_u8(bytes, vdupq_n_u8(15)) };
                vreinterpretq_s32_s8(vqtbl1q_s8(vld1q_s8(table.as_ptr()), indices))
            };
        }
        self.halves_shr_signed(if nibble < 2 { self.halves_shl(v, 8) } else { v }, 8)
    }

    /// NEON has no multiplication that adds pairs, but two that accumulate do as well once the pairs are apart.
    #[inline(always)]
    fn arrange(self, [a, b, c, d]: V) -> V {
        let ([a, b], [c, d]) = (unzip(a, b), unzip(c, d));
        unsafe { [lanes_of(a), lanes_of(b), lanes_of(c), lanes_of(d)] }
    }

    #[inline(always)]
    unsafe fn dot_step<const STEP: usize>(self, sum: V, step: V, line: *const u8) -> V {
        unsafe {
            let [first, second] = line.cast::<[i16; 2]>().add(STEP).read_unaligned();
            let (first, second) = (lanes_of(vdupq_n_s16(first)), lanes_of(vdupq_n_s16(second)));
            dot_arranged(sum, step, [first, second, first, second])
        }
    }

    #[inline(always)]
    fn dot_pairs(self, sum: V, a: V, b: V) -> V {
        dot_arranged(sum, self.arrange(a), self.arrange(b))
    }

    #[inline(always)]
    fn transpose_steps(self, steps: [V; 8]) -> [V; 8] {
        // Each 64 bits are a 2 × 2 block. One look-up takes a block from each of two steps, and turns both over.
        const TURNED: [u8; 16] = [0, 1, 4, 5, 2, 3, 6, 7, 16, 17, 20, 21, 18, 19, 22, 23];
        from_fn(|step| {
            from_fn(|quarter| unsafe {
                let source = |from: usize| vreinterpretq_s8_s32(steps[from][step / 2]);
                let places = vaddq_u8(vld1q_u8(TURNED.as_ptr()), vdupq_n_u8(8 * (step % 2) as u8));
                vreinterpretq_s32_s8(vqtbl2q_s8(
                    int8x16x2_t(source(2 * quarter), source(2 * quarter + 1)),
                    places,
                ))
            })
        })
    }
}
