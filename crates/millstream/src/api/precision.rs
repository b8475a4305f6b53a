//! The formats of a model's weights.

use std::path::Path;

use millstream_isa::Format;

use crate::Result;
use crate::recipe::read_precision;

/// One format for all weights, or a map of several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Precision(pub(crate) millstream_quantize::Precision);

impl Precision {
    /// 16 bits a weight: the near-exact baseline.
    pub const W16: Self = Self::uniform(Format::W16);
    /// 8.25 bits a weight: the default.
    pub const W8: Self = Self::uniform(Format::W8);
    /// 6.25 bits a weight.
    pub const W6: Self = Self::uniform(Format::W6);
    /// 5.25 bits a weight.
    pub const W5: Self = Self::uniform(Format::W5);
    /// 4.25 bits a weight.
    pub const W4: Self = Self::uniform(Format::W4);

    const fn uniform(format: Format) -> Self {
        Self(millstream_quantize::Precision::uniform(format))
    }

    /// Reads a precision map, such as `millstream tune` writes.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read_precision(path.as_ref()).map(Self)
    }
}
