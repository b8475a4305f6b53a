//! What a megabyte costs in KL, by role and by depth.

use std::collections::BTreeMap;

use millstream_isa::Format;
use millstream_quantize::family_name;
use serde::Serialize;

use super::costs::{Cost, Costs, PROBE_FORMAT};
use super::parts::{Parts, Setting};
use super::step::Step;

/// What a saving is counted from.
const USUAL_FORMAT: Format = Format::W8;

/// A move's mean KL, against the bytes that it saves a decode step.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Price {
    pub kl_mean: f64,
    pub megabytes_saved: f64,
    /// `None` if nothing is saved.
    pub kl_per_megabyte: Option<f64>,
}

/// One probe, as it was measured.
#[derive(Clone, Debug, Serialize)]
pub struct PricedMove {
    pub name: String,
    #[serde(flatten)]
    pub price: Price,
}

/// One family in one layer at `w4`: its share of the probes that it is in.
#[derive(Clone, Debug, Serialize)]
pub struct DepthPoint {
    pub family: &'static str,
    pub layer: Option<usize>,
    #[serde(flatten)]
    pub price: Price,
    pub(super) route_mixture_mean: Option<f64>,
}

fn price(parts: &Parts, step: &Step, lowered: &[usize], setting: Setting, kl_mean: f64) -> Price {
    let usual =
        if matches!(setting, Setting::Weights(_)) { parts.uniform(USUAL_FORMAT) } else { parts.baseline() };
    let saved = lowered.iter().map(|&part| step.bytes(part, usual[part]) - step.bytes(part, setting));
    let megabytes_saved = saved.sum::<f64>() / 1e6;
    Price {
        kl_mean,
        megabytes_saved,
        kl_per_megabyte: (megabytes_saved > 0.0).then(|| kl_mean / megabytes_saved),
    }
}

pub(super) fn by_move(parts: &Parts, step: &Step, costs: &Costs) -> Vec<PricedMove> {
    let priced = costs.probes.iter().map(|(probe, kl)| PricedMove {
        name: probe.name.clone(),
        price: price(parts, step, &probe.parts, probe.setting, *kl),
    });
    priced.collect()
}

pub(super) fn by_depth(parts: &Parts, step: &Step, costs: &Costs, has_routes: bool) -> Vec<DepthPoint> {
    let mut places = BTreeMap::<_, Vec<usize>>::new();
    parts
        .matrices()
        .for_each(|(part, matrices)| places.entry((matrices.role, matrices.layer)).or_default().push(part));
    let setting = Setting::Weights(PROBE_FORMAT);
    let point = |((role, layer), lowered): (_, Vec<usize>)| {
        let cost: Cost = lowered.iter().map(|&part| costs.of(part, setting)).sum();
        DepthPoint {
            family: family_name(role),
            layer,
            price: price(parts, step, &lowered, setting, cost.kl),
            route_mixture_mean: has_routes.then(|| cost.route.sqrt()),
        }
    };
    places.into_iter().map(point).collect()
}
