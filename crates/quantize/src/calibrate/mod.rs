//! Fits matrices to the inputs that some text gives them, one layer at a time.
//!
//! The inputs are the float model's. So a fit depends on no other matrix's format, and a search can mix fits freely.

mod products;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use millstream_graph::{BankId, Error, Graph, Model, Node, Op, Param, Pass, ValueId, Weights};
use millstream_isa::Format;
use rayon::prelude::*;

pub use self::products::FastProducts;
use self::products::narrow;
use crate::feedback::Feedback;
use crate::pack_rows;

/// A matrix that meets fewer inputs than this, as a rare expert does, is simply rounded.
const LEAST_INPUTS: usize = 128;
/// Rows that one thread fits at once: a whole number of tiles.
const BATCH_ROWS: usize = 128;

/// A bank's matrices in one format.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// The tiles of each matrix in turn.
    pub tiles: Vec<u8>,
    /// The squared error at the outputs, for inputs of unit energy. Matrices that were simply rounded add none.
    pub error: f64,
    /// How many were simply rounded.
    pub rounded: usize,
}

/// Supplies fitted tiles in place of plain rounding.
pub trait Fitted {
    /// The tiles of a bank's matrices, if it has been fitted in this format.
    fn tiles(&self, bank: BankId, format: Format) -> std::io::Result<Option<Vec<u8>>>;
}

/// A model, and text to fit it to.
pub struct Calibration<'a> {
    /// The model. Only its main graph is fitted.
    pub model: &'a Model,
    /// Its weights.
    pub weights: &'a dyn Weights,
    /// Sequences of tokens, each run from an empty state.
    pub windows: &'a [Vec<u32>],
}

/// Banks that multiply the same inputs.
type Siblings = Vec<BankId>;
/// One window's rows, end to end, for each matrix of the first of some siblings.
type Inputs = BTreeMap<(BankId, usize), Vec<f32>>;

