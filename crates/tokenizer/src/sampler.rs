//! Chooses the next token from logits.
//!
//! Probabilities are integers here. Their sums are then exact, so the result does not depend on the
//! order in which the standard library's selection leaves the candidates.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::{Error, limits};

/// The weight of the likeliest token. `limits::LOGITS` of these fit in a `u64`.
const FULL_WEIGHT: f32 = (1u64 << 40) as f32;
/// Below this exponent, a weight rounds to zero.
const LOWEST_EXPONENT: f32 = -28.0;
/// Independent maxima, so that the search for the largest logit vectorises.
const LANES: usize = 32;

/// How to choose tokens. Temperature applies first, then top-k, then top-p, as in transformers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// Divides the logits. Zero is greedy, with ties going to the lower id.
    pub temperature: f32,
    /// Keeps this many of the likeliest tokens. Zero keeps all.
    pub top_k: usize,
    /// Keeps the fewest likeliest tokens whose probability reaches this. One keeps all.
    pub top_p: f32,
    /// The same seed and logits give the same tokens on every platform.
    pub seed: u64,
}

impl Default for Sampling {
    /// Greedy.
    fn default() -> Self {
        Self { temperature: 0.0, top_k: 0, top_p: 1.0, seed: 0 }
    }
}

impl Sampling {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let Self { temperature, top_p, .. } = *self;
        if !(0.0..f32::INFINITY).contains(&temperature) {
            return Err(Error::Sampling {
                setting: "temperature",
                value: temperature,
                range: "finite and at least 0",
            });
        }
        if !(0.0..=1.0).contains(&top_p) {
            return Err(Error::Sampling { setting: "top_p", value: top_p, range: "from 0 to 1" });
        }
        Ok(())
    }
}

/// Draws tokens from successive rows of logits.
#[derive(Clone, Debug)]
pub struct Sampler {
    sampling: Sampling,
    random: ChaCha8Rng,
    /// In order of id. Kept between calls only for its allocation, as is `scratch`.
    candidates: Vec<Candidate>,
    scratch: Vec<Candidate>,
}

#[derive(Clone, Copy, Debug)]
struct Candidate {
    /// Ascends as the logit descends, and holds the id in its low half to break ties.
    rank: u64,
    weight: u64,
}

impl Candidate {
    fn new(id: usize, logit: f32) -> Self {
        // Adding zero turns -0 into +0, so that the two tie.
        let bits = (logit + 0.0).to_bits();
        let descending = if logit < 0.0 { bits } else { bits ^ 0x7fff_ffff };
        Self { rank: u64::from(descending) << 32 | id as u64, weight: 0 }
    }

    fn id(&self) -> u32 {
        self.rank as u32
    }
}

impl Sampler {
    /// Checks the settings and seeds the generator.
    pub fn new(sampling: Sampling) -> Result<Self, Error> {
        sampling.validate()?;
        let random = ChaCha8Rng::seed_from_u64(sampling.seed);
        Ok(Self { sampling, random, candidates: Vec::new(), scratch: Vec::new() })
    }

    /// Chooses a token, in time linear in the number of logits. A logit of minus infinity is never
    /// chosen, and a NaN is an error.
    pub fn sample(&mut self, logits: &[f32]) -> Result<u32, Error> {
        let largest = largest_logit(logits)?;
        let Sampling { temperature, top_k, top_p, .. } = self.sampling;
        if temperature == 0.0 || largest == f32::INFINITY {
            return Ok(first_position(logits, largest));
        }

        let exponent = |logit: f32| (logit - largest) / temperature;
        let possible = logits.iter().enumerate().filter(|&(_, &logit)| exponent(logit) > LOWEST_EXPONENT);
        self.candidates.clear();
        self.candidates.extend(possible.map(|(id, &logit)| Candidate::new(id, logit)));
        if (1..self.candidates.len()).contains(&top_k) {
            self.keep_through(|all| {
                all.select_nth_unstable_by_key(top_k - 1, |candidate| candidate.rank).1.rank
            });
        }
        for candidate in &mut self.candidates {
            candidate.weight = (libm::expf(exponent(logits[candidate.id() as usize])) * FULL_WEIGHT) as u64;
        }
        if top_p < 1.0 {
            self.keep_through(|all| last_rank_of_nucleus(all, top_p));
        }
        Ok(self.draw())
    }

    /// Drops the candidates ranked after the one that `last_rank` finds in a copy that it may reorder.
    fn keep_through(&mut self, last_rank: impl FnOnce(&mut [Candidate]) -> u64) {
        self.scratch.clone_from(&self.candidates);
        let last = last_rank(&mut self.scratch);
        self.candidates.retain(|candidate| candidate.rank <= last);
    }

    fn draw(&mut self) -> u32 {
        let point =
            ((u128::from(self.random.next_u64()) * u128::from(total_weight(&self.candidates))) >> 64) as u64;
        let mut reached = 0;
        let chosen = self.candidates.iter().find(|candidate| {
            reached += candidate.weight;
            reached > point
        });
        chosen.expect("the likeliest token always remains, so the point lies below the total").id()
    }
}

fn total_weight(candidates: &[Candidate]) -> u64 {
    candidates.iter().map(|candidate| candidate.weight).sum()
}

/// Halves the candidates around their median until the one that completes `top_p` is left.
fn last_rank_of_nucleus(mut candidates: &mut [Candidate], top_p: f32) -> u64 {
    let mut needed = (total_weight(candidates) as f64 * f64::from(top_p)) as u64;
    while candidates.len() > 1 {
        let middle = candidates.len() / 2;
        candidates.select_nth_unstable_by_key(middle, |candidate| candidate.rank);
        let (likelier, rest) = candidates.split_at_mut(middle);
        let weight = total_weight(likelier);
        if weight >= needed {
            candidates = likelier;
        } else {
            needed -= weight;
            candidates = rest;
        }
    }
    candidates[0].rank
}

fn largest_logit(logits: &[f32]) -> Result<f32, Error> {
    let refuse = |problem: String| Err(Error::Logits { problem });
    if !(1..=limits::LOGITS).contains(&logits.len()) {
        return refuse(format!("there are {} logits, not 1 to {}", logits.len(), limits::LOGITS));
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
        return refuse("the model gave a logit that is NaN".into());
    }
    match maxima.iter().chain(tail).copied().fold(f32::NEG_INFINITY, larger) {
        f32::NEG_INFINITY => refuse("every logit is minus infinity".into()),
        largest => Ok(largest),
    }
}

/// Skips whole blocks without a branch for each logit.
fn first_position(logits: &[f32], wanted: f32) -> u32 {
    let lacks = |block: &&[f32; LANES]| !block.iter().fold(false, |found, &logit| found | (logit == wanted));
    let start = logits.as_chunks().0.iter().take_while(lacks).count() * LANES;
    (start + logits[start..].iter().take_while(|&&logit| logit != wanted).count()) as u32
}
