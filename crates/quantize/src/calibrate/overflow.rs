//! Finds where the float model's activations leave the range of f32.

use std::ops::Range;

use millstream_graph::{Model, Pass, ValueId, Weights};

use crate::{Error, FastProducts};

/// Runs the float model on `ids`, and names the first layer and position that overflow.
pub fn check_overflow(model: &Model, weights: &dyn Weights, ids: &[u32]) -> Result<(), Error> {
    let mut passes = [Pass::new(model, weights, ids)?];
    let mut end = 0;
    for layer in model.main.nodes.chunk_by(|a, b| a.layer == b.layer) {
        let nodes = end..end + layer.len();
        end = nodes.end;
        passes[0].advance(end, &FastProducts { model, weights, watch: &|_, _, _| () })?;
        check_layer(&passes, layer[0].layer, nodes)?;
    }
    Ok(())
}

/// Refuses a layer whose `nodes` hand on a row whose squares, which a norm adds up, are beyond f32.
pub(super) fn check_layer(passes: &[Pass], layer: Option<usize>, nodes: Range<usize>) -> Result<(), Error> {
    let overflows = |row: &Vec<f64>| !(row.iter().map(|x| x * x).sum::<f64>() as f32).is_finite();
    let values = passes.iter().flat_map(|pass| nodes.clone().map(|node| pass.rows(ValueId(node))));
    match values.filter_map(|rows| rows.iter().position(overflows)).min() {
        Some(position) => Err(Error::Overflow { layer, position }),
        None => Ok(()),
    }
}