impl Calibration<'_> {
    /// Fits each bank in its `wanted` formats, and hands each fit to `keep`.
    /// `progress` is told how many weights each layer had.
    pub fn run<E: From<Error> + Send>(
        &self,
        wanted: &(dyn Fn(BankId) -> Vec<Format> + Sync),
        keep: &(dyn Fn(BankId, Format, Fit) -> Result<(), E> + Sync),
        progress: &mut dyn FnMut(u64),
    ) -> Result<(), E> {
        let (model, weights, graph) = (self.model, self.weights, &self.model.main);
        let passes = self.windows.iter().map(|ids| Pass::new(model, weights, ids));
        let (mut passes, mut end) = (passes.collect::<Result<Vec<_>, _>>()?, 0);
        let fit_all = |groups: &[Siblings], inputs: &[Inputs]| {
            groups.par_iter().try_for_each(|banks| self.fit(banks, inputs, wanted, keep))
        };
        for layer in graph.nodes.chunk_by(|a, b| a.layer == b.layer) {
            end += layer.len();
            let mut groups = siblings(layer);
            groups.retain(|banks| banks.iter().any(|&bank| !wanted(bank).is_empty()));
            let record = |pass: &mut Pass| {
                let inputs = RefCell::new(Inputs::new());
                let watch = |bank, matrix, rows: &mut [f32]| {
                    if groups.iter().any(|banks| banks[0] == bank) {
                        inputs.borrow_mut().insert((bank, matrix), rows.to_vec());
                    }
                };
                pass.advance(end, &FastProducts { model, weights, watch: &watch }).map(|()| inputs.take())
            };
            fit_all(&groups, &passes.par_iter_mut().map(record).collect::<Result<Vec<_>, _>>()?)?;
            progress(layer.iter().flat_map(|node| node.op.banks()).map(|bank| model[bank].weights()).sum());
        }
        let Some(head) = graph.head.weights else { return Ok(()) };
        let hidden = |pass: Pass| Inputs::from([((head, 0), narrow(pass.rows(graph.head.input)))]);
        fit_all(&[vec![head]], &passes.into_iter().map(hidden).collect::<Vec<_>>())?;
        progress(model[head].weights());
        Ok(())
    }

    fn fit<E: From<Error>>(
        &self,
        banks: &Siblings,
        inputs: &[Inputs],
        wanted: &dyn Fn(BankId) -> Vec<Format>,
        keep: &dyn Fn(BankId, Format, Fit) -> Result<(), E>,
    ) -> Result<(), E> {
        let (first, cols) = (&self.model[banks[0]], self.model[banks[0]].inputs());
        let mut fits: Vec<(BankId, Format, Fit)> = Vec::new();
        for &bank in banks {
            fits.extend(wanted(bank).into_iter().map(|format| (bank, format, Fit::default())));
        }
        if fits.is_empty() {
            return Ok(());
        }
        // The head has no siblings, so one centre serves them all.
        let (attended, centre) = (feeds_a_cache(&self.model.main, banks), self.centre(banks[0])?);
        for matrix in 0..first.matrices.len() {
            let batches: Vec<&[f32]> = inputs
                .iter()
                .filter_map(|inputs| inputs.get(&(banks[0], matrix)))
                .map(Vec::as_slice)
                .collect();
            let count = batches.iter().map(|batch| batch.len() / cols).sum::<usize>();
            let feedback =
                (count >= LEAST_INPUTS).then(|| Feedback::learn(&batches, cols, attended)).flatten();
            for (bank, format, fit) in &mut fits {
                let (param, format) = (&self.model[*bank].matrices[matrix], *format);
                let pack = |rows| {
                    let mut weights = self.read(param, rows)?;
                    for row in weights.chunks_mut(cols) {
                        row.iter_mut().zip(&centre).for_each(|(weight, centre)| *weight -= centre);
                    }
                    Ok(match &feedback {
                        Some(feedback) if format.has_group_scales() => feedback.pack(format, &weights),
                        _ => (pack_rows(format, &weights, cols), 0.0),
                    })
                };
                let parts: Result<Vec<_>, Error> = row_batches(param).into_par_iter().map(pack).collect();
                for (tiles, error) in parts? {
                    fit.tiles.extend(tiles);
                    fit.error += error * count as f64 / self.tokens() as f64;
                }
                fit.rounded += usize::from(feedback.is_none());
            }
        }
        fits.into_iter().try_for_each(|(bank, format, fit)| keep(bank, format, fit))
    }

    fn tokens(&self) -> usize {
        self.windows.iter().map(Vec::len).sum()
    }

    fn read(&self, param: &Param, rows: Range<usize>) -> Result<Vec<f32>, Error> {
        let mut weights = vec![0.0; rows.len() * param.cols];
        self.weights.read_rows(param, rows, &mut weights).map(|()| weights)
    }

    /// What to subtract from each row; empty for nothing. The head's rows have much in common, which adds the same
    /// to every logit and so changes no probability, unless a soft cap follows.
    fn centre(&self, bank: BankId) -> Result<Vec<f32>, Error> {
        let (head, param) = (&self.model.main.head, &self.model[bank].matrices[0]);
        if Some(bank) != head.weights || head.soft_cap.is_some() {
            return Ok(Vec::new());
        }
        let mut sums = vec![0.0; param.cols];
        for rows in row_batches(param) {
            for row in self.read(param, rows)?.chunks(param.cols) {
                sums.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += f64::from(weight));
            }
        }
        Ok(sums.iter().map(|sum| (sum / param.rows as f64) as f32).collect())
    }
}

fn row_batches(param: &Param) -> Vec<Range<usize>> {
    (0..param.rows).step_by(BATCH_ROWS).map(|first| first..param.rows.min(first + BATCH_ROWS)).collect()
}

/// Whether one of the banks is the last product on the way to some keys or values.
fn feeds_a_cache(graph: &Graph, banks: &[BankId]) -> bool {
    let caches = graph.nodes.iter().filter(|node| matches!(node.op, Op::Cache { .. }));
    let mut sources: Vec<ValueId> = caches.flat_map(|node| node.op.inputs()).collect();
    while let Some(source) = sources.pop() {
        match &graph[source].op {
            Op::Linear { weights, .. } if banks.contains(weights) => return true,
            Op::Linear { .. } => {}
            op => sources.extend(op.inputs()),
        }
    }
    false
}

fn siblings(nodes: &[Node]) -> Vec<Siblings> {
    let (mut by_input, mut experts) = (BTreeMap::<_, Siblings>::new(), Vec::new());
    for node in nodes {
        if let Op::Linear { x, weights } = &node.op {
            by_input.entry(*x).or_default().push(*weights);
        } else if let Op::Experts(op) = &node.op {
            experts.extend([op.gate.into_iter().chain([op.up]).collect(), vec![op.down]]);
        }
    }
    by_input.into_values().chain(experts).collect()
}
