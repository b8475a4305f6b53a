//! What the name of an output leads to.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) enum Destination {
    /// A regular file, or nothing yet, with every link to it followed. It is replaced, and the links stay.
    File(PathBuf),
    /// One of this process's open files, as `/dev/stdout` is. It is written from where it stands, so `>>` appends.
    Descriptor(RawFd),
    /// A device or a pipe, which is written into.
    Special,
}

impl Destination {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let descriptors = Path::new("/dev/fd").canonicalize().ok();
        let mut place = path.to_owned();
        for _ in 0..=MAX_LINKS {
            let folder = folder_of(&place);
            if let Some(number) = place.file_name().and_then(|name| name.to_str()?.parse().ok())
                && folder.canonicalize().is_ok_and(|folder| Some(folder) == descriptors)
            {
                return Ok(Self::Descriptor(number));
            }
            match place.read_link() {
                Ok(target) => place = folder.join(target),
                Err(_) => {
                    return match path.metadata() {
                        Ok(metadata) if metadata.is_dir() => Err(ErrorKind::IsADirectory.into()),
                        Ok(metadata) if !metadata.is_file() => Ok(Self::Special),
                        _ => Ok(Self::File(place)),
                    };
                }
            }
        }
        Err(io::Error::other("its symbolic links form a loop; remove one, or choose another name"))
    }
}

/// Shares the position and the mode of an open file.
pub(super) fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the call only fails on a number that is not open.
    let copy = unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) };
    if copy < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Whether two names lead to one regular file.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.metadata(), other.metadata()), (Ok(one), Ok(other)) if one.is_file() && is_same(&one, &other))
}

/// Whether an output is written into, and not replaced. No file can go beside such a one.
pub fn is_stream(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::Descriptor(_) | Destination::Special))
}

/// Whether what is written to an output would mingle with what is printed.
pub fn is_standard_output(path: &Path) -> bool {
    let printed = io::stdout().as_fd().try_clone_to_owned().and_then(|copy| File::from(copy).metadata());
    let (Ok(printed), Ok(written)) = (printed, path.metadata()) else { return false };
    let is_discarded = written.file_type().is_char_device()
        && Path::new("/dev/null").metadata().is_ok_and(|null| null.rdev() == written.rdev());
    is_stream(path) && is_same(&printed, &written) && !is_discarded
}
