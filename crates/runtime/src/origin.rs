//! What a checkpoint is called in the files that are made from it.

use std::path::Path;

use crate::{Error, Result};

/// The hub name with its commit, or else the whole path of the folder.
pub(crate) fn checkpoint_name(folder: &Path) -> Result<String> {
    let place = folder.canonicalize().map_err(Error::io("read", folder))?;
    Ok(millstream_hub::snapshot_name(&place).unwrap_or_else(|| place.display().to_string()))
}
