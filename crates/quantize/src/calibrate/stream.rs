//! Every window of a text, stopped at the same place in the model.

use borsh::{BorshDeserialize, BorshSerialize};
use millstream_graph::{Model, Pass, ValueId, Values, Weights};
use rayon::prelude::*;

use super::overflow::check_nodes;
use super::products::{FastProducts, narrow};
use super::text::Window;
use crate::Error;

/// The most windows that are worked on at once, whatever the threads, since each holds a layer's activations.
const MOST_AT_ONCE: usize = 16;

/// Some values of one window, or the gradients at them, in f32.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Held(Vec<HeldValue>);

#[derive(Clone, BorshSerialize, BorshDeserialize)]
struct HeldValue {
    id: usize,
    width: usize,
    rows: Vec<f32>,
}

impl Held {
    pub(super) fn of(values: Values) -> Self {
        let hold = |(id, rows): (ValueId, Vec<Vec<f64>>)| HeldValue {
            id: id.0,
            width: rows.first().map_or(1, Vec::len),
            rows: narrow(&rows),
        };
        Self(values.into_iter().map(hold).collect())
    }

    pub(super) fn only(id: ValueId, width: usize, rows: Vec<f32>) -> Self {
        Self(vec![HeldValue { id: id.0, width, rows }])
    }

    pub(super) fn values(&self) -> Values {
        let widen = |row: &[f32]| Vec::from_iter(row.iter().map(|&x| f64::from(x)));
        self.0
            .iter()
            .map(|value| (ValueId(value.id), value.rows.chunks(value.width).map(widen).collect()))
            .collect()
    }

    /// A value's rows, end to end; none if it is not held.
    pub(super) fn rows(&self, id: ValueId) -> &[f32] {
        self.0.iter().find(|value| value.id == id.0).map_or(&[], |value| &value.rows)
    }
}

/// What each window holds once some nodes are done.
pub(super) struct Stream<'a> {
    pub(super) model: &'a Model,
    pub(super) windows: &'a [Window<'a>],
    pub(super) done: Vec<ValueId>,
    pub(super) held: Vec<Held>,
}

/// The windows' numbers, in runs that the threads can work on at once.
pub(super) fn waves(windows: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let size = (2 * rayon::current_num_threads()).min(MOST_AT_ONCE);
    (0..windows).step_by(size).map(move |first| first..windows.min(first + size))
}

impl<'a> Stream<'a> {
    pub(super) fn start(model: &'a Model, windows: &'a [Window]) -> Self {
        Self { model, windows, done: Vec::new(), held: vec![Held::default(); windows.len()] }
    }

    pub(super) fn resume(&self, window: usize, weights: &'a dyn Weights) -> Result<Pass<'a>, Error> {
        let ids = self.windows[window].ids;
        Ok(Pass::resume(self.model, weights, ids, &self.done, self.held[window].values())?)
    }

    /// Computes some more nodes for every window.
    pub(super) fn advance(&mut self, nodes: &[ValueId], weights: &dyn Weights) -> Result<(), Error> {
        let Self { model, windows, done, held } = self;
        let products = || FastProducts { model, weights, watch: &|_, _, _| () };
        // One thread takes each of these runs, which bounds how many are under way.
        let size = windows.len().div_ceil(MOST_AT_ONCE).max(1);
        let advance = |(held, window): (&mut Held, &Window)| {
            let mut pass = Pass::resume(model, weights, window.ids, done, held.values())?;
            pass.advance(nodes, &products())?;
            check_nodes(&pass, &model.main, nodes)?;
            *held = Held::of(pass.suspend());
            Ok(())
        };
        // Errors are gathered, so that the first window's is the one reported.
        let advance_run =
            |(held, windows): (&mut [Held], &[Window])| held.iter_mut().zip(windows).try_for_each(advance);
        let outcomes: Vec<Result<(), Error>> = held
            .par_chunks_mut(size)
            .zip(windows.par_chunks(size))
            .with_max_len(1)
            .map(advance_run)
            .collect();
        done.extend(nodes);
        outcomes.into_iter().collect()
    }
}
