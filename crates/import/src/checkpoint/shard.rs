//! One mapped safetensors file.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use millstream_io::files::{refuse_lfs_pointer, require_regular};
use millstream_io::limits::{CATALOGUE_BYTES, in_units};
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::{Error, Result};

/// The size of the header's length, which starts the file.
const LENGTH_BYTES: usize = 8;

#[derive(Debug)]
pub(super) struct Shard {
    pub path: PathBuf,
    map: Mmap,
    data_start: usize,
}

impl Shard {
    /// Maps a file and lists its tensors. Each one's bytes match its shape and lie within [`Self::data`].
    pub fn open(path: &Path) -> Result<(Self, Vec<(String, TensorInfo)>)> {
        require_regular(path)?;
        let file = File::open(path).map_err(Error::io(path))?;
        // SAFETY: the mapping is read-only, and `Checkpoint` requires that its files do not change.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        refuse_lfs_pointer(path, &map)?;
        let (data_start, header) = read_header(&map)
            .map_err(|problem| Error::file(path, format!("{problem}; download it again")))?;
        let tensors = header.tensors().into_iter().map(|(name, info)| (name, info.clone())).collect();
        Ok((Self { path: path.to_owned(), map, data_start }, tensors))
    }

    /// The bytes after the header.
    pub fn data(&self) -> &[u8] {
        &self.map[self.data_start..]
    }

    /// Drops the pages that hold these bytes of [`Self::data`].
    #[cfg(unix)]
    pub fn release(&self, bytes: Range<usize>) {
        let (advice, start) = (memmap2::UncheckedAdvice::DontNeed, self.data_start + bytes.start);
        // SAFETY: the mapping is of a file and is never written, so a dropped page comes back the same.
        // A failure only leaves the pages resident.
        let _ = unsafe { self.map.unchecked_advise_range(advice, start, bytes.len()) };
    }

    /// Other systems trim a process's mapped pages by themselves.
    #[cfg(not(unix))]
    pub fn release(&self, _bytes: Range<usize>) {}
}

/// Where the data starts, and the header. Lengths are checked here so that the message can give them.
fn read_header(file: &[u8]) -> std::result::Result<(usize, Metadata), String> {
    let cut_short = || format!("is truncated: its {} bytes end within the header", file.len());
    let (length, rest) = file.split_first_chunk::<LENGTH_BYTES>().ok_or_else(cut_short)?;
    let length = u64::from_le_bytes(*length);
    if length > CATALOGUE_BYTES {
        return Err(format!(
            "is not a safetensors file, or its header is over the limit of {}",
            in_units(CATALOGUE_BYTES)
        ));
    }
    let (header, data) = rest.split_at_checked(length as usize).ok_or_else(cut_short)?;
    // Parsing also checks that the tensors tile the data and that their sizes match their shapes.
    let header: Metadata =
        serde_json::from_slice(header).map_err(|error| format!("has a damaged header ({error})"))?;
    if header.data_len() != data.len() {
        let state = if header.data_len() > data.len() { "is truncated" } else { "is too long" };
        return Err(format!(
            "{state}: its header lists {} bytes of tensors, and {} follow",
            header.data_len(),
            data.len()
        ));
    }
    Ok((file.len() - data.len(), header))
}
