//! The architecture-neutral graph: what a network computes, with no weights in it.

use std::borrow::Cow;

use crate::ops::{Head, Op};
use crate::value::{Axis, Shape, ValueId};

/// The input that is each token's embedding row, as stored.
pub const EMBEDDING: &str = "embedding";
/// The state after the final norm: an output of the main graph, and an input of the draft.
pub const HIDDEN: &str = "hidden";
/// The output of a language model, which is an [`Op::Head`].
pub const LOGITS: &str = "logits";
/// The flat output of a network that is no language model.
pub const OUTPUT: &str = "output";
/// The input of an expert.
pub const EXPERT_INPUT: &str = "x";
/// The output of an expert.
pub const EXPERT_OUTPUT: &str = "y";

/// Operators, from named inputs to named outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    /// Each node follows its operands. Beyond that, their order means nothing.
    pub nodes: Vec<Node>,
    /// The values that the graph gives. Its inputs are the [`Op::Input`] nodes.
    pub outputs: Vec<Output>,
}

/// A value that a graph gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// Such as [`LOGITS`].
    pub name: String,
    /// The node that computes it.
    pub value: ValueId,
}

/// One operator and its result.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// What its result has a row for.
    pub axis: Axis,
    /// The shape of each row.
    pub shape: Shape,
    /// The layer that it belongs to, from 0.
    pub layer: Option<usize>,
    /// The name that profiles group it under, such as `attention.qkv` or `mlp.down`.
    pub label: Cow<'static, str>,
}

impl Graph {
    /// The node that is the input of this name, if the graph has it.
    pub fn input(&self, name: &str) -> Option<ValueId> {
        let is_named = |node: &Node| matches!(&node.op, Op::Input(input) if input.name == name);
        self.nodes.iter().position(is_named).map(ValueId)
    }

    /// The output of this name.
    pub fn output(&self, name: &str) -> Option<ValueId> {
        self.outputs.iter().find(|output| output.name == name).map(|output| output.value)
    }

    /// The operator that gives the logits. Only a language model has one.
    pub fn head(&self) -> Option<&Head> {
        match &self[self.output(LOGITS)?].op {
            Op::Head(head) => Some(head),
            _ => None,
        }
    }

    /// The principal output: [`LOGITS`], [`OUTPUT`] or [`EXPERT_OUTPUT`].
    ///
    /// # Panics
    /// If it has none, which [`Model::validate`](crate::Model::validate) refuses.
    pub fn result(&self) -> ValueId {
        let found = [LOGITS, OUTPUT, EXPERT_OUTPUT].into_iter().find_map(|name| self.output(name));
        found.expect("a valid graph has a result")
    }
}

impl std::ops::Index<ValueId> for Graph {
    type Output = Node;

    fn index(&self, id: ValueId) -> &Node {
        &self.nodes[id.0]
    }
}
