//! The parts that architectures are assembled from.
//!
//! The compiler emits nodes in order, and the matrix and vector units overlap. So each block orders its
//! nodes to give the matrix unit an independent product while the vector unit finishes the last one.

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
