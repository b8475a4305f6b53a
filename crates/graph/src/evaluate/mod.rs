//! Runs a graph in f64. It is the oracle of tests, and calibration runs it with faster products.

pub(crate) mod frame;
mod products;
pub(crate) mod rows;

use millstream_io::check_cancelled;

use self::frame::Frame;
use self::products::Plain;
pub use self::products::Products;
pub use self::rows::Rows;
use self::rows::read_row;
use crate::Weights;
use crate::error::{Error, Result};
use crate::graph::{EMBEDDING, Graph, HIDDEN};
use crate::model::Model;
use crate::site::Site;
use crate::value::ValueId;

/// Everything that a model computes for a sequence.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// Row `t` sees the tokens up to `t`.
    pub main: Trace,
    /// Has one row fewer: row `t` sees the tokens up to `t + 1`, at position `t`.
    pub draft: Option<Trace>,
}

/// Everything that one graph computes. Indexing it by a [`ValueId`] gives that node's rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Each node's result. A cache's rows are the ones appended to it, and every token's logits are wanted.
    pub values: Vec<Rows>,
    /// The rows of the graph's [result](Graph::result).
    pub logits: Rows,
}

impl std::ops::Index<ValueId> for Trace {
    type Output = Rows;

    fn index(&self, id: ValueId) -> &Rows {
        &self.values[id.0]
    }
}

/// Runs the model on `ids`, from position 0 and an empty state.
pub fn evaluate(model: &Model, weights: &dyn Weights, ids: &[u32]) -> Result<Evaluation> {
    model.validate()?;
    let products = Plain { model, weights };
    let main = Pass::new(model, weights, ids)?.finish(&products)?;
    let draft = model.draft.as_ref().zip(model.main.output(HIDDEN)).map(|(graph, hidden)| {
        let next_tokens = embed(model, weights, ids.get(1..).unwrap_or_default())?;
        let hidden = main[hidden][..next_tokens.len()].to_vec();
        Pass::on(model, weights, graph, vec![(EMBEDDING, next_tokens), (HIDDEN, hidden)]).finish(&products)
    });
    Ok(Evaluation { main, draft: draft.transpose()? })
}

/// Runs the main graph on rows that take the place of embeddings, and are as wide.
pub fn evaluate_rows(model: &Model, weights: &dyn Weights, rows: Rows) -> Result<Rows> {
    model.validate()?;
    if model.lookups().next().is_some() {
        return Err(Error::Invalid { place: "main".to_owned(), rule: "a `lookup` needs tokens, not rows" });
    }
    let pass = Pass::on(model, weights, &model.main, vec![(EMBEDDING, rows)]);
    Ok(pass.finish(&Plain { model, weights })?.logits)
}

fn embed(model: &Model, weights: &dyn Weights, ids: &[u32]) -> Result<Rows> {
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

    fn on(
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

    /// Computes the next of the graph's [layers](Graph::layers), and drops the values that nothing will read again.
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

    fn compute(&mut self, id: ValueId, products: &dyn Products) -> Result<()> {
        check_cancelled()?;
        let frame = Frame {
            site: Site { banks: &self.model.banks, nodes: &self.graph.nodes, experts: None },
            weights: self.weights,
            products,
            inputs: &self.inputs,
            ids: &self.ids,
            values: &self.values,
            expert: None,
        };
        let node = &self.graph[id];
        self.values[id.0] = node.op.evaluate(frame, node.shape)?;
        self.is_computed[id.0] = true;
        Ok(())
    }
}
