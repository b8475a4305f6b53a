//! What an image was made from.

/// What an image was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Where the checkpoint was, as a hub name with its commit or as a folder; empty if that is not known. It is never
    /// written, since a path is private, and only the oldest images have one.
    pub checkpoint: String,
    /// Tells the checkpoint's config from any other.
    pub config_digest: String,
    /// Tells its weights from any others.
    pub weights_digest: String,
    /// What its matrices were fitted to, unless they were simply rounded.
    pub calibration: Option<Calibration>,
}

/// The text that an image's matrices were fitted to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
