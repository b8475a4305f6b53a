//! Lists the tensors of a folder's safetensors files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use millstream_io::check_cancelled;
use millstream_io::limits::in_units;
use safetensors::tensor::TensorInfo;

use super::header::Header;
use super::names;
use crate::error::{Error, Result};
use crate::limits;
use crate::tensor::{Shard, Stored};

#[derive(Default)]
pub(super) struct Contents {
    /// By [`names::key`].
    pub tensors: BTreeMap<String, Stored>,
    /// Whether MLX wrote the files.
    pub is_mlx: bool,
}

pub(super) fn read(folder: &Path, paths: &[PathBuf]) -> Result<Contents> {
    let mut contents = Contents::default();
    let mut header_bytes = 0;
    for path in paths {
        check_cancelled()?;
        let file = Shard::open(path)?;
        let header = Header::parse(file.bytes(), file.bytes().len() as u64)
            .map_err(|fault| Error::file(path, format!("{fault}; delete it and download it again")))?;
        header_bytes += header.text_bytes() as u64;
        if header_bytes > limits::HEADER_BYTES {
            let limit = in_units(limits::HEADER_BYTES);
            let problem = format!(
                "its shards' headers are together over the limit of {limit}; fuse its experts' tensors"
            );
            return Err(Error::file(folder, problem));
        }
        contents.is_mlx |= header.is_mlx;
        for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in header.tensors {
            let (key, extent) =
                (names::key(&name), file.extent(header.data_start + start..header.data_start + end));
            let tensor = Stored { name, dtype, shape, extent };
            if let Some(other) = contents.tensors.get(&key) {
                let place = other.extent.file.path.display();
                return Err(tensor
                    .error(format!("is also stored as `{:.200}` in {place}; keep only one", other.name)));
            }
            contents.tensors.insert(key, tensor);
        }
    }
    Ok(contents)
}
