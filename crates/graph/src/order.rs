//! Orders of a graph's nodes, all of which mean the same.

use crate::graph::{Graph, Output};
use crate::value::{Axis, ValueId};

/// When a node can run if the graph goes layer by layer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Stage {
    /// The last layer that it belongs to or depends on.
    layer: Option<usize>,
    /// Whether it runs after that layer, and not within it.
    follows: bool,
}

impl Graph {
    /// The same graph in the one order that its structure gives, without the nodes that no output needs. Subgraphs
    /// are ordered too.
    ///
    /// The order is depth first from the outputs, with operands as their operator declares them, and then layer by
    /// layer. Each layer is contiguous, unless it reads a later layer or one of its own results by way of no layer.
    pub fn canonical(&self) -> Self {
        let mut order = self.post_order();
        let stages = self.stages();
        order.sort_by_key(|id| stages[id.0]);
        let mut graph = self.reordered(&order);
        for subgraph in graph.nodes.iter_mut().filter_map(|node| node.op.subgraph_mut()) {
            *subgraph = subgraph.canonical();
        }
        graph
    }

    /// The graph of these nodes, in this order. Subgraphs stay as they are.
    ///
    /// # Panics
    /// If a node is listed twice or before one of its operands, or if an output is left out.
    pub fn reordered(&self, order: &[ValueId]) -> Self {
        let mut renumbered: Vec<Option<ValueId>> = vec![None; self.nodes.len()];
        let mut nodes = Vec::with_capacity(order.len());
        for &id in order {
            let mut node = self[id].clone();
            for operand in node.op.inputs_mut() {
                *operand = renumbered[operand.0].expect("a node follows its operands");
            }
            assert!(renumbered[id.0].replace(ValueId(nodes.len())).is_none(), "a node is listed once");
            nodes.push(node);
        }
        let renumber = |output: &Output| Output {
            name: output.name.clone(),
            value: renumbered[output.value.0].expect("every output is listed"),
        };
        Self { nodes, outputs: self.outputs.iter().map(renumber).collect() }
    }

    /// Every node but the head, in groups that can run one after another: each layer, and what lies before, between
    /// and after the layers. The groups do not depend on the order of the nodes.
    pub fn layers(&self) -> Vec<Vec<ValueId>> {
        let stages = self.stages();
        let body = (0..self.nodes.len()).map(ValueId).filter(|&id| self[id].axis != Axis::Wanted);
        let mut order = Vec::from_iter(body);
        order.sort_by_key(|id| stages[id.0]);
        order.chunk_by(|a, b| stages[a.0] == stages[b.0]).map(<[_]>::to_vec).collect()
    }

    /// No node's stage is before an operand's, so a stable sort by stage keeps an order valid.
    fn stages(&self) -> Vec<Stage> {
        let mut stages: Vec<Stage> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let ready = node.op.inputs().into_iter().map(|id| stages[id.0]).max().unwrap_or_default();
            stages.push(match node.layer {
                Some(_) => ready.max(Stage { layer: node.layer, follows: false }),
                None => Stage { follows: true, ..ready },
            });
        }
        stages
    }

    /// Keeps a stack of its own, since a path may be as long as the graph.
    fn post_order(&self) -> Vec<ValueId> {
        enum Visit {
            Enter(ValueId),
            Leave(ValueId),
        }
        let mut order = Vec::with_capacity(self.nodes.len());
        let mut entered = vec![false; self.nodes.len()];
        let mut stack = Vec::from_iter(self.outputs.iter().rev().map(|output| Visit::Enter(output.value)));
        while let Some(visit) = stack.pop() {
            match visit {
                Visit::Enter(id) if entered[id.0] => {}
                Visit::Enter(id) => {
                    entered[id.0] = true;
                    stack.push(Visit::Leave(id));
                    stack.extend(self[id].op.inputs().into_iter().rev().map(Visit::Enter));
                }
                Visit::Leave(id) => order.push(id),
            }
        }
        order
    }
}
