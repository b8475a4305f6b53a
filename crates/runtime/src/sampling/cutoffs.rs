//! The rules that narrow down the candidates before one is drawn. Each keeps at least one, and their order.

/// `top_h` looks at so many of the likeliest tokens.
pub(super) const TOP_H_CANDIDATES: usize = 100;

/// A token that may still be drawn.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    /// Ascends as the logit descends, and holds the id in its low half to break ties.
    pub rank: u64,
    /// In proportion to its probability.
    pub weight: u64,
}

impl Candidate {
    pub fn new(id: usize, logit: f32) -> Self {
        // Adding zero turns -0 into +0, so that the two tie.
        let bits = (logit + 0.0).to_bits();
        let descending = if logit < 0.0 { bits } else { bits ^ 0x7fff_ffff };
        Self { rank: u64::from(descending) << 32 | id as u64, weight: 0 }
    }

    pub fn id(&self) -> u32 {
        self.rank as u32
    }

    /// Its information content, in nats.
    fn surprise(&self, total: f64) -> f64 {
        -libm::log(self.weight as f64 / total)
    }

    fn share_of_entropy(&self, total: f64) -> f64 {
        self.weight as f64 / total * self.surprise(total)
    }
}

pub(super) fn total_weight(candidates: &[Candidate]) -> u64 {
    candidates.iter().map(|candidate| candidate.weight).sum()
}

fn largest_weight(candidates: &[Candidate]) -> u64 {
    candidates.iter().map(|candidate| candidate.weight).max().unwrap_or(0)
}

fn entropy(candidates: &[Candidate]) -> f64 {
    let total = total_weight(candidates) as f64;
    candidates.iter().map(|candidate| candidate.share_of_entropy(total)).sum()
}

fn by_rank(candidates: &[Candidate]) -> Vec<Candidate> {
    let mut sorted = candidates.to_vec();
    sorted.sort_unstable_by_key(|candidate| candidate.rank);
    sorted
}

/// Needs no weights. Zero keeps all.
pub(super) fn top_k(candidates: &mut Vec<Candidate>, count: usize) {
    if (1..candidates.len()).contains(&count) {
        let last =
            candidates.clone().select_nth_unstable_by_key(count - 1, |candidate| candidate.rank).1.rank;
        candidates.retain(|candidate| candidate.rank <= last);
    }
}

/// Keeps the likeliest while their entropy stays within `share` of the whole.
pub(super) fn top_h(candidates: &mut Vec<Candidate>, share: f32) {
    let sorted = by_rank(candidates);
    let total = total_weight(&sorted) as f64;
    let allowed = entropy(&sorted) * f64::from(share);
    let mut reached = 0.0;
    let within = sorted.iter().take_while(|candidate| {
        reached += candidate.share_of_entropy(total);
        reached <= allowed
    });
    top_k(candidates, within.count().max(1));
}

/// Halves the candidates around their median until the one that completes `mass` is left.
pub(super) fn top_p(candidates: &mut Vec<Candidate>, mass: f32) {
    let mut needed = (total_weight(candidates) as f64 * f64::from(mass)) as u64;
    let mut undecided = &mut candidates.clone()[..];
    while undecided.len() > 1 {
        let middle = undecided.len() / 2;
        undecided.select_nth_unstable_by_key(middle, |candidate| candidate.rank);
        let (likelier, rest) = undecided.split_at_mut(middle);
        let weight = total_weight(likelier);
        if weight >= needed {
            undecided = likelier;
        } else {
            needed -= weight;
            undecided = rest;
        }
    }
    let last = undecided[0].rank;
    candidates.retain(|candidate| candidate.rank <= last);
}

pub(super) fn min_p(candidates: &mut Vec<Candidate>, share: f32) {
    keep_from_weight(candidates, largest_weight(candidates) as f64 * f64::from(share));
}

/// Keeps those whose surprise is nearest to the entropy, until they have `mass`.
pub(super) fn typical_p(candidates: &mut Vec<Candidate>, mass: f32) {
    let total = total_weight(candidates) as f64;
    let entropy = entropy(candidates);
    let distance = |candidate: &Candidate| (candidate.surprise(total) - entropy).abs();
    let mut nearest_first: Vec<_> = candidates.iter().map(|one| (distance(one), one.weight)).collect();
    nearest_first.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    let mut reached = 0;
    let last = nearest_first.iter().find(|(_, weight)| {
        reached += weight;
        reached as f64 >= total * f64::from(mass)
    });
    if let Some(&(furthest, _)) = last {
        candidates.retain(|candidate| distance(candidate) <= furthest);
    }
}

pub(super) fn epsilon(candidates: &mut Vec<Candidate>, probability: f64) {
    keep_from_weight(candidates, total_weight(candidates) as f64 * probability);
}

/// Like [`epsilon`], with a threshold that falls as the entropy rises.
pub(super) fn eta(candidates: &mut Vec<Candidate>, probability: f64) {
    epsilon(candidates, probability.min(probability.sqrt() * libm::exp(-entropy(candidates))));
}

fn keep_from_weight(candidates: &mut Vec<Candidate>, least: f64) {
    let least = least.min(largest_weight(candidates) as f64);
    candidates.retain(|candidate| candidate.weight as f64 >= least);
}
