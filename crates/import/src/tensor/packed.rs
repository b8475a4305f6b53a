//! Codes of a few bits, packed densely into 32-bit words from the lowest bit up.

use std::ops::Range;

use super::{Elements, Extent};

/// The levels of a 4-bit float.
pub(crate) const E2M1: [f32; 16] =
    [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0];

pub(super) const WORD_BITS: usize = 32;

/// What a code stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coding {
    Unsigned,
    /// The same, where each word has its even codes before its odd ones.
    EvenFirst,
    /// One more than it says. Where codes fill a word exactly, the writer took the ones from the word as a whole, so a
    /// zero has borrowed from its neighbour.
    LessOne,
    /// Its distance from the middle of the range.
    Centred,
    E2m1,
}

/// Elements of shape `[_, codes, inner]`, in words of shape `[_, words, inner]`.
#[derive(Debug)]
pub(super) struct Packed {
    pub extent: Extent,
    pub bits: usize,
    pub coding: Coding,
    pub codes: usize,
    pub words: usize,
    pub inner: usize,
}

impl Packed {
    /// Reads with `place` giving the position of each code, `fix` applied to each word, and `level` to each code.
    #[inline(always)]
    fn read_with(
        &self,
        (start, stride): (usize, usize),
        out: &mut [f32],
        place: impl Fn(usize) -> usize,
        fix: impl Fn(u32) -> u32,
        level: impl Fn(u32) -> f32,
    ) {
        let Self { bits, codes, words, inner, .. } = *self;
        let (stored, _) = self.extent.bytes().as_chunks();
        let word = |at: usize| fix(u32::from_le_bytes(stored[at]));
        let axes = |index: usize| (index / inner / codes, index / inner % codes, index % inner);
        let ((mut outer, mut code, mut lane), step) = (axes(start), axes(stride));
        for out in out {
            let bit = place(code) * bits;
            let (at, shift) = ((outer * words + bit / WORD_BITS) * inner + lane, bit % WORD_BITS);
            let mut value = word(at) >> shift;
            if shift + bits > WORD_BITS {
                value |= word(at + inner) << (WORD_BITS - shift);
            }
            *out = level(value & ((1 << bits) - 1));

            (outer, code, lane) = (outer + step.0, code + step.1, lane + step.2);
            if lane >= inner {
                (code, lane) = (code + 1, lane - inner);
            }
            if code >= codes {
                (outer, code) = (outer + 1, code - codes);
            }
        }
    }
}

impl Elements for Packed {
    fn read(&self, start: usize, stride: usize, out: &mut [f32]) {
        use std::convert::identity as same;

        let (walk, mask) = ((start, stride), (1u32 << self.bits) - 1);
        let plain = |code: u32| code as f32;
        match self.coding {
            Coding::Unsigned => self.read_with(walk, out, same, same, plain),
            Coding::EvenFirst => {
                self.read_with(walk, out, |code| code / 8 * 8 + code % 2 * 4 + code % 8 / 2, same, plain)
            }
            Coding::LessOne if WORD_BITS.is_multiple_of(self.bits) => {
                self.read_with(walk, out, same, |word| word.wrapping_add(u32::MAX / mask), plain)
            }
            Coding::LessOne => self.read_with(walk, out, same, same, |code| plain((code + 1) & mask)),
            Coding::Centred => {
                self.read_with(walk, out, same, same, |code| plain(code) - plain(mask / 2 + 1))
            }
            Coding::E2m1 => self.read_with(walk, out, same, same, |code| E2M1[code as usize % 16]),
        }
    }

    fn extents(&self, elements: Range<usize>) -> Vec<Extent> {
        let (period, bytes) = (self.codes * self.inner, self.words * self.inner * WORD_BITS / 8);
        vec![self.extent.part(elements.start / period * bytes..elements.end.div_ceil(period) * bytes)]
    }
}
