//! The vector operations as plain arrays.
//!
//! Those that products use are not inlined. A copy in every step of every kernel would take longer to compile than all
//! the other kernels together.

use std::array::from_fn;

use super::{Coefficients, LANES, SEGMENT_BYTES, Simd};

const _: () =
    assert!(cfg!(target_endian = "little"), "device memory is read in place, as little-endian words");

#[derive(Clone, Copy)]
pub(crate) struct Portable;

type V = [i32; LANES];

#[inline]
fn zip(a: V, b: V, function: impl Fn(i32, i32) -> i32) -> V {
    from_fn(|lane| function(a[lane], b[lane]))
}

#[inline]
fn float(bits: i32) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline]
fn pair(low: i16, high: i16) -> i32 {
    i32::from(low as u16) | i32::from(high) << 16
}

#[inline]
fn map_halves(v: V, function: impl Fn(i16) -> i16) -> V {
    from_fn(|lane| pair(function(v[lane] as i16), function((v[lane] >> 16) as i16)))
}

macro_rules! lanewise {
    ($($name:ident($a:ident, $b:ident) = $value:expr;)+) => {$(
        #[inline]
        fn $name(self, a: V, b: V) -> V {
            zip(a, b, |$a, $b| $value)
        }
    )+};
}

impl Simd for Portable {
    type V = V;
    const MATRIX_ROWS: usize = 2;

    #[inline(never)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline]
    fn splat(self, bits: u32) -> V {
        [bits as i32; LANES]
    }

    #[inline]
    unsafe fn load(self, from: *const u8) -> V {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<V>().read_unaligned() }
    }

    #[inline(never)]
    unsafe fn load_bytes_as_halves(self, from: *const u8) -> V {
        // SAFETY: the caller's promise.
        let bytes = unsafe { from.cast::<[i8; 2 * LANES]>().read() };
        from_fn(|lane| pair(bytes[2 * lane].into(), bytes[2 * lane + 1].into()))
    }

    #[inline]
    unsafe fn load_bytes_as_lanes(self, from: *const u8) -> V {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<[i8; LANES]>().read() }.map(i32::from)
    }

    #[inline]
    unsafe fn store(self, to: *mut u8, v: V) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<V>().write_unaligned(v) }
    }

    #[inline]
    unsafe fn store_as_halves(self, to: *mut u8, v: V) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[i16; LANES]>().write_unaligned(v.map(|lane| lane as i16)) }
    }

    lanewise! {
        and(a, b) = a & b;
        or(a, b) = a | b;
        xor(a, b) = a ^ b;
        add(a, b) = a.wrapping_add(b);
        sub(a, b) = a.wrapping_sub(b);
        mul(a, b) = a.wrapping_mul(b);
        max(a, b) = a.max(b);
        float_add(a, b) = (float(a) + float(b)).to_bits() as i32;
        float_mul(a, b) = (float(a) * float(b)).to_bits() as i32;
    }

    #[inline]
    fn shl(self, a: V, bits: u32) -> V {
        a.map(|lane| lane << bits)
    }

    #[inline]
    fn shr(self, a: V, bits: u32) -> V {
        a.map(|lane| (lane as u32 >> bits) as i32)
    }

    #[inline]
    fn shr_signed(self, a: V, bits: u32) -> V {
        a.map(|lane| lane >> bits)
    }

    #[inline]
    fn if_greater(self, a: V, b: V, yes: V, no: V) -> V {
        from_fn(|lane| if a[lane] > b[lane] { yes[lane] } else { no[lane] })
    }

    #[inline(never)]
    unsafe fn look_up(self, table: &Coefficients, places: &V) -> [V; 3] {
        table.by_degree.each_ref().map(|column| places.map(|place| column[place as usize / SEGMENT_BYTES]))
    }

    #[inline]
    fn move_down(self, v: V, lanes: usize) -> V {
        from_fn(|lane| v[lane ^ lanes])
    }

    #[inline]
    fn first_lane(self, v: V) -> u32 {
        v[0] as u32
    }

    #[inline]
    fn float_clamp(self, v: V, least: f32, most: f32) -> V {
        v.map(|lane| float(lane).clamp(least, most).to_bits() as i32)
    }

    #[inline]
    fn to_float(self, v: V) -> V {
        v.map(|lane| (lane as f32).to_bits() as i32)
    }

    #[inline]
    fn round_to_int(self, v: V) -> V {
        v.map(|lane| float(lane).round_ties_even() as i32)
    }

    #[inline]
    fn if_nan(self, x: V, yes: V, no: V) -> V {
        from_fn(|lane| if float(x[lane]).is_nan() { yes[lane] } else { no[lane] })
    }

    #[inline(never)]
    fn halves_shl(self, a: V, bits: u32) -> V {
        map_halves(a, |half| half << bits)
    }

    #[inline(never)]
    fn halves_shr_signed(self, a: V, bits: u32) -> V {
        map_halves(a, |half| half >> bits)
    }

    #[inline(never)]
    fn look_up_nibble(self, table: &[i8; 16], v: V, nibble: usize) -> V {
        map_halves(v, |half| table[(half >> (4 * nibble)) as usize & 15].into())
    }

    #[inline(never)]
    fn dot_pairs(self, sum: V, a: V, b: V) -> V {
        let low = zip(a, b, |a, b| i32::from(a as i16).wrapping_mul((b as i16).into()));
        self.add(sum, self.add(low, zip(a, b, |a, b| (a >> 16).wrapping_mul(b >> 16))))
    }

    #[inline(never)]
    unsafe fn dot_step<const STEP: usize>(self, sum: V, step: V, line: *const u8) -> V {
        // SAFETY: the caller's promise.
        let [first, second] = unsafe { line.cast::<[i16; 2]>().add(STEP).read_unaligned() }.map(i32::from);
        zip(sum, step, |sum, pair| {
            sum.wrapping_add(i32::from(pair as i16) * first).wrapping_add((pair >> 16) * second)
        })
    }

    #[inline(never)]
    fn transpose_steps(self, steps: [V; 8]) -> [V; 8] {
        let element = |row: usize, col: usize| (steps[col / 2][row] >> (16 * (col % 2))) as i16;
        from_fn(|step| from_fn(|col| pair(element(2 * step, col), element(2 * step + 1, col))))
    }
}
