//! A model in floating point, with any weights, as a source of rows.

use std::ops::Range;

use millstream_graph::{Experts, Head, Model, Op, Pass, Products, Rows, Weights};
use millstream_io::check_cancelled;
use millstream_quantize::FastProducts;

use crate::candidate::Reader;
use crate::{Result, Window, health};

/// Rows of the head that are in memory at once.
const HEAD_ROWS: usize = 2048;

/// A graph with its weights.
#[derive(Clone, Copy)]
pub(crate) struct FloatModel<'a> {
    pub(crate) model: &'a Model,
    pub(crate) weights: &'a dyn Weights,
}

impl<'a> FloatModel<'a> {
    pub(crate) fn products(self) -> impl Products + 'a {
        FastProducts { model: self.model, weights: self.weights, watch: &|_, _, _| () }
    }

    pub(crate) fn pass(self, window: &Window) -> Result<Pass<'a>> {
        Ok(Pass::new(self.model, self.weights, &window.ids)?)
    }

    /// Runs the layers at once, and the head block by block, so that a window's logits are never all in memory.
    pub(crate) fn open(self, window: &'a Window) -> Result<Reader<'a>> {
        let graph = &self.model.main;
        let head = graph.head().expect("a checkpoint's graph has a head");
        let (mut pass, products) = (self.pass(window)?, self.products());
        let mut routes = Vec::new();
        for id in graph.layers().concat() {
            if let Op::Experts(experts) = &graph[id].op {
                routes.push(self.expert_weights(experts, &pass)?);
            }
            pass.advance(&[id], &products)?;
        }
        let hidden = pass.rows(head.x).clone();
        Ok(Box::new(move |block: Range<usize>| {
            let mut rows = self.logits(head, &hidden[block.clone()])?;
            for (row, position) in rows.iter_mut().zip(block.clone()) {
                routes.iter().for_each(|layer: &Vec<Vec<f32>>| row.extend(&layer[position]));
            }
            let rows = rows.concat();
            health::device_ran(&rows, &window.ids[..block.end])?;
            Ok(rows)
        }))
    }

    /// Each token's weight for each expert, up to a factor that they all share.
    fn expert_weights(self, experts: &Experts, pass: &Pass) -> Result<Vec<Vec<f32>>> {
        let gains = experts.gains.as_ref().map(|gains| self.weights.read(gains)).transpose()?;
        let of_token = |(chosen, scores): (&Vec<f64>, &Vec<f64>)| {
            let gain = |expert: usize| gains.as_ref().map_or(1.0, |gains| gains[expert]);
            Vec::from_iter(
                (0..chosen.len()).map(|expert| (chosen[expert] * scores[expert]) as f32 * gain(expert)),
            )
        };
        Ok(pass.rows(experts.chosen).iter().zip(pass.rows(experts.scores)).map(of_token).collect())
    }

    fn logits(self, head: &Head, hidden: &[Vec<f64>]) -> Result<Vec<Vec<f32>>> {
        let matrix = &self.model[head.weights].matrices[0];
        let capped =
            |logit: f64| head.soft_cap.map(f64::from).map_or(logit, |cap| cap * (logit / cap).tanh());
        let hidden = Vec::from_iter(hidden.iter().map(Vec::as_slice));
        let mut logits = vec![Vec::new(); hidden.len()];
        for first in (0..matrix.rows).step_by(HEAD_ROWS) {
            check_cancelled()?;
            let rows = first..matrix.rows.min(first + HEAD_ROWS);
            let mut weights = vec![0.0; rows.len() * matrix.cols];
            self.weights.read_rows(matrix, rows, &mut weights)?;
            let weights = Vec::from_iter(weights.into_iter().map(f64::from));
            let part: Rows = self.products().dots(&hidden, &Vec::from_iter(weights.chunks(matrix.cols)));
            for (logits, part) in logits.iter_mut().zip(part) {
                logits.extend(part.into_iter().map(|logit| capped(logit) as f32));
            }
        }
        Ok(logits)
    }
}
