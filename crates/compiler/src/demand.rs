//! What each operator of a model must compute and move, from its shapes alone. No program is consulted.

use millstream_graph::{BankId, Graph, Model, Node, Op};
use millstream_image::{Demand, HEAD_LABEL, Origin};
use millstream_isa::Format;
use millstream_quantize::Precision;

/// A demand for each run of nodes with one origin, and last for the head.
pub(crate) fn of_graph(model: &Model, graph: &Graph, precision: &Precision) -> Vec<Demand> {
    let counter = Counter { model, graph, precision };
    let mut demands: Vec<Demand> = Vec::new();
    for node in &graph.nodes {
        let origin = Origin { label: node.label.to_owned(), layer: node.layer };
        let mut demand =
            demands.pop_if(|last| last.origin == origin).unwrap_or(Demand { origin, ..Demand::default() });
        counter.add(&mut demand, node);
        demands.push(demand);
    }
    let (weights, weight_bytes) = graph.head.weights.map_or((0, 0), |bank| counter.matrix(bank));
    let token_write_bytes = 4 * model.outputs(graph) as u64;
    let origin = Origin { label: HEAD_LABEL.to_owned(), layer: None };
    demands.push(Demand { origin, flops: 2 * weights, weight_bytes, token_write_bytes, ..Demand::default() });
    demands
}

/// The number of weights in the main network's matrices, and their packed size.
pub(crate) fn weight_totals(model: &Model, precision: &Precision) -> (u64, u64) {
    let counter = Counter { model, graph: &model.main, precision };
    model.main_banks().fold((0, 0), |(weights, bytes), bank| {
        let (count, matrix) = (model[bank].matrices.len() as u64, counter.matrix(bank));
        (weights + count * matrix.0, bytes + count * matrix.1)
    })
}

struct Counter<'a> {
    model: &'a Model,
    graph: &'a Graph,
    precision: &'a Precision,
}

impl Counter<'_> {
    /// The weights and the packed bytes of one of a bank's matrices.
    fn matrix(&self, bank: BankId) -> (u64, u64) {
        let bank = &self.model[bank];
        ((bank.outputs() * bank.inputs()) as u64, self.precision.matrix_bytes(bank))
    }

    /// One position of a cache: its codes, and a scale for each head.
    fn cached_bytes(&self, cache: &Node) -> u64 {
        let code_bytes = if self.precision.cache.format() == Format::C8 { 1 } else { 2 };
        (cache.shape.heads * (cache.shape.width * code_bytes + 4)) as u64
    }

    fn add(&self, demand: &mut Demand, node: &Node) {
        let (graph, elements) = (self.graph, node.shape.elements() as u64);
        demand.weight_bytes += node.op.param().map_or(0, |param| 4 * param.elements() as u64);
        let mut recurrence = |key_width: usize, flops_per_element: u64| {
            demand.state_bytes += elements * (key_width * self.precision.state.bytes()) as u64;
            elements * key_width as u64 * flops_per_element
        };
        let flops = match &node.op {
            Op::DeltaRule(op) => recurrence(graph[op.keys].shape.width, 7),
            Op::StateSpace(op) => recurrence(graph[op.b].shape.width, 5),
            Op::Reshape(_) | Op::Slice { .. } | Op::Concat(..) => 0,
            Op::Unary(..) | Op::Binary(..) | Op::Choose(_) => elements,
            Op::RmsNorm { .. } => 3 * elements,
            Op::LayerNorm { .. } | Op::Softmax(_) => 5 * elements,
            Op::Rope(_, rope) => 6 * (node.shape.heads * rope.frequencies.len()) as u64,
            Op::Embedding | Op::Hidden => {
                demand.token_read_bytes += 4 * elements;
                0
            }
            Op::Linear { weights, .. } => {
                let (heads, (count, bytes)) = (node.shape.heads as u64, self.matrix(*weights));
                demand.weight_bytes += heads * bytes;
                2 * heads * count
            }
            Op::Conv2d(op) => {
                let (count, bytes) = self.matrix(op.weights);
                demand.weight_bytes += bytes;
                2 * node.shape.heads as u64 * count
            }
            Op::Cache { .. } => {
                demand.token_write_bytes += self.cached_bytes(node);
                0
            }
            Op::Attention(op) => {
                let values_apart =
                    if op.values == op.keys { 0 } else { self.cached_bytes(&graph[op.values]) };
                demand.position_bytes += self.cached_bytes(&graph[op.keys]) + values_apart;
                demand.position_flops +=
                    2 * (graph[op.queries].shape.elements() as u64 + elements) + 5 * node.shape.heads as u64;
                if let Op::Cache { window, .. } = graph[op.keys].op {
                    demand.window = window;
                }
                0
            }
            Op::Conv { taps, .. } => {
                demand.state_bytes += 4 * (taps.rows as u64 - 1) * elements;
                2 * taps.rows as u64 * elements
            }
            Op::Experts(op) => {
                let matrices = node.op.banks().into_iter().map(|bank| self.matrix(bank));
                let (count, bytes) =
                    matrices.fold((0, 0), |sum, matrix| (sum.0 + matrix.0, sum.1 + matrix.1));
                demand.expert_bytes += bytes;
                let chosen =
                    if let Op::Choose(choice) = &graph[op.chosen].op { choice.count as u64 } else { 0 };
                2 * chosen * (count + elements)
            }
        };
        demand.flops += flops;
    }
}
