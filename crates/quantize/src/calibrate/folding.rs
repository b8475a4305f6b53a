//! Channel scales, folded into the weights so that the model computes what it did.
//!
//! A group's weights share one step. Scaling a column up, and its input down, gives it a finer step at the others' expense.
//! The input is scaled in the gain of the norm that it comes from, or in the rows of the matrix that it is a multiple of.

use std::collections::HashMap;
use std::ops::Range;

use millstream_graph::{BankId, Binary, Model, Op, Operand, Param, ValueId, Weights, Zip};

use super::curvature::Curvature;
use super::rows::{batches, is_exact_in_any, mean_row, read_rows};
use super::siblings::Siblings;
use crate::Error;
use crate::factor::{Factor, median};

/// A column's scale is what its error costs to the first of these powers, over its weights' variance to the second.
const EXPONENTS: (f32, f32) = (0.15, 0.35);
/// No scale is further from the median, since activations share a step too.
const WIDEST_SCALE: f32 = 2.5;

/// For one matrix of some banks, each with what its rows cost. Weights that some narrow format holds exactly stay as they are.
pub(super) fn channel_scales(
    model: &Model,
    weights: &dyn Weights,
    banks: &[(BankId, &[f32])],
    matrix: usize,
    inputs: &Factor,
) -> Result<Vec<f32>, Error> {
    let mut variances = vec![0.0f32; inputs.order.len()];
    for &(bank, row_costs) in banks {
        let param = &model[bank].matrices[matrix];
        if is_exact_in_any(weights, param)? {
            return Ok(vec![1.0; param.cols]);
        }
        let centre = if is_centred(model, bank) { mean_row(weights, param)? } else { vec![0.0; param.cols] };
        for rows in batches(0..param.rows) {
            for (row, cost) in
                read_rows(weights, param, rows.clone())?.chunks(param.cols).zip(&row_costs[rows])
            {
                for ((sum, weight), centre) in variances.iter_mut().zip(row).zip(&centre) {
                    *sum += cost * (weight - centre).powi(2);
                }
            }
        }
    }
    let scale = |(place, variance): (usize, f32)| {
        inputs.importance[place].powf(EXPONENTS.0) / variance.powf(EXPONENTS.1)
    };
    let scales = Vec::from_iter(inputs.places().into_iter().zip(variances).map(scale));
    let typical = median(scales.iter().copied());
    let bounded =
        |scale: f32| if scale.is_normal() { scale.clamp(WIDEST_SCALE.recip(), WIDEST_SCALE) } else { 1.0 };
    Ok(scales.iter().map(|scale| bounded(scale / typical)).collect())
}

/// Whether a bank's mean row is taken out of it. A head's rows have much in common, which the device multiplies once.
pub(super) fn is_centred(model: &Model, bank: BankId) -> bool {
    model.main.head().is_some_and(|head| head.weights == bank && head.soft_cap.is_none())
}

/// Where some inputs can be scaled.
enum Source<'a> {
    Gain(&'a Param),
    Rows(BankId),
}

/// How often a model reads each view, but for the embedding, which a head may share.
struct Uses<'a> {
    model: &'a Model,
    of_params: HashMap<&'a Param, usize>,
}

impl<'a> Uses<'a> {
    fn new(model: &'a Model) -> Self {
        let mut of_params = HashMap::new();
        for node in model.graphs().flat_map(|graph| &graph.nodes) {
            let matrices = node.op.banks().into_iter().flat_map(|bank| &model[bank].matrices);
            matrices.chain(node.op.params()).for_each(|param| *of_params.entry(param).or_default() += 1);
        }
        Self { model, of_params }
    }

    fn is_read_once(&self, bank: BankId) -> bool {
        self.model[bank].matrices.iter().all(|matrix| self.of_params[matrix] == 1)
    }

