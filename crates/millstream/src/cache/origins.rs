//! Where the checkpoints of saved images are. An image holds only digests, since it may be given to anyone.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use millstream_image::Provenance;
use millstream_io::{files, note};

use super::{ImageCache, entry_stem, user};
use crate::source::whole_path;

pub(super) const SUFFIX: &str = "origin";

impl ImageCache {
    fn origin_file(&self, provenance: &Provenance) -> PathBuf {
        let digests = [provenance.config_digest.as_bytes(), b" ", provenance.weights_digest.as_bytes()];
        self.folder.join(entry_stem(&digests)).with_extension(SUFFIX)
    }

    /// Notes the checkpoint that an image was compiled from. The image is whole without that, so a failure is only a note.
    pub fn remember_origin(&self, provenance: &Provenance, checkpoint: &Path) {
        let path = self.origin_file(provenance);
        let written = fs::create_dir_all(&self.folder)
            .and_then(|()| whole_path(checkpoint))
            .map_err(millstream_io::Error::io("write", &path))
            .and_then(|place| files::write_entry(&path, &[place.as_os_str().as_bytes()]));
        if let Err(error) = written {
            note(format_args!("To be evaluated, this image will need the `baseline` option: {error}"));
        }
    }

    /// The folder or file that such an image was last compiled from on this computer.
    pub fn origin(&self, provenance: &Provenance) -> Option<PathBuf> {
        let path = self.origin_file(provenance);
        path.symlink_metadata().ok().filter(|metadata| metadata.uid() == user())?;
        Some(OsStr::from_bytes(&files::read_entry(&path)?).into())
    }
}
