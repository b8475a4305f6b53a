//! The header of a safetensors file. It is parsed as a stream, so it takes little more memory than its tensors' names.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use millstream_io::limits::in_units;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::{Deserializer, MapAccess, Visitor};

use crate::limits;

/// The size of the header's length, which starts the file.
const LENGTH_BYTES: usize = 8;

/// Why a file is no sound safetensors file.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("is truncated: its {0} bytes end within the header")]
    CutInHeader(u64),
    #[error(
        "is not a safetensors file, or its header is over the limit of {}",
        in_units(limits::HEADER_BYTES)
    )]
    HeaderTooLong,
    #[error("has a damaged header ({:.200})", .0.to_string())]
    Syntax(#[from] serde_json::Error),
    #[error("has a damaged header ({:.200})", .0.to_string())]
    Layout(#[from] safetensors::SafeTensorError),
    #[error("is truncated: its header lists {listed} bytes of tensors, and {found} follow")]
    CutInData { listed: u64, found: u64 },
    #[error("is too long: its header lists {listed} bytes of tensors, and {found} follow")]
    TooLong { listed: u64, found: u64 },
}

#[derive(Default)]
pub(super) struct Header {
    /// Where the tensors' bytes start in the file.
    pub data_start: usize,
    /// They tile the data, and each one's bytes match its shape.
    pub tensors: Vec<(String, TensorInfo)>,
    /// Whether MLX wrote the file.
    pub is_mlx: bool,
}

impl Header {
    pub fn text_bytes(&self) -> usize {
        self.data_start - LENGTH_BYTES
    }

    /// Parses the header out of the first bytes of a file of `file_bytes`.
    pub fn parse(start: &[u8], file_bytes: u64) -> Result<Self, Fault> {
        let (length, rest) = start.split_first_chunk().ok_or(Fault::CutInHeader(file_bytes))?;
        let length = u64::from_le_bytes(*length);
        if length > limits::HEADER_BYTES {
            return Err(Fault::HeaderTooLong);
        }
        let text = rest.get(..length as usize).ok_or(Fault::CutInHeader(file_bytes))?;
        let mut parser = serde_json::Deserializer::from_slice(text);
        let mut header =
            parser.deserialize_map(Self { data_start: LENGTH_BYTES + text.len(), ..Self::default() })?;
        parser.end()?;

        header.tensors.sort_by_key(|(_, info)| info.data_offsets);
        let listed = Metadata::new(None, header.tensors.clone())?.data_len() as u64;
        match file_bytes.saturating_sub(header.data_start as u64) {
            found if found < listed => Err(Fault::CutInData { listed, found }),
            found if found > listed => Err(Fault::TooLong { listed, found }),
            _ => Ok(header),
        }
    }
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        #[derive(serde::Deserialize)]
        struct Writer {
            format: Option<String>,
        }

        while let Some(name) = entries.next_key::<String>()? {
            if name == "__metadata__" {
                let format = entries.next_value::<Option<Writer>>()?.and_then(|writer| writer.format);
                self.is_mlx = format.as_deref() == Some("mlx");
            } else {
                self.tensors.push((name, entries.next_value()?));
            }
        }
        Ok(self)
    }
}

/// Whether a file has a sound header, and the length that the header gives it.
pub(crate) fn is_whole(path: &Path) -> bool {
    let check = || -> std::io::Result<bool> {
        let mut file = File::open(path)?;
        let mut length = [0; LENGTH_BYTES];
        file.read_exact(&mut length)?;
        let mut start = length.to_vec();
        (&file).take(u64::from_le_bytes(length).min(limits::HEADER_BYTES)).read_to_end(&mut start)?;
        Ok(Header::parse(&start, file.metadata()?.len()).is_ok())
    };
    check().unwrap_or(false)
}
