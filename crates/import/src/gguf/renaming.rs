//! Turns llama.cpp's tensors back into transformers'.

use std::collections::{BTreeMap, HashMap};

use crate::error::Result;
use crate::tensor::Tensor;

/// A module's tensors, after its name. Some tensors are no module's, and have no ending.
const ENDINGS: [&str; 3] = [".weight", ".bias", ""];

/// The networks for pictures and sound that some tools pack beside a language model.
const OTHER_NETWORKS: [&str; 3] = ["v.", "a.", "mm."];

/// Names are given without the current layer's prefix, and modules' without an ending.
#[derive(Default)]
pub(super) struct Renaming {
    /// Those that still have llama.cpp's names.
    stored: BTreeMap<String, Tensor>,
    pub renamed: Vec<(String, Tensor)>,
    /// For each of transformers' names that no tensor took, llama.cpp's.
    pub absent: HashMap<String, String>,
    from: String,
    to: String,
}

/// The axis of a tensor that has a place for each output of its module.
pub(super) fn outputs(tensor: &Tensor) -> usize {
    tensor.shape.len().saturating_sub(if tensor.name.ends_with(".weight") { 2 } else { 1 })
}

impl Renaming {
    pub fn new(stored: BTreeMap<String, Tensor>) -> Self {
        Self { stored, ..Self::default() }
    }

    /// Works on one block, whose tensors go under the prefix `to`.
    pub fn in_block(
        &mut self,
        block: usize,
        to: String,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        (self.from, self.to) = (format!("blk.{block}."), to);
        work(self)?;
        (self.from, self.to) = Default::default();
        Ok(())
    }

    /// Works on each of the first layers, which `work` gets the number of.
    pub fn in_layers(
        &mut self,
        layers: usize,
        mut work: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        (0..layers)
            .try_for_each(|layer| self.in_block(layer, format!("layers.{layer}."), |this| work(this, layer)))
    }

    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.stored.get(&format!("{}{name}", self.from))
    }

    /// Whether any tensor's name ends so.
    pub fn has_any(&self, ending: &str) -> bool {
        self.stored.keys().any(|name| name.ends_with(ending))
    }

    pub fn take(&mut self, name: &str) -> Option<Tensor> {
        self.stored.remove(&format!("{}{name}", self.from))
    }

    /// Takes a tensor without which another is of no use.
    pub fn require(&mut self, other: &Tensor, name: &str) -> Result<Tensor> {
        let found = self.take(name);
        found.ok_or_else(|| {
            other.error(format!("lacks `{}{name}` beside it; download or convert the model again", self.from))
        })
    }

    /// Adds a tensor that is made of others.
    pub fn put(&mut self, name: &str, tensor: Tensor) -> Result<()> {
        let source = tensor.name.clone();
        match self.stored.insert(format!("{}{name}", self.from), tensor) {
            Some(other) => {
                Err(other.error(format!("is also stored within `{source:.200}`; convert the model again")))
            }
            None => Ok(()),
        }
    }

    /// Gives modules their new names, each with the prefix `under`.
    pub fn rename(&mut self, under: &str, modules: &[(&str, &str)]) {
        for (from, to) in modules {
            for ending in ENDINGS {
                self.rename_one(&format!("{from}{ending}"), &format!("{under}{to}{ending}"));
            }
        }
    }

    /// Gives one tensor its new name.
    pub fn rename_one(&mut self, from: &str, to: &str) {
        let to = format!("{}{to}", self.to);
        match self.take(from) {
            Some(tensor) => self.renamed.push((to, tensor)),
            None => drop(self.absent.insert(to, format!("{}{from}", self.from))),
        }
    }

    /// Rearranges each of a module's tensors.
    pub fn change(&mut self, module: &str, change: impl Fn(Tensor) -> Result<Tensor>) -> Result<()> {
        for name in ENDINGS.map(|ending| format!("{module}{ending}")) {
            if let Some(tensor) = self.take(&name) {
                self.put(&name, change(tensor)?)?;
            }
        }
        Ok(())
    }

    /// Cuts a module into others, with so many outputs each.
    pub fn split<const N: usize>(&mut self, whole: &str, parts: [(&str, usize); N]) -> Result<()> {
        for ending in ENDINGS {
            let Some(tensor) = self.take(&format!("{whole}{ending}")) else { continue };
            let pieces = tensor.split(outputs(&tensor), parts.map(|(_, size)| size))?;
            parts
                .iter()
                .zip(pieces)
                .try_for_each(|((part, _), piece)| self.put(&format!("{part}{ending}"), piece))?;
        }
        Ok(())
    }

    /// Joins the outputs of modules, which take so many `turns`.
    pub fn join(&mut self, parts: &[&str], whole: &str, turns: usize) -> Result<()> {
        for ending in ENDINGS {
            let names = Vec::from_iter(parts.iter().map(|part| format!("{part}{ending}")));
            let Some(found) = names.iter().find_map(|name| self.get(name)).cloned() else { continue };
            let mut pieces =
                names.iter().map(|name| self.require(&found, name)).collect::<Result<Vec<_>>>()?;
            let first = pieces.remove(0);
            let axis = outputs(&first);
            self.put(&format!("{whole}{ending}"), first.joined(&pieces, axis, turns)?)?;
        }
        Ok(())
    }

    /// Leaves out some blocks, which change no reply.
    pub fn pass_over(&mut self, blocks: std::ops::Range<usize>) {
        let block = |name: &str| name.strip_prefix("blk.")?.split_once('.')?.0.parse().ok();
        self.stored.retain(|name, _| !block(name).is_some_and(|block| blocks.contains(&block)));
    }

    /// Refuses a tensor that has kept its name, since replies would lack it.
    pub fn refuse_leftovers(&self, architecture: &str) -> Result<()> {
        let is_another_networks = |name: &str| OTHER_NETWORKS.iter().any(|prefix| name.starts_with(prefix));
        match self.stored.values().find(|tensor| !is_another_networks(&tensor.name)) {
            Some(tensor) => Err(tensor.error(no_place(architecture))),
            None => Ok(()),
        }
    }
}

/// The problem with a tensor that a model would leave out.
pub(super) fn no_place(architecture: &str) -> String {
    format!(
        "has no place in a `{architecture}` model as the file's keys describe it, so replies would lack it; \
         download or convert the model again, or use its safetensors"
    )
}
