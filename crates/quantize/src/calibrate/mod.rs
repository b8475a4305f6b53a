//! Fits matrices to the inputs that some text gives them, one layer at a time.
//!
//! The inputs are the float model's. So a fit depends on no other matrix's format, and a search can mix fits freely.

mod overflow;
mod products;
mod text;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use millstream_graph::{BankId, Graph, Head, Model, Node, Op, Param, Pass, ValueId, Weights};
use millstream_io::check_cancelled;
use millstream_isa::Format;
use rayon::prelude::*;

use self::overflow::check_layer;
pub use self::overflow::check_overflow;
pub use self::products::FastProducts;
use self::products::narrow;
pub use self::text::CalibrationText;
pub(crate) use self::text::Worth;
use crate::feedback::{Batch, Feedback};
use crate::{Error, pack_rows};

/// A matrix to which the given text brings fewer distinct inputs than this, as to a rare expert, is simply rounded.
const LEAST_INPUTS: f32 = 128.0;
/// Rows that one thread fits at once: a whole number of tiles.
const BATCH_ROWS: usize = 128;

/// A bank's matrices in one format.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// The tiles of each matrix in turn.
    pub tiles: Vec<u8>,
    /// What was subtracted from every row, as a `w16` matrix of one row. Only a head without a soft cap has one.
    pub centre: Vec<u8>,
    /// The squared error at the outputs, for inputs of unit energy. Matrices that were simply rounded add none.
    pub error: f64,
    /// How many were simply rounded.
    pub rounded: usize,
}

/// Supplies fitted tiles in place of plain rounding.
pub trait Fitted {
    /// These `bytes` of the tiles of a bank's matrices.
    fn tiles(&self, bank: BankId, format: Format, bytes: Range<usize>) -> std::io::Result<Vec<u8>>;

    /// The [centre](Fit::centre) of the head.
    fn head_centre(&self) -> std::io::Result<Vec<u8>>;
}

/// A model, and text to fit it to.
pub struct Calibration<'a> {
    /// The model. Only its main graph is fitted.
    pub model: &'a Model,
    /// Its weights.
    pub weights: &'a dyn Weights,
    /// The text.
    pub text: &'a CalibrationText,
}

/// Banks that multiply the same inputs.
type Siblings = Vec<BankId>;

/// What one window gives the matrices of a layer.
struct Inputs {
    /// Rows, end to end, for each matrix of the first of some siblings.
    rows: BTreeMap<(BankId, usize), Vec<f32>>,
    tokens: usize,
    worth: Worth,
}

/// Takes each finished fit.
type Keep<'a> = dyn Fn(BankId, Format, Fit) -> Result<(), Error> + Sync + 'a;

