//! Chooses the next token from logits.
//!
//! Probabilities are integers here. Their sums are then exact, so the result does not depend on the
//! order in which the standard library's selection leaves the candidates.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::cutoffs::{self, Candidate, TOP_H_CANDIDATES, total_weight};
use crate::settings::{NOT_NEGATIVE, PROBABILITY};
use crate::{Error, Result};

/// Logits in one row.
const MAX_LOGITS: usize = 1 << 23;
/// The weight of the likeliest token. [`MAX_LOGITS`] of these fit in a `u64`.
const FULL_WEIGHT: f32 = (1u64 << 40) as f32;
/// Below this exponent, a weight rounds to zero.
const LOWEST_EXPONENT: f32 = -28.0;
/// Independent maxima, so that the search for the largest logit vectorises.
const LANES: usize = 32;

/// How to choose tokens. The fields apply in this order, as in transformers, and [`Settings`](crate::Settings) says
/// what each means.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of settings documents them")]
pub struct Sampling {
    /// Zero is greedy, with ties going to the lower id.
    pub temperature: f32,
    pub top_h: f32,
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    pub typical_p: f32,
    pub epsilon_cutoff: f32,
    pub eta_cutoff: f32,
    /// The same seed and logits give the same tokens on every platform.
    pub seed: u64,
}

impl Default for Sampling {
    /// Greedy, and with no cutoff.
    fn default() -> Self {
        Self {
            temperature: 0.0,
            top_h: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            typical_p: 1.0,
            epsilon_cutoff: 0.0,
            eta_cutoff: 0.0,
            seed: 0,
        }
    }
}

impl Sampling {
    /// Whether the likeliest token is always taken.
    pub fn is_greedy(&self) -> bool {
        self.temperature == 0.0
    }

    pub(crate) fn check(&self) -> Result {
        NOT_NEGATIVE.check("temperature", self.temperature)?;
        let shares = [
            ("top_h", self.top_h),
            ("top_p", self.top_p),
            ("min_p", self.min_p),
            ("typical_p", self.typical_p),
            ("epsilon_cutoff", self.epsilon_cutoff),
            ("eta_cutoff", self.eta_cutoff),
        ];
        Ok(shares.into_iter().try_for_each(|(setting, value)| PROBABILITY.check(setting, value))?)
    }
}

/// Draws tokens from successive rows of logits.
#[derive(Clone, Debug)]
pub struct Sampler {
    sampling: Sampling,
    random: ChaCha8Rng,
    /// In order of id. Kept between calls only for its allocation.
    candidates: Vec<Candidate>,
}

impl Sampler {
    /// Checks the settings and seeds the generator.
    pub fn new(sampling: Sampling) -> Result<Self> {
        sampling.check()?;
        Ok(Self { sampling, random: ChaCha8Rng::seed_from_u64(sampling.seed), candidates: Vec::new() })
    }

    /// Chooses a token. A logit of minus infinity is never chosen, and a NaN is an error.
    pub fn sample(&mut self, logits: &[f32]) -> Result<u32> {
        let largest = largest_logit(logits)?;
        if self.sampling.is_greedy() || largest == f32::INFINITY {
            return Ok(first_position(logits, largest));
        }
        self.weigh(logits, largest);
        self.cut();
        Ok(self.draw())
    }

    /// Finds the candidates. Those that rank too low for a cutoff to consider are spared the exponential.
    fn weigh(&mut self, logits: &[f32], largest: f32) {
        let Sampling { temperature, top_h, top_k, .. } = self.sampling;
        let exponent = |logit: f32| (logit - largest) / temperature;
        let possible = logits.iter().enumerate().filter(|&(_, &logit)| exponent(logit) > LOWEST_EXPONENT);
        self.candidates.clear();
        self.candidates.extend(possible.map(|(id, &logit)| Candidate::new(id, logit)));
        cutoffs::top_k(&mut self.candidates, if top_h > 0.0 { TOP_H_CANDIDATES } else { top_k });
        self.candidates.retain_mut(|candidate| {
            candidate.weight = (libm::expf(exponent(logits[candidate.id() as usize])) * FULL_WEIGHT) as u64;
            candidate.weight > 0
        });
    }

    fn cut(&mut self) {
        let Sampling { top_h, top_k, top_p, min_p, typical_p, epsilon_cutoff, eta_cutoff, .. } =
            self.sampling;
        let candidates = &mut self.candidates;
        let is_on = |cutoff: f32| 0.0 < cutoff && cutoff < 1.0;
        if top_h > 0.0 {
            cutoffs::top_h(candidates, top_h);
            cutoffs::top_k(candidates, top_k);
        }
        if top_p < 1.0 {
            cutoffs::top_p(candidates, top_p);
        }
        if min_p > 0.0 {
            cutoffs::min_p(candidates, min_p);
        }
        if typical_p < 1.0 {
            cutoffs::typical_p(candidates, typical_p);
        }
        if is_on(epsilon_cutoff) {
            cutoffs::epsilon(candidates, epsilon_cutoff.into());
        }
        if is_on(eta_cutoff) {
            cutoffs::eta(candidates, eta_cutoff.into());
        }
    }

    fn draw(&mut self) -> u32 {
        let point =
            ((u128::from(self.random.next_u64()) * u128::from(total_weight(&self.candidates))) >> 64) as u64;
        let mut reached = 0;
        let chosen = self.candidates.iter().find(|candidate| {
            reached += candidate.weight;
            reached > point
        });
        chosen.expect("a candidate always remains, so the point lies below the total").id()
    }
}

fn largest_logit(logits: &[f32]) -> Result<f32> {
    if !(1..=MAX_LOGITS).contains(&logits.len()) {
        return Err(Error::LogitCount { count: logits.len(), most: MAX_LOGITS });
    }
    // Unlike `f32::max`, this is one vector instruction.
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let (blocks, tail) = logits.as_chunks::<LANES>();
    let mut maxima = [f32::NEG_INFINITY; LANES];
    for block in blocks {
        for (maximum, &logit) in maxima.iter_mut().zip(block) {
            *maximum = larger(*maximum, logit);
        }
    }
    if logits.iter().fold(false, |found, logit| found | logit.is_nan()) {
        return Err(Error::NanLogit);
    }
    match maxima.iter().chain(tail).copied().fold(f32::NEG_INFINITY, larger) {
        f32::NEG_INFINITY => Err(Error::NoPossibleToken),
        largest => Ok(largest),
    }
}

/// Skips whole blocks without a branch for each logit.
fn first_position(logits: &[f32], wanted: f32) -> u32 {
    let lacks = |block: &&[f32; LANES]| !block.iter().fold(false, |found, &logit| found | (logit == wanted));
    let start = logits.as_chunks().0.iter().take_while(lacks).count() * LANES;
    (start + logits[start..].iter().take_while(|&&logit| logit != wanted).count()) as u32
}
