//! `config.json`: its syntax, and typed access to its fields.

mod fields;
pub(crate) mod json;
mod rope;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

pub(crate) use fields::Fields;
pub(crate) use rope::RopeSpec;

use crate::Error;

/// A parsed `config.json`. Its fields are checked when a [`Model`](crate::Model) is built from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    path: PathBuf,
    root: Map<String, Value>,
}

impl Config {
    /// Reads a config file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self { path: path.to_owned(), root: json::read_object(path)? })
    }

    /// Parses a config. `path` only names it in errors.
    pub fn from_bytes(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self { path: path.to_owned(), root: json::parse_object(path, bytes)? })
    }

    /// Where the config came from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A field that is not null: the top level's, or else that of `text_config`.
    pub fn get(&self, field: &str) -> Option<&Value> {
        let inner = self.root.get("text_config").and_then(|text| text.get(field));
        self.root.get(field).into_iter().chain(inner).find(|value| !value.is_null())
    }

    pub(crate) fn fields(&self) -> Fields<'_> {
        Fields::new(&self.path, &self.root)
    }
}
