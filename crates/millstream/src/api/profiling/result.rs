//! Where the cycles of some work go.

use std::fmt;

use millstream_cost_model::{Area, AreaModel};
use millstream_design_space::{self as design_space, Share};
use millstream_isa::Machine;
use serde::{Serialize, Serializer};

use super::MemoryModel;
use super::board::Measured;

/// Where the cycles of some work go.
///
/// It prints as `millstream profile` does, and with `{:#}` also lists the layers. It serializes as that command's JSON,
/// which has much besides these fields.
#[derive(Clone, Debug)]
pub struct Profile {
    /// From an idle machine to an idle machine.
    pub cycles: u64,
    /// The fewest in which the memory could move the bytes that the model must move.
    pub floor_cycles: u64,
    /// The fewest in which the multipliers could make the model's products, of which a 16-bit one counts as two.
    pub compute_floor_cycles: u64,
    /// What the programs read.
    pub dram_read_bytes: u64,
    /// What they write.
    pub dram_write_bytes: u64,
    /// At the machine's `clock_mhz`.
    pub tokens_per_s: f64,
    /// The costliest first. Their cycles add up to the whole.
    pub operators: Vec<Operator>,
    pub(super) details: Box<Details>,
}

/// One operator's part of the work, over all layers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Operator {
    /// Such as `attention.qkv`.
    pub name: String,
    /// Those in which it held the busiest resource, or was the oldest unfinished work while nothing did.
    pub cycles: u64,
    /// Counted from the model.
    pub flops: u64,
    /// Read and written.
    pub dram_bytes: u64,
    /// The time that those bytes take at the memory's best rates, whether or not other work hides it.
    pub dram_cycles: u64,
    /// The time that it takes of the matrix unit, likewise.
    pub matrix_cycles: u64,
    /// The same for the vector unit.
    pub vector_cycles: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Details {
    #[serde(flatten)]
    profile: design_space::Profile,
    #[serde(flatten)]
    pub(super) round: Option<Round>,
    area: Area,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) board: Option<Measured>,
    pub(super) memory: &'static str,
}

/// A round of speculation against a plain step at the same position.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Round {
    pub(super) plain_step_cycles: u64,
    pub(super) plain_steps: f64,
}

impl Profile {
    pub(in crate::api) fn new(profile: design_space::Profile, machine: &Machine) -> Self {
        let operator = |share: &Share| Operator {
            name: share.name.clone(),
            cycles: share.cycles,
            flops: share.flops,
            dram_bytes: share.dram_bytes,
            dram_cycles: share.dram_cycles,
            matrix_cycles: share.matrix_cycles,
            vector_cycles: share.vector_cycles,
        };
        let area = AreaModel::get().area(machine);
        Self {
            cycles: profile.cycles,
            floor_cycles: profile.floor_cycles,
            compute_floor_cycles: profile.compute_floor_cycles,
            dram_read_bytes: profile.dram_read_bytes,
            dram_write_bytes: profile.dram_write_bytes,
            tokens_per_s: profile.tokens_per_s,
            operators: profile.operators.iter().map(operator).collect(),
            details: Box::new(Details {
                profile,
                round: None,
                area,
                board: None,
                memory: MemoryModel::Fast.keyword(),
            }),
        }
    }

    pub(in crate::api) fn headline(&self) -> String {
        self.details.profile.headline()
    }

    /// The time that the cycles take at the machine's clock. For a prompt, that is the time to the first token.
    pub fn seconds(&self) -> f64 {
        self.details.profile.seconds
    }

    /// The position of the first token that is timed. A program that was written by hand has none, and gives 0.
    pub fn position(&self) -> usize {
        self.details.profile.assumptions.model.as_ref().map_or(0, |model| model.position)
    }

    /// The resource whose doubling gains the most: `memory`, `matrix`, `vector`, `sequencer` or `latency`.
    pub fn bound(&self) -> &'static str {
        let bottleneck = self.details.profile.bottleneck.as_ref();
        bottleneck.expect("every profile of the library has been through an inquiry").bound.name()
    }

    /// Whether the RTL can be built for the machine. If not, no hardware stands behind these figures.
    pub fn rtl_builds(&self) -> bool {
        self.details.profile.assumptions.label.rtl_builds
    }
}

impl Serialize for Profile {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.details.serialize(serializer)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Details { profile, round, area, board, .. } = &*self.details;
        if let Some(board) = board {
            writeln!(out, "{board}\n\nSimulated:")?;
        }
        fmt::Display::fmt(profile, out)?;
        if let Some(Round { plain_steps, .. }) = round {
            write!(
                out,
                "\n\nThe round costs {plain_steps:.3} plain steps, and yields two tokens if its draft hits."
            )?;
        }
        write!(out, "\n\nThe core takes {area}.")
    }
}
