//! How a panel holds its codes, as a value and as a type.

use millstream_isa::Format;
use millstream_isa::format::Coding;

use super::FEW_ROWS;
use crate::prefetch::STREAMS;
use crate::simd::Simd;

/// How a panel holds its codes.
#[derive(Clone, Copy)]
pub(super) enum Codes {
    Stored(Format),
    /// Laid out as `w16`, though they fit a byte. `shifts` says whether their scales are those of shifts.
    Widened {
        shifts: bool,
    },
}

/// Codes that a kernel is compiled for. It tests them in `const` blocks, so that the unrolled steps of other formats
/// never reach the optimiser, which would take minutes over them.
pub(super) trait Known: Copy {
    const CODES: Codes;
    const LAYOUT: Format = match Self::CODES {
        Codes::Stored(format) => format,
        Codes::Widened { .. } => Format::W16,
    };
}

/// The format with this number.
#[derive(Clone, Copy)]
pub(super) struct Stored<const FORMAT: usize>;

impl<const FORMAT: usize> Known for Stored<FORMAT> {
    const CODES: Codes = Codes::Stored(Format::ALL[FORMAT]);
}

#[derive(Clone, Copy)]
pub(super) struct Widened<const SHIFTS: bool>;

impl<const SHIFTS: bool> Known for Widened<SHIFTS> {
    const CODES: Codes = Codes::Widened { shifts: SHIFTS };
}

/// From how many rows on it pays to unpack a format's codes only once. A comb never has so many.
pub(super) const fn rows_to_widen<S: Simd>(format: Format) -> usize {
    let [bytes, levels, others] = S::ROWS_TO_WIDEN;
    let rows = match format.geometry().coding {
        Coding::Bytes => bytes,
        Coding::Levels(_) => levels,
        Coding::Planes | Coding::Trellis(_) => others,
    };
    if rows > FEW_ROWS { rows } else { FEW_ROWS + 1 }
}

impl Codes {
    pub(super) const fn is_wide(self) -> bool {
        matches!(self, Self::Stored(format) if format.is_wide())
    }

    pub(super) const fn has_shifts(self) -> bool {
        match self {
            Self::Stored(format) => format.has_shifts(),
            Self::Widened { shifts } => shifts,
        }
    }

    /// How many rows' sums fit the registers at once.
    pub(super) const fn longest_run<S: Simd>(self) -> usize {
        match self {
            _ if self.is_wide() => S::MATRIX_ROWS / 2,
            Self::Stored(format) if rows_to_widen::<S>(format) <= S::MATRIX_ROWS => {
                rows_to_widen::<S>(format) - 1
            }
            Self::Stored(_) | Self::Widened { .. } => S::MATRIX_ROWS,
        }
    }

    /// The fewest runs that so many rows make.
    #[inline(always)]
    pub(super) fn runs<S: Simd>(self, rows: usize) -> usize {
        rows.div_ceil(self.longest_run::<S>())
    }

    /// Rounds of prefetching that are enough for a block's own lines and its share of the scales.
    #[inline(always)]
    pub(super) const fn most_rounds(self) -> usize {
        match self {
            Self::Stored(format) => (format.code_bits() + 1).div_ceil(STREAMS),
            // Wider codes are widened only for many runs of rows, or by transposing, which makes rounds of its own.
            Self::Widened { .. } => Format::W6.code_bits().div_ceil(STREAMS),
        }
    }
}
