//! The feed-forward blocks of all layers: dense, with experts, or some of each.

use millstream_graph::{Builder, ValueId};

use super::{Description, Names};
use crate::blocks::{Mlp, Moe, Stored};
use crate::config::Fields;
use crate::error::Result;
use crate::limits;

/// transformers saves a block under either of these, whichever the published checkpoint has.
const BLOCKS: [&str; 2] = ["mlp", "block_sparse_moe"];

pub(crate) struct FeedForward {
    names: Names,
    /// The block of each layer that has no experts.
    pub mlp: Mlp,
    /// The experts, and whether each layer has them.
    pub moe: Option<(Moe, Vec<bool>)>,
}

impl FeedForward {
    /// A gated MLP in every layer.
    pub fn read(config: &Fields, description: &Description) -> Result<Self> {
        let activation = config.activation(description.keys.activation, description.activation)?;
        Ok(Self::dense(description.names, Mlp::gated(Self::width(config, description)?, activation)))
    }

    pub fn width(config: &Fields, description: &Description) -> Result<usize> {
        config.size("intermediate_size", description.intermediate, limits::WIDTH)
    }

    pub fn dense(names: Names, mlp: Mlp) -> Self {
        Self { names, mlp, moe: None }
    }

    /// The block of the layer with this index and name.
    pub fn build(
        &self,
        stored: &dyn Stored,
        b: &mut Builder,
        x: ValueId,
        index: usize,
        layer: &str,
    ) -> ValueId {
        let block = |usual: &str, leaf: &str| {
            let found =
                BLOCKS.into_iter().find(|block| stored.has(&format!("{layer}.{block}.{leaf}.weight")));
            format!("{layer}.{}", found.unwrap_or(usual))
        };
        match &self.moe {
            Some((moe, is_sparse)) if is_sparse[index] => {
                moe.build(stored, b, x, &block(self.names.sparse, moe.router.leaf))
            }
            _ => self.mlp.build(b, x, &block(self.names.dense, "up_proj")),
        }
    }
}
