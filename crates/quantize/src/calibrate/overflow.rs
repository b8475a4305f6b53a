//! Finds where the float model's activations leave the range of f32.

use millstream_graph::{Graph, Model, Pass, ValueId, Weights};

use crate::{Error, FastProducts};

/// Runs the float model on `ids`, and names the first layer and position that overflow.
pub fn check_overflow(model: &Model, weights: &dyn Weights, ids: &[u32]) -> Result<(), Error> {
    let mut passes = [Pass::new(model, weights, ids)?];
    for layer in model.main.layers() {
        passes[0].advance(&layer, &FastProducts { model, weights, watch: &|_, _, _| () })?;
        check_layer(&passes, &model.main, &layer)?;
    }
    Ok(())
}

/// Refuses a layer whose `nodes` hand on a row whose squares, which a norm adds up, are beyond f32.
pub(super) fn check_layer(passes: &[Pass], graph: &Graph, nodes: &[ValueId]) -> Result<(), Error> {
    let overflows = |row: &Vec<f64>| !(row.iter().map(|x| x * x).sum::<f64>() as f32).is_finite();
    let values = passes.iter().flat_map(|pass| nodes.iter().map(|&node| pass.rows(node)));
    match values.filter_map(|rows| rows.iter().position(overflows)).min() {
        Some(position) => Err(Error::Overflow { layer: graph[nodes[0]].layer, position }),
        None => Ok(()),
    }
}
