//! A model: its graphs, and the matrices that they share.

use std::collections::BTreeSet;
use std::ops::Index;

use crate::graph::Graph;
use crate::ops::Op;
use crate::param::{Bank, Param};
use crate::value::BankId;

/// A whole language model, or a network of separate samples, each of which then stands for a token.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The config's `model_type`.
    pub architecture: String,
    /// The most positions that the model allows; `None` if nothing limits them.
    pub max_context: Option<usize>,
    /// The `vocabulary × hidden` table that the host looks rows up in. Without tokens, only its width counts.
    pub embedding: Param,
    /// Every matrix, indexed by [`BankId`].
    pub banks: Vec<Bank>,
    /// Predicts the next token.
    pub main: Graph,
    /// Predicts the token after next, from the main graph's [`HIDDEN`](crate::HIDDEN) at `t` and the
    /// [`EMBEDDING`](crate::EMBEDDING) of token `t + 1`.
    pub draft: Option<Graph>,
}

impl Model {
    /// Tokens that the model knows.
    pub fn vocabulary(&self) -> usize {
        self.embedding.rows
    }

    /// The width of an embedding.
    pub fn hidden(&self) -> usize {
        self.embedding.cols
    }

    /// The tables besides the embedding that the host looks tokens up in, in the order of their nodes.
    pub fn lookups(&self) -> impl Iterator<Item = &Param> {
        self.main
            .nodes
            .iter()
            .filter_map(|node| if let Op::Lookup(op) = &node.op { Some(&op.table) } else { None })
    }

    /// The most positions for which no rotation takes its [long frequencies](crate::LongRope), if one has any.
    pub fn original_context(&self) -> Option<usize> {
        let long = |op: &Op| {
            if let Op::Rope(op) = op { Some(op.rope.long.as_ref()?.original_context) } else { None }
        };
        self.graphs().flat_map(|graph| &graph.nodes).filter_map(|node| long(&node.op)).min()
    }

    /// The width of what a graph gives for each token.
    pub fn outputs(&self, graph: &Graph) -> usize {
        graph[graph.result()].shape.width
    }

    /// The main graph, then the draft if there is one.
    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        std::iter::once(&self.main).chain(&self.draft)
    }

    /// The banks of the main graph in ascending order, but with the head's last.
    pub fn main_banks(&self) -> impl Iterator<Item = BankId> {
        let head = self.main.head().map(|head| head.weights);
        let banks = self.main.nodes.iter().flat_map(|node| node.op.banks());
        BTreeSet::from_iter(banks.filter(|&bank| Some(bank) != head)).into_iter().chain(head)
    }

    /// Every view that the model reads. Several may share a tensor.
    pub fn params(&self) -> impl Iterator<Item = &Param> {
        let matrices = self.banks.iter().flat_map(|bank| &bank.matrices);
        let others = self.graphs().flat_map(|graph| &graph.nodes).flat_map(|node| node.op.params());
        std::iter::once(&self.embedding).chain(matrices).chain(others)
    }
}

impl Index<BankId> for Model {
    type Output = Bank;

    fn index(&self, id: BankId) -> &Bank {
        &self.banks[id.0]
    }
}
