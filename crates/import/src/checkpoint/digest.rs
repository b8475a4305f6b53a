//! Tells weights apart, however they are sharded. Images store the result, so it must never change: this file shares
//! no rule with the rest of the crate.

use millstream_io::{Progress, check_cancelled};
use xxhash_rust::xxh3::Xxh3;

use super::{Checkpoint, PIECE_ELEMENTS};
use crate::error::Result;

impl Checkpoint {
    /// Reads every tensor, to tell these weights from others.
    pub fn weights_digest(&self) -> Result<String> {
        let mut tensors =
            Vec::from_iter(self.stored.iter().map(|(name, extent)| (hashed_name(name), extent)));
        tensors.sort_unstable_by_key(|&(name, _)| name);
        let bytes = tensors.iter().map(|(_, extent)| extent.bytes().len() as u64).sum();
        let mut progress = Progress::new("Reading the weights", bytes);
        let mut hash = Xxh3::new();
        for (name, extent) in tensors {
            hash.update(name.as_bytes());
            let len = extent.bytes().len();
            for start in (0..len).step_by(PIECE_ELEMENTS) {
                check_cancelled()?;
                let piece = extent.part(start..len.min(start + PIECE_ELEMENTS));
                hash.update(piece.bytes());
                progress.advance(piece.bytes().len() as u64);
                piece.release();
            }
            extent.file.check_unchanged()?;
        }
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
