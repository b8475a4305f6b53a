//! Reading files within a limit, and writing them all at once or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Read, Write};
use std::path::Path;

pub use millstream_input::{read, read_text};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Error, Result};

const PARTIAL_SUFFIX: &str = ".partial";
/// Large writes let the system cache a file in large pages, which the emulator then maps.
const WRITE_BUFFER_BYTES: usize = 4 << 20;

/// Writes a cache entry: `parts`, then their checksum.
pub fn write_entry(path: &Path, parts: &[&[u8]]) -> Result {
    let mut bytes = parts.concat();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    write(path, &bytes)
}

/// What [`write_entry`] wrote, unless it is missing or damaged.
pub fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = fs::read(path).ok()?;
    let checksum = bytes.split_off(bytes.len().checked_sub(8)?);
    (checksum == xxh3_64(&bytes).to_le_bytes()).then_some(bytes)
}

/// Whether a file begins with these bytes.
pub(crate) fn starts_with(path: &Path, magic: &[u8; 8]) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *magic
}

/// Refuses, before some long work, a path that its result could not be written to.
pub fn check_folder(path: &Path) -> Result {
    let failed = Error::io("write", path);
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Err(failed(std::io::ErrorKind::IsADirectory.into())),
        Ok(metadata) if !metadata.is_file() => Ok(()),
        _ => tempfile::tempfile_in(folder_of(path)).map(drop).map_err(|error| failed(error.kind().into())),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes `bytes` as [`write_with`] does.
pub fn write(path: &Path, bytes: &[u8]) -> Result {
    write_with(path, |out| out.write_all(bytes).map_err(Error::io("write", path)))
}

/// Replaces `path` by what `fill` writes, or on any failure leaves it as it was.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result) -> Result {
    let failed = Error::io("write", path);
    let fill = |file: &File| {
        let mut out = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
        fill(&mut out)?;
        out.flush().map_err(&failed)
    };
    // A device or a pipe must be written into, not replaced.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return fill(&File::options().write(true).open(path).map_err(&failed)?);
    }
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = folder_of(&target);
    let prefix = format!(".{}.", target.file_name().unwrap_or_default().display());
    remove_abandoned(folder, &prefix);

    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let partial = builder
        .prefix(&prefix)
        .suffix(PARTIAL_SUFFIX)
        .tempfile_in(folder)
        .map_err(|error| failed(error.kind().into()))?;
    // The lock tells others that this file is in use. Where locks do not work, nothing is ever removed.
    let _ = partial.as_file().lock();
    fill(partial.as_file())?;
    partial.as_file().sync_all().map_err(&failed)?;
    partial.persist(&target).map(drop).map_err(|error| failed(error.error))
}

/// Removes what killed writers of the same file left behind.
fn remove_abandoned(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let ours = entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(prefix) && name.ends_with(PARTIAL_SUFFIX));
        // A writer locks its file before the first byte, so an empty one may simply be new.
        let abandoned =
            |file: File| file.metadata().is_ok_and(|metadata| metadata.len() > 0) && file.try_lock().is_ok();
        if ours && File::open(entry.path()).is_ok_and(abandoned) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