    /// `None` if anything but these siblings would see the change.
    fn source(&self, siblings: &Siblings<'a>) -> Option<Source<'a>> {
        let graph = siblings.graph;
        let is_shown =
            |value| self.model.draft.is_some() && graph.outputs.iter().any(|output| output.value == value);
        let has_readers =
            |value: ValueId, count: usize| siblings.readers(value).len() == count && !is_shown(value);
        let is_private = has_readers(siblings.x, siblings.products.len())
            && siblings.banks().all(|bank| self.is_read_once(bank))
            && graph[siblings.x].shape.heads == 1;
        let Op::Binary(Zip { function: Binary::Mul, x, y }) = &graph[siblings.x].op else { return None };
        let rows_of = |value: ValueId| match &graph[value].op {
            Op::Linear(linear) if has_readers(value, 1) && graph[value].shape == graph[siblings.x].shape => {
                self.is_read_once(linear.weights).then_some(Source::Rows(linear.weights))
            }
            _ => None,
        };
        let has_one_matrix = self.model[siblings.eldest()].matrices.len() == 1;
        match y {
            _ if !is_private => None,
            Operand::Param(gain) => {
                (gain.rows == 1 && has_one_matrix && self.of_params[gain] == 1).then_some(Source::Gain(gain))
            }
            Operand::Value(y) if y != x => rows_of(*y).or_else(|| rows_of(*x)),
            Operand::Value(_) | Operand::Scalar(_) => None,
        }
    }
}

/// What a view's rows and columns are multiplied by.
#[derive(Default)]
pub(super) struct Scaling {
    rows: Option<Vec<f32>>,
    cols: Option<Vec<f32>>,
}

impl Scaling {
    pub(super) fn row(&self, row: usize) -> f32 {
        self.rows.as_ref().map_or(1.0, |rows| rows[row])
    }

    pub(super) fn col(&self, col: usize) -> f32 {
        self.cols.as_ref().map_or(1.0, |cols| cols[col])
    }
}

/// A model's weights with channel scales folded in.
pub(super) struct Folded<'a> {
    weights: &'a dyn Weights,
    scalings: HashMap<Param, Scaling>,
    none: Scaling,
}

impl<'a> Folded<'a> {
    /// With no scales for matrices other than those of `all` these siblings.
    pub(super) fn new(
        model: &Model,
        weights: &'a dyn Weights,
        all: &[Siblings],
        curvature: Curvature,
    ) -> Result<Self, Error> {
        let (uses, mut scalings) = (Uses::new(model), HashMap::<Param, Scaling>::new());
        for (siblings, source) in all.iter().filter_map(|siblings| Some((siblings, uses.source(siblings)?))) {
            for (matrix, scales) in curvature.scales(siblings)?.into_iter().enumerate() {
                let Some(scales) = scales else { continue };
                let inverses = Some(scales.iter().map(|scale| scale.recip()).collect());
                match source {
                    Source::Gain(gain) => scalings.entry(gain.clone()).or_default().cols = inverses,
                    Source::Rows(bank) => {
                        scalings.entry(model[bank].matrices[matrix].clone()).or_default().rows = inverses;
                    }
                }
                for bank in siblings.banks() {
                    scalings.entry(model[bank].matrices[matrix].clone()).or_default().cols =
                        Some(scales.clone());
                }
            }
        }
        Ok(Self { weights, scalings, none: Scaling::default() })
    }

    pub(super) fn scaling(&self, param: &Param) -> &Scaling {
        self.scalings.get(param).unwrap_or(&self.none)
    }

    /// The checkpoint's own.
    pub(super) fn unfolded(&self) -> &'a dyn Weights {
        self.weights
    }
}

/// A head that is tied to the embedding is the same view, and is read as the head. So embeddings come from the
/// [checkpoint's own](Folded::unfolded) weights.
impl Weights for Folded<'_> {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> Result<(), millstream_graph::Error> {
        self.weights.read_rows(param, rows.clone(), out)?;
        let Some(scaling) = self.scalings.get(param) else { return Ok(()) };
        for (row, elements) in rows.zip(out.chunks_mut(param.cols)) {
            let of_row = scaling.row(row);
            elements.iter_mut().enumerate().for_each(|(col, element)| *element *= of_row * scaling.col(col));
        }
        Ok(())
    }

    fn release(&self, param: &Param) {
        self.weights.release(param);
    }
}
