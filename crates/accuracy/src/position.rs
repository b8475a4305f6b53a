//! How two predictions for one position differ. `p` is the baseline's distribution and `q` the candidate's.

/// Covered mass is what this many of the likeliest tokens hold.
const COVERED_TOKENS: usize = 2048;
const TOP: usize = 10;

/// The differences at one position. What did not change is `None`.
#[derive(Clone, Debug)]
pub struct Position {
    /// Its place in its window.
    pub(crate) index: usize,
    pub(crate) kl: f64,
    /// The likeliest token of `p` and of `q`.
    pub(crate) top: [u32; 2],
    pub(crate) covered_mass: f64,
    pub(crate) top1_displaced: Option<f64>,
    pub(crate) top10_displaced: Option<f64>,
    /// For each layer with experts, the mixture's distance and whether other experts were chosen.
    pub(crate) routes: Vec<(f64, bool)>,
    /// `−ln p` and `−ln q` of the token that came next.
    pub(crate) surprise: Option<[f64; 2]>,
    /// How far the entropies of `p` and `q` are below that of a flat distribution, as a share of it.
    pub(crate) sharpness: [f64; 2],
    pub(crate) same_bits: bool,
}

struct Softmax<'a> {
    logits: &'a [f32],
    /// The likeliest tokens, in order. Ties go to the lower id.
    top: Vec<usize>,
    /// Probabilities times `total`.
    weights: Vec<f32>,
    total: f64,
    /// `ln Σ exp(logit)`
    normaliser: f64,
}

impl<'a> Softmax<'a> {
    fn new(logits: &'a [f32]) -> Self {
        let mut top: Vec<usize> = Vec::new();
        for (id, &logit) in logits.iter().enumerate() {
            if top.get(TOP - 1).is_none_or(|&last| logit > logits[last]) {
                top.insert(top.partition_point(|&above| logits[above] >= logit), id);
                top.truncate(TOP);
            }
        }
        let peak = logits[top[0]];
        let weights: Vec<f32> = logits.iter().map(|logit| (logit - peak).exp()).collect();
        let total = sum(&weights);
        Self { logits, top, weights, total, normaliser: f64::from(peak) + total.ln() }
    }

    /// The mean of `ln other` under this distribution.
    fn mean_log(&self, other: &Self) -> f64 {
        let terms = self
            .weights
            .iter()
            .zip(other.logits)
            .map(|(&weight, &logit)| f64::from(weight) * f64::from(logit));
        terms.sum::<f64>() / self.total - other.normaliser
    }

    /// The weights of `ids`, counting only those in the top ten.
    fn within_top(&self, ids: &[usize]) -> Vec<f32> {
        ids.iter().map(|id| if self.top.contains(id) { self.weights[*id] } else { 0.0 }).collect()
    }

    fn covered_mass(mut self) -> f64 {
        let rest = self.weights.len().saturating_sub(COVERED_TOKENS);
        self.weights.select_nth_unstable_by_key(rest, |weight| weight.to_bits());
        1.0 - sum(&self.weights[..rest]) / self.total
    }
}

fn sum(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value)).sum()
}

/// Half the L1 distance, once each side sums to one.
fn distance(a: &[f32], b: &[f32]) -> f64 {
    let [a_total, b_total] = [a, b].map(|side| sum(side).max(f64::MIN_POSITIVE));
    a.iter().zip(b).map(|(&a, &b)| (f64::from(a) / a_total - f64::from(b) / b_total).abs()).sum::<f64>() / 2.0
}

impl Position {
    /// Compares the finite logits of the baseline and the candidate at `index` of a window.
    pub fn new(window: &[u32], index: usize, baseline: &[f32], candidate: &[f32]) -> Self {
        let (p, q) = (Softmax::new(baseline), Softmax::new(candidate));
        let (own, flat) = (p.mean_log(&p), (baseline.len() as f64).ln());
        let mut either_top = [&p.top[..], &q.top].concat();
        either_top.sort_unstable();
        either_top.dedup();
        let surprise =
            |next: &u32| [&p, &q].map(|side| side.normaliser - f64::from(side.logits[*next as usize]));
        Self {
            index,
            kl: (own - p.mean_log(&q)).max(0.0),
            top: [p.top[0] as u32, q.top[0] as u32],
            top1_displaced: (p.top[0] != q.top[0])
                .then(|| f64::from(p.weights[p.top[0]] - p.weights[q.top[0]]) / p.total),
            top10_displaced: (p.top != q.top)
                .then(|| distance(&p.within_top(&either_top), &q.within_top(&either_top))),
            routes: Vec::new(),
            surprise: window.get(index + 1).map(surprise),
            sharpness: [1.0 + own / flat, 1.0 + q.mean_log(&q) / flat],
            same_bits: baseline.iter().zip(candidate).all(|(a, b)| a.to_bits() == b.to_bits()),
            covered_mass: p.covered_mass(),
        }
    }

    /// Compares one layer's weights for each expert, which are zero for those that were not chosen.
    pub(crate) fn add_route(&mut self, baseline: &[f32], candidate: &[f32]) {
        let changed = baseline.iter().zip(candidate).any(|(&a, &b)| (a == 0.0) != (b == 0.0));
        self.routes.push((distance(baseline, candidate), changed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logits(probabilities: &[f32], shift: f32) -> Vec<f32> {
        probabilities.iter().map(|probability| probability.ln() + shift).collect()
    }

    #[track_caller]
    fn near(found: f64, expected: f64) {
        assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
    }

    #[test]
    fn a_swap_of_the_top_two_matches_figures_worked_by_hand() {
        let position =
            Position::new(&[0, 2], 0, &logits(&[0.5, 0.3, 0.2], 3.0), &logits(&[0.3, 0.6, 0.1], -1.0));
        near(position.kl, 0.5 * (5f64 / 3.0).ln() + 0.3 * 0.5f64.ln() + 0.2 * 2f64.ln());
        near(position.top1_displaced.unwrap(), 0.2);
        near(position.top10_displaced.unwrap(), 0.3);
        near(position.surprise.unwrap()[1], 10f64.ln());
    }

    #[test]
    fn each_top_ten_is_renormalised_by_itself() {
        let (mut p, mut q) = ([2.0; 12], [2.0; 12]);
        (p[10], p[11], q[9], q[11]) = (1.0, 1.0, 1.0, 1.0);
        let position = Position::new(&[0], 0, &logits(&p, 0.0), &logits(&q, 0.0));
        near(position.top10_displaced.unwrap(), 0.1);
        assert!(position.top1_displaced.is_none() && position.surprise.is_none());
    }

    #[test]
    fn covered_mass_is_that_of_the_likeliest_2048() {
        let p = logits(&[1.0, 3.0].repeat(2048), 0.0);
        let position = Position::new(&[0], 0, &p, &p);
        near(position.covered_mass, 0.75);
        assert!(position.kl == 0.0 && position.same_bits && position.top10_displaced.is_none());
    }

    #[test]
    fn routes_are_normalised_and_change_only_with_the_experts() {
        let mut position = Position::new(&[0], 0, &[0.0], &[0.0]);
        position.add_route(&[1.5, 0.5, 0.0], &[0.75, 0.0, 0.25]);
        position.add_route(&[1.5, 0.5, 0.0], &[0.5, 0.5, 0.0]);
        assert_eq!(position.routes, [(0.25, true), (0.25, false)]);
    }
}
