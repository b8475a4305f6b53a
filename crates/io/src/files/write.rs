//! Writing files all at once or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use super::destination::{Destination, duplicate, folder_of};
use crate::Error;

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A file that is being written has a random name between these.
const PARTIAL_PREFIX: &str = ".millstream-";
const PARTIAL_SUFFIX: &str = ".partial";
/// Large writes let the system cache a file in large pages, which the emulator then maps.
const WRITE_BUFFER_BYTES: usize = 4 << 20;
/// The permissions of a new file, before the umask: for all, and for its owner alone.
const PUBLIC: u32 = 0o666;
const PRIVATE: u32 = 0o600;

/// Writes a cache entry: `parts`, then their checksum.
pub fn write_entry(path: &Path, parts: &[&[u8]]) -> Result {
    let mut bytes = parts.concat();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    write_private(path, all_of(&bytes, path))
}

/// Like [`write_with`], for a file of the cache, which only its owner may read. Those are many, so the folder is not
/// searched for abandoned files each time; the cache does that when it hands the folder out.
pub fn write_private<E: From<Error>>(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    Ok(Replacement::new(path, PRIVATE, fill)?.commit()?)
}

/// What [`write_entry`] wrote, unless it is missing or damaged.
pub fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = fs::read(path).ok()?;
    let checksum = bytes.split_off(bytes.len().checked_sub(8)?);
    (checksum == xxh3_64(&bytes).to_le_bytes()).then_some(bytes)
}

/// Before some long work, refuses a path that its result could not be written to, and frees the room that killed
/// writers have left taken beside it.
pub fn check_folder(path: &Path) -> Result {
    let failed = Error::io("write", path);
    match Destination::of(path).map_err(&failed)? {
        Destination::File(place) => {
            remove_abandoned(folder_of(&place));
            locked_partial(folder_of(&place), PUBLIC).map(drop).map_err(failed)
        }
        Destination::Descriptor(descriptor) => duplicate(descriptor).map(drop).map_err(failed),
        Destination::Special => Ok(()),
    }
}

/// Writes `bytes` as [`write_with`] does.
pub fn write(path: &Path, bytes: &[u8]) -> Result {
    write_with(path, all_of(bytes, path))
}

/// Replaces `path` by what `fill` writes, or on any failure leaves it as it was.
pub fn write_with<E: From<Error>>(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    remove_abandoned_beside(path);
    Ok(Replacement::new(path, PUBLIC, fill)?.commit()?)
}

/// Replaces files that belong together, in this order, once all are wholly on the disk.
pub fn write_together(files: &[(&Path, &[u8])]) -> Result {
    files.iter().for_each(|(path, _)| remove_abandoned_beside(path));
    let ready = files.iter().map(|(path, bytes)| Replacement::new(path, PUBLIC, all_of(bytes, path)));
    ready.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Replacement::commit)
}

fn all_of(bytes: &[u8], path: &Path) -> impl FnOnce(&mut dyn Write) -> Result {
    move |out| out.write_all(bytes).map_err(Error::io("write", path))
}

/// A file's new contents, beside it. They are deleted unless they are committed. A stream is written into at once.
#[derive(Debug)]
pub struct Replacement {
    path: PathBuf,
    contents: Contents,
}

#[derive(Debug)]
enum Contents {
    /// With the place that it goes to.
    Partial(NamedTempFile, PathBuf),
    Stream(File),
}

impl Replacement {
    /// Like [`write_with`], for contents that come over a long time.
    pub fn begin(path: &Path) -> Result<Self> {
        remove_abandoned_beside(path);
        Self::empty(path, PUBLIC)
    }

    fn empty(path: &Path, mode: u32) -> Result<Self> {
        let failed = Error::io("write", path);
        let contents = match Destination::of(path).map_err(&failed)? {
            Destination::Descriptor(descriptor) => Contents::Stream(duplicate(descriptor).map_err(&failed)?),
            Destination::Special => {
                Contents::Stream(File::options().write(true).open(path).map_err(&failed)?)
            }
            Destination::File(place) => {
                let partial = locked_partial(folder_of(&place), mode).map_err(&failed)?;
                if let (Ok(old), PUBLIC) = (place.metadata(), mode) {
                    // Some file systems keep no permissions.
                    let _ = partial.as_file().set_permissions(old.permissions());
                }
                Contents::Partial(partial, place)
            }
        };
        Ok(Self { path: path.to_owned(), contents })
    }

    fn new<E: From<Error>>(
        path: &Path,
        mode: u32,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), E>,
    ) -> Result<Self, E> {
        let replacement = Self::empty(path, mode)?;
        let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, replacement.file());
        fill(&mut out)?;
        out.flush().map_err(Error::io("write", path))?;
        drop(out);
        replacement.sync()?;
        Ok(replacement)
    }

    /// Where the contents are written.
    pub fn file(&self) -> &File {
        match &self.contents {
            Contents::Partial(partial, _) => partial.as_file(),
            Contents::Stream(stream) => stream,
        }
    }

    /// Waits until what has been written is on the disk.
    pub fn sync(&self) -> Result {
        match &self.contents {
            Contents::Partial(partial, _) => {
                partial.as_file().sync_all().map_err(Error::io("write", &self.path))
            }
            Contents::Stream(_) => Ok(()),
        }
    }

    /// Gives the contents the file's name.
    pub fn commit(self) -> Result {
        let Contents::Partial(partial, place) = self.contents else { return Ok(()) };
        partial.persist(place).map(drop).map_err(|error| Error::io("write", &self.path)(error.error))
    }
}

/// A new file, whose lock tells others that it is in use. Where locks do not work, nothing is ever removed.
fn locked_partial(folder: &Path, mode: u32) -> std::io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PARTIAL_PREFIX).suffix(PARTIAL_SUFFIX);
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    loop {
        // The whole error would name the random file.
        let partial = builder.tempfile_in(folder).map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                std::io::Error::other(format!("there is no folder {}; make it first", folder.display()))
            }
            kind => kind.into(),
        })?;
        let _ = partial.as_file().lock();
        // Until it was locked, another writer could take it for abandoned.
        if partial.path().try_exists()? {
            return Ok(partial);
        }
    }
}

/// The random part of the name of a file that is being written, or was.
pub fn partial_id(name: &str) -> Option<&str> {
    name.strip_prefix(PARTIAL_PREFIX)?.strip_suffix(PARTIAL_SUFFIX)
}

fn remove_abandoned_beside(path: &Path) {
    if let Ok(Destination::File(place)) = Destination::of(path) {
        remove_abandoned(folder_of(&place));
    }
}

/// Removes what killed writers have left in a folder, whichever files they were writing.
pub fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        // NFS locks only files that are open for writing, which a read-only one cannot be.
        if entry.file_name().to_str().and_then(partial_id).is_some()
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) =
                File::options().write(true).open(entry.path()).or_else(|_| File::open(entry.path()))
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
