//! One graph's evaluation on one sequence, which can go a few nodes at a time and be put aside in between.

use millstream_io::check_cancelled;

use super::frame::Frame;
use super::rows::read_row;
use super::{Products, Rows, Trace, Values};
use crate::Weights;
use crate::error::{Error, Result};
use crate::graph::{EMBEDDING, Graph};
use crate::model::Model;
use crate::site::Site;
use crate::value::ValueId;

pub(super) fn embed(model: &Model, weights: &dyn Weights, ids: &[u32]) -> Result<Rows> {
    if let Some(limit) = model.max_context.filter(|&limit| ids.len() > limit) {
        return Err(Error::ContextFull { tokens: ids.len(), context: limit });
    }
    let look_up = |&id: &u32| match id as usize {
        row if row < model.vocabulary() => read_row(weights, &model.embedding, row),
        _ => Err(Error::UnknownToken { id, vocabulary: model.vocabulary() }),
    };
    ids.iter().map(look_up).collect()
}

/// One graph's evaluation, node by node over all the tokens of a sequence.
pub struct Pass<'a> {
    model: &'a Model,
    weights: &'a dyn Weights,
    graph: &'a Graph,
    inputs: Vec<(&'static str, Rows)>,
    ids: Vec<u32>,
    values: Vec<Rows>,
    is_computed: Vec<bool>,
    /// How many more times each value will be read. An output is read once more than nodes read it.
    reads_left: Vec<usize>,
}

impl<'a> Pass<'a> {
    /// Has computed nothing yet of the main graph.
    pub fn new(model: &'a Model, weights: &'a dyn Weights, ids: &[u32]) -> Result<Self> {
        let inputs = vec![(EMBEDDING, embed(model, weights, ids)?)];
        Ok(Self { ids: ids.to_vec(), ..Self::on(model, weights, &model.main, inputs) })
    }

    /// Takes up a pass that had computed the nodes that are `done`, and was [suspended](Self::suspend).
    pub fn resume(
        model: &'a Model,
        weights: &'a dyn Weights,
        ids: &[u32],
        done: &[ValueId],
        values: Values,
    ) -> Result<Self> {
        let has_embedded = model.main.input(EMBEDDING).is_none_or(|input| done.contains(&input));
        let mut pass = Self::new(model, weights, if has_embedded { &[] } else { ids })?;
        pass.ids = ids.to_vec();
        for &id in done {
            pass.is_computed[id.0] = true;
            model.main[id].op.inputs().iter().for_each(|operand| pass.reads_left[operand.0] -= 1);
        }
        values.into_iter().for_each(|(id, rows)| pass.values[id.0] = rows);
        Ok(pass)
    }

    /// The values that have been computed and will still be read.
    pub fn suspend(self) -> Values {
        let values = self.values.into_iter().enumerate().map(|(index, rows)| (ValueId(index), rows));
        values.filter(|(id, _)| self.is_computed[id.0] && self.reads_left[id.0] > 0).collect()
    }

    pub(super) fn on(
        model: &'a Model,
        weights: &'a dyn Weights,
        graph: &'a Graph,
        inputs: Vec<(&'static str, Rows)>,
    ) -> Self {
        let count = graph.nodes.len();
        let mut reads_left = vec![0; count];
        let operands = graph.nodes.iter().flat_map(|node| node.op.inputs());
        operands.chain(graph.outputs.iter().map(|output| output.value)).for_each(|id| reads_left[id.0] += 1);
        let values = vec![Rows::new(); count];
        Self {
            model,
            weights,
            graph,
            inputs,
            ids: Vec::new(),
            values,
            is_computed: vec![false; count],
            reads_left,
        }
    }

    /// Computes some more nodes, such as the next of the graph's [layers](Graph::layers), and drops the values that nothing will read again.
    pub fn advance(&mut self, layer: &[ValueId], products: &dyn Products) -> Result<()> {
        for &id in layer {
            self.compute(id, products)?;
            let operands = self.graph[id].op.inputs();
            operands.iter().for_each(|operand| self.reads_left[operand.0] -= 1);
            for spent in operands.into_iter().chain([id]).filter(|id| self.reads_left[id.0] == 0) {
                self.values[spent.0] = Rows::new();
            }
        }
        Ok(())
    }

    /// Computes some more nodes, and then moves the `gradients` at them back to the values that they read.
    pub fn backward(
        mut self,
        nodes: &[ValueId],
        products: &dyn Products,
        gradients: &mut Values,
    ) -> Result<()> {
        let is_read = |id: &ValueId| nodes.iter().any(|&node| self.graph[node].op.inputs().contains(id));
        for id in Vec::from_iter(nodes.iter().copied().filter(is_read)) {
            self.compute(id, products)?;
        }
        self.frame(products).backward(nodes, gradients)
    }

    /// Computes the remaining nodes.
    pub fn finish(mut self, products: &dyn Products) -> Result<Trace> {
        for index in 0..self.graph.nodes.len() {
            if !self.is_computed[index] {
                self.compute(ValueId(index), products)?;
            }
        }
        Ok(Trace { logits: self.rows(self.graph.result()).clone(), values: self.values })
    }

    /// A value that has been computed and not dropped. Any other has no rows.
    pub fn rows(&self, id: ValueId) -> &Rows {
        &self.values[id.0]
    }

    fn frame<'b>(&'b self, products: &'b dyn Products) -> Frame<'b> {
        Frame {
            site: Site { banks: &self.model.banks, nodes: &self.graph.nodes, experts: None },
            weights: self.weights,
            products,
            inputs: &self.inputs,
            ids: &self.ids,
            values: &self.values,
            expert: None,
        }
    }

    fn compute(&mut self, id: ValueId, products: &dyn Products) -> Result<()> {
        check_cancelled()?;
        let node = &self.graph[id];
        self.values[id.0] = node.op.evaluate(self.frame(products), node.shape)?;
        self.is_computed[id.0] = true;
        Ok(())
    }
}
