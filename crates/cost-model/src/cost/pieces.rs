//! Sums over something that is cut into pieces, of which only the last can be short.

/// Adds up a function of each piece, when `whole` is cut into pieces of at most `size`.
pub(crate) fn by_pieces(whole: u64, size: u64, of: impl Fn(u64) -> f64) -> f64 {
    let full = if whole < size { 0.0 } else { (whole / size) as f64 * of(size) };
    full + if whole.is_multiple_of(size) { 0.0 } else { of(whole % size) }
}

/// The size of the last piece of a `whole` that is not empty.
pub(crate) fn last_piece(whole: u64, size: u64) -> u64 {
    (whole - 1) % size + 1
}
