//! Which format each matrix, cache and state is kept in.

use millstream_isa::Format;
use millstream_model::param::{Bank, Role};
use serde::{Deserialize, Serialize};

/// The precision of everything that a model keeps in DRAM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Precision {
    /// The format of ordinary matrices.
    pub weights: Format,
    /// Keys and values.
    pub cache: CacheBits,
    /// Recurrent state.
    pub state: StateBits,
}

/// The width of cached keys and values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheBits {
    /// `w16`
    Sixteen,
    /// `c8`
    Eight,
}

/// The width of recurrent state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StateBits {
    /// f32
    ThirtyTwo,
    /// IEEE half precision, rounded after every token.
    Sixteen,
}

impl Precision {
    /// The formats that weights can have, widest first.
    pub const WEIGHT_FORMATS: [Format; 5] = [Format::W16, Format::W8, Format::W6, Format::W5, Format::W4];

    /// One format for all ordinary matrices, with a 16-bit cache and f32 state.
    pub fn uniform(weights: Format) -> Self {
        Self { weights, cache: CacheBits::Sixteen, state: StateBits::ThirtyTwo }
    }

    /// The format of a bank's matrices.
    pub fn format(&self, bank: &Bank) -> Format {
        match bank.role {
            Role::Gate => Format::W16,
            // Drafts are only guesses, so their head is as small as can be, except in the near-exact baseline.
            Role::DraftHead if self.weights != Format::W16 => Format::W4,
            _ => self.weights,
        }
    }
}

impl CacheBits {
    /// The format of the cache's tiles.
    pub fn format(self) -> Format {
        match self {
            Self::Sixteen => Format::W16,
            Self::Eight => Format::C8,
        }
    }
}

impl StateBits {
    /// Bytes for each element.
    pub fn bytes(self) -> usize {
        match self {
            Self::ThirtyTwo => 4,
            Self::Sixteen => 2,
        }
    }
}
