//! The formats of a model's weights.

use std::path::Path;

use millstream_isa::Format;

use crate::outputs::ReadFrom;
use crate::{Error, Result};

/// One format for all weights, or a map of several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Precision(pub(crate) millstream_quantize::Precision, pub(crate) ReadFrom);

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
    /// 4.25 bits a weight, in a trellis code. It loses less than [`W4`](Self::W4), and takes longer to fit and to emulate.
    pub const T4: Self = Self::uniform(Format::T4);
    /// 4.25 bits a weight, which hold those of an MXFP4 checkpoint exactly.
    pub const MXFP4: Self = Self::uniform(Format::Mxfp4);
    /// 3.25 bits a weight, in a trellis code.
    pub const W3: Self = Self::uniform(Format::W3);
    /// 2.25 bits a weight, in a trellis code.
    pub const T2: Self = Self::uniform(Format::T2);
    /// 2.25 bits a weight, which hold ternary weights exactly.
    pub const W2: Self = Self::uniform(Format::W2);

    const fn uniform(format: Format) -> Self {
        Self(millstream_quantize::Precision::uniform(format), ReadFrom(None))
    }

    /// Reads a precision map. One that `tune` wrote brings the fitted weights of its image.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(
            millstream_quantize::Precision::open(path.as_ref())?,
            ReadFrom(Some(path.as_ref().to_owned())),
        ))
    }

    /// A format by its name, such as `w8`, or else a precision map.
    pub fn find(name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        let formats = millstream_quantize::Precision::WEIGHT_FORMATS;
        match formats
            .into_iter()
            .find(|format| millstream_io::same_word(format.name(), &name.to_string_lossy()))
        {
            Some(format) => Ok(Self::uniform(format)),
            None if name.exists() => Self::open(name),
            None => Err(Error::refusal(format!(
                "the `precision` option {} is neither a file nor a format; the formats are {}",
                name.display(),
                formats.map(Format::name).join(", ")
            ))),
        }
    }
}
