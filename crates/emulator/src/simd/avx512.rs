//! The vector operations in AVX-512, with or without VNNI.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "one reason holds for all: an `Avx512` proves the features"
)]

use std::arch::asm;
use std::arch::x86_64::*;

use millstream_isa::arith::EXPONENT_MASK;

use super::{Coefficients, LANES, SEGMENT_BYTES, Simd};

#[derive(Clone, Copy)]
pub(crate) struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub(crate) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && (!VNNI || is_x86_feature_detected!("avx512vnni"));
        present.then_some(Self(()))
    }
}

type V = __m512i;

macro_rules! intrinsics {
    ($($name:ident($($argument:ident: $kind:ty),+) = $value:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),+) -> V {
            unsafe { $value }
        }
    )+};
}

use _mm512_castps_si512 as bits_of;
use _mm512_castsi512_ps as floats;

/// With intrinsics, the compiler regroups a chain of these, which spills every register.
#[target_feature(enable = "avx512f,avx512bw")]
#[inline]
fn dot_pairs<const VNNI: bool>(mut sum: V, a: V, b: V) -> V {
    if VNNI {
        unsafe {
            asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b, options(nomem, nostack, preserves_flags))
        };
    } else {
        let products = _mm512_madd_epi16(a, b);
        unsafe {
            asm!("vpaddd {0}, {0}, {1}", inout(zmm_reg) sum, in(zmm_reg) products, options(nomem, nostack, preserves_flags))
        };
    }
    sum
}

/// The compiler would broadcast with `vbroadcastss`, which on Zen 4 competes with the multiplication.
#[target_feature(enable = "avx512f,avx512bw")]
#[inline]
unsafe fn dot_step<const VNNI: bool, const STEP: usize>(mut sum: V, step: V, line: *const u8) -> V {
    unsafe {
        if VNNI {
            asm!(
                "vpdpwssd {sum}, {step}, dword ptr [{line} + {offset}]{{1to16}}",
                sum = inout(zmm_reg) sum,
                step = in(zmm_reg) step,
                line = in(reg) line,
                offset = const 4 * STEP,
                options(readonly, nostack, preserves_flags),
            );
        } else {
            let pair;
            asm!(
                "vpbroadcastd {pair}, dword ptr [{line} + {offset}]",
                pair = out(zmm_reg) pair,
                line = in(reg) line,
                offset = const 4 * STEP,
                options(readonly, nostack, preserves_flags),
            );
            sum = dot_pairs::<VNNI>(sum, step, pair);
        }
    }
    sum
}

#[inline(always)]
fn permute(table: &[i32; 64], indices: V) -> V {
    unsafe {
        let quarters = table.as_ptr().cast::<V>();
        let low =
            _mm512_permutex2var_epi32(quarters.read_unaligned(), indices, quarters.add(1).read_unaligned());
        let high = _mm512_permutex2var_epi32(
            quarters.add(2).read_unaligned(),
            indices,
            quarters.add(3).read_unaligned(),
        );
        _mm512_mask_blend_epi32(_mm512_test_epi32_mask(indices, _mm512_set1_epi32(32)), low, high)
    }
}

impl<const VNNI: bool> Simd for Avx512<VNNI> {
    type V = V;
    const MATRIX_ROWS: usize = 8;
    const ROWS_TO_WIDEN: [usize; 3] = [usize::MAX, usize::MAX, 24];

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> V {
        unsafe { _mm512_loadu_si512(from.cast()) }
    }

