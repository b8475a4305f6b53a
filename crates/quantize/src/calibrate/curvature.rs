//! Learns how the model's KL curves with each matrix: one pass forwards over the text, and one backwards.
//!
//! Only one layer's activations and moments are in memory. What enters each layer waits in the cache for the way back.

use std::cell::RefCell;
use std::collections::BTreeMap;

use millstream_graph::{BankId, Model, Products, Rows, ValueId, Weights};
use millstream_io::Progress;
use rayon::prelude::*;

use super::folder::Folder;
use super::folding::channel_scales;
use super::head::probe;
use super::moments::{InputMoments, Inputs, OutputMoments, Outputs, energies};
use super::products::{FastProducts, narrow};
use super::siblings::{Siblings, stages};
use super::stream::{Held, Stream, waves};
use super::text::Window;
use crate::Error;
use crate::linalg::{Matrix, View};

/// The stage that the way back has reached, and the gradients at what enters it. Stage 0 has none.
const GRADIENTS: &str = "gradients";
/// A stage takes about so many times as long backwards, with its moments, as forwards.
const BACKWARD_STEPS: u64 = 4;

/// What has been learnt, in the cache.
#[derive(Clone, Copy)]
pub(super) struct Curvature<'a>(pub(super) &'a Folder);

impl Curvature<'_> {
    /// `None` for a matrix that is simply rounded.
    pub(super) fn inputs(self, siblings: &Siblings, matrix: usize) -> Result<Option<Inputs>, Error> {
        self.0.get(format_args!("{}.{matrix}.inputs", siblings.eldest().0))
    }

    pub(super) fn outputs(self, bank: BankId, matrix: usize) -> Result<Outputs, Error> {
        self.0.get(format_args!("{}.{matrix}.outputs", bank.0))
    }

    /// For each matrix of some siblings, what each column is best multiplied by; `None` for one that is simply rounded.
    pub(super) fn scales(self, siblings: &Siblings) -> Result<Vec<Option<Vec<f32>>>, Error> {
        self.0.get(format_args!("{}.scales", siblings.eldest().0))
    }

    /// Makes the next [`Learner`] start from nothing.
    pub(super) fn forget(self) {
        self.0.discard(GRADIENTS);
    }
}

pub(super) struct Learner<'a> {
    pub(super) model: &'a Model,
    pub(super) weights: &'a dyn Weights,
    pub(super) windows: &'a [Window<'a>],
    pub(super) folder: &'a Folder,
}

/// For each bank and matrix, the inputs and the gradients at the outputs that one window gave it, end to end.
type Seen = BTreeMap<(BankId, usize), (Vec<f32>, Vec<f32>)>;

/// Multiplies, and keeps what meets each matrix on the way back.
struct Recorder<'a> {
    products: FastProducts<'a>,
    seen: RefCell<Seen>,
}

impl Products for Recorder<'_> {
    fn project(&self, bank: BankId, matrix: usize, x: &[&[f64]]) -> Result<Rows, millstream_graph::Error> {
        self.products.project(bank, matrix, x)
    }

    fn project_back(
        &self,
        bank: BankId,
        matrix: usize,
        x: &[&[f64]],
        gradient: &[&[f64]],
    ) -> Result<Rows, millstream_graph::Error> {
        self.seen.borrow_mut().insert((bank, matrix), (narrow(x), narrow(gradient)));
        self.products.project_back(bank, matrix, x, gradient)
    }

    fn dots(&self, a: &[&[f64]], b: &[&[f64]]) -> Rows {
        self.products.dots(a, b)
    }

    fn mix(&self, weights: &Rows, rows: &[&[f64]]) -> Rows {
        self.products.mix(weights, rows)
    }
}

/// The moments so far of one matrix of each of some siblings.
struct Sums<'a> {
    siblings: &'a Siblings<'a>,
    matrix: usize,
    inputs: InputMoments,
    outputs: Vec<OutputMoments>,
}

impl<'a> Sums<'a> {
    fn new(model: &Model, siblings: &'a Siblings, matrix: usize) -> Self {
        let outputs = siblings.banks().map(|bank| OutputMoments::new(model[bank].outputs())).collect();
        Self { siblings, matrix, inputs: InputMoments::new(model[siblings.eldest()].inputs()), outputs }
    }

