//! The index of a sharded checkpoint. Only the shards' names are kept, since their own headers say what they hold.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use millstream_io::{Error, json, same_word};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::limits;

/// The files that an index names.
pub(crate) fn read_shards(path: &Path) -> Result<BTreeSet<String>, Error> {
    let text = json::read_strict(path, limits::INDEX_BYTES)?;
    let refuse =
        |problem: String| Error::file(path, format!("{problem:.300}; delete it and download it again"));
    let mut parser = serde_json::Deserializer::from_slice(&text);
    let shards = parser.deserialize_map(Index).and_then(|shards| parser.end().map(|()| shards));
    match shards.map_err(|cause| refuse(format!("has no usable `weight_map`: {cause}")))? {
        shards if shards.is_empty() => Err(refuse("has no `weight_map` from tensors to files".to_owned())),
        shards if shards.len() > limits::SHARDS => {
            let problem = format!(
                "names more than the limit of {} shards; save the model in larger ones",
                limits::SHARDS
            );
            Err(Error::file(path, problem))
        }
        shards => Ok(shards),
    }
}

struct Index;

impl<'de> Visitor<'de> for Index {
    type Value = BTreeSet<String>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut shards = BTreeSet::new();
        while let Some(key) = fields.next_key::<String>()? {
            if same_word(&key, "weight_map") {
                shards = fields.next_value::<WeightMap>()?.0;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(shards)
    }
}

/// The distinct files, up to one more than the limit.
struct WeightMap(BTreeSet<String>);

impl<'de> Deserialize<'de> for WeightMap {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_map(Self(BTreeSet::new()))
    }
}

impl<'de> Visitor<'de> for WeightMap {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object from tensors to files")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((IgnoredAny, file)) = entries.next_entry::<_, String>()? {
            if self.0.len() <= limits::SHARDS {
                self.0.insert(file.trim().to_owned());
            }
        }
        Ok(self)
    }
}
