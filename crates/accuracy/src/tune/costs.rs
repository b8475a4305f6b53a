//! What each part costs in behaviour at each of its settings.
//!
//! Calibration expects a cost for every matrix and format, from the model's gradients. Probes correct those. Each lowers one
//! kind of tensor to `w4` in all layers, or narrows the cache or the state, in a model that is otherwise the baseline.

use std::collections::{BTreeMap, HashMap};

use millstream_graph::{BankId, Op};
use millstream_isa::Format;
use millstream_quantize::{Sensitivity, family_name};
use serde::Serialize;

use super::parts::{Choice, Matrices, Parts, Setting};
use crate::{Measures, Result};

pub(super) const PROBE_FORMAT: Format = Format::W4;
/// So many of the dearest probes are also run in pairs.
const PAIRED_PROBES: usize = 3;
/// Where the text hardly reaches a part, it is taken to have its share, by weights, of a KL of this ÷ 4 to the bits.
const USUAL_KL_AT_NO_BITS: f64 = 10.0;

/// Amounts that add up over parts, more or less.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub(super) kl: f64,
    /// The square of the mean route mixture, which grows with the noise itself and not with its variance.
    pub(super) route: f64,
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self { kl: sum.kl + cost.kl, route: sum.route + cost.route })
    }
}

/// Some parts that are lowered together.
pub(super) struct Probe {
    pub(super) name: String,
    pub(super) parts: Vec<usize>,
    pub(super) setting: Setting,
}

/// Whether two moves cost together what they do apart.
#[derive(Clone, Debug, Serialize)]
pub struct Pair {
    pub moves: [String; 2],
    /// The sum of their own mean KLs.
    pub kl_apart: f64,
    pub kl_together: f64,
}

pub(super) struct Costs {
    /// For each part, at each of its settings.
    all: Vec<Vec<(Setting, Cost)>>,
    /// Each probe, and the mean KL that it measured.
    pub(super) probes: Vec<(Probe, f64)>,
    pub(super) pairs: Vec<Pair>,
}

fn probes(parts: &Parts) -> Vec<Probe> {
    let mut kinds = BTreeMap::<_, Vec<usize>>::new();
    parts
        .matrices()
        .for_each(|(part, matrices)| kinds.entry((matrices.role, &matrices.kind)).or_default().push(part));
    let of_kind = |((role, kind), parts)| Probe {
        name: format!("{} {kind} at {PROBE_FORMAT}", family_name(role)),
        parts,
        setting: Setting::Weights(PROBE_FORMAT),
    };
    let mut probes = Vec::from_iter(kinds.into_iter().map(of_kind));
    for (number, (part, exact)) in parts.all.iter().zip(parts.baseline()).enumerate() {
        for &setting in part.settings.iter().filter(|&&setting| setting != exact) {
            let name = match setting {
                Setting::Weights(_) => continue,
                Setting::Cache(bits) => format!("cache at {} bits", bits.format().code_bits()),
                Setting::State(bits) => format!("state at {} bits", 8 * bits.bytes()),
            };
            probes.push(Probe { name, parts: vec![number], setting });
        }
    }
    probes
}

/// How many times [`Costs::measure`] runs the model.
pub(super) fn runs(parts: &Parts) -> usize {
    probes(parts).len() + PAIRED_PROBES * (PAIRED_PROBES - 1) / 2
}

/// What calibration expects of some matrices in each format.
fn expected(
    parts: &Parts,
    matrices: &Matrices,
    sensitivities: &HashMap<BankId, Sensitivity>,
    format: Format,
) -> Cost {
    let model = parts.model;
    let kl = |format| -> f64 {
        matrices.banks.iter().map(|bank| sensitivities[bank].kl(matrices.rows(&model[*bank]), format)).sum()
    };
    let share = matrices.streamed * matrices.weights(model) as f64 / parts.weights() as f64;
    let usual = USUAL_KL_AT_NO_BITS * share * 0.25f64.powi(format.code_bits() as i32);
    // Scalar formats hold some checkpoints exactly, but no trellis does.
    let kl = if kl(Format::W3) > 0.0 { kl(format) } else { usual };
    let routers = model.main.nodes.iter().filter(|node| matches!(node.op, Op::Choose(_)));
    let later_routers =
        routers.filter(|node| matrices.layer.is_some() && node.layer >= matrices.layer).count();
    Cost { kl, route: kl * later_routers as f64 }
}

impl Costs {
    /// `run` measures a choice against the baseline.
    pub(super) fn measure(
        parts: &Parts,
        sensitivities: &HashMap<BankId, Sensitivity>,
        run: &mut dyn FnMut(&Choice) -> Result<Measures>,
    ) -> Result<Self> {
        let mut all = Vec::new();
        for part in &parts.all {
            let cost = |setting| match (&part.matrices, setting) {
                (Some(matrices), Setting::Weights(format)) => {
                    expected(parts, matrices, sensitivities, format)
                }
                _ => Cost::default(),
            };
            all.push(Vec::from_iter(part.settings.iter().map(|&setting| (setting, cost(setting)))));
        }
        let mut lowering = |probes: &[&Probe]| {
            let mut choice = parts.baseline();
            probes.iter().for_each(|probe| probe.parts.iter().for_each(|&part| choice[part] = probe.setting));
            run(&choice)
        };
        let mut costs = Self { all, probes: Vec::new(), pairs: Vec::new() };
        for probe in probes(parts) {
            let measures = lowering(&[&probe])?;
            costs.correct(
                &probe,
                Cost { kl: measures.kl_mean, route: measures.route_mixture_mean.unwrap_or(0.0).powi(2) },
            );
            costs.probes.push((probe, measures.kl_mean));
        }
        let mut dearest = Vec::from_iter(&costs.probes);
        dearest.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut paired: Vec<&(Probe, f64)> = Vec::new();
        for next @ (probe, kl) in dearest {
            if paired.len() == PAIRED_PROBES || paired.iter().any(|(other, _)| other.parts == probe.parts) {
                continue;
            }
            for (other, other_kl) in &paired {
                let moves = [other.name.clone(), probe.name.clone()];
                costs.pairs.push(Pair {
                    moves,
                    kl_apart: kl + other_kl,
                    kl_together: lowering(&[other, probe])?.kl_mean,
                });
            }
            paired.push(next);
        }
        Ok(costs)
    }

    /// Makes the costs of a probe's parts add up to what it `measured`. Their other formats keep their proportions.
    fn correct(&mut self, probe: &Probe, measured: Cost) {
        let expected: Cost = probe.parts.iter().map(|&part| self.of(part, probe.setting)).sum();
        let ratio = |measured: f64, expected: f64| if expected > 0.0 { measured / expected } else { 1.0 };
        let ratios =
            Cost { kl: ratio(measured.kl, expected.kl), route: ratio(measured.route, expected.route) };
        for &part in &probe.parts {
            for (setting, cost) in &mut self.all[part] {
                match setting {
                    Setting::Weights(_) => {
                        *cost = Cost { kl: cost.kl * ratios.kl, route: cost.route * ratios.route }
                    }
                    Setting::Cache(_) | Setting::State(_) if *setting == probe.setting => *cost = measured,
                    Setting::Cache(_) | Setting::State(_) => {}
                }
            }
        }
    }

    pub(super) fn of(&self, part: usize, setting: Setting) -> Cost {
        self.all[part].iter().find(|(known, _)| *known == setting).map(|(_, cost)| *cost).unwrap_or_default()
    }

    pub(super) fn total(&self, choice: &Choice) -> Cost {
        choice.iter().enumerate().map(|(part, &setting)| self.of(part, setting)).sum()
    }
}