    #[inline(always)]
    unsafe fn load_bytes_as_halves(self, from: *const u8) -> V {
        unsafe { _mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast())) }
    }

    #[inline(always)]
    unsafe fn load_bytes_as_lanes(self, from: *const u8) -> V {
        unsafe { _mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8, v: V) {
        unsafe { _mm512_storeu_si512(to.cast(), v) }
    }

    #[inline(always)]
    unsafe fn store_as_halves(self, to: *mut u8, v: V) {
        unsafe { _mm256_storeu_si256(to.cast(), _mm512_cvtepi32_epi16(v)) }
    }

    #[inline(always)]
    unsafe fn load_some(self, from: *const u8, lanes: usize) -> V {
        unsafe {
            if lanes >= LANES {
                self.load(from)
            } else {
                _mm512_maskz_loadu_epi32((1 << lanes) - 1, from.cast())
            }
        }
    }

    #[inline(always)]
    unsafe fn store_some(self, to: *mut u8, v: V, lanes: usize) {
        unsafe {
            if lanes >= LANES {
                self.store(to, v)
            } else {
                _mm512_mask_storeu_epi32(to.cast(), (1 << lanes) - 1, v)
            }
        }
    }

    #[inline(always)]
    fn first_lane(self, v: V) -> u32 {
        unsafe { _mm512_cvtsi512_si32(v) as u32 }
    }

    intrinsics! {
        splat(bits: u32) = _mm512_set1_epi32(bits as i32);
        and(a: V, b: V) = _mm512_and_si512(a, b);
        or(a: V, b: V) = _mm512_or_si512(a, b);
        xor(a: V, b: V) = _mm512_xor_si512(a, b);
        add(a: V, b: V) = _mm512_add_epi32(a, b);
        sub(a: V, b: V) = _mm512_sub_epi32(a, b);
        mul(a: V, b: V) = _mm512_mullo_epi32(a, b);
        max(a: V, b: V) = _mm512_max_epi32(a, b);
        shl(a: V, bits: u32) = _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits as i32));
        shr(a: V, bits: u32) = _mm512_srl_epi32(a, _mm_cvtsi32_si128(bits as i32));
        shr_signed(a: V, bits: u32) = _mm512_sra_epi32(a, _mm_cvtsi32_si128(bits as i32));
        halves_shl(a: V, bits: u32) = _mm512_sll_epi16(a, _mm_cvtsi32_si128(bits as i32));
        halves_shr_signed(a: V, bits: u32) = _mm512_sra_epi16(a, _mm_cvtsi32_si128(bits as i32));
        if_greater(a: V, b: V, yes: V, no: V) = _mm512_mask_blend_epi32(_mm512_cmpgt_epi32_mask(a, b), no, yes);
        if_nan(x: V, yes: V, no: V) =
            _mm512_mask_blend_epi32(_mm512_cmp_ps_mask::<_CMP_UNORD_Q>(floats(x), floats(x)), no, yes);
        flush(v: V) = {
            let subnormal = _mm512_testn_epi32_mask(v, _mm512_set1_epi32(EXPONENT_MASK as i32));
            _mm512_mask_and_epi32(v, subnormal, v, _mm512_set1_epi32(i32::MIN))
        };
        float_add(a: V, b: V) = bits_of(_mm512_add_ps(floats(a), floats(b)));
        float_mul(a: V, b: V) = bits_of(_mm512_mul_ps(floats(a), floats(b)));
        float_clamp(v: V, least: f32, most: f32) =
            bits_of(_mm512_min_ps(_mm512_max_ps(floats(v), _mm512_set1_ps(least)), _mm512_set1_ps(most)));
        to_float(v: V) = bits_of(_mm512_cvtepi32_ps(v));
        round_to_int(v: V) = _mm512_cvtps_epi32(floats(v));
        dot_pairs(sum: V, a: V, b: V) = dot_pairs::<VNNI>(sum, a, b);
        move_down(v: V, lanes: usize) = match lanes {
            8 => _mm512_shuffle_i32x4::<0b1110>(v, v),
            4 => _mm512_shuffle_i32x4::<0b01>(v, v),
            2 => _mm512_shuffle_epi32::<0b1110>(v),
            _ => _mm512_shuffle_epi32::<0b01>(v),
        };
    }

    #[inline(always)]
    unsafe fn dot_step<const STEP: usize>(self, sum: V, step: V, line: *const u8) -> V {
        unsafe { dot_step::<VNNI, STEP>(sum, step, line) }
    }

    #[inline(always)]
    unsafe fn look_up(self, table: &Coefficients, places: &V) -> [V; 3] {
        let segments = self.shr(*places, SEGMENT_BYTES.ilog2());
        let [constant, linear, quadratic] = &table.by_degree;
        [permute(constant, segments), permute(linear, segments), permute(quadratic, segments)]
    }

    #[inline(always)]
    fn look_up_nibble(self, table: &[i8; 16], v: V, nibble: usize) -> V {
        unsafe {
            // The permute reads five bits of each index, so a doubled table saves masking off the fifth.
            let doubled =
                _mm512_cvtepi8_epi16(_mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())));
            _mm512_permutexvar_epi16(self.shr(v, 4 * nibble as u32), doubled)
        }
    }

    #[inline(always)]
    fn transpose_steps(self, mut v: [V; 8]) -> [V; 8] {
        // Each 64 bits are a 2 × 2 block. Three perfect shuffles transpose the blocks, and a fourth their insides.
        unsafe {
            let (low, high) =
                (_mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15));
            for _ in 0..3 {
                let before = v;
                for pair in 0..4 {
                    v[2 * pair] = _mm512_permutex2var_epi64(before[pair], low, before[pair + 4]);
                    v[2 * pair + 1] = _mm512_permutex2var_epi64(before[pair], high, before[pair + 4]);
                }
            }
            for step in &mut v {
                *step = _mm512_shufflehi_epi16::<0b1101_1000>(_mm512_shufflelo_epi16::<0b1101_1000>(*step));
            }
            v
        }
    }
}
