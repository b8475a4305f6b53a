//! The vector operations in AVX2, on pairs of registers.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "one reason holds for all: an `Avx2` proves the feature"
)]

use std::arch::asm;
use std::arch::x86_64::*;

use millstream_isa::arith::EXPONENT_MASK;

use super::{Coefficients, Field, LANE_NUMBERS, LANES, Simd};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx2").then_some(Self(()))
    }

    /// One shuffle finds the entries of two nibbles of each half, a byte apart.
    #[inline(always)]
    fn look_up_bytes(self, table: &[i8; 16], v: V, nibble: usize) -> V {
        let [low, high] = self.and(self.shr(v, 4 * (nibble as u32 % 2)), self.splat(0x0f0f_0f0f));
        unsafe {
            let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast()));
            [_mm256_shuffle_epi8(table, low), _mm256_shuffle_epi8(table, high)]
        }
    }

    /// The high or the low byte of each half.
    #[inline(always)]
    fn sign_extend(self, bytes: V, in_high_byte: bool) -> V {
        if in_high_byte {
            return self.halves_shr_signed(bytes, 8);
        }
        // Multiplying by one and zero spares the shifters, which are the bottleneck.
        let [ones, _] = self.splat(0x0001_0001);
        unsafe { [_mm256_maddubs_epi16(ones, bytes[0]), _mm256_maddubs_epi16(ones, bytes[1])] }
    }
}

type V = [__m256i; 2];

/// Applies an expression to the low registers of its vector arguments, and again to the high ones.
macro_rules! intrinsics {
    ($($name:ident($($vector:ident),+ $(; $($scalar:ident: $kind:ty),+)?) = $value:expr;)+) => {$(
        #[inline(always)]
        fn $name(self, $($vector: V),+ $($(, $scalar: $kind)+)?) -> V {
            unsafe { [{ $(let $vector = $vector[0];)+ $value }, { $(let $vector = $vector[1];)+ $value }] }
        }
    )+};
}

use _mm256_castps_si256 as bits_of;
use _mm256_castsi256_ps as floats;

/// As an intrinsic, the compiler regroups a chain of these, which spills every register.
#[target_feature(enable = "avx2")]
#[inline]
fn accumulate(mut sum: __m256i, term: __m256i) -> __m256i {
    unsafe {
        asm!("vpaddd {0}, {0}, {1}", inout(ymm_reg) sum, in(ymm_reg) term, options(nomem, nostack, preserves_flags))
    };
    sum
}

/// Needs only two spare registers, which leaves room for six rows. Zen 3 is faster with both multiplications first.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn dot_step<const STEP: usize>([mut low, mut high]: V, step: V, line: *const u8) -> V {
    unsafe {
        asm!(
            "vpbroadcastd {pair}, dword ptr [{line} + {offset}]",
            "vpmaddwd {products}, {pair}, {low_codes}",
            "vpmaddwd {pair}, {pair}, {high_codes}",
            "vpaddd {low}, {low}, {products}",
            "vpaddd {high}, {high}, {pair}",
            low = inout(ymm_reg) low,
            high = inout(ymm_reg) high,
            low_codes = in(ymm_reg) step[0],
            high_codes = in(ymm_reg) step[1],
            pair = out(ymm_reg) _,
            products = out(ymm_reg) _,
            line = in(reg) line,
            offset = const 4 * STEP,
            options(readonly, nostack, preserves_flags),
        );
    }
    [low, high]
}

/// Loads each lane's row of the table, and transposes the rows.
#[inline(always)]
unsafe fn look_up_rows(table: &Coefficients, places: &__m256i) -> [__m256i; 3] {
    unsafe {
        // From memory, since taking lanes out of a register is slower.
        let places = std::ptr::from_ref(places).cast::<u32>();
        let row = |lane: usize| {
            table.by_segment.as_ptr().byte_add(places.add(lane).read_volatile() as usize).cast()
        };
        let [a, b] = [_mm256_loadu2_m128i(row(4), row(0)), _mm256_loadu2_m128i(row(5), row(1))];
        let [c, d] = [_mm256_loadu2_m128i(row(6), row(2)), _mm256_loadu2_m128i(row(7), row(3))];
        let (ab, cd) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
        let third = _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
        [_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd), third]
    }
}

