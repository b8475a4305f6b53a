//! From a path to bytes, within a limit, and from bytes to text.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;

use crate::Error;
use crate::limits::in_units;

/// Files that are given for text by mistake: where their signature stands, what it is, what they are, and the remedy.
const NOT_TEXT: [(usize, &[u8], &str, &str); 15] = [
    (0, b"\x1f\x8b", "compressed with gzip", "decompress it first, with `gunzip`"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with Zstandard", "decompress it first, with `unzstd`"),
    (0, b"\xfd7zXZ\0", "compressed with xz", "decompress it first, with `unxz`"),
    (4, b"1AY&SY", "compressed with bzip2", "decompress it first, with `bunzip2`"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4", "decompress it first, with `unlz4`"),
    (0, b"PK\x03\x04", "a zip archive, or a document that is one", EXTRACT),
    (0, b"7z\xbc\xaf", "a 7z archive", EXTRACT),
    (257, b"ustar", "a tar archive", EXTRACT),
    (0, b"%PDF-", "a PDF document", EXTRACT),
    (0, b"PAR1", "a Parquet table", EXPORT),
    (0, b"ARROW1", "an Arrow table", EXPORT),
    (0, b"\xff\xff\xff\xff", "an Arrow stream", EXPORT),
    (0, b"GGUF", "a GGUF model", CHECK),
    (0, b"MILLSTRM", "a compiled image", CHECK),
    (0, b"MILLPROG", "an assembled program", CHECK),
];
const EXTRACT: &str = "extract the text from it first";
const EXPORT: &str = "export it as JSON Lines first";
const CHECK: &str = "check that it is the right file";
/// So much of a file's start tells binary data from text in a wrong encoding.
const SNIFFED_BYTES: usize = 1024;

/// Reads a whole file of at most `limit` bytes. A pipe or a device is read until it ends or passes the limit.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let file = File::open(path).map_err(Error::io("read", path))?;
    let length = file.metadata().map_err(Error::io("read", path))?.len();
    check_size(path, length, limit)?;
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    check_size(path, bytes.len() as u64, limit)?;
    Ok(bytes)
}

/// [`read`], then [`decode_text`].
pub fn read_text(path: &Path, limit: u64) -> Result<String, Error> {
    decode_text(path, &read(path, limit)?).map(Cow::into_owned)
}

/// UTF-8, or UTF-16 with a byte order mark, as text without the mark and with LF for every line end.
pub fn decode_text<'a>(path: &Path, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    let (mut text, _, is_malformed) = UTF_8.decode(bytes);
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    // UTF-32, and UTF-16 without a mark, can decode without an error, but full of zeros.
    let (fault, remedy) = match is_malformed {
        true => (char::REPLACEMENT_CHARACTER, "save the file as UTF-8"),
        false => ('\0', "save the file as UTF-8, without NUL characters"),
    };
    let Some(at) = text.find(fault) else { return Ok(text) };
    let line = 1 + text[..at].matches('\n').count();
    let problem = binary_kind(bytes).unwrap_or_else(|| format!("line {line} is not UTF-8 text; {remedy}"));
    Err(Error::file(path, problem))
}

/// What bytes that do not decode are, with the remedy, unless they look like text in another encoding.
fn binary_kind(bytes: &[u8]) -> Option<String> {
    let known =
        NOT_TEXT.iter().find(|(at, magic, ..)| bytes.get(*at..).is_some_and(|rest| rest.starts_with(magic)));
    if let Some((.., kind, remedy)) = known {
        return Some(format!("this file is {kind}, not text; {remedy}"));
    }
    // Wide encodings are full of zeros, but no text has many of the other control characters.
    let start = &bytes[..bytes.len().min(SNIFFED_BYTES)];
    let is_control = |byte: &&u8| matches!(byte, 1..=8 | 14..=26 | 28..=31);
    (start.iter().filter(is_control).count() > start.len() / 32).then(|| {
        format!("this file is binary data, not UTF-8 text; {CHECK}, and save it as UTF-8 if it is text")
    })
}

/// Refuses a file of so many bytes if that is over the limit.
pub fn check_size(path: &Path, bytes: u64, limit: u64) -> Result<(), Error> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::file(
        path,
        format!("is over the limit of {}; check that it is the right file", in_units(limit)),
    ))
}

/// For the files of a checkpoint, which nobody pipes in: opening a pipe among them would wait for ever.
pub fn require_regular(path: &Path) -> Result<(), Error> {
    if path.metadata().map_err(Error::io("read", path))?.is_file() {
        return Ok(());
    }
    Err(Error::file(path, "is not a regular file; check the path"))
}

/// Refuses the stub that Git leaves in place of a large file.
pub fn refuse_lfs_pointer(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::file(
            path,
            "is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder",
        ));
    }
    Ok(())
}

/// Whether a file begins with these bytes.
pub fn starts_with(path: &Path, magic: &[u8; 8]) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *magic
}
