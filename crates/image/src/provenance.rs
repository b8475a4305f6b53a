//! What an image was made from.

use serde::{Deserialize, Serialize};

/// What an image was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// What the checkpoint was called: its hub name with the commit, or its folder.
    pub checkpoint: String,
    /// Tells the checkpoint's config from any other.
    pub config_digest: String,
    /// Tells its weights from any others.
    pub weights_digest: String,
    /// What its matrices were fitted to, unless they were simply rounded.
    #[serde(default)]
    pub calibration: Option<Calibration>,
}

/// The text that an image's matrices were fitted to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calibration {
    /// Hashes of passages of the text, ascending. A version 1 image has none.
    pub fingerprints: Vec<u64>,
}

impl Provenance {
    /// Whether two images were compiled from the same config and weights.
    pub fn has_checkpoint_of(&self, other: &Self) -> bool {
        self.config_digest == other.config_digest && self.weights_digest == other.weights_digest
    }
}
