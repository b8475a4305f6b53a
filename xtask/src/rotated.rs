//! A Llama checkpoint with its residual stream turned by a random orthogonal matrix, as QuaRot does. It computes the same.

use std::ops::Range;

use millstream_graph::{Error, Model, Param, Weights};
use millstream_import::Checkpoint;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// Added to the name of a head that is tied to the embedding, which takes the last norm's gain alone.
const UNTIED: &str = " as the head";

pub struct Rotated {
    checkpoint: Checkpoint,
    /// Orthonormal rows.
    rotation: Vec<Vec<f32>>,
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_multiple(sum: &mut [f32], factor: f32, row: &[f32]) {
    sum.iter_mut().zip(row).for_each(|(sum, x)| *sum += factor * x);
}

/// By Gram and Schmidt, twice over, since f32 loses much of it the first time.
fn random_rotation(size: usize) -> Vec<Vec<f32>> {
    let (mut random, mut rows) = (ChaCha8Rng::seed_from_u64(0), Vec::<Vec<f32>>::new());
    for _ in 0..size {
        let mut row = Vec::from_iter((0..size).map(|_| random.random_range(-1.0..1.0)));
        for earlier in rows.iter().chain(&rows) {
            let along = dot(&row, earlier);
            add_multiple(&mut row, -along, earlier);
        }
        let length = dot(&row, &row).sqrt();
        rows.push(row.iter().map(|x| x / length).collect());
    }
    rows
}

impl Rotated {
    /// The weights, and the model that reads them.
    pub fn new(checkpoint: Checkpoint, mut model: Model) -> (Self, Model) {
        if let Some(head) = model.main.head().map(|head| head.weights) {
            model.banks[head.0].matrices[0].tensor += UNTIED;
        }
        (Self { checkpoint, rotation: random_rotation(model.hidden()) }, model)
    }

    /// The gain of the norm whose result a tensor multiplies; `None` for the embedding.
    fn gain_before(tensor: &str) -> Option<String> {
        let in_layer =
            |block: &str, norm: &str| Some(format!("{}.{norm}.weight", tensor.split_once(block)?.0));
        let of_head = tensor.ends_with(UNTIED).then(|| "model.norm.weight".to_owned());
        of_head
            .or(in_layer(".self_attn.", "input_layernorm"))
            .or(in_layer(".mlp.", "post_attention_layernorm"))
    }
}

impl Weights for Rotated {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        out.fill(if param.rows == 1 { 1.0 } else { 0.0 });
        let stored = Param { tensor: param.tensor.replace(UNTIED, ""), ..param.clone() };
        if ["o_proj", "down_proj"].iter().any(|writer| param.tensor.contains(writer)) {
            let weights = self.checkpoint.read(&stored)?;
            out.par_chunks_mut(param.cols).zip(rows).for_each(|(out, row)| {
                let terms = self.rotation.iter().zip(weights.chunks(param.cols));
                terms.for_each(|(turn, weights)| add_multiple(out, turn[row], weights));
            });
        } else if param.rows > 1 {
            let gain = Self::gain_before(&param.tensor)
                .map(|name| self.checkpoint.read(&Param::vector(name, param.cols)));
            let gain = gain.transpose()?.unwrap_or(vec![1.0; param.cols]);
            let mut weights = vec![0.0; out.len()];
            self.checkpoint.read_rows(&stored, rows, &mut weights)?;
            out.par_chunks_mut(param.cols).zip(weights.par_chunks(param.cols)).for_each(|(out, weights)| {
                let terms = weights.iter().zip(&gain).zip(&self.rotation);
                terms.for_each(|((weight, gain), turn)| add_multiple(out, weight * gain, turn));
            });
        }
        Ok(())
    }
}
