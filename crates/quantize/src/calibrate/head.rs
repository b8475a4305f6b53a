//! Where gradients start: at the logits, as noise whose covariance is the Hessian of the KL there.
//!
//! That Hessian is `diag(p) − p·pᵀ`. With random signs `s`, the vector `s·√p − p × Σ s·√p` has it exactly, and varies far less
//! than the gradient for a sampled token does.

use millstream_graph::Head;
use millstream_io::{Cancelled, check_cancelled};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::text::Window;
use crate::linalg::{Matrix, View};

/// Positions whose logits are in memory at once, for each thread.
const BLOCK: usize = 128;

/// What one window gives the head.
pub(super) struct Probe {
    /// At its inputs, end to end.
    pub(super) gradients: Vec<f32>,
    /// The Hessian's trace at each position.
    pub(super) energies: Vec<f32>,
    /// Its diagonal, summed over the positions.
    pub(super) of_rows: Vec<f32>,
}

/// `weights` has a column for each token of the vocabulary, and `hidden` one for each position.
pub(super) fn probe(
    head: &Head,
    weights: View,
    hidden: &Matrix,
    window: &Window,
    seed: u64,
) -> Result<Probe, Cancelled> {
    let (width, tokens) = (hidden.rows(), hidden.cols());
    let mut signs = ChaCha8Rng::seed_from_u64(seed);
    let mut probe =
        Probe { gradients: vec![0.0; tokens * width], energies: vec![0.0; tokens], of_rows: Vec::new() };
    let scored = Vec::from_iter((0..tokens).filter(|&position| window.scored[position]));
    for positions in scored.chunks(BLOCK) {
        check_cancelled()?;
        let inputs = Matrix::from_fn(width, positions.len(), |element, at| hidden[(element, positions[at])]);
        let mut logits = Matrix::product(weights.transposed(), inputs.view());
        probe.of_rows.resize(logits.rows(), 0.0);
        for (logits, &position) in logits.columns_mut().zip(positions) {
            let curvatures = replace_by_noise(logits, head.soft_cap, window.worth.weight, &mut signs);
            probe.energies[position] = curvatures.iter().sum();
            probe.of_rows.iter_mut().zip(curvatures).for_each(|(sum, curvature)| *sum += curvature);
        }
        for (gradient, position) in Matrix::product(weights, logits.view()).columns().zip(positions) {
            probe.gradients[position * width..][..width].copy_from_slice(gradient);
        }
    }
    Ok(probe)
}

/// Replaces uncapped logits by noise with `weight` times their Hessian, and returns the diagonal of that.
fn replace_by_noise(
    logits: &mut [f32],
    soft_cap: Option<f32>,
    weight: f32,
    signs: &mut impl Rng,
) -> Vec<f32> {
    let mut slopes = vec![weight.sqrt(); logits.len()];
    if let Some(cap) = soft_cap {
        for (logit, slope) in logits.iter_mut().zip(&mut slopes) {
            let tanh = (*logit / cap).tanh();
            (*logit, *slope) = (cap * tanh, *slope * (1.0 - tanh * tanh));
        }
    }
    let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let (mut total, mut signed_total) = (0.0, 0.0);
    for logits in logits.chunks_mut(u32::BITS as usize) {
        let bits = signs.next_u32();
        for (bit, logit) in logits.iter_mut().enumerate() {
            *logit = f32::from_bits(((*logit - max) / 2.0).exp().to_bits() | bits >> bit << 31);
            total += *logit * *logit;
            signed_total += *logit;
        }
    }
    let scale = total.sqrt().recip();
    for (root, slope) in logits.iter_mut().zip(&mut slopes) {
        let probability = *root * *root / total;
        *root = *slope * scale * (*root - probability * signed_total);
        *slope *= *slope * probability * (1.0 - probability);
    }
    slopes
}

#[test]
fn the_noise_has_the_hessian_of_the_kl_as_its_covariance() {
    let p = [0.5f32, 0.3, 0.15, 0.05];
    let (mut signs, mut sums, draws) = (ChaCha8Rng::seed_from_u64(0), [[0.0; 4]; 4], 20_000);
    for _ in 0..draws {
        let mut noise = p.map(|p| p.ln() + 3.0);
        let diagonal = replace_by_noise(&mut noise, None, 2.0, &mut signs);
        assert!(diagonal.iter().zip(p).all(|(found, p)| (found - 2.0 * p * (1.0 - p)).abs() < 1e-6));
        (0..16).for_each(|at| sums[at / 4][at % 4] += noise[at / 4] * noise[at % 4] / draws as f32);
    }
    for (i, j) in (0..16).map(|at| (at / 4, at % 4)) {
        let hessian = if i == j { p[i] } else { 0.0 } - p[i] * p[j];
        assert!((sums[i][j] - 2.0 * hessian).abs() < 0.015, "{sums:?}");
    }
}
