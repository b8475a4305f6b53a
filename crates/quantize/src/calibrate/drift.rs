//! Fits each matrix to the quantized ones before it.
//!
//! The float model and the quantized one run side by side. Where the two have drifted apart, a matrix is moved by least
//! squares so that it gives, from its quantized inputs, what the float model has. One that adds to the residual stream also
//! makes up for that stream's drift.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{Binary, Model, Op, Operand, Param, ValueId, Weights, Zip};
use millstream_io::check_cancelled;

use super::folding::Folded;
use super::moments::Inputs;
use super::siblings::Siblings;
use super::stream::Stream;
use super::text::Window;
use crate::Error;
use crate::linalg::{Matrix, View};

/// The share of the least-squares step that is taken. The rest would fit the text's noise.
const STEP: f32 = 0.5;

/// How some siblings' weights are to move.
pub(super) enum Correction {
    /// Each row `w` gains `w × this`.
    OfInputs(Matrix),
    /// The only sibling gains this.
    OfOutputs(Matrix),
}

impl Correction {
    /// Moves these `rows` of a matrix, which lie end to end in `weights`.
    pub(super) fn apply(&self, rows: Range<usize>, weights: Vec<f32>) -> Vec<f32> {
        let cols = weights.len() / rows.len();
        let mut moved = Matrix::of_columns(weights.clone(), cols);
        match self {
            Self::OfInputs(map) => {
                moved.add_shared_product(map.view().transposed(), View::of_columns(&weights, cols))
            }
            Self::OfOutputs(change) => {
                for (weights, row) in moved.columns_mut().zip(rows) {
                    weights.iter_mut().enumerate().for_each(|(col, weight)| *weight += change[(row, col)]);
                }
            }
        }
        moved.into_elements()
    }
}

/// Folded weights as a pass reads them, with some matrices replaced by what stands for them.
struct Running<'a> {
    folded: &'a Folded<'a>,
    embedding: &'a Param,
    matrices: HashMap<&'a Param, Vec<f32>>,
}

impl Weights for Running<'_> {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<(), millstream_graph::Error> {
        match self.matrices.get(param) {
            Some(matrix) => out.copy_from_slice(&matrix[rows.start * param.cols..rows.end * param.cols]),
            None if param == self.embedding => self.folded.unfolded().read_rows(param, rows, out)?,
            None => self.folded.read_rows(param, rows, out)?,
        }
        Ok(())
    }
}

/// The text in both models.
pub(super) struct Drift<'a> {
    folded: &'a Folded<'a>,
    float: Stream<'a>,
    quantized: Stream<'a>,
}

impl<'a> Drift<'a> {
    pub(super) fn start(model: &'a Model, folded: &'a Folded, windows: &'a [Window]) -> Self {
        Self { folded, float: Stream::start(model, windows), quantized: Stream::start(model, windows) }
    }

    /// Computes some more nodes, whose `matrices` stand for these weights in the quantized model.
    pub(super) fn advance(
        &mut self,
        nodes: &[ValueId],
        matrices: HashMap<&Param, Vec<f32>>,
    ) -> Result<(), Error> {
        let (folded, embedding) = (self.folded, &self.float.model.embedding);
        // Reading them once spares each window their decoding and scaling.
        let read = |&param| Ok((param, folded.read(param)?));
        let originals = matrices.keys().map(read).collect::<Result<_, Error>>()?;
        self.float.advance(nodes, &Running { folded, embedding, matrices: originals })?;
        matrices.keys().for_each(|param| folded.release(param));
        self.quantized.advance(nodes, &Running { folded, embedding, matrices })
    }

    /// For siblings whose inputs both models hold, a row for each token. Experts and the matrices of heads get none.
    pub(super) fn correction(
        &self,
        siblings: &Siblings,
        inputs: &Inputs,
    ) -> Result<Option<Correction>, Error> {
        let model = self.float.model;
        let [param] = &model[siblings.eldest()].matrices[..] else { return Ok(None) };
        let tokens: usize = self.float.windows.iter().map(|window| window.ids.len()).sum();
        if !std::ptr::eq(siblings.graph, &model.main) || inputs.token_weights.len() != tokens {
            return Ok(None);
        }
        let residual =
            self.residual(siblings).map(|value| self.folded.read(param).map(|weights| (value, weights)));
        let residual = residual.transpose()?;
        let targets = if residual.is_some() { param.rows } else { param.cols };
        let mut products = Matrix::zeros(targets, param.cols);
        let mut token_weights = inputs.token_weights.iter();
        for (float, quantized) in self.float.held.iter().zip(&self.quantized.held) {
            check_cancelled()?;
            let drift = |value, width| {
                let differences = float.rows(value).iter().zip(quantized.rows(value)).map(|(a, b)| a - b);
                Matrix::of_columns(differences.collect(), width)
            };
            let mut missed = drift(siblings.x, param.cols);
            if let Some((value, weights)) = &residual {
                let of_inputs = std::mem::replace(&mut missed, drift(*value, param.rows));
                missed
                    .add_shared_product(View::of_columns(weights, param.cols).transposed(), of_inputs.view());
            }
            for (missed, weight) in missed.columns_mut().zip(&mut token_weights) {
                missed.iter_mut().for_each(|element| *element *= STEP * weight);
            }
            products.add_shared_product(
                missed.view(),
                View::of_columns(quantized.rows(siblings.x), param.cols).transposed(),
            );
        }
        let change = inputs.factor.regress(&products);
        let is_finite = change.elements().iter().all(|element| element.is_finite());
        let correction =
            if residual.is_some() { Correction::OfOutputs(change) } else { Correction::OfInputs(change) };
        Ok(is_finite.then_some(correction))
    }

    /// The value that a lone product is added to, after its bias if it has one, if that is at hand.
    fn residual(&self, siblings: &Siblings) -> Option<ValueId> {
        let [(mut value, _)] = siblings.products[..] else { return None };
        loop {
            let [reader] = siblings.readers(value)[..] else { return None };
            let Op::Binary(Zip { function: Binary::Add, x, y }) = &siblings.graph[reader].op else {
                return None;
            };
            let Operand::Value(y) = y else {
                value = reader;
                continue;
            };
            let other = if *x == value { *y } else { *x };
            let is_alike = siblings.graph[other].shape == siblings.graph[value].shape;
            return (is_alike && self.float.done.contains(&other)).then_some(other);
        }
    }
}
