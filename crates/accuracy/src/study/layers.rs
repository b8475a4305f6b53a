//! How far each layer's output strays when the float model takes a candidate's weights.

use std::cell::RefCell;
use std::collections::BTreeMap;

use millstream_graph::{Axis, BankId, Products, Rows, ValueId};
use serde::Serialize;

use super::unscaled::Unscaled;
use crate::candidate::each_window;
use crate::float::FloatModel;
use crate::{Corpus, Result, Window};

/// The error of what one layer hands to the next, with all that earlier layers have added.
#[derive(Clone, Debug, Serialize)]
pub(super) struct LayerError {
    pub(super) layer: usize,
    pub(super) error: f64,
}

/// Each is the root mean square, over rows, of a row's error over its length.
pub(super) struct Errors {
    pub(super) layers: Vec<LayerError>,
    /// That of each bank's products alone, on exact inputs.
    pub(super) banks: BTreeMap<BankId, f64>,
}

/// For each place, the sum of its rows' squared relative errors, and their count.
struct Squares<Place>(BTreeMap<Place, (f64, usize)>);

impl<Place: Ord> Squares<Place> {
    fn new() -> Self {
        Self(BTreeMap::new())
    }

    fn add(&mut self, place: Place, (sum, rows): (f64, usize)) {
        let total = self.0.entry(place).or_default();
        *total = (total.0 + sum, total.1 + rows);
    }

    /// Each row counts alike, or the huge activations of a few tokens would hide all the others.
    fn add_row(&mut self, place: Place, exact: &[f64], rounded: &[f64]) {
        let length: f64 = exact.iter().map(|x| x * x).sum();
        let error: f64 = exact.iter().zip(rounded).map(|(x, y)| (x - y).powi(2)).sum();
        if length > 0.0 {
            self.add(place, (error / length, 1));
        }
    }

    fn join(&mut self, other: Self) {
        other.0.into_iter().for_each(|(place, total)| self.add(place, total));
    }

    fn roots(self) -> impl Iterator<Item = (Place, f64)> {
        self.0.into_iter().map(|(place, (sum, rows))| (place, (sum / rows as f64).sqrt()))
    }
}

/// Gives the exact products, and notes how the rounded weights' would differ.
struct Shadowed<'a> {
    exact: &'a dyn Products,
    rounded: &'a dyn Products,
    squares: RefCell<Squares<BankId>>,
}

impl Products for Shadowed<'_> {
    fn project(&self, bank: BankId, matrix: usize, x: &[&[f64]]) -> Result<Rows, millstream_graph::Error> {
        let exact = self.exact.project(bank, matrix, x)?;
        for (exact, rounded) in exact.iter().zip(self.rounded.project(bank, matrix, x)?) {
            self.squares.borrow_mut().add_row(bank, exact, &rounded);
        }
        Ok(exact)
    }

    fn project_back(
        &self,
        bank: BankId,
        matrix: usize,
        x: &[&[f64]],
        gradient: &[&[f64]],
    ) -> Result<Rows, millstream_graph::Error> {
        self.exact.project_back(bank, matrix, x, gradient)
    }

    fn dots(&self, a: &[&[f64]], b: &[&[f64]]) -> Rows {
        self.exact.dots(a, b)
    }

    fn mix(&self, weights: &Rows, rows: &[&[f64]]) -> Rows {
        self.exact.mix(weights, rows)
    }
}

/// The two models must have the same nodes. Channel scales, which a `calibrated` one has, stay within a layer.
pub(super) fn measure(
    exact: FloatModel,
    rounded: FloatModel,
    calibrated: bool,
    corpus: &Corpus,
) -> Result<Errors> {
    let unscaled = Unscaled::new(exact, rounded);
    let alone = if calibrated { FloatModel { weights: &unscaled, ..rounded } } else { rounded };
    let windows = Vec::from_iter(corpus.windows());
    let (mut layers, mut banks) = (Squares::new(), Squares::new());
    let of_window = |number: usize, _| in_window(exact, rounded, alone, windows[number]);
    for (of_layers, of_banks) in each_window("Measuring each layer", windows.len(), of_window)? {
        layers.join(of_layers);
        banks.join(of_banks);
    }
    let layers = layers.roots().map(|(layer, error)| LayerError { layer, error });
    Ok(Errors { layers: layers.collect(), banks: banks.roots().collect() })
}

/// The matrices of `alone` are those of `rounded`, for exact inputs.
fn in_window(
    exact: FloatModel,
    rounded: FloatModel,
    alone: FloatModel,
    window: &Window,
) -> Result<(Squares<usize>, Squares<BankId>)> {
    let graph = &exact.model.main;
    let [exact_products, rounded_products, products_alone] =
        [exact, rounded, alone].map(FloatModel::products);
    let shadowed =
        Shadowed { exact: &exact_products, rounded: &products_alone, squares: Squares::new().into() };
    let (mut ours, mut theirs, mut layers) = (exact.pass(window)?, rounded.pass(window)?, Squares::new());
    for nodes in graph.layers() {
        ours.advance(&nodes, &shadowed)?;
        theirs.advance(&nodes, &rounded_products)?;
        let is_handed_on = |id: &&ValueId| graph[**id].axis == Axis::Tokens && !ours.rows(**id).is_empty();
        if let Some(&output) = nodes.iter().rfind(is_handed_on)
            && let Some(layer) = graph[output].layer
        {
            window
                .positions()
                .for_each(|at| layers.add_row(layer, &ours.rows(output)[at], &theirs.rows(output)[at]));
        }
    }
    Ok((layers, shadowed.squares.into_inner()))
}
