//! The parts that architectures are assembled from.
//!
//! The order of a block's nodes means nothing, because the compiler schedules them. The order of its banks numbers
//! them, and kept fits are filed under those numbers.

mod attention;
mod conv;
mod delta;
mod latent_attention;
mod mamba;
mod mlp;
mod moe;

pub(crate) use attention::{HeadLayout, SelfAttention};
pub(crate) use delta::{GatedDeltaNet, KimiDelta, KimiDeltaLayout};
pub(crate) use latent_attention::LatentAttention;
pub(crate) use mamba::{Mamba, MambaSizes};
pub(crate) use mlp::Mlp;
pub(crate) use moe::{ExpertLayout, RoutedExperts, Router, Scoring};

/// `x^-½`, the usual scale of a dot product of `x` elements.
pub(crate) fn inverse_root(x: f64) -> f32 {
    (1.0 / x.sqrt()) as f32
}
