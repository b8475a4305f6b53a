//! Runs a graph in f64, forwards and for gradients. It is the oracle of tests, and calibration runs it with faster products.

pub(crate) mod frame;
mod pass;
mod products;
pub(crate) mod rows;

pub use self::pass::Pass;
use self::pass::embed;
pub use self::products::{PlainProducts, Products};
pub use self::rows::{Rows, Values};
use crate::Weights;
use crate::error::{Error, Result};
use crate::graph::{EMBEDDING, HIDDEN};
use crate::model::Model;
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
    let products = PlainProducts { model, weights };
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
    Ok(pass.finish(&PlainProducts { model, weights })?.logits)
}