impl Simd for Avx2 {
    type V = V;
    const MATRIX_ROWS: usize = 6;
    const ROWS_TO_WIDEN: [usize; 3] = [usize::MAX, 5, 5];
    const IS_SLOW_TO_ACCUMULATE: bool = false;

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2")]
        #[inline(never)]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn splat(self, bits: u32) -> V {
        unsafe { [_mm256_set1_epi32(bits as i32); 2] }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u8) -> V {
        unsafe { [_mm256_loadu_si256(from.cast()), _mm256_loadu_si256(from.add(32).cast())] }
    }

    #[inline(always)]
    unsafe fn load_some(self, from: *const u8, lanes: usize) -> V {
        unsafe {
            if lanes >= LANES {
                return self.load(from);
            }
            let [low, high] = self.sub(self.load(LANE_NUMBERS.as_ptr().cast()), self.splat(lanes as u32));
            [
                _mm256_maskload_epi32(from.cast(), low),
                _mm256_maskload_epi32(from.wrapping_add(32).cast(), high),
            ]
        }
    }

    #[inline(always)]
    unsafe fn load_bytes_as_halves(self, from: *const u8) -> V {
        unsafe {
            let (low, high) = (_mm_loadu_si128(from.cast()), _mm_loadu_si128(from.add(16).cast()));
            [_mm256_cvtepi8_epi16(low), _mm256_cvtepi8_epi16(high)]
        }
    }

    #[inline(always)]
    unsafe fn load_bytes_as_lanes(self, from: *const u8) -> V {
        unsafe {
            let (low, high) = (_mm_loadl_epi64(from.cast()), _mm_loadl_epi64(from.add(8).cast()));
            [_mm256_cvtepi8_epi32(low), _mm256_cvtepi8_epi32(high)]
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8, v: V) {
        unsafe {
            _mm256_storeu_si256(to.cast(), v[0]);
            _mm256_storeu_si256(to.add(32).cast(), v[1]);
        }
    }

    #[inline(always)]
    unsafe fn store_as_halves(self, to: *mut u8, v: V) {
        unsafe {
            _mm256_storeu_si256(
                to.cast(),
                _mm256_permute4x64_epi64::<0b1101_1000>(_mm256_packs_epi32(v[0], v[1])),
            )
        }
    }

    intrinsics! {
        and(a, b) = _mm256_and_si256(a, b);
        or(a, b) = _mm256_or_si256(a, b);
        xor(a, b) = _mm256_xor_si256(a, b);
        add(a, b) = _mm256_add_epi32(a, b);
        sub(a, b) = _mm256_sub_epi32(a, b);
        mul(a, b) = _mm256_mullo_epi32(a, b);
        max(a, b) = _mm256_max_epi32(a, b);
        shl(a; bits: u32) = _mm256_sll_epi32(a, _mm_cvtsi32_si128(bits as i32));
        shr(a; bits: u32) = _mm256_srl_epi32(a, _mm_cvtsi32_si128(bits as i32));
        shr_signed(a; bits: u32) = _mm256_sra_epi32(a, _mm_cvtsi32_si128(bits as i32));
        halves_shl(a; bits: u32) = _mm256_sll_epi16(a, _mm_cvtsi32_si128(bits as i32));
        halves_shr_signed(a; bits: u32) = _mm256_sra_epi16(a, _mm_cvtsi32_si128(bits as i32));
        if_greater(a, b, yes, no) = _mm256_blendv_epi8(no, yes, _mm256_cmpgt_epi32(a, b));
        if_nan(x, yes, no) = _mm256_blendv_epi8(no, yes, bits_of(_mm256_cmp_ps::<_CMP_UNORD_Q>(floats(x), floats(x))));
        flush(v) = {
            let exponent = _mm256_and_si256(v, _mm256_set1_epi32(EXPONENT_MASK as i32));
            _mm256_andnot_si256(_mm256_srli_epi32::<1>(_mm256_cmpeq_epi32(exponent, _mm256_setzero_si256())), v)
        };
        float_add(a, b) = bits_of(_mm256_add_ps(floats(a), floats(b)));
        float_mul(a, b) = bits_of(_mm256_mul_ps(floats(a), floats(b)));
        float_clamp(v; least: f32, most: f32) =
            bits_of(_mm256_min_ps(_mm256_max_ps(floats(v), _mm256_set1_ps(least)), _mm256_set1_ps(most)));
        to_float(v) = bits_of(_mm256_cvtepi32_ps(v));
        round_to_int(v) = _mm256_cvtps_epi32(floats(v));
        dot_pairs(sum, a, b) = accumulate(sum, _mm256_madd_epi16(a, b));
    }

    #[inline(always)]
    unsafe fn dot_step<const STEP: usize>(self, sum: V, step: V, line: *const u8) -> V {
        unsafe { dot_step::<STEP>(sum, step, line) }
    }

    #[inline(always)]
    unsafe fn first_step(self, [low, high]: V, line: *const u8) -> V {
        unsafe {
            let pair = _mm256_set1_epi32(line.cast::<i32>().read_unaligned());
            [_mm256_madd_epi16(pair, low), _mm256_madd_epi16(pair, high)]
        }
    }

    #[inline(always)]
    unsafe fn look_up(self, table: &Coefficients, [low, high]: &V) -> [V; 3] {
        let (low, high) = unsafe { (look_up_rows(table, low), look_up_rows(table, high)) };
        [[low[0], high[0]], [low[1], high[1]], [low[2], high[2]]]
    }

    #[inline(always)]
    fn move_down(self, [low, high]: V, lanes: usize) -> V {
        let moved = unsafe {
            match lanes {
                8 => high,
                4 => _mm256_permute4x64_epi64::<0b1110>(low),
                2 => _mm256_shuffle_epi32::<0b1110>(low),
                _ => _mm256_shuffle_epi32::<0b01>(low),
            }
        };
        [moved; 2]
    }

    #[inline(always)]
    fn first_lane(self, v: V) -> u32 {
        unsafe { _mm256_cvtsi256_si32(v[0]) as u32 }
    }

    #[inline(always)]
    fn look_up_nibble(self, table: &[i8; 16], v: V, nibble: usize) -> V {
        self.sign_extend(self.look_up_bytes(table, v, nibble), nibble >= 2)
    }

    #[inline(always)]
    fn look_up_in_either(self, tables: &[[i8; 16]; 2], choice: Field<V>, v: V, nibble: usize) -> V {
        let (first, second) =
            (self.look_up_bytes(&tables[0], v, nibble), self.look_up_bytes(&tables[1], v, nibble));
        let [low, high] = choice.moved(self, 7);
        let bytes = unsafe {
            [_mm256_blendv_epi8(first[0], second[0], low), _mm256_blendv_epi8(first[1], second[1], high)]
        };
        self.sign_extend(bytes, nibble >= 2)
    }

    /// AVX2 has no selection of bits in one instruction, so this masks and subtracts.
    #[inline(always)]
    fn join_fields(self, [low, top]: [Field<V>; 2], in_high_byte: bool) -> V {
        let (nibbles, tops) = (self.and(low.moved(self, 0), self.splat(0x0f0f_0f0f)), top.moved(self, 4));
        let unsigned =
            if top.bits == 2 { self.or(nibbles, self.and(tops, self.splat(0x1010_1010))) } else { nibbles };
        let sign = self.and(tops, self.splat(0x0808_0808 << top.bits));
        let bytes = unsafe { [_mm256_sub_epi8(unsigned[0], sign[0]), _mm256_sub_epi8(unsigned[1], sign[1])] };
        self.sign_extend(bytes, in_high_byte)
    }

    #[inline(always)]
    fn transpose_steps(self, v: [V; 8]) -> [V; 8] {
        // Each 64 bits are a 2 × 2 block. Transpose the blocks, a quarter at a time, and then their insides.
        let mut turned = v;
        let [first, second] = [0x0706_0302_0504_0100, 0x0f0e_0b0a_0d0c_0908];
        // The compiler would make two shuffles of one whose order it can see.
        let insides = std::hint::black_box(unsafe { _mm256_setr_epi64x(first, second, first, second) });
        for (down, across) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let [a, b, c, d] = [
                v[4 * down][across],
                v[4 * down + 1][across],
                v[4 * down + 2][across],
                v[4 * down + 3][across],
            ];
            unsafe {
                let (ab_even, ab_odd) = (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
                let (cd_even, cd_odd) = (_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d));
                let quarter = [
                    _mm256_permute2x128_si256::<0x20>(ab_even, cd_even),
                    _mm256_permute2x128_si256::<0x20>(ab_odd, cd_odd),
                    _mm256_permute2x128_si256::<0x31>(ab_even, cd_even),
                    _mm256_permute2x128_si256::<0x31>(ab_odd, cd_odd),
                ];
                for (step, blocks) in quarter.into_iter().enumerate() {
                    turned[4 * across + step][down] = _mm256_shuffle_epi8(blocks, insides);
                }
            }
        }
        turned
    }
}
