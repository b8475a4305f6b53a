//! Where the cycles went.

mod text;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Assumptions;

/// What counts the cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// Steps every unit once a cycle.
    Cycle,
    /// Works from closed forms.
    Analytic,
}

/// The cost of some work. Operators add up exactly to the totals, and so do layers.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// What it is of.
    #[serde(flatten)]
    pub assumptions: Assumptions,
    /// What counted it.
    pub engine: Engine,
    /// Cycles from an idle machine to an idle machine, summed over the calls.
    pub cycles: u64,
    /// The time that they take at the machine's clock.
    pub seconds: f64,
    /// The cycles that went to the costs in the machine's `host` keys. The host's own work is not included.
    pub host_cycles: u64,
    /// The fewest cycles in which the memory could move the bytes that the model must move.
    pub floor_cycles: u64,
    /// The fewest in which the multipliers could make the model's products, of which a 16-bit one counts as two.
    pub compute_floor_cycles: u64,
    /// The bytes of the memory's floor.
    pub floor_bytes: u64,
    /// The same by kind.
    pub ledger: Ledger,
    /// The machine's key that limits the rate of reading.
    pub floor_limit: &'static str,
    /// Counted from the model.
    pub flops: u64,
    /// What the program reads, in whole lines.
    pub dram_read_bytes: u64,
    /// What it writes, in whole lines.
    pub dram_write_bytes: u64,
    /// Tokens that the main network ran on.
    pub tokens: usize,
    /// Submissions to the device.
    pub calls: usize,
    /// Instructions issued, counting each time round a loop.
    pub executed_instructions: u64,
    /// The clock that times assume.
    pub clock_mhz: u64,
    /// At that clock.
    pub tokens_per_s: f64,
    /// By operator, over all layers, the costliest first.
    pub operators: Vec<Share>,
    /// By layer, in order, after what belongs to no layer.
    pub layers: Vec<LayerProfile>,
    /// How each unit spent its time.
    pub units: Vec<UnitProfile>,
}

/// The bytes that a model must move, read and written.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Ledger {
    /// All but routed experts.
    pub weights: u64,
    /// Those that are chosen.
    pub routed_experts: u64,
    /// Of recurrences and convolutions.
    pub state: u64,
    /// Keys and values.
    pub cache: u64,
    /// Embeddings and logits.
    pub tokens: u64,
}

/// A part of the work.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Share {
    /// The operator's label, or the layer's name.
    pub name: String,
    /// Cycles in which one of its instructions was the oldest unfinished one.
    pub cycles: u64,
    /// Counted from the model.
    pub flops: u64,
    /// Read and written.
    pub dram_bytes: u64,
    /// Its share of all cycles.
    pub cycle_share: f64,
    /// Of all FLOPs.
    pub flop_share: f64,
    /// Of all bytes.
    pub byte_share: f64,
    /// Cycles of the multipliers that it takes, whether or not other work hides them.
    pub matrix_steps: u64,
    /// The same for the vector unit's lanes.
    pub vector_steps: u64,
    /// The share of the multipliers that have useful work in those steps.
    pub multiplier_utilisation: Option<f64>,
    /// The same for the lanes.
    pub lane_utilisation: Option<f64>,
}

/// One layer's part of the work.
#[derive(Clone, Debug, Serialize)]
pub struct LayerProfile {
    /// From 0; `None` for the embedding, the last norm and the head.
    pub layer: Option<usize>,
    /// The sum of its operators.
    #[serde(flatten)]
    pub total: Share,
    /// In the order in which they first run.
    pub operators: Vec<Share>,
}

/// How a unit spent its time.
#[derive(Clone, Debug, Serialize)]
pub struct UnitProfile {
    /// The unit.
    pub name: &'static str,
    /// Cycles of work.
    pub busy_cycles: u64,
    /// Those, as a share of all.
    pub busy_share: f64,
    /// The other cycles, by reason, if they were simulated. A unit's name stands for waiting on its semaphore.
    pub waits: BTreeMap<&'static str, u64>,
    /// For the matrix and vector units, the share of multipliers or lanes that had work in the busy cycles.
    pub lane_utilisation: Option<f64>,
}

impl Engine {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Cycle, Self::Analytic];

    /// The word that chooses it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cycle => "cycle",
            Self::Analytic => "analytic",
        }
    }

    /// What its figures are.
    pub(crate) const fn kind(self) -> &'static str {
        match self {
            Self::Cycle => "simulated",
            Self::Analytic => "estimated",
        }
    }
}

impl Ledger {
    /// Each entry under its name.
    pub(crate) fn entries(&self) -> [(&'static str, u64); 5] {
        [
            ("weights", self.weights),
            ("routed experts", self.routed_experts),
            ("recurrent state", self.state),
            ("cache", self.cache),
            ("embeddings and logits", self.tokens),
        ]
    }

    /// It saturates.
    pub(crate) fn total(&self) -> u64 {
        self.entries().iter().fold(0, |sum, (_, bytes)| bytes.saturating_add(sum))
    }
}
