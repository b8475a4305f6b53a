//! Questions about a [`Model`] as a whole.

use std::ops::Index;

use crate::graph::{BankId, Conv2d, Graph, Model, Op, Operand};
use crate::param::{Bank, Param};

impl Model {
    /// Tokens that the model knows.
    pub fn vocabulary(&self) -> usize {
        self.embedding.rows
    }

    /// The width of an embedding.
    pub fn hidden(&self) -> usize {
        self.embedding.cols
    }

    /// The width of what a graph gives for each token.
    pub fn outputs(&self, graph: &Graph) -> usize {
        graph.head.weights.map_or(graph[graph.head.input].shape.width, |bank| self[bank].outputs())
    }

    /// The main graph, then the draft if there is one.
    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        std::iter::once(&self.main).chain(&self.draft)
    }

    /// The banks of the main graph, in the order that it reads them.
    pub fn main_banks(&self) -> impl Iterator<Item = BankId> {
        self.main.nodes.iter().flat_map(|node| node.op.banks()).chain(self.main.head.weights)
    }

    /// Every view that the model reads. Several may share a tensor.
    pub fn params(&self) -> impl Iterator<Item = &Param> {
        let matrices = self.banks.iter().flat_map(|bank| &bank.matrices);
        let others = self.graphs().flat_map(|graph| &graph.nodes).filter_map(|node| node.op.param());
        std::iter::once(&self.embedding).chain(matrices).chain(others)
    }
}

impl Index<BankId> for Model {
    type Output = Bank;

    fn index(&self, id: BankId) -> &Bank {
        &self.banks[id.0]
    }
}

impl Op {
    /// The banks that the operator reads.
    pub fn banks(&self) -> Vec<BankId> {
        match self {
            Op::Linear { weights, .. } | Op::Conv2d(Conv2d { weights, .. }) => vec![*weights],
            Op::Experts(op) => op.gate.into_iter().chain([op.up, op.down]).collect(),
            _ => vec![],
        }
    }

    /// Whether it keeps a state from token to token that, unlike a cache, cannot be cut back.
    pub fn is_recurrent(&self) -> bool {
        match self {
            Op::Conv { .. } | Op::DeltaRule(_) | Op::StateSpace(_) => true,
            Op::Embedding
            | Op::Hidden
            | Op::Linear { .. }
            | Op::Reshape(_)
            | Op::Slice { .. }
            | Op::Concat(..)
            | Op::Unary(..)
            | Op::Binary(..)
            | Op::RmsNorm { .. }
            | Op::LayerNorm { .. }
            | Op::Softmax(_)
            | Op::Rope(..)
            | Op::Cache { .. }
            | Op::Attention(_)
            | Op::Conv2d(_)
            | Op::Choose(_)
            | Op::Experts(_) => false,
        }
    }

    /// The parameter that the operator reads outside any bank.
    pub fn param(&self) -> Option<&Param> {
        match self {
            Op::Binary(_, _, Operand::Param(param)) | Op::Conv { taps: param, .. } => Some(param),
            _ => None,
        }
    }
}
