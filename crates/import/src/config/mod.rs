//! `config.json`: typed access to its fields.

mod digest;
mod fields;
mod rope;

use std::path::{Path, PathBuf};

pub(crate) use fields::Fields;
use millstream_io::json;
use millstream_io::limits::CONFIG_BYTES;
pub(crate) use rope::{RopeSpec, rope_section, score_gain};
use serde_json::{Map, Value};

use crate::Error;

/// A parsed `config.json`. Its fields are checked when a [`Model`](millstream_graph::Model) is built from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    path: PathBuf,
    root: Map<String, Value>,
}

impl Config {
    /// Reads a config file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self { path: path.to_owned(), root: json::read_object(path, CONFIG_BYTES)? })
    }

    /// Parses a config. `path` only names it in errors.
    pub fn from_bytes(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self { path: path.to_owned(), root: json::parse_object(path, bytes)? })
    }

    /// A config that stands for what another kind of file says.
    pub(crate) fn from_fields(path: &Path, root: Map<String, Value>) -> Self {
        Self { path: path.to_owned(), root }
    }

    /// The same for two configs only if they say the same, in any order and spelling.
    pub fn digest(&self) -> String {
        format!("{:016x}", digest::digest(&self.root))
    }

    /// The file or index of weights that the config names in place of the usual ones.
    pub(crate) fn weights_file(&self) -> Result<Option<&str>, Error> {
        const KEY: &str = "transformers_weights";
        match self.fields().text(KEY)? {
            Some(name) if !name.ends_with(".safetensors") && !name.ends_with(".safetensors.index.json") => {
                Err(self.fields().must_be(KEY, "the name of a safetensors file or of its index"))
            }
            name => Ok(name),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn root(&self) -> &Map<String, Value> {
        &self.root
    }

    pub(crate) fn fields(&self) -> Fields<'_> {
        Fields::new(&self.path, &self.root)
    }
}
