//! What a search found, as data and as a page of text.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use millstream_graph::Model;
use millstream_isa::Format;
use millstream_quantize::{Precision, family_name};
use serde::Serialize;

use super::costs::Pair;
use super::parts::Parts;
use super::prices::{DepthPoint, PricedMove};
use super::search::Trial;
use crate::table::Table;
use crate::{Figure, Report};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Everything that a search measured.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    /// The map that it admitted, if any.
    #[serde(flatten)]
    pub tuned: Option<Tuned>,
    /// What each kind of tensor costs at `w4`, and the cache and the state at each width.
    pub moves: Vec<PricedMove>,
    /// The dearest of those, two at a time.
    pub pairs: Vec<Pair>,
    /// The cost of each family in each layer at `w4`.
    pub depth: Vec<DepthPoint>,
    /// The best map at each of several sizes, if that was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub front: Vec<FrontPoint>,
    /// Each full run on the selection text.
    pub trials: Vec<Trial>,
    /// Why no map was admitted; empty if one was.
    #[serde(skip)]
    pub why_none: String,
}

/// A map that the selection text admitted. The held-out text may still refuse it.
#[derive(Debug, Serialize)]
pub struct Tuned {
    /// Its formats.
    #[serde(skip)]
    pub map: Precision,
    /// How it does on the held-out text.
    #[serde(flatten)]
    pub held_out: Report,
    /// How it did on the selection text.
    pub(super) selection: Report,
    /// Where its bytes are.
    pub ledger: Vec<Account>,
    pub(super) cache_bits: usize,
    pub(super) state_bits: usize,
}

/// A map's quality on the selection text, beside its size and its speed.
#[derive(Debug, Serialize)]
pub struct FrontPoint {
    /// Its size.
    pub bits_per_weight: f64,
    weight_bytes: u64,
    /// Of a simulated decode step.
    pub cycles: u64,
    /// On all the sources together.
    pub kl_mean: f64,
    top1_agreement: f64,
}

impl FrontPoint {
    pub(super) fn new(parts: &Parts, cycles: u64, trial: Trial) -> Self {
        Self {
            bits_per_weight: trial.bits_per_weight,
            weight_bytes: parts.total_bytes(&trial.choice),
            cycles,
            kl_mean: trial.measures.kl_mean,
            top1_agreement: trial.measures.top1_agreement,
        }
    }
}

/// The bytes of one family.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Account {
    pub family: &'static str,
    pub weights: u64,
    pub bytes: u64,
    pub(super) w8_bytes: u64,
    /// How many of the weights have each format.
    pub(super) formats: BTreeMap<&'static str, u64>,
}

pub(super) fn ledger(model: &Model, precision: &Precision) -> Vec<Account> {
    let (mut accounts, w8) = (BTreeMap::<_, Account>::new(), Precision::uniform(Format::W8));
    for id in model.main_banks() {
        let (bank, matrices) = (&model[id], model[id].matrices.len() as u64);
        let account = accounts.entry(bank.role).or_default();
        account.family = family_name(bank.role);
        account.weights += bank.weights();
        account.bytes += matrices * precision.matrix_bytes(bank);
        account.w8_bytes += matrices * w8.matrix_bytes(bank);
        for (rows, format) in precision.bands(bank) {
            *account.formats.entry(format.name()).or_default() +=
                matrices * (rows.len() * bank.inputs()) as u64;
        }
    }
    accounts.into_values().collect()
}

impl Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { family, weights, bytes, w8_bytes, .. } = self;
        write!(
            out,
            "{family:<15} {weights:>13} {bytes:>13} {w8_bytes:>13} {:>6.2} ",
            8.0 * *bytes as f64 / *weights as f64
        )?;
        self.formats.iter().try_for_each(|(name, count)| {
            write!(out, " {name} {:.0}%", 100.0 * *count as f64 / *weights as f64)
        })
    }
}

impl Outcome {
    fn write_moves(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let figure = |value: f64| Figure(value).to_string();
        let mut moves = Table::new(["Move", "mean KL", "MB saved in a step", "KL per MB"]);
        for PricedMove { name, price } in &self.moves {
            let (saved, each) = (format!("{:.3}", price.megabytes_saved), price.kl_per_megabyte.map(figure));
            moves.row([name.clone(), figure(price.kl_mean), saved, each.unwrap_or_default()]);
        }
        let mut pairs = Table::new(["Two moves", "KL apart", "KL together", "ratio"]);
        for Pair { moves, kl_apart, kl_together } in &self.pairs {
            let ratio = format!("{:.2}", kl_together / kl_apart);
            pairs.row([moves.join(", and "), figure(*kl_apart), figure(*kl_together), ratio]);
        }
        write!(out, "{moves}\n\n{pairs}")
    }

    fn write_depth(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let layers = self.depth.iter().filter_map(|point| point.layer).max().map_or(1, |last| last + 1);
        write!(
            out,
            "Estimated KL per MB of one family at w4, from layer 0 on, each curve scaled to its peak:"
        )?;
        let price = |point: &DepthPoint| point.price.kl_per_megabyte.unwrap_or(0.0);
        for curve in self.depth.chunk_by(|a, b| a.family == b.family) {
            let peak = curve
                .iter()
                .fold(&curve[0], |peak, point| if price(point) > price(peak) { point } else { peak });
            let mut bars = vec![' '; layers];
            for point in curve {
                bars[point.layer.unwrap_or(0)] = BARS[(7.0 * price(point) / price(peak)).round() as usize];
            }
            write!(out, "\n{:<15} {}  {}", peak.family, String::from_iter(bars), Figure(price(peak)))?;
            peak.layer.iter().try_for_each(|layer| write!(out, " in layer {layer}"))?;
        }
        Ok(())
    }

    fn write_front(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut front = Table::new(["Bits per weight", "cycles", "mean KL", "top-1 agreement"]);
        for FrontPoint { bits_per_weight, cycles, kl_mean, top1_agreement, .. } in &self.front {
            let agreement = format!("{:.1}%", 100.0 * top1_agreement);
            front.row([
                format!("{bits_per_weight:.3}"),
                cycles.to_string(),
                Figure(*kl_mean).to_string(),
                agreement,
            ]);
        }
        write!(out, "\n\nThe front, on the selection text:\n{front}")
    }
}

impl Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.moves.is_empty() {
            return write!(out, "No map was tried.");
        }
        self.write_moves(out)?;
        write!(out, "\n\n")?;
        self.write_depth(out)?;
        if !self.front.is_empty() {
            self.write_front(out)?;
        }
        if !self.trials.is_empty() {
            write!(out, "\n\nFull runs on the selection text:")?;
            self.trials.iter().try_for_each(|trial| write!(out, "\n{trial}"))?;
        }
        let Some(tuned) = &self.tuned else { return Ok(()) };
        write!(
            out,
            "\n\n{:<15} {:>13} {:>13} {:>13} {:>6}  formats",
            "Family", "weights", "bytes", "bytes at w8", "bits"
        )?;
        tuned.ledger.iter().try_for_each(|account| write!(out, "\n{account}"))?;
        write!(out, "\nAny cache has {} bits, and any state {}", tuned.cache_bits, tuned.state_bits)?;
        write!(out, "\n\n{}", tuned.held_out)
    }
}