    fn add(&mut self, model: &Model, seen: &Seen, window: &Window) {
        let of_bank = |(bank, moments)| {
            let (inputs, gradients) = seen.get(&(bank, self.matrix))?;
            Some((moments, inputs, gradients, energies(gradients, model[bank].outputs())))
        };
        let banks: Vec<(&mut OutputMoments, _, _, _)> =
            self.siblings.banks().zip(&mut self.outputs).filter_map(of_bank).collect();
        let Some((_, inputs, _, first)) = banks.first() else { return };
        let in_all = |token: usize| banks.iter().map(|(.., energies)| energies[token]).sum();
        let loudness = self.inputs.add(inputs, &Vec::from_iter((0..first.len()).map(in_all)), window.worth);
        for (moments, _, gradients, energies) in banks {
            moments.add(gradients, &energies, &loudness);
        }
    }
}

impl Learner<'_> {
    /// Goes on from wherever an earlier run stopped.
    pub(super) fn run(&self) -> Result<(), Error> {
        let stages = stages(&self.model.main);
        let start = || (stages.len(), vec![Held::default(); self.windows.len()]);
        let (reached, mut gradients): (usize, Vec<Held>) = self.folder.find(GRADIENTS).unwrap_or_else(start);
        if reached == 0 {
            return Ok(());
        }
        let mut progress = Progress::new("Calibrating", (1 + BACKWARD_STEPS) * stages.len() as u64);
        let past = (stages.len() - reached) as u64;
        progress.advance(if past == 0 { 0 } else { stages.len() as u64 + BACKWARD_STEPS * past });
        for stage in (0..reached).rev() {
            let stream = self.entering(&stages, stage, &mut progress)?;
            if stages[stage] == [self.model.main.result()] && self.model.main.head().is_some() {
                gradients = self.learn_head(&stream, &stages[stage])?;
            } else {
                self.learn_layer(&stream, &stages[stage], &mut gradients)?;
            }
            self.folder.keep(GRADIENTS, &(stage, if stage == 0 { &[] } else { gradients.as_slice() }))?;
            self.folder.discard(format_args!("{stage}.entering"));
            progress.advance(BACKWARD_STEPS);
        }
        Ok(())
    }

    /// The stream before a stage, computed from the last one that is kept.
    fn entering(
        &self,
        stages: &[Vec<ValueId>],
        stage: usize,
        progress: &mut Progress,
    ) -> Result<Stream<'_>, Error> {
        let mut stream = Stream::start(self.model, self.windows);
        let kept = |stage: usize| Some((stage, self.folder.find(format_args!("{stage}.entering"))?));
        let mut first = 0;
        if let Some((stage, held)) = (1..=stage).rev().find_map(kept) {
            (first, stream.done, stream.held) = (stage, stages[..stage].concat(), held);
        }
        for next in first + 1..=stage {
            stream.advance(&stages[next - 1], self.weights)?;
            self.release(&stages[next - 1]);
            self.folder.keep(format_args!("{next}.entering"), &stream.held)?;
            progress.advance(1);
        }
        Ok(stream)
    }

    fn release(&self, nodes: &[ValueId]) {
        let banks = nodes.iter().flat_map(|&id| self.model.main[id].op.banks());
        banks.flat_map(|bank| &self.model[bank].matrices).for_each(|matrix| self.weights.release(matrix));
    }

    /// Those that are scored, each by its weight.
    fn positions(&self) -> f32 {
        let scored = |window: &Window| window.scored.iter().filter(|&&is_scored| is_scored).count() as f32;
        self.windows.iter().map(|window| scored(window) * window.worth.weight).sum()
    }

    /// Returns the gradients at its inputs.
    fn learn_head(&self, stream: &Stream, nodes: &[ValueId]) -> Result<Vec<Held>, Error> {
        let (Some(head), [siblings]) =
            (self.model.main.head(), &Siblings::among(&self.model.main, nodes)[..])
        else {
            return Ok(Vec::new());
        };
        let param = &self.model[head.weights].matrices[0];
        let weights = self.weights.read(param)?;
        let (mut moments, mut of_rows, mut information) =
            (InputMoments::new(param.cols), vec![0.0; param.rows], 0.0);
        let mut gradients = Vec::new();
        for wave in waves(self.windows.len()) {
            let probe = |window: usize| {
                let hidden = Matrix::of_columns(stream.held[window].rows(head.x).to_vec(), param.cols);
                probe(
                    head,
                    View::of_columns(&weights, param.cols),
                    &hidden,
                    &self.windows[window],
                    window as u64,
                )
            };
            let probes: Vec<_> = wave.clone().into_par_iter().map(probe).collect::<Result<_, _>>()?;
            for (window, probe) in wave.zip(probes) {
                let hidden = stream.held[window].rows(head.x);
                let loudness = moments.add(hidden, &probe.energies, self.windows[window].worth);
                information += loudness.information(&probe.energies);
                of_rows.iter_mut().zip(probe.of_rows).for_each(|(sum, part)| *sum += part);
                gradients.push(Held::only(head.x, param.cols, probe.gradients));
            }
        }
        drop(weights);
        let scale = information / self.positions() / 2.0 / of_rows.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        let outputs =
            Outputs { factors: Vec::new(), row_costs: of_rows.iter().map(|sum| sum * scale).collect() };
        let scales = self.keep(siblings, 0, moments.finish(), vec![outputs])?;
        self.folder.keep(format_args!("{}.scales", head.weights.0), &vec![scales])?;
        self.release(nodes);
        Ok(gradients)
    }

    /// Moves the `gradients` back through a layer.
    fn learn_layer(&self, stream: &Stream, nodes: &[ValueId], gradients: &mut [Held]) -> Result<(), Error> {
        let Self { model, weights, windows, .. } = *self;
        let all = Siblings::among(&model.main, nodes);
        let of_siblings = |siblings| {
            let matrices = model[Siblings::eldest(siblings)].matrices.len();
            Vec::from_iter((0..matrices).map(|matrix| Sums::new(model, siblings, matrix)))
        };
        let mut sums = Vec::from_iter(all.iter().map(of_siblings));
        for wave in waves(windows.len()) {
            let backward = |(held, window): (&mut Held, usize)| {
                let products = FastProducts { model, weights, watch: &|_, _, _| () };
                let (recorder, mut gradients) =
                    (Recorder { products, seen: RefCell::default() }, held.values());
                stream.resume(window, weights)?.backward(nodes, &recorder, &mut gradients)?;
                *held = Held::of(gradients);
                Ok(recorder.seen.take())
            };
            let seen: Vec<Seen> = gradients[wave.clone()]
                .par_iter_mut()
                .zip(wave.clone())
                .map(backward)
                .collect::<Result<_, Error>>()?;
            sums.par_iter_mut().flatten().for_each(|sums| {
                seen.iter()
                    .zip(&windows[wave.clone()])
                    .for_each(|(seen, window)| sums.add(model, seen, window));
            });
        }
        let finish = |Sums { siblings, matrix, inputs, outputs }: Sums| {
            let distinct = inputs.distinct();
            let outputs =
                outputs.into_iter().map(|moments| moments.finish(distinct, self.positions())).collect();
            self.keep(siblings, matrix, inputs.finish(), outputs)
        };
        sums.into_par_iter().zip(&all).try_for_each(|(sums, siblings)| {
            let scales: Vec<_> = sums.into_par_iter().map(finish).collect::<Result<_, _>>()?;
            self.folder.keep(format_args!("{}.scales", siblings.eldest().0), &scales)
        })?;
        self.release(nodes);
        Ok(())
    }

    /// Keeps what one matrix of some siblings has shown, and returns its channel scales.
    fn keep(
        &self,
        siblings: &Siblings,
        matrix: usize,
        inputs: Option<Inputs>,
        outputs: Vec<Outputs>,
    ) -> Result<Option<Vec<f32>>, Error> {
        self.folder.keep(format_args!("{}.{matrix}.inputs", siblings.eldest().0), &inputs)?;
        let Some(inputs) = inputs else { return Ok(None) };
        for (bank, outputs) in siblings.banks().zip(&outputs) {
            self.folder.keep(format_args!("{}.{matrix}.outputs", bank.0), outputs)?;
        }
        let banks = Vec::from_iter(
            siblings.banks().zip(&outputs).map(|(bank, outputs)| (bank, &outputs.row_costs[..])),
        );
        channel_scales(self.model, self.weights, &banks, matrix, &inputs.factor).map(Some)
    }
}
