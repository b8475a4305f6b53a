//! Trellis-coded quantization (Marcellin and Fischer, 1990), with Ungerboeck's code of eight states.
//!
//! Levels ascend, and level `i` is in subset `i mod 4`. A code's lowest bit is its *path bit*. That bit and the three
//! before it choose a subset, and the code's other bits a level in it. Before a group's first code stand the low bits of
//! its scale, which so lets the encoder start in any state.
//!
//! Each line of a block has a 32-bit word for each row. The first line has the path bits, by [`place`].

use crate::LINE_BYTES;

/// The earlier path bits that a level depends on.
pub const MEMORY: usize = 3;

/// The levels of `t2`. Like the others, they are a Lloyd–Max fit to Gaussian and trained weights under the encoder.
pub const T2_LEVELS: [i8; 8] = [-127, -69, -39, -16, 5, 28, 53, 95];
/// The levels of `w3`.
pub const W3_LEVELS: [i8; 16] = [-127, -89, -67, -51, -38, -27, -17, -7, 3, 12, 22, 32, 45, 59, 79, 108];
/// The levels of `t4`.
pub const T4_LEVELS: [i8; 32] = [
    -127, -106, -89, -77, -67, -60, -52, -46, -40, -34, -29, -24, -19, -14, -9, -5, 0, 4, 9, 14, 19, 24, 29,
    34, 41, 47, 53, 61, 70, 80, 92, 112,
];

/// A column's place along the path of its group, and also the column at a place: bits 0 and 4 trade places. A half-block
/// so has every other place, and each of a row's two lanes has its own 16 bits of the word.
#[inline(always)]
pub const fn place(col: usize) -> usize {
    col & 0b01110 | (col & 1) << 4 | col >> 4
}

/// The subset that four path bits choose. They are the low bits of `window`, with the oldest lowest.
#[inline(always)]
pub const fn subset(window: usize) -> usize {
    2 * ((window ^ window >> 1 ^ window >> 3) & 1) + (window >> 2 & 1)
}

/// What is stored for a path bit and for the rank of a level in its subset.
#[inline(always)]
pub const fn code(path_bit: i16, rank: i16) -> i16 {
    rank << 1 | path_bit
}

/// The line with the low two bits of the ranks in one half of a block, if the ranks have two. They lie in the order of
/// their places.
#[inline(always)]
pub const fn pair_line(code_bits: usize, half: usize) -> Option<usize> {
    if code_bits > 2 { Some(1 + half) } else { None }
}

/// The line with the top bit of each rank, by place, if the pairs leave one over.
#[inline(always)]
pub const fn top_line(code_bits: usize) -> Option<usize> {
    if code_bits.is_multiple_of(2) { Some(code_bits - 1) } else { None }
}

/// The line, and the bit of a row's word, that hold one bit of a code.
#[inline(always)]
fn locate(code_bits: usize, place: usize, bit: usize) -> (usize, usize) {
    match (bit, pair_line(code_bits, place % 2)) {
        (0, _) => (0, place),
        (1 | 2, Some(line)) => (line, place / 2 * 2 + bit - 1),
        _ => (code_bits - 1, place),
    }
}

/// The index of the level at a row and column of a block, whose scale in that row is stored as `scale`.
pub(super) fn index(code_bits: usize, block: &[u8], row: usize, col: usize, scale: u8) -> usize {
    let word = |line: usize| u64::from(u32::from_le_bytes(block[line * LINE_BYTES..].as_chunks().0[row]));
    let path = word(0) << MEMORY | u64::from(scale) & ((1 << MEMORY) - 1);
    let rank = (1..code_bits).rfold(0, |rank, bit| {
        let (line, at) = locate(code_bits, place(col), bit);
        rank << 1 | word(line) >> at & 1
    });
    4 * rank as usize + subset((path >> place(col)) as usize)
}

#[inline(always)]
pub(super) fn set(code_bits: usize, block: &mut [u8], row: usize, col: usize, code: i16) {
    for bit in 0..code_bits {
        let (line, at) = locate(code_bits, place(col), bit);
        let byte = &mut block[line * LINE_BYTES + 4 * row + at / 8];
        *byte = *byte & !(1 << (at % 8)) | (code as u8 >> bit & 1) << (at % 8);
    }
}
