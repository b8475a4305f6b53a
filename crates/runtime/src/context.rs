//! How many positions a session has, and what a user can do when they run out.

use millstream_image::Manifest;

use crate::{Error, Result};

/// Room for a prompt and its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    /// The most tokens.
    pub positions: usize,
    /// The most that the model allows, if that is known.
    pub model_limit: Option<usize>,
    /// What keeps it below that.
    pub bound: ContextBound,
}

/// What holds a context where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContextBound {
    /// The option, or its default.
    Option,
    /// The image that the user gave.
    Image,
    /// The machine's DRAM.
    Memory,
}

impl Context {
    /// All that a model is compiled for.
    pub fn of(manifest: &Manifest, bound: ContextBound) -> Self {
        Self { positions: manifest.context, model_limit: manifest.max_context, bound }
    }

    /// Refuses more tokens than it holds.
    pub fn check(self, needed: usize) -> Result {
        if needed <= self.positions { Ok(()) } else { Err(Error::ContextFull { needed, context: self }) }
    }

    /// Advice that makes room for `needed` positions when it is followed.
    pub(crate) fn remedy(self, needed: usize) -> String {
        let other_way = match (self.model_limit, self.bound) {
            (Some(limit), _) if needed > limit => {
                return format!("shorten the text, since this model has at most {limit}");
            }
            (_, ContextBound::Option) => "raise the `context` option",
            (_, ContextBound::Image) => "compile the image again from its checkpoint, with a longer context",
            (_, ContextBound::Memory) => "lower the precision or choose a machine with more `memory.bytes`",
        };
        format!("shorten the text, or {other_way}")
    }
}
