//! JSON as Python and text editors write it.

use std::path::Path;

use serde_json::{Map, Value};

use crate::error::{Error, Result};
use crate::limits;

/// The key under which transformers 5 stores a float that JSON lacks.
const FLOAT_TAG: &str = "__float__";
const SPECIAL_FLOATS: [(&str, f64); 3] =
    [("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY), ("NaN", f64::NAN)];

/// The size of a regular file. Anything else is refused, since opening a pipe may never return.
pub(crate) fn file_size(path: &Path) -> Result<u64> {
    let metadata = std::fs::metadata(path).map_err(Error::io(path))?;
    if !metadata.is_file() {
        return Err(Error::file(path, "is not a regular file; check the path"));
    }
    Ok(metadata.len())
}

/// Refuses the stub that Git leaves in place of a large file.
pub(crate) fn refuse_lfs_pointer(path: &Path, bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::file(path, "is a Git LFS pointer, not the file itself; run `git lfs pull`"));
    }
    Ok(())
}

pub(crate) fn read_object(path: &Path) -> Result<Map<String, Value>> {
    check_size(path, file_size(path)?)?;
    parse_object(path, &std::fs::read(path).map_err(Error::io(path))?)
}

pub(crate) fn parse_object(path: &Path, bytes: &[u8]) -> Result<Map<String, Value>> {
    check_size(path, bytes.len() as u64)?;
    refuse_lfs_pointer(path, bytes)?;
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    serde_json::from_slice(&tag_special_floats(text)).map_err(|error| {
        Error::file(path, format!("is not a JSON object in UTF-8 ({error}); repair it or download it again"))
    })
}

/// A number, finite or not.
pub(crate) fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| {
        let word = value.get(FLOAT_TAG)?.as_str()?;
        SPECIAL_FLOATS.iter().find(|(name, _)| *name == word).map(|&(_, number)| number)
    })
}

fn check_size(path: &Path, bytes: u64) -> Result<()> {
    if bytes > limits::JSON_BYTES {
        let problem = format!("has {bytes} bytes, over the limit of {}; check the path", limits::JSON_BYTES);
        return Err(Error::file(path, problem));
    }
    Ok(())
}

/// Rewrites bare `Infinity` and `NaN` in the tagged form, which is strict JSON.
fn tag_special_floats(mut rest: &[u8]) -> Vec<u8> {
    let mut strict = Vec::with_capacity(rest.len());
    let mut in_string = false;
    while let Some(&byte) = rest.first() {
        let special = |(word, _): &&(&str, f64)| rest.starts_with(word.as_bytes());
        if !in_string && let Some((word, _)) = SPECIAL_FLOATS.iter().find(special) {
            strict.extend(format!(r#"{{"{FLOAT_TAG}":"{word}"}}"#).bytes());
            rest = &rest[word.len()..];
            continue;
        }
        let length = if in_string && byte == b'\\' { rest.len().min(2) } else { 1 };
        in_string ^= byte == b'"';
        strict.extend(&rest[..length]);
        rest = &rest[length..];
    }
    strict
}