impl Calibration<'_> {
    /// Fits each bank in its `wanted` formats, and hands each fit to `keep`.
    /// `progress` is told how many weights each layer had.
    pub fn run(
        &self,
        wanted: &(dyn Fn(BankId) -> Vec<Format> + Sync),
        keep: &Keep,
        progress: &mut dyn FnMut(u64),
    ) -> Result<(), Error> {
        let Self { model, weights, text } = *self;
        let graph = &model.main;
        let windows = text.weighed();
        let passes = windows.iter().map(|(ids, _)| Pass::new(model, weights, ids));
        let mut passes = passes.collect::<Result<Vec<_>, _>>()?;
        for layer in graph.layers() {
            let nodes = || layer.iter().map(|&id| &graph[id]);
            let mut groups = siblings(&mut nodes());
            groups.retain(|banks| banks.iter().any(|&bank| !wanted(bank).is_empty()));
            let record = |(pass, &(ids, worth)): (&mut Pass, &(&[u32], Worth))| {
                let rows = RefCell::new(BTreeMap::new());
                let watch = |bank, matrix, inputs: &mut [f32]| {
                    if groups.iter().any(|banks| banks[0] == bank) {
                        rows.borrow_mut().insert((bank, matrix), inputs.to_vec());
                    }
                };
                pass.advance(&layer, &FastProducts { model, weights, watch: &watch })?;
                Ok(Inputs { rows: rows.take(), tokens: ids.len(), worth })
            };
            let inputs: Vec<Inputs> =
                passes.par_iter_mut().zip(&windows).map(record).collect::<Result<_, Error>>()?;
            check_layer(&passes, graph, &layer)?;
            groups.par_iter().try_for_each(|banks| self.fit(banks, &inputs, wanted, keep))?;
            progress(nodes().flat_map(|node| node.op.banks()).map(|bank| model[bank].weights()).sum());
        }
        let Some(&Head { x, weights: head, .. }) = graph.head() else { return Ok(()) };
        let hidden = |(pass, &(ids, worth)): (Pass, &(&[u32], Worth))| Inputs {
            rows: BTreeMap::from([((head, 0), narrow(pass.rows(x)))]),
            tokens: ids.len(),
            worth,
        };
        self.fit(&[head], &Vec::from_iter(passes.into_iter().zip(&windows).map(hidden)), wanted, keep)?;
        progress(model[head].weights());
        Ok(())
    }

    fn fit(
        &self,
        banks: &[BankId],
        inputs: &[Inputs],
        wanted: &dyn Fn(BankId) -> Vec<Format>,
        keep: &Keep,
    ) -> Result<(), Error> {
        let mut fits: Vec<(BankId, Format, Fit)> = Vec::new();
        for &bank in banks {
            fits.extend(wanted(bank).into_iter().map(|format| (bank, format, Fit::default())));
        }
        if fits.is_empty() {
            return Ok(());
        }
        let first = &self.model[banks[0]];
        let cols = first.inputs();
        let attended = feeds_a_cache(&self.model.main, banks);
        let text_weight: f32 = inputs.iter().map(|window| window.tokens as f32 * window.worth.weight).sum();
        for matrix in 0..first.matrices.len() {
            let batches = inputs.iter().filter_map(|window| {
                Some(Batch { rows: window.rows.get(&(banks[0], matrix))?, worth: window.worth })
            });
            let batches = Vec::from_iter(batches);
            let distinct =
                Batch::total(&batches, cols, |worth| if worth.is_given { worth.novelty } else { 0.0 });
            // Trellis codes take their columns in an order of their own.
            let mut feedbacks = [None, None];
            for (_, format, _) in fits.iter().filter(|_| distinct >= LEAST_INPUTS) {
                let feedback = &mut feedbacks[usize::from(format.is_trellis())];
                if feedback.is_none() {
                    *feedback = Feedback::learn(&batches, cols, attended, *format)?;
                }
            }
            let share_of_text = f64::from(Batch::total(&batches, cols, |worth| worth.weight) / text_weight);
            // The head has no siblings, so one centre serves them all.
            let centre = self.centre(banks[0], feedbacks.iter().any(Option::is_some))?;
            for (bank, format, fit) in &mut fits {
                let param = &self.model[*bank].matrices[matrix];
                let feedback = &feedbacks[usize::from(format.is_trellis())];
                for (tiles, error) in self.pack(param, *format, &centre, feedback.as_ref())? {
                    fit.tiles.extend(tiles);
                    fit.error += error * share_of_text;
                }
                fit.rounded += usize::from(feedback.is_none());
                if !centre.is_empty() {
                    fit.centre = pack_rows(Format::W16, &centre, cols);
                }
            }
        }
        fits.into_iter().try_for_each(|(bank, format, fit)| keep(bank, format, fit))
    }

    /// The tiles and the error of each batch of a matrix's rows.
    fn pack(
        &self,
        param: &Param,
        format: Format,
        centre: &[f32],
        feedback: Option<&Feedback>,
    ) -> Result<Vec<(Vec<u8>, f64)>, Error> {
        let pack = |rows| {
            let mut weights = self.read(param, rows)?;
            for row in weights.chunks_mut(param.cols) {
                row.iter_mut().zip(centre).for_each(|(weight, centre)| *weight -= centre);
            }
            Ok(match feedback {
                Some(feedback) if format.has_group_scales() => feedback.pack(format, &weights),
                _ => (pack_rows(format, &weights, param.cols), 0.0),
            })
        };
        row_batches(param).into_par_iter().map(pack).collect()
    }

    fn read(&self, param: &Param, rows: Range<usize>) -> Result<Vec<f32>, Error> {
        check_cancelled()?;
        let mut weights = vec![0.0; rows.len() * param.cols];
        self.weights.read_rows(param, rows, &mut weights)?;
        Ok(weights)
    }

    /// What to subtract from each row; empty for nothing. The head's rows have much in common, which the device
    /// multiplies once and nearly exactly. A head that is not `fitted` keeps the very bits of plain rounding.
    fn centre(&self, bank: BankId, fitted: bool) -> Result<Vec<f32>, Error> {
        if self.model.main.head().is_none_or(|head| head.weights != bank || head.soft_cap.is_some()) {
            return Ok(Vec::new());
        }
        let param = &self.model[bank].matrices[0];
        let mut sums = vec![0.0; param.cols];
        for rows in row_batches(param).into_iter().filter(|_| fitted) {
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
    let caches = graph.nodes.iter().filter(|node| matches!(node.op, Op::Cache(_)));
    let mut sources: Vec<ValueId> = caches.flat_map(|node| node.op.inputs()).collect();
    while let Some(source) = sources.pop() {
        match &graph[source].op {
            Op::Linear(linear) if banks.contains(&linear.weights) => return true,
            Op::Linear(_) => {}
            op => sources.extend(op.inputs()),
        }
    }
    false
}

/// The groups among some nodes of one graph, and within their experts.
fn siblings(nodes: &mut dyn Iterator<Item = &Node>) -> Vec<Siblings> {
    let mut by_input = BTreeMap::<_, Siblings>::new();
    let mut within_experts = Vec::new();
    for node in nodes {
        if let Op::Linear(linear) = &node.op {
            by_input.entry(linear.x).or_default().push(linear.weights);
        } else if let Op::Experts(op) = &node.op {
            within_experts.extend(siblings(&mut op.expert.nodes.iter()));
        }
    }
    by_input.into_values().chain(within_experts).collect()
}
