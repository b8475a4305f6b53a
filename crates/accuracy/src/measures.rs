//! The figures of a whole run.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Corpus, Position};

/// KL by position is reported in at most so many runs of positions.
const STRETCHES: usize = 8;

/// How far a candidate strays from the baseline. `docs/quality.md` defines each figure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the manual defines them")]
pub struct Measures {
    pub positions: usize,
    pub kl_mean: f64,
    pub(crate) kl_p99: f64,
    pub top1_agreement: f64,
    pub(crate) covered_mass_min: f64,
    pub(crate) top1_displaced_max: f64,
    pub(crate) top10_displaced_p99: f64,
    /// This and the other route figures are `None` without experts.
    pub(crate) route_mixture_p99: Option<f64>,
    pub(crate) route_mixture_max: Option<f64>,
    /// Over every position and layer, changed or not.
    pub(crate) route_mixture_mean: Option<f64>,
    /// The share of those at which other experts were chosen.
    pub(crate) routes_changed: Option<f64>,
    /// `None` if no scored position has a next token.
    pub(crate) perplexity: Option<f64>,
    pub(crate) baseline_perplexity: Option<f64>,
    pub(crate) kl_by_position: Vec<Stretch>,
}

/// The figures of each source of a corpus, and of all their positions together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    /// Of all the positions.
    pub pooled: Measures,
    /// In the corpus's order.
    pub sources: Vec<Measures>,
}

/// Every scored position of a corpus, in its order.
pub(crate) struct Comparison {
    pub(crate) positions: Vec<Position>,
    /// Which of them each source has.
    sources: Vec<Range<usize>>,
}

impl Comparison {
    pub(crate) fn new(corpus: &Corpus, positions: Vec<Position>) -> Self {
        let mut end = 0;
        let sources = corpus.sources.iter().map(|source| {
            let start = end;
            end += source.positions();
            start..end
        });
        Self { positions, sources: sources.collect() }
    }

    pub(crate) fn by_source(&self) -> impl Iterator<Item = &[Position]> {
        self.sources.iter().map(|source| &self.positions[source.clone()])
    }

    pub(crate) fn scores(&self) -> Scores {
        let sources = self.by_source().map(Measures::of);
        Scores { pooled: Measures::of(&self.positions), sources: sources.collect() }
    }
}

/// Some neighbouring positions of every window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stretch {
    pub(crate) first: usize,
    pub(crate) last: usize,
    pub(crate) kl_mean: f64,
}

/// By nearest rank; zero for no values.
fn percentile(percent: usize, values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (percent * values.len()).div_ceil(100).checked_sub(1).map_or(0.0, |rank| values[rank])
}

/// Zero for no values.
pub(crate) fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    sum / count.max(1) as f64
}

impl Measures {
    /// Sums up some positions.
    pub fn of(positions: &[Position]) -> Self {
        let all = || positions.iter();
        let routes = || all().flat_map(|position| &position.routes);
        let changed = || routes().filter(|(_, changed)| *changed).map(|(mixture, _)| *mixture);
        let routed = |figure: f64| routes().next().map(|_| figure);
        let perplexity = |side: usize| {
            let surprises = || all().filter_map(|position| Some(position.surprise?[side]));
            surprises().next().map(|_| mean(surprises()).exp())
        };
        let indices = || all().map(|position| position.index);
        let scored = indices().min().unwrap_or(0)..indices().max().map_or(0, |last| last + 1);
        let width = scored.len().div_ceil(STRETCHES).max(1);
        let stretch = |first: usize| {
            let last = scored.end.min(first + width) - 1;
            let within = || all().filter(|position| (first..=last).contains(&position.index));
            within().next().map(|_| Stretch {
                first,
                last,
                kl_mean: mean(within().map(|position| position.kl)),
            })
        };
        Self {
            positions: positions.len(),
            kl_mean: mean(all().map(|position| position.kl)),
            kl_p99: percentile(99, all().map(|position| position.kl)),
            top1_agreement: mean(all().map(|position| position.top1_displaced.is_none().into())),
            covered_mass_min: all().map(|position| position.covered_mass).fold(1.0, f64::min),
            top1_displaced_max: percentile(100, all().filter_map(|position| position.top1_displaced)),
            top10_displaced_p99: percentile(99, all().filter_map(|position| position.top10_displaced)),
            route_mixture_p99: routed(percentile(99, changed())),
            route_mixture_max: routed(percentile(100, changed())),
            route_mixture_mean: routed(mean(routes().map(|(mixture, _)| *mixture))),
            routes_changed: routed(mean(routes().map(|&(_, changed)| changed.into()))),
            perplexity: perplexity(1),
            baseline_perplexity: perplexity(0),
            kl_by_position: scored.clone().step_by(width).filter_map(stretch).collect(),
        }
    }
}

#[test]
fn percentiles_are_nearest_rank() {
    let of = |count: u32| percentile(99, (1..=count).rev().map(f64::from));
    assert_eq!([of(0), of(1), of(99), of(100), of(101), of(4096)], [0.0, 1.0, 99.0, 99.0, 100.0, 4056.0]);
}
