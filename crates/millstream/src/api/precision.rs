//! The formats of a model's weights.

use std::path::Path;

use millstream_isa::Format;
use millstream_quantize::AnyFormat;

use crate::outputs::ReadFrom;
use crate::{Error, Result};

type AnyMap = millstream_quantize::Precision<AnyFormat>;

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
        Self::for_device(read(path.as_ref())?)
    }

    /// A format by its name, such as `w8`, or else a precision map.
    pub fn find(name: impl AsRef<Path>) -> Result<Self> {
        Self::for_device(find_any(name.as_ref())?)
    }

    fn for_device((map, file): (AnyMap, ReadFrom)) -> Result<Self> {
        match (map.for_device(), &file.0) {
            (Err(refusal), Some(path)) => Err(Error::file(path, refusal)),
            (map, _) => Ok(Self(map?, file)),
        }
    }
}

fn read(path: &Path) -> Result<(AnyMap, ReadFrom)> {
    Ok((AnyMap::read(path)?, ReadFrom(Some(path.to_owned()))))
}

/// As [`Precision::find`], but with formats that the device lacks too.
pub(super) fn find_any(name: &Path) -> Result<(AnyMap, ReadFrom)> {
    // A file keeps a name that is no format of the device.
    match AnyMap::named(&name.to_string_lossy()).filter(|map| map.own_format().is_none() || !name.is_file()) {
        Some(map) => Ok((map, ReadFrom(None))),
        None if name.exists() => read(name),
        None => Err(Error::refusal(format!(
            "the `precision` option {} is neither a file nor a format; the formats are {}",
            name.display(),
            AnyFormat::names()
        ))),
    }
}
