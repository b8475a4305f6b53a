//! A machine as version 1 files hold it: a table for each section of its keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{KEYS, Machine};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Entry {
    Value(u64),
    Section(BTreeMap<String, u64>),
}

impl Serialize for Machine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = BTreeMap::new();
        for key in KEYS {
            let value = (key.get)(self);
            let Some((section, name)) = key.name.split_once('.') else {
                entries.insert(key.name, Entry::Value(value));
                continue;
            };
            if let Entry::Section(values) = entries.entry(section).or_insert(Entry::Section(BTreeMap::new()))
            {
                values.insert(name.to_owned(), value);
            }
        }
        entries.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Machine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = BTreeMap::<String, Entry>::deserialize(deserializer)?;
        let values = entries.into_iter().flat_map(|(section, entry)| match entry {
            Entry::Value(value) => vec![(section, value)],
            Entry::Section(values) => {
                values.into_iter().map(|(name, value)| (format!("{section}.{name}"), value)).collect()
            }
        });
        Self::from_stored(values).map_err(serde::de::Error::custom)
    }
}

/// For callers that still reach the core's sections directly.
impl std::ops::Deref for Machine {
    type Target = super::Core;

    fn deref(&self) -> &super::Core {
        &self.core
    }
}
