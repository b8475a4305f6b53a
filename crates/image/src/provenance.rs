//! What an image was made from.

/// What an image was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Where the checkpoint was, as a hub name with its commit or as a folder, if that is known. It is never written,
    /// since a path is private.
    pub checkpoint: Option<String>,
    /// Tells the checkpoint's config from any other.
    pub config_digest: String,
    /// Tells its weights from any others.
    pub weights_digest: String,
    /// What its matrices were fitted to, unless they were simply rounded.
    pub calibration: Option<Calibration>,
}

/// The text that an image's matrices were fitted to. A version 1 image does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calibration {
    /// Hashes of passages of the text, ascending.
    pub fingerprints: Vec<u64>,
    /// The address of the `w16` row that was subtracted from each of the head's, and whose product is added back.
    pub head_centre: Option<u64>,
    /// The checksum of the tuned image that they were taken from, in hexadecimal.
    pub copied_from: Option<String>,
}

impl Provenance {
    /// Whether two images were compiled from the same config and weights.
    pub fn has_checkpoint_of(&self, other: &Self) -> bool {
        self.config_digest == other.config_digest && self.weights_digest == other.weights_digest
    }
}
