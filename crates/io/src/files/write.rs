//! Writing files all at once or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A file that is being written has a random name between these.
const PARTIAL_PREFIX: &str = ".millstream-";
const PARTIAL_SUFFIX: &str = ".partial";
/// Large writes let the system cache a file in large pages, which the emulator then maps.
const WRITE_BUFFER_BYTES: usize = 4 << 20;
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Writes a cache entry: `parts`, then their checksum. Entries are many, so their folder is not searched for
/// abandoned files each time; the cache does that when it hands the folder out.
pub fn write_entry(path: &Path, parts: &[&[u8]]) -> Result {
    let mut bytes = parts.concat();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    Replacement::new(path, all_of(&bytes, path))?.commit()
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
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Err(failed(ErrorKind::IsADirectory.into())),
        Ok(metadata) if !metadata.is_file() => Ok(()),
        _ => {
            remove_abandoned_beside(path);
            locked_partial(folder_of(&resolved(path))).map(drop).map_err(failed)
        }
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
    Ok(Replacement::new(path, fill)?.commit()?)
}

/// Replaces files that belong together, in this order, once all are wholly on the disk.
pub fn write_together(files: &[(&Path, &[u8])]) -> Result {
    files.iter().for_each(|(path, _)| remove_abandoned_beside(path));
    let ready = files.iter().map(|(path, bytes)| Replacement::new(path, all_of(bytes, path)));
    ready.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Replacement::commit)
}

fn all_of(bytes: &[u8], path: &Path) -> impl FnOnce(&mut dyn Write) -> Result {
    move |out| out.write_all(bytes).map_err(Error::io("write", path))
}

/// A link stays, and what it leads to is replaced, or made.
fn resolved(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file's new contents, complete and beside it. They are deleted unless they are committed.
struct Replacement<'a> {
    path: &'a Path,
    /// `None` for a device or a pipe, which must be written into and not replaced.
    partial: Option<NamedTempFile>,
}

impl<'a> Replacement<'a> {
    fn new<E: From<Error>>(
        path: &'a Path,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), E>,
    ) -> Result<Self, E> {
        let failed = Error::io("write", path);
        let fill = |file: &File| {
            let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
            fill(&mut out)?;
            Ok::<_, E>(out.flush().map_err(&failed)?)
        };
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            fill(&File::options().write(true).open(path).map_err(&failed)?)?;
            return Ok(Self { path, partial: None });
        }
        let partial = locked_partial(folder_of(&resolved(path))).map_err(&failed)?;
        if let Ok(old) = path.metadata() {
            // Some file systems keep no permissions.
            let _ = partial.as_file().set_permissions(old.permissions());
        }
        fill(partial.as_file())?;
        partial.as_file().sync_all().map_err(&failed)?;
        Ok(Self { path, partial: Some(partial) })
    }

    fn commit(self) -> Result {
        let renamed = self.partial.map(|partial| partial.persist(resolved(self.path))).transpose();
        renamed.map(drop).map_err(|error| Error::io("write", self.path)(error.error))
    }
}

/// A new file, whose lock tells others that it is in use. Where locks do not work, nothing is ever removed.
fn locked_partial(folder: &Path) -> std::io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PARTIAL_PREFIX).suffix(PARTIAL_SUFFIX);
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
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
    remove_abandoned(folder_of(&resolved(path)));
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
