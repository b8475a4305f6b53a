//! The few vector operations that the kernels are written in, once for each kind of processor.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use millstream_isa::arith::{EXPONENT_MASK, NAN_BITS, SIGN_MASK};
use millstream_isa::special::Table;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// 32-bit lanes in a vector.
pub(crate) const LANES: usize = 16;
/// Bytes in a vector: one line.
pub(crate) const VECTOR_BYTES: usize = 4 * LANES;
pub(crate) const LANE_NUMBERS: [u32; LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
pub(crate) const SEGMENTS: usize = 64;
pub(crate) const SEGMENT_BYTES: usize = size_of::<[i32; 4]>();

/// The constant, linear and quadratic coefficients of a special function, laid out for both ways of looking them up.
#[repr(C, align(64))]
pub(crate) struct Coefficients {
    /// For processors that can permute a whole table.
    by_degree: [[i32; SEGMENTS]; 3],
    /// For those that load each lane's three at once, which is faster than three gathers.
    by_segment: [[i32; 4]; SEGMENTS],
}

impl Coefficients {
    pub(crate) fn new(table: &Table) -> Self {
        let by_segment =
            std::array::from_fn(|at| [table.constant[at], table.linear[at], table.quadratic[at], 0]);
        Self { by_degree: [table.constant, table.linear, table.quadratic], by_segment }
    }
}

/// The same few bits of each byte of a vector.
#[derive(Clone, Copy)]
pub(crate) struct Field<V> {
    pub(crate) bytes: V,
    pub(crate) lowest: u32,
    pub(crate) bits: u32,
}

impl<V> Field<V> {
    /// Moves it to start at bit `to` of each byte. The other bits are unspecified.
    #[inline(always)]
    fn moved(self, s: impl Simd<V = V>, to: u32) -> V {
        if to < self.lowest {
            s.shr(self.bytes, self.lowest - to)
        } else {
            s.shl(self.bytes, to - self.lowest)
        }
    }
}

/// Asks for a line to be brought into the second-level cache. Any address will do.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// Asks for a line that is about to be written, which another core may hold. Any address will do.
#[inline(always)]
pub(crate) fn prefetch_to_write(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and the x86-64 processors that lack this one ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// A value of an implementing type is proof that the processor has the instructions that it uses.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    /// 16 lanes of 32 bits, which are also 32 halves of 16.
    type V: Copy;
    /// How many rows' sums fit the registers at once: 2, 4, 6 or 8.
    const MATRIX_ROWS: usize;
    /// From how many rows on it pays to unpack a product's weights only once: for bytes, levels, and all other codes.
    const ROWS_TO_WIDEN: [usize; 3] = [20, 9, 8];
    /// Whether adding products to a sum takes several cycles, so that one chain of them would leave the core idle.
    const IS_SLOW_TO_ACCUMULATE: bool = true;

    /// Runs `work`, which must be inlined, with the instructions enabled.
    fn enable<R>(self, work: impl FnOnce() -> R) -> R;

    fn splat(self, bits: u32) -> Self::V;
    /// # Safety
    /// 64 bytes must be readable.
    unsafe fn load(self, from: *const u8) -> Self::V;
    /// Sign-extends bytes to halves.
    /// # Safety
    /// 32 bytes must be readable.
    unsafe fn load_bytes_as_halves(self, from: *const u8) -> Self::V;
    /// Sign-extends bytes to lanes.
    /// # Safety
    /// 16 bytes must be readable.
    unsafe fn load_bytes_as_lanes(self, from: *const u8) -> Self::V;
    /// # Safety
    /// 64 bytes must be writable.
    unsafe fn store(self, to: *mut u8, v: Self::V);
    /// Stores lanes that fit int16 as such.
    /// # Safety
    /// 32 bytes must be writable.
    unsafe fn store_as_halves(self, to: *mut u8, v: Self::V);

    fn and(self, a: Self::V, b: Self::V) -> Self::V;
    fn or(self, a: Self::V, b: Self::V) -> Self::V;
    fn xor(self, a: Self::V, b: Self::V) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    fn shl(self, a: Self::V, bits: u32) -> Self::V;
    fn shr(self, a: Self::V, bits: u32) -> Self::V;
    fn shr_signed(self, a: Self::V, bits: u32) -> Self::V;
    /// `if a > b { yes } else { no }`, signed.
    fn if_greater(self, a: Self::V, b: Self::V, yes: Self::V, no: Self::V) -> Self::V;
    /// The three coefficients of each lane's segment.
    /// # Safety
    /// Each lane must be the number of a segment, times [`SEGMENT_BYTES`].
    unsafe fn look_up(self, table: &Coefficients, places: &Self::V) -> [Self::V; 3];
    /// Moves lane `i + lanes` to lane `i` for each `i` below `lanes`, which is 8, 4, 2 or 1.
    fn move_down(self, v: Self::V, lanes: usize) -> Self::V;
    fn first_lane(self, v: Self::V) -> u32;

    /// IEEE, with subnormals and any NaN.
    fn float_add(self, a: Self::V, b: Self::V) -> Self::V;
    fn float_mul(self, a: Self::V, b: Self::V) -> Self::V;
    /// For numbers that are not NaN.
    fn float_clamp(self, v: Self::V, least: f32, most: f32) -> Self::V;
    fn to_float(self, v: Self::V) -> Self::V;
    /// Ties to even, for numbers within the range of i32.
    fn round_to_int(self, v: Self::V) -> Self::V;
    /// `if x is NaN { yes } else { no }`
    fn if_nan(self, x: Self::V, yes: Self::V, no: Self::V) -> Self::V;

    fn halves_shl(self, a: Self::V, bits: u32) -> Self::V;
    fn halves_shr_signed(self, a: Self::V, bits: u32) -> Self::V;
    /// For one of the four nibbles of every half, counted from the lowest, its entry of `table`.
    fn look_up_nibble(self, table: &[i8; 16], v: Self::V, nibble: usize) -> Self::V;
    /// Adds to each lane the two products of its signed halves in `a` and `b`.
    fn dot_pairs(self, sum: Self::V, a: Self::V, b: Self::V) -> Self::V;
    /// Transposes the 16 × 16 halves in which half `2r + p` of vector `s` is row `r`, column `2s + p`.
    fn transpose_steps(self, steps: [Self::V; 8]) -> [Self::V; 8];

    /// Puts the halves of a step in the order that [`Self::dot_step`] wants.
    #[inline(always)]
    fn arrange(self, step: Self::V) -> Self::V {
        step
    }

    /// [`Self::dot_pairs`] of an arranged step, with that step's pair of a line of activations in every lane.
    /// # Safety
    /// The line must be readable.
    #[inline(always)]
    unsafe fn dot_step<const STEP: usize>(self, sum: Self::V, step: Self::V, line: *const u8) -> Self::V {
        // SAFETY: the caller's promise.
        self.dot_pairs(sum, step, self.splat(unsafe { line.cast::<u32>().add(STEP).read_unaligned() }))
    }

    /// [`Self::dot_step`] of the first step, from a sum of zero.
    /// # Safety
    /// The line must be readable.
    #[inline(always)]
    unsafe fn first_step(self, step: Self::V, line: *const u8) -> Self::V {
        // SAFETY: the caller's promise.
        unsafe { self.dot_step::<0>(self.splat(0), step, line) }
    }

    /// [`Self::look_up_nibble`] in the table that `choice` names, which is one bit of the byte that has the nibble.
    #[inline(always)]
    fn look_up_in_either(
        self,
        tables: &[[i8; 16]; 2],
        choice: Field<Self::V>,
        v: Self::V,
        nibble: usize,
    ) -> Self::V {
        let (first, second) =
            (self.look_up_nibble(&tables[0], v, nibble), self.look_up_nibble(&tables[1], v, nibble));
        let above = 15 - choice.lowest - 8 * (nibble as u32 / 2);
        let is_second = self.halves_shr_signed(self.halves_shl(choice.bytes, above), 15);
        self.xor(first, self.and(self.xor(first, second), is_second))
    }

    /// The signed number that a low nibble and one or two top bits make, for the high or the low byte of each half.
    #[inline(always)]
    fn join_fields(self, [low, top]: [Field<Self::V>; 2], in_high_byte: bool) -> Self::V {
        let top_mask = (0xff00 >> top.bits & 0xff) * 0x0101_0101;
        let bytes = self.select(top_mask, top.moved(self, 8 - top.bits), low.moved(self, 4 - top.bits));
        self.halves_shr_signed(if in_high_byte { bytes } else { self.halves_shl(bytes, 8) }, 12 - top.bits)
    }

    /// The bits of `yes` where `mask` has ones, and elsewhere those of `no`.
    #[inline(always)]
    fn select(self, mask: u32, yes: Self::V, no: Self::V) -> Self::V {
        self.or(self.and(yes, self.splat(mask)), self.and(no, self.splat(!mask)))
    }

    /// Replaces subnormals by zeros of their sign.
    #[inline(always)]
    fn flush(self, v: Self::V) -> Self::V {
        self.if_greater(
            self.and(v, self.splat(EXPONENT_MASK)),
            self.splat(0),
            v,
            self.and(v, self.splat(SIGN_MASK)),
        )
    }

    /// [`millstream_isa::arith::clean`]
    #[inline(always)]
    fn clean(self, v: Self::V) -> Self::V {
        self.if_nan(v, self.splat(NAN_BITS), self.flush(v))
    }

    #[inline(always)]
    fn splat_float(self, x: f32) -> Self::V {
        self.splat(x.to_bits())
    }

    /// Loads the first `lanes` lanes, or all 16 if `lanes` is greater. The others are zero.
    /// # Safety
    /// That many words must be readable.
    #[inline(always)]
    unsafe fn load_some(self, from: *const u8, lanes: usize) -> Self::V {
        // SAFETY: the caller's promise; `staging` holds a whole vector.
        unsafe {
            if lanes >= LANES {
                return self.load(from);
            }
            let mut staging = [0; VECTOR_BYTES];
            from.copy_to_nonoverlapping(staging.as_mut_ptr(), 4 * lanes);
            self.load(staging.as_ptr())
        }
    }

    /// Stores the first `lanes` lanes, or all 16 if `lanes` is greater.
    /// # Safety
    /// That many words must be writable.
    #[inline(always)]
    unsafe fn store_some(self, to: *mut u8, v: Self::V, lanes: usize) {
        // SAFETY: the caller's promise; `staging` holds a whole vector.
        unsafe {
            if lanes >= LANES {
                return self.store(to, v);
            }
            let mut staging = [0; VECTOR_BYTES];
            self.store(staging.as_mut_ptr(), v);
            to.copy_from_nonoverlapping(staging.as_ptr(), 4 * lanes);
        }
    }
}
