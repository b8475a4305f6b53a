//! Tells weights apart, however they are sharded. Images store the result, so it must never change: this file shares
//! no rule with the rest of the crate.

use millstream_io::{Progress, check_cancelled};
use xxhash_rust::xxh3::Xxh3;

use super::{Checkpoint, Shard};
use crate::error::Result;

impl Checkpoint {
    /// Reads every tensor, to tell these weights from others.
    pub fn weights_digest(&self) -> Result<String> {
        let mut tensors =
            Vec::from_iter(self.tensors.values().map(|tensor| (hashed_name(&tensor.name), tensor)));
        tensors.sort_unstable_by_key(|&(name, _)| name);
        let bytes = self.shards.iter().map(|shard| shard.data().len() as u64).sum();
        let mut progress = Progress::new("Reading the weights", bytes);
        let mut hash = Xxh3::new();
        for (name, tensor) in tensors {
            hash.update(name.as_bytes());
            let shard = &self.shards[tensor.shard];
            for piece in tensor.pieces(1) {
                check_cancelled()?;
                hash.update(&shard.data()[piece.clone()]);
                progress.advance(piece.len() as u64);
                shard.release(piece);
            }
        }
        self.shards.iter().try_for_each(Shard::check_unchanged)?;
        Ok(format!("{:016x}", hash.digest()))
    }
}

fn hashed_name(mut name: &str) -> &str {
    while let Some(rest) =
        ["model.", "language_model.", "backbone."].iter().find_map(|prefix| name.strip_prefix(prefix))
    {
        name = rest;
    }
    if name == "embedding.weight" { "embeddings.weight" } else { name }
}
