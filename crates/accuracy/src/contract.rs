//! Limits on how far a model may stray, and the verdict on a run.

use std::path::Path;

use millstream_io::same_word;
use serde::{Serialize, Serializer};

use crate::{Error, LEAST_POSITIONS, Measures, Result, contract_file};

/// A figure of [`Measures`] that a contract can limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is the figure of its name")]
pub enum Criterion {
    KlMean,
    KlP99,
    Top1Agreement,
    CoveredMassMin,
    Top1DisplacedMax,
    Top10DisplacedP99,
    RouteMixtureP99,
    RouteMixtureMax,
}

use Criterion::*;

/// A name's limits never change; other limits get a new name.
pub(crate) const NAMED: [(&str, &[(Criterion, f64)]); 3] = [
    (
        "strict-v1",
        &[
            (KlP99, 1e-3),
            (CoveredMassMin, 0.60),
            (Top1DisplacedMax, 0.05),
            (Top10DisplacedP99, 0.10),
            (RouteMixtureP99, 0.15),
            (RouteMixtureMax, 0.25),
        ],
    ),
    (
        "balanced-v1",
        &[
            (KlP99, 3.5e-3),
            (CoveredMassMin, 0.55),
            (Top1DisplacedMax, 0.12),
            (Top10DisplacedP99, 0.12),
            (RouteMixtureP99, 0.15),
            (RouteMixtureMax, 0.25),
        ],
    ),
    ("compact-v1", &[(KlMean, 0.028), (KlP99, 0.15), (Top1Agreement, 0.87), (Top10DisplacedP99, 0.34)]),
];

impl Criterion {
    /// Every criterion.
    pub const ALL: [Self; 8] = [
        KlMean,
        KlP99,
        Top1Agreement,
        CoveredMassMin,
        Top1DisplacedMax,
        Top10DisplacedP99,
        RouteMixtureP99,
        RouteMixtureMax,
    ];

    /// Its key in a contract and in a report.
    pub fn name(self) -> &'static str {
        match self {
            KlMean => "kl_mean",
            KlP99 => "kl_p99",
            Top1Agreement => "top1_agreement",
            CoveredMassMin => "covered_mass_min",
            Top1DisplacedMax => "top1_displaced_max",
            Top10DisplacedP99 => "top10_displaced_p99",
            RouteMixtureP99 => "route_mixture_p99",
            RouteMixtureMax => "route_mixture_max",
        }
    }

    /// Its value in a run, unless it concerns experts and the model has none.
    pub fn value(self, measures: &Measures) -> Option<f64> {
        match self {
            KlMean => Some(measures.kl_mean),
            KlP99 => Some(measures.kl_p99),
            Top1Agreement => Some(measures.top1_agreement),
            CoveredMassMin => Some(measures.covered_mass_min),
            Top1DisplacedMax => Some(measures.top1_displaced_max),
            Top10DisplacedP99 => Some(measures.top10_displaced_p99),
            RouteMixtureP99 => measures.route_mixture_p99,
            RouteMixtureMax => measures.route_mixture_max,
        }
    }

    /// Whether its limit is a least value, and not a most.
    pub(crate) fn is_floor(self) -> bool {
        matches!(self, Top1Agreement | CoveredMassMin)
    }

    pub(crate) fn is_route(self) -> bool {
        matches!(self, RouteMixtureP99 | RouteMixtureMax)
    }

    pub(crate) fn is_kl(self) -> bool {
        matches!(self, KlMean | KlP99)
    }

    /// How far a value is from perfect.
    pub(crate) fn loss(self, value: f64) -> f64 {
        if self.is_floor() { 1.0 - value } else { value }
    }
}

impl Serialize for Criterion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Limits, under a name.
#[derive(Clone, Debug, PartialEq)]
pub struct Contract {
    /// A frozen name, or a file's path.
    pub name: String,
    /// The limits.
    pub limits: Vec<(Criterion, f64)>,
}

/// Whether a run keeps a contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every limit is kept.
    Pass,
    /// One is not.
    Fail,
    /// No contract was asked for, too few positions were scored, or the model was calibrated on the text.
    Unjudged,
}

impl Verdict {
    /// A contract must hold on each source.
    pub(crate) fn of_all(verdicts: impl Iterator<Item = Self>) -> Self {
        let weight = |verdict: &Self| match verdict {
            Self::Pass => 0,
            Self::Unjudged => 1,
            Self::Fail => 2,
        };
        verdicts.max_by_key(weight).unwrap_or(Self::Unjudged)
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One limit, and how a run did against it.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    pub name: Criterion,
    pub limit: f64,
    pub value: Option<f64>,
    /// The distance from perfect, as a share of what the limit allows.
    pub budget_used: Option<f64>,
}

/// A run against a contract.
#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    /// The contract's.
    pub name: String,
    /// The result.
    pub verdict: Verdict,
    /// Each of its limits.
    pub criteria: Vec<Line>,
}

impl Contract {
    /// The contracts that are frozen by name.
    pub fn named() -> impl Iterator<Item = Self> {
        NAMED.into_iter().map(|(name, limits)| Self { name: name.to_owned(), limits: limits.to_vec() })
    }

    /// A frozen contract, or else the one in a file.
    pub fn find(name: &str) -> Result<Self> {
        let path = Path::new(name);
        match Self::named().find(|contract| same_word(&contract.name, name)) {
            Some(contract) => Ok(contract),
            None if path.exists() => Ok(Self { name: name.to_owned(), limits: contract_file::read(path)? }),
            None => Err(Error::UnknownContract { name: name.to_owned() }),
        }
    }

    /// Its file, unless it is frozen by name.
    pub fn file(&self) -> Option<&Path> {
        NAMED.iter().all(|(name, _)| *name != self.name).then(|| Path::new(&self.name))
    }

    /// Holds a run against every limit.
    pub fn judge(&self, measures: &Measures) -> Judgement {
        let line = |&(name, limit): &(Criterion, f64)| {
            let value = name.value(measures);
            Line { name, limit, value, budget_used: value.map(|value| name.loss(value) / name.loss(limit)) }
        };
        let criteria: Vec<Line> = self.limits.iter().map(line).collect();
        let verdict = match criteria.iter().any(Line::is_broken) {
            _ if measures.positions < LEAST_POSITIONS => Verdict::Unjudged,
            true => Verdict::Fail,
            false => Verdict::Pass,
        };
        Judgement { name: self.name.clone(), verdict, criteria }
    }
}

impl Line {
    pub(crate) fn is_broken(&self) -> bool {
        self.budget_used.is_some_and(|used| used > 1.0)
    }
}

impl std::fmt::Display for Line {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (value, used) = (self.value.unwrap_or_default(), 100.0 * self.budget_used.unwrap_or_default());
        write!(
            formatter,
            "{} is {value:.3e}, {used:.0}% of the budget that {} gives",
            self.name.name(),
            self.limit
        )
    }
}

impl Judgement {
    /// Why it fails.
    pub fn reasons(&self) -> String {
        self.criteria
            .iter()
            .filter(|line| line.is_broken())
            .map(Line::to_string)
            .collect::<Vec<_>>()
            .join("; ")
    }
}
