//! What architectures have in common. One that is like Llama is a [`Description`], and a few changes to a [`Decoder`].

mod decoder;
mod description;
mod feed_forward;
mod layer_kinds;
mod stack;

pub(super) use decoder::Decoder;
pub(super) use description::{Description, Keys, Names, Norms};
pub(super) use feed_forward::FeedForward;
pub(super) use layer_kinds::{RECURRENT, all_but_every, sliding_layers, window};
pub(crate) use stack::HEAD;
pub(super) use stack::{DraftNames, Stack};
