//! The stored tensors, as a layout works through them.

use std::collections::BTreeMap;

use millstream_io::check_cancelled;

use crate::error::Result;
use crate::tensor::{Stored, Tensor};

pub(super) struct Store {
    /// Those that no layout has taken, by key.
    stored: BTreeMap<String, Stored>,
    unpacked: Vec<(String, Tensor)>,
}

impl Store {
    pub fn new(stored: BTreeMap<String, Stored>) -> Self {
        Self { stored, unpacked: Vec::new() }
    }

    pub fn take(&mut self, stem: &str, ending: &str) -> Option<Stored> {
        self.stored.remove(&format!("{stem}{ending}"))
    }

    /// A tensor without which `codes` cannot be read.
    pub fn require(&mut self, codes: &Stored, stem: &str, ending: &str) -> Result<Stored> {
        self.take(stem, ending).ok_or_else(|| {
            codes.error(format!(
                "lacks `{stem}{ending}` beside it; download or quantize the whole model again"
            ))
        })
    }

    /// The tensors whose keys end so, each with the rest of its key.
    pub fn take_all(&mut self, ending: &str) -> Vec<(String, Stored)> {
        self.take_each(ending, |_| true)
    }

    /// The same, of those that are `wanted`.
    pub fn take_each(&mut self, ending: &str, wanted: impl Fn(&Stored) -> bool) -> Vec<(String, Stored)> {
        let chosen = self.stored.iter().filter(|(_, stored)| wanted(stored));
        let stems = Vec::from_iter(chosen.filter_map(|(key, _)| Some(key.strip_suffix(ending)?.to_owned())));
        stems.into_iter().filter_map(|stem| self.take(&stem, ending).map(|stored| (stem, stored))).collect()
    }

    pub fn put(&mut self, stem: &str, ending: &str, weights: Tensor) -> Result<()> {
        check_cancelled()?;
        self.unpacked.push((format!("{stem}{ending}"), weights));
        Ok(())
    }

    pub fn is_untouched(&self) -> bool {
        self.unpacked.is_empty()
    }

    /// All the tensors. Those that no layout has taken are plain.
    pub fn finish(self) -> Result<Vec<(String, Tensor)>> {
        if let Some((plain, packed)) =
            self.unpacked.iter().find_map(|(key, tensor)| Some((self.stored.get(key)?, tensor)))
        {
            return Err(plain.error(format!("is also stored as `{:.200}`; keep only one", packed.name)));
        }
        Ok(self
            .stored
            .into_iter()
            .map(|(key, stored)| (key, stored.weights()))
            .chain(self.unpacked)
            .collect())
    }
}
