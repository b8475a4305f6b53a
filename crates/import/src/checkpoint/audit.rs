//! Holds a model against the stored tensors: it must find each that it needs, and leave none unread that could matter.

use std::cmp::Reverse;
use std::collections::HashSet;

use millstream_graph::{Model, Param};
use millstream_io::note;

use super::{Checkpoint, Writer, names};
use crate::architectures::{HEAD, is_spare};
use crate::error::{Error, Result, list_names};
use crate::limits;
use crate::tensor::Tensor;

/// A message names so many tensors, and counts the rest.
const NAMES_SHOWN: usize = 3;

/// A stored tensor and its key.
type Entry<'a> = (&'a str, &'a Tensor);

impl Checkpoint {
    pub(super) fn audit(&self, model: &Model) -> Result<()> {
        let layers = model.main.nodes.iter().filter_map(|node| node.layer).max().map_or(0, |last| last + 1);
        let used: HashSet<_> = model.params().map(|param| names::key(&param.tensor)).collect();
        let mut unread = self.unread(&used, layers)?;
        unread.retain(|(key, _)| !is_spare(model, key));

        if let Some((_, tensor)) = unread.iter().find(|(key, _)| names::is_of_an_adapter(key)) {
            return Err(Error::Adapter { path: tensor.file.path.clone(), evidence: tensor.name.clone() });
        }
        if let Some((_, tensor)) = unread.iter().find(|(key, _)| names::is_of_a_quantizer(key)) {
            let evidence = format!("no `quantization_config` accounts for tensor `{}`", tensor.name);
            return Err(Error::Quantized { path: tensor.file.path.clone(), evidence });
        }
        // The head comes last, since a base model that lacks only that has a remedy of its own.
        let (head, body): (Vec<_>, Vec<_>) = model.params().partition(|param| param.tensor.ends_with(HEAD));
        for param in body.into_iter().chain(head) {
            if !self.holds(&param.tensor) {
                return Err(self.missing(param, &unread));
            }
            self.locate(param)?;
        }

        let roots: HashSet<_> = used.iter().map(String::as_str).chain([HEAD]).map(names::root).collect();
        if let Some(&entry) = unread.iter().find(|(key, _)| roots.contains(names::root(key))) {
            return Err(self.left_out(entry, model, layers));
        }
        if !unread.is_empty() {
            let (shown, more) = shown(&unread);
            let names = list_names(&shown, more);
            note(format_args!("{}: not reading {names}, outside the language model", self.path.display()));
        }
        Ok(())
    }

    /// The tensors that the model does not read, by key, less those that are known not to matter.
    fn unread(&self, used: &HashSet<String>, layers: usize) -> Result<Vec<Entry<'_>>> {
        // Some architectures append their multi-token prediction layers to the stack.
        let appended = self.config.fields().integer("num_nextn_predict_layers", 0..=limits::LAYERS)?;
        let drafts = layers..layers + appended.unwrap_or(0);
        let could_matter = |&(key, tensor): &Entry| {
            let is_draft = names::layer(key).is_some_and(|layer| drafts.contains(&layer));
            // A stored head goes unread only if it was found to equal the embedding.
            !(used.contains(key)
                || key == HEAD
                || is_draft
                || names::is_harmless(key)
                || self.is_a_quantizers_bias(key, tensor)
                || tensor.shape.contains(&0))
        };
        let entries = self.tensors.iter().map(|(key, tensor)| (key.as_str(), tensor));
        let mut unread = Vec::from_iter(entries.filter(could_matter));
        unread.sort_unstable_by_key(|&(key, _)| key);
        Ok(unread)
    }

    /// AutoGPTQ gives every layer that it quantizes a bias, of zeros where the model had none.
    pub(super) fn is_a_quantizers_bias(&self, key: &str, tensor: &Tensor) -> bool {
        matches!(self.writer, Writer::Quantizer)
            && key.ends_with(".bias")
            && tensor.values().iter().all(|&value| value == 0.0)
    }

    fn missing(&self, param: &Param, unread: &[Entry]) -> Error {
        let path = self.path.clone();
        let tensor = param.tensor.clone();
        let key = names::key(&tensor);
        if let Some(gguf) = self.gguf() {
            return gguf.missing(&key);
        }
        if key == HEAD && !unread.iter().any(|(_, stored)| stored.shape == param.stored_shape) {
            return Error::MissingHead { path, tensor };
        }
        let mut nearest = unread.to_vec();
        nearest.sort_by_cached_key(|(other, _)| Reverse(names::likeness(&key, other)));
        let (found, more) = shown(&nearest);
        if self.is_mlx() && !found.is_empty() {
            let evidence = format!(
                "is in a layout of MLX that Millstream does not read, with `{}` and no `{tensor}`",
                found[0]
            );
            return Error::Mlx { path, evidence };
        }
        Error::MissingTensor { path, tensor, found, more }
    }

    /// The error for a tensor within the model that it has no place for. It would run, and talk nonsense.
    fn left_out(&self, (key, tensor): Entry, model: &Model, layers: usize) -> Error {
        if let Some(gguf) = self.gguf() {
            return gguf.left_out(tensor);
        }
        let problem = if names::layer(key).is_some_and(|layer| layer >= layers) {
            format!(
                "lies beyond the config's {layers} layers; correct `num_hidden_layers` or remove the tensor"
            )
        } else if key.ends_with(".bias") {
            "is a bias that the config does not call for; turn on that bias in config.json, or remove the tensor".to_owned()
        } else {
            format!(
                "has no place in a `{}` model as its config describes it, so replies would lack it; \
                 correct `model_type` or the sizes, or remove the tensor",
                model.architecture
            )
        };
        tensor.error(problem)
    }
}

/// The first few names, and how many more there are.
fn shown(entries: &[Entry]) -> (Vec<String>, usize) {
    let names = entries.iter().take(NAMES_SHOWN).map(|(_, tensor)| tensor.name.clone());
    (names.collect(), entries.len().saturating_sub(NAMES_SHOWN))
}
