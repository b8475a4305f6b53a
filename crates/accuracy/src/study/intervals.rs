//! Confidence intervals by a bootstrap over windows, since the positions within one are correlated.

use std::collections::BTreeMap;

use millstream_io::check_cancelled;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Position, Result, Source, Window};

pub(super) const FIGURES: [&str; 4] = ["kl_mean", "kl_p99", "top1_agreement", "perplexity"];
/// The most that each can be.
const CEILINGS: [f64; 4] = [f64::INFINITY, f64::INFINITY, 1.0, f64::INFINITY];
const RESAMPLES: usize = 2000;
/// So many fall outside each end of an interval of 95%.
const TAIL: usize = RESAMPLES / 40;
/// Fewer in a source say too little of how windows vary.
pub(super) const LEAST_WINDOWS: usize = 3;

/// The two ends for each figure.
pub(crate) type Intervals = BTreeMap<&'static str, [f64; 2]>;

/// The [`FIGURES`] of some sources, and of each resample of their windows.
pub(super) struct Resampled {
    pub(super) estimates: [f64; 4],
    /// Empty if there are too few windows.
    replicates: Vec<[f64; 4]>,
    degrees_of_freedom: usize,
}

/// What the figures need to know of some windows.
struct Tally {
    /// For each window: its positions, and the sums of their KL and agreement; then the positions that have a next
    /// token, and the sum of their surprise.
    sums: Vec<[f64; 5]>,
    /// Each position's KL and window, the largest first.
    descending: Vec<(f64, usize)>,
}

impl Tally {
    fn new<'a>(windows: impl Iterator<Item = &'a Window>, positions: &[Position]) -> Self {
        let (mut tally, mut positions) =
            (Self { sums: Vec::new(), descending: Vec::new() }, positions.iter());
        for (number, window) in windows.enumerate() {
            let mut sums = [0.0; 5];
            for position in positions.by_ref().take(window.count()) {
                let (has_next, surprise) = position.surprise.map_or((0.0, 0.0), |[_, ours]| (1.0, ours));
                let terms = [1.0, position.kl, position.top1_displaced.is_none().into(), has_next, surprise];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                tally.descending.push((position.kl, number));
            }
            tally.sums.push(sums);
        }
        tally.descending.sort_by(|a, b| b.0.total_cmp(&a.0));
        tally
    }

    /// With each window counted so many times.
    fn figures(&self, weights: &[f64]) -> [f64; 4] {
        let total =
            |term: usize| self.sums.iter().zip(weights).map(|(sums, weight)| weight * sums[term]).sum();
        let [positions, kl, agreed, predicted, surprise]: [f64; 5] = std::array::from_fn(total);
        let mut above = 0.0;
        let p99 = self.descending.iter().find(|&&(_, window)| {
            above += weights[window];
            100.0 * above > positions
        });
        [kl / positions, p99.map_or(0.0, |&(kl, _)| kl), agreed / positions, (surprise / predicted).exp()]
    }
}

/// Student's t over the normal deviate, at 97.5%, by the Cornish-Fisher series. Percentiles alone give too narrow an
/// interval when the windows are few.
fn widening(degrees_of_freedom: usize) -> f64 {
    let inverse = 1.0 / degrees_of_freedom as f64;
    1.0 + inverse * (1.2104 + inverse * (1.4401 + inverse * (1.3040 + inverse * 0.8110)))
}

impl Resampled {
    /// The same seed and sources draw the same windows, which pairs one candidate with another.
    pub(super) fn new(sources: &[Source], positions: &[Position], seed: u64) -> Result<Self> {
        let tally = Tally::new(sources.iter().flat_map(|source| &source.windows), positions);
        let counts = Vec::from_iter(sources.iter().map(|source| source.windows.len()));
        let (mut random, mut replicates) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
        for _ in 0..if counts.iter().all(|&count| count >= LEAST_WINDOWS) { RESAMPLES } else { 0 } {
            check_cancelled()?;
            let mut weights = Vec::new();
            for &count in &counts {
                let first = weights.len();
                weights.resize(first + count, 0.0);
                // One draw fewer than there are windows leaves the variance unbiased, as Rao and Wu showed.
                for _ in 1..count {
                    weights[first + random.random_range(0..count)] += count as f64 / (count - 1) as f64;
                }
            }
            replicates.push(tally.figures(&weights));
        }
        let estimates = tally.figures(&vec![1.0; tally.sums.len()]);
        Ok(Self { estimates, replicates, degrees_of_freedom: tally.sums.len() - sources.len() })
    }

