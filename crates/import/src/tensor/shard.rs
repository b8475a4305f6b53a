//! A mapped file of weights, and runs of its bytes.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millstream_io::files::{Mapped, refuse_lfs_pointer, require_regular};

use crate::error::Result;

#[derive(Debug)]
pub(crate) struct Shard {
    pub path: PathBuf,
    map: Mapped,
}

/// Some bytes of a file.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub file: Arc<Shard>,
    range: Range<usize>,
}

impl Shard {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        require_regular(path)?;
        let map = Mapped::open(path)?;
        refuse_lfs_pointer(path, &map)?;
        Ok(Arc::new(Self { path: path.to_owned(), map }))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// The range must lie within the file, if the extent is ever read.
    pub fn extent(self: &Arc<Self>, range: Range<usize>) -> Extent {
        Extent { file: self.clone(), range }
    }

    /// Fails if the file has been changed since it was opened. Whatever was read from it is then worthless.
    pub fn check_unchanged(&self) -> Result<()> {
        Ok(self.map.check()?)
    }
}

impl Extent {
    pub fn bytes(&self) -> &[u8] {
        &self.file.map[self.range.clone()]
    }

    /// Some of its bytes.
    pub fn part(&self, bytes: Range<usize>) -> Self {
        self.file.extent(self.range.start + bytes.start..self.range.start + bytes.end)
    }

    /// Lets the system drop its pages from this process. They can still be read afterwards.
    pub fn release(&self) {
        self.file.map.release(self.range.clone());
    }
}
