//! Where the cycles went.

mod text;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Assumptions, Bottleneck, Engine, Resource};

/// The cost of some work. Operators add up exactly to the totals, and so do layers.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// What it is of.
    #[serde(flatten)]
    pub assumptions: Assumptions,
    /// What binds it, if that was asked.
    #[serde(flatten)]
    pub bottleneck: Option<Bottleneck>,
    /// What counted it.
    pub engine: Engine,
    /// Why the analytic engine, if it was asked for, does not hold here. Short work is then simulated.
    pub out_of_range: Option<&'static str>,
    /// Cycles from an idle machine to an idle machine, summed over the calls.
    pub cycles: u64,
    /// The time that they take at the machine's clock.
    pub seconds: f64,
    /// The same, for a prompt, whose last logits choose the first token.
    pub time_to_first_token_s: Option<f64>,
    /// The cycles that went to the costs in the machine's `host` keys. The host's own work is not included.
    pub host_cycles: u64,
    /// The fewest cycles in which the memory could move the bytes that the model must move.
    pub floor_cycles: u64,
    /// The fewest in which the multipliers could make the model's products, of which a 16-bit one counts as two.
    pub compute_floor_cycles: u64,
    /// The bytes that take the memory's floor: those that must be read, those that must be written, or all.
    pub floor_bytes: u64,
    /// Which of those they are.
    pub floor_moved: &'static str,
    /// The machine's key at whose rate they move.
    pub floor_limit: &'static str,
    /// The bytes that must be read from DRAM.
    pub floor_read_bytes: u64,
    /// Those that must be written.
    pub floor_write_bytes: u64,
    /// Both by kind, with those that SRAM holds.
    pub ledger: Ledger,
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
    /// All that a hand-written program moves.
    #[serde(skip_serializing_if = "is_zero")]
    pub program: u64,
}

fn is_zero(bytes: &u64) -> bool {
    *bytes == 0
}

/// A part of the work.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Share {
    /// The operator's label, or the layer's name.
    pub name: String,
    /// Cycles in which it held the busiest resource, or was the oldest unfinished work while nothing did.
    pub cycles: u64,
    /// The time that its bytes take at the memory's best rates, whether or not other work hides it.
    pub dram_cycles: u64,
    /// The time that it takes of the matrix unit, likewise.
    pub matrix_cycles: u64,
    /// The same for the vector unit.
    pub vector_cycles: u64,
    /// Counted from the model.
    pub flops: u64,
    /// Read and written.
    pub dram_bytes: u64,
    /// Those that the model's shapes call for.
    pub needed_bytes: u64,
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

impl Profile {
    /// The share of the time in which a resource is at work. Latency has none.
    pub fn busy_share(&self, resource: Resource) -> Option<f64> {
        let (name, waiting) = match resource {
            Resource::Memory => (UnitProfile::DRAM, 0),
            Resource::Matrix | Resource::Vector => (resource.name(), 0),
            Resource::Sequencer => (resource.name(), self.host_cycles),
            Resource::Latency => return None,
        };
        let unit = self.units.iter().find(|unit| unit.name == name)?;
        Some(((unit.busy_cycles + waiting) as f64 / self.cycles as f64).min(1.0))
    }
}

impl UnitProfile {
    /// The name that the memory has among the units.
    pub const DRAM: &str = "dram";
}

impl Ledger {
    /// Each entry under its name.
    pub(crate) fn entries(&self) -> [(&'static str, u64); 6] {
        [
            ("weights", self.weights),
            ("routed experts", self.routed_experts),
            ("recurrent state", self.state),
            ("cache", self.cache),
            ("embeddings and logits", self.tokens),
            ("the program's own", self.program),
        ]
    }

    /// It saturates.
    pub fn total(&self) -> u64 {
        self.entries().iter().fold(0, |sum, (_, bytes)| bytes.saturating_add(sum))
    }
}