    /// The paired differences.
    pub(super) fn minus(&self, other: &Self) -> Self {
        let minus = |(a, b): (&[f64; 4], &[f64; 4])| std::array::from_fn(|figure| a[figure] - b[figure]);
        Self {
            estimates: minus((&self.estimates, &other.estimates)),
            replicates: self.replicates.iter().zip(&other.replicates).map(minus).collect(),
            degrees_of_freedom: self.degrees_of_freedom,
        }
    }

    /// That of one of the [`FIGURES`].
    pub(super) fn interval(&self, figure: usize) -> Option<[f64; 2]> {
        let mut values = Vec::from_iter(self.replicates.iter().map(|replicate| replicate[figure]));
        values.sort_by(f64::total_cmp);
        let ends = [*values.get(TAIL)?, values[RESAMPLES - 1 - TAIL]];
        let estimate = self.estimates[figure];
        let ends = ends.map(|end| estimate + (end - estimate) * widening(self.degrees_of_freedom));
        ends.iter().all(|end| end.is_finite()).then_some(ends)
    }

    /// Those of a candidate's own figures.
    pub(super) fn intervals(&self) -> Intervals {
        let named = |figure: usize| {
            Some((FIGURES[figure], self.interval(figure)?.map(|end| end.clamp(0.0, CEILINGS[figure]))))
        };
        (0..FIGURES.len()).filter_map(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Measures;

    /// Windows of ten positions, whose KL is the window's own level and a little noise. Its mean is 1.
    fn sample(windows: usize, random: &mut ChaCha8Rng) -> (Source, Vec<Position>) {
        let mut positions = Vec::new();
        for _ in 0..windows {
            let level = random.random_range(0.5..1.5);
            for index in 0..10 {
                let position =
                    Position::new(&[0; 10], index, &[0.0, 1.0], &[random.random_range(0.0..2.0), 1.0]);
                positions.push(Position { kl: level + random.random_range(-0.1..0.1), ..position });
            }
        }
        let windows = vec![Window::scored_from(0, vec![0; 10]); windows];
        (Source { name: String::new(), sha256: String::new(), windows, coverage: None }, positions)
    }

    #[test]
    fn an_interval_covers_the_true_mean_nineteen_times_in_twenty() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for windows in [5, 16] {
            let covers = |&seed: &u64| {
                let (source, positions) = sample(windows, &mut random);
                let [low, high] = Resampled::new(&[source], &positions, seed).unwrap().interval(0).unwrap();
                (low..high).contains(&1.0)
            };
            let covered = (0..400).filter(covers).count();
            assert!((364..=392).contains(&covered), "{covered} of 400 with {windows} windows");
        }
    }

    #[test]
    fn pairing_cancels_what_two_candidates_share() {
        let (source, first) = sample(30, &mut ChaCha8Rng::seed_from_u64(2));
        let second = Vec::from_iter(first.iter().map(|one| Position { kl: one.kl + 0.01, ..one.clone() }));
        let sources = [source];
        let [a, b] = [&first, &second].map(|positions| Resampled::new(&sources, positions, 7).unwrap());
        assert!(b.minus(&a).interval(0).unwrap().iter().all(|end| (end - 0.01).abs() < 1e-9));
        let Measures { kl_mean, kl_p99, top1_agreement, perplexity, .. } = Measures::of(&first);
        let expected = [kl_mean, kl_p99, top1_agreement, perplexity.unwrap()];
        assert!(a.estimates.iter().zip(expected).all(|(ours, expected)| (ours - expected).abs() < 1e-12));
    }

    #[test]
    fn the_widening_is_that_of_a_table_of_t() {
        for (degrees, t) in [(2, 4.303), (4, 2.776), (15, 2.131), (120, 1.980)] {
            assert!((widening(degrees) * 1.96 / t - 1.0).abs() < 0.01, "{degrees}");
        }
    }
}
