//! A model with any values for its parameters, as a checkpoint that transformers loads.
//!
//! The config is made plain, and a second graph is built from that alone. It names each parameter as published checkpoints
//! do, whatever the source's layout was, so the values go from each view of the one graph to the same view of the other.

mod config;
mod gathered;
mod pairs;
mod shard;

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use millstream_graph::{Model, Weights};
use millstream_io::Progress;
use millstream_io::names::{CONFIG, WEIGHTS, WEIGHTS_INDEX};
use serde_json::{Map, json};

use self::shard::Entry;
use super::{Checkpoint, names};
use crate::architectures::HEAD;
use crate::error::Result;
use crate::tensor::Tensor;

/// One file of a plain checkpoint, not yet written.
pub struct PlainFile<'a> {
    /// Its name within the folder.
    pub name: String,
    /// All of a small file, or a shard's header.
    start: Vec<u8>,
    entries: Vec<Entry<'a>>,
}

impl Checkpoint {
    /// The config and the safetensors files of this checkpoint, with f32 parameters from `weights`. `model` must be this
    /// checkpoint's, but for the names of its tensors. Tensors that it does not read are carried over.
    pub fn plain_files<'a>(
        &'a self,
        model: &'a Model,
        weights: &'a dyn Weights,
        shard_bytes: u64,
    ) -> Result<Vec<PlainFile<'a>>> {
        let config = config::plain(self, pairs::head_is_embedding(model, weights)?);
        let pairs = pairs::with_published(model, &config)?;
        let taken: HashSet<_> = pairs
            .iter()
            .flat_map(|pair| [pair.source, &pair.target])
            .map(|param| names::key(&param.tensor))
            .collect();
        let mut entries = gathered::entries(pairs, weights);
        entries.extend(self.carried_over(&taken, model));

        let shards = shard::split(entries, shard_bytes);
        let count = shards.len();
        let name = |number: usize| match count {
            1 => WEIGHTS.to_owned(),
            _ => format!("model-{number:05}-of-{count:05}.safetensors"),
        };
        let shard = |(number, entries): (usize, Vec<_>)| PlainFile {
            name: name(number),
            start: shard::header(&entries),
            entries,
        };
        let mut files = Vec::from_iter((1..).zip(shards).map(shard));
        if count > 1 {
            files.push(PlainFile::index(&files));
        }
        files.push(PlainFile::small(CONFIG, config::text(&config)));
        Ok(files)
    }

    fn carried_over(&self, taken: &HashSet<String>, model: &Model) -> Vec<Entry<'_>> {
        let is_left = |&(key, tensor): &(&String, &Tensor)| {
            !(taken.contains(key) || key == HEAD || self.is_a_quantizers_bias(key, tensor))
        };
        let mut left = Vec::from_iter(self.tensors.iter().filter(is_left));
        left.sort_unstable_by_key(|&(key, _)| key);
        // A tensor has its stored name, which a quantizer ends otherwise and llama.cpp spells otherwise.
        let name = |key: &str, stored: &str| {
            let pattern = if self.gguf().is_some() { &model.embedding.tensor } else { stored };
            let stored_key = names::key(pattern);
            match stored_key == key {
                true => stored.to_owned(),
                false => format!("{}{key}", pattern.strip_suffix(&stored_key).unwrap_or_default()),
            }
        };
        left.into_iter().map(|(key, tensor)| Entry::carried(name(key, &tensor.name), tensor)).collect()
    }
}

impl PlainFile<'_> {
    fn small(name: &str, text: String) -> Self {
        Self { name: name.to_owned(), start: text.into_bytes(), entries: Vec::new() }
    }

    fn index(shards: &[Self]) -> Self {
        let entries =
            || shards.iter().flat_map(|shard| shard.entries.iter().map(|entry| (entry, &shard.name)));
        let places = Map::from_iter(entries().map(|(entry, file)| (entry.name.clone(), json!(file))));
        let total: u64 = entries().map(|(entry, _)| entry.bytes()).sum();
        Self::small(
            WEIGHTS_INDEX,
            format!("{:#}\n", json!({"metadata": {"total_size": total}, "weight_map": places})),
        )
    }

    /// Its length.
    pub fn bytes(&self) -> u64 {
        self.start.len() as u64 + self.entries.iter().map(Entry::bytes).sum::<u64>()
    }

    /// Writes it to `out`, which errors call `path`, a piece of a tensor at a time. `progress` counts bytes.
    pub fn write(&self, mut out: impl Write, path: &Path, progress: &mut Progress) -> Result<()> {
        let mut put = |bytes: &[u8]| {
            out.write_all(bytes).map_err(millstream_io::Error::io("write", path))?;
            progress.advance(bytes.len() as u64);
            Ok(millstream_io::check_cancelled()?)
        };
        put(&self.start)?;
        self.entries.iter().try_for_each(|entry| entry.write(&mut put))
    }
}
