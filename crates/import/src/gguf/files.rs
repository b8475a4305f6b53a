//! Opens a GGUF model's files, and lists its tensors under llama.cpp's names.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use millstream_io::{check_cancelled, note};

use super::blocks::BlockType;
use super::header::{Fault, Header, TensorInfo};
use super::metadata::Metadata;
use super::parts::PartName;
use crate::error::{Error, Result};
use crate::limits;
use crate::tensor::{Extent, Ones, Shard, Tensor};

const COUNT: &str = "split.count";
const NUMBER: &str = "split.no";
const TENSORS: &str = "split.tensors.count";

/// How much of the files must be there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// The tensors then have shapes, and read as ones.
    Headers,
    /// The same, and their types must be among those that are read.
    ReadableHeaders,
    Weights,
}

#[derive(Default)]
pub(super) struct Files {
    /// In order. Only the first has the model's keys.
    pub parts: Vec<Arc<Shard>>,
    pub tensors: BTreeMap<String, Tensor>,
    /// Each tensor's name and bytes.
    pub stored: Vec<(String, Extent)>,
    header_bytes: usize,
}

pub(super) fn header_of(file: &Shard) -> Result<Header<'_>> {
    Header::parse(file.bytes()).map_err(|fault| Error::file(&file.path, fault))
}

impl Files {
    /// Any part of a split model stands for all.
    pub fn open(path: &Path, need: Need) -> Result<Self> {
        let named = Shard::open(path)?;
        let header = header_of(&named)?;
        let metadata = Metadata { path, keys: &header.keys };
        let mut files = Self::default();
        let Some(count) = metadata.get::<usize>(COUNT)?.filter(|&count| count > 1) else {
            files.add(&named, header, need)?;
            return Ok(files);
        };
        let name = path
            .file_name()
            .and_then(|name| PartName::parse(name.to_str()?))
            .filter(|name| name.count == count);
        let name = name.ok_or_else(|| {
            let problem = format!(
                "is {count}, so the parts must be named like NAME-00001-of-{count:05}.gguf; rename them"
            );
            metadata.error(COUNT, problem)
        })?;
        for (number, name) in name.all().into_iter().enumerate() {
            check_cancelled()?;
            let place = path.with_file_name(&name);
            if !place.exists() {
                return Err(Error::file(
                    path,
                    format!("is one of {count} parts, and {name} is missing; download it"),
                ));
            }
            let part = Shard::open(&place)?;
            let header = header_of(&part)?;
            let own = Metadata { path: &place, keys: &header.keys };
            for (key, expected) in [(NUMBER, number), (COUNT, count), (TENSORS, metadata.require(TENSORS)?)] {
                if own.require::<usize>(key)? != expected {
                    return Err(own.must_be(key, format_args!("{expected} in this part")));
                }
            }
            files.add(&part, header, need)?;
        }
        if metadata.require::<usize>(TENSORS)? != files.tensors.len() {
            return Err(
                metadata.must_be(TENSORS, format_args!("the {} that the parts have", files.tensors.len()))
            );
        }
        Ok(files)
    }

    fn add(&mut self, file: &Arc<Shard>, header: Header, need: Need) -> Result<()> {
        let refuse = |fault: Fault| Error::file(&file.path, fault);
        match header.check_len(file.bytes().len()) {
            Err(Fault::CutInData { found, .. }) if need != Need::Weights => {
                if found > header.len {
                    note(format_args!(
                        "{} is truncated; using the shapes in its header",
                        file.path.display()
                    ));
                }
            }
            checked => checked.map_err(refuse)?,
        }
        self.header_bytes += header.len;
        if self.header_bytes as u64 > limits::GGUF_HEADER_BYTES {
            return Err(refuse(Fault::TooLong));
        }
        if self.tensors.len() + header.tensors.len() > limits::GGUF_ENTRIES {
            return Err(refuse(Fault::TooMany));
        }
        for TensorInfo { name, shape, kind, bytes } in header.tensors {
            let mut tensor =
                Tensor { name: name.clone(), file: file.clone(), shape, elements: Arc::new(Ones) };
            let extent = file.extent(bytes);
            match (kind.elements_of(extent.clone()), need) {
                (Some(elements), Need::Weights) => {
                    tensor.elements = elements;
                    self.stored.push((name.clone(), extent));
                }
                (Some(_), _) | (None, Need::Headers) => {}
                (None, _) => {
                    let (found, readable) = (kind.name, BlockType::readable().join(", "));
                    return Err(tensor.error(format!(
                        "has type {found}, which is not supported; choose a file with only {readable}"
                    )));
                }
            }
            if let Some(other) = self.tensors.insert(name, tensor) {
                return Err(other.error("is stored twice; download or convert the model again"));
            }
        }
        self.parts.push(file.clone());
        Ok(())
    }
}
