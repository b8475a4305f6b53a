//! What a search found, as data and as a page of text.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use millstream_graph::Model;
use millstream_isa::Format;
use millstream_quantize::{Precision, family_name};
use serde::Serialize;

use super::costs::DepthPoint;
use super::search::Trial;
use crate::{Figure, Report};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Everything that a search measured.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// The map that it admitted, if any.
    #[serde(flatten)]
    pub tuned: Option<Tuned>,
    /// The cost of each family in each layer at `w4`.
    pub depth: Vec<DepthPoint>,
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
    fn write_depth(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let layers = self.depth.iter().filter_map(|point| point.layer).max().map_or(1, |last| last + 1);
        writeln!(
            out,
            "KL of one family at w4 in one layer, from layer 0 on, each curve scaled to its peak:"
        )?;
        for curve in self.depth.chunk_by(|a, b| a.family == b.family) {
            let peak = curve
                .iter()
                .fold(&curve[0], |peak, point| if point.kl_mean > peak.kl_mean { point } else { peak });
            let mut bars = vec![' '; layers];
            for point in curve {
                bars[point.layer.unwrap_or(0)] = BARS[(7.0 * point.kl_mean / peak.kl_mean).round() as usize];
            }
            write!(out, "{:<15} {}  {}", peak.family, String::from_iter(bars), Figure(peak.kl_mean))?;
            writeln!(out, "{}", peak.layer.map(|layer| format!(" in layer {layer}")).unwrap_or_default())?;
        }
        Ok(())
    }
}

impl Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.trials.is_empty() {
            return write!(out, "No map was tried.");
        }
        self.write_depth(out)?;
        write!(out, "\nFull runs on the selection text:")?;
        self.trials.iter().try_for_each(|trial| write!(out, "\n{trial}"))?;
        let Some(tuned) = &self.tuned else { return Ok(()) };
        write!(
            out,
            "\n\n{:<15} {:>13} {:>13} {:>13} {:>6}  formats",
            "Family", "weights", "bytes", "bytes at w8", "bits"
        )?;
        tuned.ledger.iter().try_for_each(|account| write!(out, "\n{account}"))?;
        write!(out, "\n\n{}", tuned.held_out)
    }
}
