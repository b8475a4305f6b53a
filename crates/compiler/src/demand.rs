//! What each operator of a model must compute and move at some precision, from its shapes alone. No program is consulted.

use millstream_graph::{BankId, Graph, Model, Node, Shape};
use millstream_image::{Demand, Origin};
use millstream_quantize::Precision;

/// A demand for each run of nodes with one origin.
pub(crate) fn of_graph(model: &Model, graph: &Graph, precision: &Precision) -> Vec<Demand> {
    let counter = Counter { model, graph, precision };
    let mut demands: Vec<Demand> = Vec::new();
    for node in &graph.nodes {
        let origin = Origin { label: node.label.to_string(), layer: node.layer };
        let mut demand =
            demands.pop_if(|last| last.origin == origin).unwrap_or(Demand { origin, ..Demand::default() });
        counter.add(&mut demand, node);
        demands.push(demand);
    }
    // In canonical order, the result is the last node.
    demands.last_mut().into_iter().for_each(|last| last.token_write_bytes += 4 * model.outputs(graph) as u64);
    demands
}

/// The number of weights in the main network's matrices, and their packed size.
pub(crate) fn weight_totals(model: &Model, precision: &Precision) -> (u64, u64) {
    model.main_banks().map(|bank| &model[bank]).fold((0, 0), |(weights, bytes), bank| {
        (weights + bank.weights(), bytes + bank.matrices.len() as u64 * precision.matrix_bytes(bank))
    })
}

struct Counter<'a> {
    model: &'a Model,
    graph: &'a Graph,
    precision: &'a Precision,
}

impl Counter<'_> {
    /// One position of a cache: its codes, and a scale for each head.
    fn cached_bytes(&self, shape: Shape) -> u64 {
        let code_bytes = (shape.width * self.precision.cache.format().code_bits()).div_ceil(8);
        (shape.heads * (code_bytes + 4)) as u64
    }

    /// Passes of the multipliers for one product with one of a bank's matrices.
    fn multiplier_passes(&self, bank: BankId) -> u64 {
        let bank = &self.model[bank];
        let bands = self.precision.bands(bank).into_iter();
        bands.map(|(rows, format)| (rows.len() * bank.inputs()) as u64 * format.multiplier_passes()).sum()
    }

    fn add(&self, demand: &mut Demand, node: &Node) {
        let own = node.demand(self.model, self.graph);
        demand.flops += own.flops;
        demand.position_flops += own.position_flops;
        demand.position_passes +=
            own.position_multiplications * self.precision.cache.format().multiplier_passes();
        demand.position_bytes += own.caches_read.iter().map(|&shape| self.cached_bytes(shape)).sum::<u64>();
        demand.window = own.window.or(demand.window);
        demand.token_read_bytes += 4 * own.input_elements;
        demand.token_write_bytes += own.cache_written.map_or(0, |shape| self.cached_bytes(shape));
        demand.state_bytes +=
            own.state_elements * self.precision.state.bytes() as u64 + 4 * own.conv_state_elements;
        demand.weight_bytes += 4 * own.param_elements;
        demand.expert_bytes += 4 * own.expert_param_elements;
        for used in &own.matrices {
            let bytes = self.precision.matrix_bytes(&self.model[used.bank]);
            match own.chosen_experts {
                Some(_) => demand.expert_bytes += bytes,
                None => demand.weight_bytes += used.read * bytes,
            }
            demand.passes += used.products * self.multiplier_passes(used.bank);
        }
    }
}
