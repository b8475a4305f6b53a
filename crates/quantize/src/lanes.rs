//! Arithmetic on one column of a tile, whose rows are rounded side by side.
//!
//! Only basic f32 operations are used, in a fixed order, so every host packs the same bytes.

use millstream_isa::format::TILE_ROWS;

/// One column of a tile.
pub(crate) type Lanes = [f32; TILE_ROWS];

/// A value for each row. Unlike `array::from_fn` it is always inlined, and so takes the caller's vector instructions.
#[inline(always)]
pub(crate) fn by_row<T: Copy + Default>(value: impl Fn(usize) -> T) -> [T; TILE_ROWS] {
    let mut lanes = [T::default(); TILE_ROWS];
    for (row, lane) in lanes.iter_mut().enumerate() {
        *lane = value(row);
    }
    lanes
}

/// For each row, its value in `yes` or in `no`.
#[inline(always)]
pub(crate) fn select<T: Copy + Default>(
    is: impl Fn(usize) -> bool,
    yes: [T; TILE_ROWS],
    no: [T; TILE_ROWS],
) -> [T; TILE_ROWS] {
    by_row(|row| {
        let (yes, no) = (yes[row], no[row]);
        if is(row) { yes } else { no }
    })
}

/// One over each scale, and zero for zero.
#[inline(always)]
pub(crate) fn inverses(scales: Lanes) -> Lanes {
    select(|row| scales[row] == 0.0, [0.0; TILE_ROWS], by_row(|row| 1.0 / scales[row]))
}

/// Runs `work`, which must be inlined, with the widest vectors that help. Nothing is fused, so the results are the same.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has just said that it has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}
