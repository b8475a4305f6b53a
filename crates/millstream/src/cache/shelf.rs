//! The cache's entries for one checkpoint.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use millstream_accuracy::Store;
use millstream_compiler::{Bundle, LinkError, Linker, Options, open_tuned};
use millstream_graph::Model;
use millstream_image::Image;
use millstream_import::Checkpoint;
use millstream_io::files::{self, Lock};
use millstream_io::{Error, note};
use millstream_tokenizer::TextFiles;

use super::{ImageCache, budget, entry_stem, user};
use crate::source::checkpoint_name;

pub(super) struct Shelf {
    cache: ImageCache,
    budget: u64,
    /// Changes with the checkpoint's files, and with the code that compiles them.
    identity: String,
    /// What a listing calls the checkpoint.
    name: String,
    /// Keep the workspaces that have been handed out from being cleared or evicted.
    in_use: Mutex<Vec<Lock>>,
}

/// Where an image belongs.
struct Places {
    /// If it has the whole context that was wanted.
    whole: PathBuf,
    /// If its context has shrunk to fit the machine's DRAM.
    shrunk: PathBuf,
}

impl Shelf {
    pub(super) fn new(cache: &ImageCache, checkpoint: &Checkpoint, place: &Path) -> crate::Result<Self> {
        Ok(Self {
            cache: cache.clone(),
            budget: budget()?,
            identity: identity(checkpoint, place)?,
            name: checkpoint_name(place)?,
            in_use: Mutex::default(),
        })
    }

    fn places(&self, model: &Model, options: &Options) -> Result<Places, LinkError> {
        let Options { machine, precision, context, least_context, chunk, recurrence, calibrated: _ } =
            options;
        // Every key but the size of DRAM can shape the schedule.
        let (memory, guiding): (Vec<_>, Vec<_>) =
            machine.to_stored().partition(|&(key, _)| key == "memory.bytes");
        let wanted = options.context_for(model)?;
        let shape = format!("{} {guiding:?} {precision:?} {wanted} {chunk:?} {recurrence:?}", self.identity);
        let place =
            |shape: &str| self.cache.folder.join(entry_stem(&[shape.as_bytes()])).with_extension("image");
        Ok(Places {
            whole: place(&shape),
            shrunk: place(&format!("{shape} {context:?} {least_context} {memory:?}")),
        })
    }

    /// A sound image for these options, if there is one.
    pub(super) fn find(&self, model: &Model, options: &Options) -> Result<Option<Image>, LinkError> {
        // Whether a tuned map can be used must not depend on what has been evicted.
        options.precision.tuned.as_ref().map(open_tuned).transpose()?;
        let Places { whole, shrunk } = self.places(model, options)?;
        Ok([whole, shrunk].iter().find_map(|path| {
            let image = open_own(path)?.retarget(&options.machine).ok()?;
            // The lock's time is that of the last use. A cache that cannot be written is still of use.
            let _ = Lock::shared(&path.with_extension("lock"));
            Some(image)
        }))
    }

    /// Takes an entry's lock, whose file also says what the entry is.
    fn lock(
        &self,
        entry: &Path,
        take: fn(&Path) -> std::io::Result<Lock>,
        about: &str,
    ) -> Result<Lock, Error> {
        let path = entry.with_extension("lock");
        fs::create_dir_all(&self.cache.folder).map_err(|cause| self.unusable(cause))?;
        files::remove_abandoned(&self.cache.folder);
        let lock = take(&path).map_err(|cause| self.unusable(cause))?;
        if [entry, &path]
            .iter()
            .any(|path| path.symlink_metadata().is_ok_and(|metadata| metadata.uid() != user()))
        {
            return Err(
                self.unusable(std::io::Error::other(format!("{} belongs to another user", entry.display())))
            );
        }
        fs::write(&path, about).map_err(|cause| self.unusable(cause))?;
        Ok(lock)
    }

    fn unusable(&self, cause: std::io::Error) -> Error {
        if cause.kind() == std::io::ErrorKind::Interrupted {
            return Error::io("lock", &self.cache.folder)(cause);
        }
        Error::file(
            &self.cache.folder,
            format!("cannot use this cache ({cause}); set MILLSTREAM_CACHE to a writable folder"),
        )
    }
}

impl Store for Shelf {
    fn image(&self, bundle: &Bundle, options: &Options) -> Result<Image, LinkError> {
        if let Some(image) = self.find(&bundle.model, options)? {
            return Ok(image);
        }
        let linker = Linker::new(bundle, options, None)?;
        let manifest = linker.manifest();
        let Places { whole, shrunk } = self.places(&bundle.model, options)?;
        let path = if manifest.context == options.context_for(&bundle.model)? { whole } else { shrunk };

        let about = format!("{}, {}, context {}", self.name, manifest.precision, manifest.context);
        let _lock = self.lock(&path, Lock::exclusive, &about)?;
        // Another process may have held the lock, and done the work.
        if let Some(image) = open_own(&path).and_then(|image| image.retarget(&options.machine).ok()) {
            return Ok(image);
        }
        if path.exists() {
            note(format_args!("The cached image {} is damaged; compiling it again", path.display()));
        }
        self.cache.evict(self.budget.saturating_sub(linker.file_bytes()));
        files::write_private(&path, |out| linker.write(out, &path).map(drop)).inspect_err(|_| {
            // It would describe an entry that is not there.
            let _ = fs::remove_file(path.with_extension("lock"));
        })?;
        Ok(Image::open(&path)?)
    }

    fn workspace(&self, kind: &str, shaped_by: &[u8]) -> Result<PathBuf, Error> {
        let stem = entry_stem(&[self.identity.as_bytes(), kind.as_bytes(), shaped_by]);
        let folder = self.cache.folder.join(stem).with_extension(kind);
        let lock = self.lock(&folder, Lock::shared, &self.name)?;
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner).push(lock);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(|cause| self.unusable(cause))?;
        files::remove_abandoned(&folder);
        Ok(folder)
    }
}

/// Only now is it known how large the workspaces have grown.
impl Drop for Shelf {
    fn drop(&mut self) {
        if self.in_use.get_mut().is_ok_and(|locks| !locks.is_empty()) {
            self.cache.evict(self.budget);
        }
    }
}

/// Anyone who can write to a shared folder can work out a key, so another user's file is never trusted.
fn open_own(path: &Path) -> Option<Image> {
    path.symlink_metadata().ok().filter(|metadata| metadata.uid() == user())?;
    Image::open(path).ok()
}

/// Files count by their identity and times, since reading gigabytes to hash them would defeat the cache.
fn identity(checkpoint: &Checkpoint, place: &Path) -> Result<String, Error> {
    let mut identity = env!("MILLSTREAM_FINGERPRINT").to_owned();
    for path in checkpoint.files().iter().chain(&TextFiles::paths(place)) {
        let metadata = path.metadata().map_err(Error::io("read", path))?;
        // A copy can keep the old modification time, but not the old change time.
        let times = (metadata.modified().ok(), metadata.ctime(), metadata.ctime_nsec());
        identity +=
            &format!(" {:?} {:?} {} {times:?}", path.file_name(), path.canonicalize().ok(), metadata.len());
    }
    Ok(identity)
}
