//! What a host must know to drive a compiled model: where things are, and how to call each program.

use millstream_isa::{Arguments, DramLayout, Entry, MAX_COUNT, Machine};
use millstream_quantize::Precision;
use serde::{Deserialize, Serialize};

use crate::Demand;

/// The most tokens that one call may have.
pub const MAX_CHUNK: usize = 256;
/// The most positions that a cache can have.
pub const MAX_CONTEXT: usize = MAX_COUNT as usize + 1;

/// How prefill computes a recurrence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recurrence {
    /// Token by token on the vector unit, with the same bits as decode.
    #[default]
    Stepwise,
    /// Many tokens at once on the matrix unit. The bits then depend on where chunks begin.
    Chunked,
}

impl Recurrence {
    /// Both forms.
    pub const ALL: [Self; 2] = [Self::Stepwise, Self::Chunked];

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Stepwise => "stepwise",
            Self::Chunked => "chunked",
        }
    }
}

/// The description of a compiled model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The config's `model_type`.
    pub family: String,
    /// The machine that the programs are for.
    pub machine: Machine,
    /// The formats of weights, cache and state.
    pub precision: Precision,
    /// How prefill computes recurrences.
    pub recurrence: Recurrence,
    /// Positions that the caches have room for.
    pub context: usize,
    /// The size of DRAM's two parts.
    pub dram: DramLayout,
    /// The programs.
    pub programs: Vec<ProgramInfo>,
    /// The host writes each token's embedding row here.
    pub embeddings: Buffer,
    /// The device writes logits here, from row 0.
    pub logits: Buffer,
    /// The device records here how it routed each token.
    pub routes: Vec<Routes>,
    /// Whether the model has recurrent state, which cannot be rewound.
    pub recurrent: bool,
    /// Caches that overwrite their oldest positions.
    pub rings: Vec<Span>,
    /// How far behind the furthest position written the rings can still be resumed; `None` without rings.
    pub ring_slack: Option<usize>,
    /// Weights in the matrices of the main network.
    pub weights: u64,
    /// Bytes in those matrices, with their scales.
    pub weight_bytes: u64,
    /// What each operator of the main network must compute and move.
    pub demands: Vec<Demand>,
    /// The same for the draft network, if there is one.
    pub draft_demands: Vec<Demand>,
}

/// The programs of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProgramKind {
    /// One token, with its logits.
    Decode,
    /// A chunk of tokens, with the logits of its last [`Call::logit_rows`].
    Prefill,
    /// Like prefill for a few guessed tokens, but leaves the state after each in a slot of its own.
    Verify,
    /// The draft network, on the hidden rows that the last of the other programs left.
    Draft,
}

/// One program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramInfo {
    /// What it does.
    pub kind: ProgramKind,
    /// Where it is.
    pub entry: Entry,
    /// The most tokens that one call may have.
    pub max_rows: usize,
    /// The operator that each run of instructions comes from.
    pub sections: Vec<Section>,
}

/// A run of instructions with one origin. It lasts until the next section.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    /// The index of its first instruction.
    pub start: usize,
    /// Its operator.
    #[serde(flatten)]
    pub origin: Origin,
}

/// An operator of the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// Such as `attention.qkv`.
    pub label: String,
    /// Its layer, from 0.
    pub layer: Option<usize>,
}

/// Rows of f32 in DRAM, one for each token of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    /// The first row.
    pub address: u64,
    /// Bytes from row to row.
    pub stride: u32,
    /// Elements in a row.
    pub width: usize,
}

/// The routing of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routes {
    /// The layer, from 0.
    pub layer: Option<usize>,
    /// Each expert's weight; zero if it was not chosen.
    pub weights: Buffer,
}

/// Bytes of DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The first.
    pub address: u64,
    /// How many.
    pub bytes: u64,
}

/// One of the copies of the recurrent state that DRAM has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u8);

impl Slot {
    /// The most tokens that [`ProgramKind::Verify`] takes. The state after token `i` goes to working slot `i`.
    pub const WORKING: usize = 4;
    /// Keeps a state to come back to.
    pub const CHECKPOINT: Self = Self(Self::WORKING as u8);
    /// Is never written, and so holds the state before the first token.
    pub const EMPTY: Self = Self(Self::WORKING as u8 + 1);
    /// How many there are.
    pub const COUNT: usize = Self::WORKING + 2;

    /// A working slot, of which there are four.
    pub const fn working(number: usize) -> Self {
        Self((number % Self::WORKING) as u8)
    }
}

/// The arguments of every program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The position of the first token.
    pub position: usize,
    /// Number of tokens.
    pub rows: usize,
    /// How many of the last tokens get logits. A head without weights gives every row.
    pub logit_rows: usize,
    /// Where the recurrent state is read.
    pub from: Slot,
    /// Where it is written, except by [`ProgramKind::Verify`]. It may be the same slot.
    pub to: Slot,
}

impl Call {
    /// The register of `position`.
    pub const POSITION: usize = 1;
    /// The register of `rows`.
    pub const ROWS: usize = 2;
    /// The register of `logit_rows`.
    pub const LOGIT_ROWS: usize = 3;
    /// The register of `from`.
    pub const FROM: usize = 4;
    /// The register of `to`.
    pub const TO: usize = 5;

    /// The values of `r1` onwards.
    pub fn arguments(&self) -> Arguments {
        let mut arguments = Arguments::default();
        for (register, value) in [
            (Self::POSITION, self.position),
            (Self::ROWS, self.rows),
            (Self::LOGIT_ROWS, self.logit_rows),
            (Self::FROM, self.from.0.into()),
            (Self::TO, self.to.0.into()),
        ] {
            arguments[register - 1] = value as i64;
        }
        arguments
    }
}

impl Manifest {
    /// The program of a kind, if the model has one.
    pub fn program(&self, kind: ProgramKind) -> Option<&ProgramInfo> {
        self.programs.iter().find(|program| program.kind == kind)
    }

    /// Whether later tokens overwrite what earlier ones left, so that going back needs a checkpoint.
    pub fn forgets(&self) -> bool {
        self.recurrent || self.ring_slack.is_some()
    }

    /// Stored bits for each weight of the main network's matrices, scales included.
    pub fn bits_per_weight(&self) -> f64 {
        8.0 * self.weight_bytes as f64 / self.weights as f64
    }
}

impl ProgramInfo {
    /// The operator that an instruction comes from.
    pub fn origin(&self, index: usize) -> Option<&Origin> {
        let after = self.sections.partition_point(|section| section.start <= index);
        Some(&self.sections[after.checked_sub(1)?].origin)
    }
}

impl ProgramKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Decode, Self::Prefill, Self::Verify, Self::Draft];

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Decode => "decode",
            Self::Prefill => "prefill",
            Self::Verify => "verify",
            Self::Draft => "draft",
        }
    }
}

impl Buffer {
    /// The address of a row.
    pub fn row(&self, row: usize) -> u64 {
        self.address + row as u64 * u64::from(self.stride)
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.layer {
            Some(layer) => write!(formatter, "{} of layer {layer}", self.label),
            None => formatter.write_str(&self.label),
        }
    }
}
