//! The parts that architectures are assembled from.
//!
//! The order of a block's nodes means nothing, because the compiler schedules them. The order of its banks numbers
//! them, and kept fits are filed under those numbers.

mod activation;
mod attention;
mod conv;
mod delta;
mod experts;
mod latent_attention;
mod mamba;
mod mlp;
mod moe;
mod router;

pub(crate) use activation::Activation;
pub(crate) use attention::{AttentionLayout, Biases, Caches, HeadLayout, Positioning, QkNorm, SelfAttention};
pub(crate) use conv::GatedConvolution;
pub(crate) use delta::{GatedDeltaNet, KimiDelta, KimiDeltaLayout};
pub(crate) use experts::{ExpertLayout, RoutedExperts};
pub(crate) use latent_attention::{LatentAttention, LatentRope};
pub(crate) use mamba::{Mamba, MambaNorm, MambaSizes};
pub(crate) use mlp::{Mlp, MlpLayout};
pub(crate) use moe::{Latent, Moe, SharedExpert};
pub(crate) use router::{Router, Scoring};

/// The tensors of the checkpoint, for a block that may be stored in several ways.
pub(crate) trait Stored {
    /// False for every tensor if there is only a config.
    fn has(&self, tensor: &str) -> bool;
}

/// `x^-½`, the usual scale of a dot product of `x` elements.
pub(crate) fn inverse_root(x: f64) -> f32 {
    (1.0 / x.sqrt()) as f32
}
