//! The files of a GGUF model: one, or the parts that `llama-gguf-split` makes.

use std::path::Path;

use super::header::{Header, MAGIC};
use crate::limits;
use crate::tensor::Shard;

const EXTENSION: &str = ".gguf";

/// Whether a file begins as GGUF does, or is named so. A damaged one is then refused as one.
pub fn is_gguf(path: &Path) -> bool {
    let begins_as_gguf = || Shard::open(path).is_ok_and(|file| file.bytes().starts_with(MAGIC));
    !path.is_dir() && (path.to_str().is_some_and(has_extension) || begins_as_gguf())
}

pub(crate) fn has_extension(name: &str) -> bool {
    name.len()
        .checked_sub(EXTENSION.len())
        .and_then(|at| name.get(at..))
        .is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION))
}

/// A file name such as `STEM-00002-of-00005.gguf`.
pub(crate) struct PartName<'a> {
    pub stem: &'a str,
    /// From 1.
    pub number: usize,
    pub count: usize,
    extension: &'a str,
}

impl<'a> PartName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (rest, extension) = name.split_at(name.rfind('.')?);
        let (rest, count) = rest.rsplit_once("-of-")?;
        let (stem, number) = rest.rsplit_once('-')?;
        let five_digits =
            |text: &str| text.parse::<usize>().ok().filter(|number| format!("{number:05}") == text);
        let (number, count) = (five_digits(number)?, five_digits(count)?);
        ((1..=count).contains(&number) && count <= limits::SHARDS).then_some(Self {
            stem,
            number,
            count,
            extension,
        })
    }

    /// The names of all the parts, in order.
    pub fn all(&self) -> Vec<String> {
        let Self { stem, count, extension, .. } = self;
        (1..=*count).map(|number| format!("{stem}-{number:05}-of-{count:05}{extension}")).collect()
    }
}

/// The length of the header that these bytes begin, or `None` if they end within it.
#[cfg(feature = "hub")]
pub(crate) fn header_len(start: &[u8]) -> Result<Option<usize>, super::header::Fault> {
    match Header::parse(start) {
        Err(super::header::Fault::Cut(_)) => Ok(None),
        header => Ok(Some(header?.len)),
    }
}

/// Whether a file has a sound header, and the length that the header gives it.
pub(crate) fn is_whole(path: &Path) -> bool {
    Shard::open(path).is_ok_and(|file| {
        Header::parse(file.bytes()).is_ok_and(|header| header.check_len(file.bytes().len()).is_ok())
    })
}
