//! What each part costs in behaviour at each format.
//!
//! A probe lowers one scope to `w4` in a model that is otherwise `w8`. There is one for each family in each layer, and
//! one for each kind of tensor over all layers or band of the head. A part's cost is estimated from the two probes that it is in, and its
//! other formats are scaled from that by the errors that calibration left.

use std::collections::BTreeMap;

use millstream_isa::Format;
use millstream_quantize::{Fits, family_name};
use serde::Serialize;

use super::parts::{Choice, Part, Parts};
use crate::{Measures, Result};

const PROBE_FORMAT: Format = Format::W4;
pub(super) const BACKGROUND_FORMAT: Format = Format::W8;
/// Rounds of scaling the estimates to each set of probes in turn.
const BALANCING_ROUNDS: usize = 8;

/// Amounts that add up over parts, more or less.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub(super) kl: f64,
    /// The square of the mean route mixture, which grows with the noise itself and not with its variance.
    pub(super) route: f64,
}

/// The cost of lowering one family in one layer.
#[derive(Clone, Debug, Serialize)]
pub struct DepthPoint {
    pub family: &'static str,
    pub layer: Option<usize>,
    pub kl_mean: f64,
    pub(super) route_mixture_mean: Option<f64>,
}

pub(super) struct Costs {
    /// For each part, in the order of `crate::tune::FORMATS`.
    by_format: Vec<[Cost; 5]>,
    pub(super) depth: Vec<DepthPoint>,
}

/// The parts that are lowered together.
type Probe = Vec<usize>;

fn group_by<K: Ord>(parts: &Parts, key: impl Fn(&Part) -> K) -> Vec<Probe> {
    let mut groups = BTreeMap::<K, Probe>::new();
    parts.all.iter().enumerate().for_each(|(index, part)| groups.entry(key(part)).or_default().push(index));
    groups.into_values().collect()
}

/// The probes by kind of tensor, then those by layer.
pub(super) fn probes(parts: &Parts) -> [Vec<Probe>; 2] {
    let by_layer = group_by(parts, |part| (part.role, part.layer));
    let mut by_kind =
        group_by(parts, |part| (part.role, part.kind.clone(), part.tokens.as_ref().map(|ids| ids.start)));
    by_kind.retain(|probe| !by_layer.contains(probe));
    [by_kind, by_layer]
}

/// Scales `shares` until their sums match each probe's total; the last probes match exactly.
fn balance(shares: &mut [f64], totals: &[(&Probe, f64)]) {
    for (probe, total) in totals.iter().cycle().take(BALANCING_ROUNDS * totals.len()) {
        let sum: f64 = probe.iter().map(|&part| shares[part]).sum();
        for &part in *probe {
            shares[part] = if sum > 0.0 { shares[part] * total / sum } else { total / probe.len() as f64 };
        }
    }
}

impl Costs {
    /// `run` measures a choice against the background.
    pub(super) fn measure(
        parts: &Parts,
        fits: &Fits,
        run: &mut dyn FnMut(&Choice) -> Result<Measures>,
    ) -> Result<Self> {
        let [by_kind, by_layer] = probes(parts);
        let mut results = Vec::new();
        for probe in by_kind.iter().chain(&by_layer) {
            let mut choice = parts.choose(|_| BACKGROUND_FORMAT);
            probe.iter().for_each(|&part| choice[part] = PROBE_FORMAT);
            results.push((probe, run(&choice)?));
        }
        let shares = |total: &dyn Fn(&Measures) -> f64| {
            let mut shares: Vec<f64> =
                (0..parts.all.len()).map(|part| parts.bytes(part, PROBE_FORMAT) as f64).collect();
            balance(
                &mut shares,
                &results.iter().map(|(probe, result)| (*probe, total(result))).collect::<Vec<_>>(),
            );
            shares
        };
        let (kl, route) =
            (shares(&|run| run.kl_mean), shares(&|run| run.route_mixture_mean.unwrap_or(0.0).powi(2)));
        let by_format = parts.all.iter().enumerate().map(|(index, part)| {
            crate::tune::FORMATS.map(|format| {
                let scale = relative_error(part, fits, format);
                Cost { kl: kl[index] * scale, route: route[index] * scale }
            })
        });
        let point = |(probe, result): &(&Probe, Measures)| DepthPoint {
            family: family_name(parts.all[probe[0]].role),
            layer: parts.all[probe[0]].layer,
            kl_mean: result.kl_mean,
            route_mixture_mean: result.route_mixture_mean,
        };
        Ok(Self {
            by_format: by_format.collect(),
            depth: results[by_kind.len()..].iter().map(point).collect(),
        })
    }

    pub(super) fn of(&self, part: usize, format: Format) -> Cost {
        let found =
            crate::tune::FORMATS.iter().zip(self.by_format[part]).find(|(known, _)| **known == format);
        found.map(|(_, cost)| cost).unwrap_or_default()
    }

    pub(super) fn total(&self, choice: &Choice) -> Cost {
        let costs = choice.iter().enumerate().map(|(part, &format)| self.of(part, format));
        costs.fold(Cost::default(), |sum, cost| Cost { kl: sum.kl + cost.kl, route: sum.route + cost.route })
    }
}

/// A part's squared error in a format, as a share of that in the probe's. Where calibration gives none, each bit
/// quarters it.
fn relative_error(part: &Part, fits: &Fits, format: Format) -> f64 {
    let error = |format| part.banks.iter().filter_map(|&bank| fits.error(bank, format)).sum::<f64>();
    match error(PROBE_FORMAT) {
        probed if probed > 0.0 && format.has_group_scales() => error(format) / probed,
        _ => 0.25f64.powi((format.code_bits() - PROBE_FORMAT.code_bits()) as i32),
    }
}

#[test]
fn balancing_recovers_costs_that_are_a_product_of_layer_and_kind() {
    let probes = [vec![0, 1], vec![2, 3], vec![0, 2], vec![1, 3]];
    let (truth, mut shares) = ([1.0, 3.0, 5.0, 15.0], [1.0; 4]);
    let totals = probes.iter().map(|probe| (probe, probe.iter().map(|&part| truth[part]).sum()));
    balance(&mut shares, &totals.collect::<Vec<_>>());
    assert!(shares.iter().zip(truth).all(|(share, truth)| (share - truth).abs() < 1e-9), "{shares:?}");
}
