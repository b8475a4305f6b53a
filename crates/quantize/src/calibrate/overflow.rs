//! Finds where the float model's activations leave the range of f32.

use millstream_graph::{Graph, Model, Pass, ValueId, Weights};

use crate::{Error, FastProducts};

/// Runs the float model on `ids`, and names the first layer and position that overflow.
pub fn check_overflow(model: &Model, weights: &dyn Weights, ids: &[u32]) -> Result<(), Error> {
    let mut pass = Pass::new(model, weights, ids)?;
    for layer in model.main.layers() {
        pass.advance(&layer, &FastProducts { model, weights, watch: &|_, _, _| () })?;
        check_nodes(&pass, &model.main, &layer)?;
    }
    Ok(())
}

/// Refuses `nodes` that hand on a row whose squares, which a norm adds up, are beyond f32.
pub(super) fn check_nodes(pass: &Pass, graph: &Graph, nodes: &[ValueId]) -> Result<(), Error> {
    let overflows = |row: &Vec<f64>| !(row.iter().map(|x| x * x).sum::<f64>() as f32).is_finite();
    let first = |&node: &ValueId| Some((pass.rows(node).iter().position(overflows)?, graph[node].layer));
    match nodes.iter().filter_map(first).min() {
        Some((position, layer)) => Err(Error::Overflow { layer, position }),
        None => Ok(()),
    }
}
