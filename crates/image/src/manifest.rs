//! What a host must know to drive a compiled model: where things are, and how to call each program.

use millstream_isa::{DramLayout, Entry, MAX_COUNT, Machine};

use crate::{Argument, Demand, Placement};

/// The most tokens that one call may have, and what the compiler gives a call of a long prompt unless it is told.
pub const MAX_CHUNK: usize = 16_384;
/// See [`MAX_CHUNK`].
pub const DEFAULT_CHUNK: usize = 2048;
/// The most tokens in a call of prefill, and the most that are appended to a ring before they attend to it.
pub const MAX_TILE: usize = 256;
/// The most positions that a cache can have.
pub const MAX_CONTEXT: usize = MAX_COUNT as usize + 1;

/// How prefill computes a recurrence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    /// The config's `model_type`.
    pub architecture: String,
    /// The machine that runs the programs: the one that they were compiled for, or another that [holds](Self::misfit) them.
    pub machine: Machine,
    /// What they need of any machine, besides DRAM.
    pub needs: Needs,
    /// The formats of weights, cache and state.
    pub precision: PrecisionMap,
    /// How prefill computes recurrences.
    pub recurrence: Recurrence,
    /// Positions that the caches have room for.
    pub context: usize,
    /// The most positions that the model allows, if that is known.
    pub max_context: Option<usize>,
    /// The most that it has by default, if a longer context makes it rotate in another way.
    pub original_context: Option<usize>,
    /// The size of DRAM's two parts.
    pub dram: DramLayout,
    /// The programs, of which there is at least one.
    pub programs: Vec<ProgramInfo>,
    /// Where each parameter lies in DRAM. A version 1 image does not say.
    pub placements: Vec<Placement>,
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

/// The elements in a row of a model's input and of its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Widths {
    /// Of the input.
    pub embedding: usize,
    /// Of the output.
    pub logits: usize,
}

/// The sizes that a model's programs rely on. No other key of a machine binds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Needs {
    /// The scratchpad that they address.
    pub scratchpad_bytes: u64,
    /// Instructions in the body of their longest loop.
    pub loop_instructions: u64,
}

/// A key of a machine that is too small for a model's programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` is {available}, but the image needs {needed}")]
#[allow(missing_docs, reason = "the message is the documentation")]
pub struct Misfit {
    pub key: &'static str,
    pub needed: u64,
    pub available: u64,
}

/// The formats that a model was compiled with. It prints as its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrecisionMap {
    /// The one format of its weights, or `mixed`.
    pub name: String,
    /// The text of a precision map that gives them.
    pub text: String,
}

impl std::fmt::Display for PrecisionMap {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&self.name)
    }
}

/// The programs of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramKind {
    /// One token, with its logits.
    Decode,
    /// A chunk of tokens, with the logits of its last [`logit_rows`](crate::Call::logit_rows).
    Prefill,
    /// Like prefill for a few guessed tokens, but leaves the state after each in a slot of its own.
    Verify,
    /// The draft network, on the hidden rows that the last of the other programs left.
    Draft,
    /// Like prefill for a long run of a prompt, with logits for its last token at most. A model has it only if it is
    /// cheaper than prefill.
    Prompt,
}

/// A program that the host may call.
#[derive(Clone, Debug, PartialEq)]
pub struct ProgramInfo {
    /// What it does.
    pub kind: ProgramKind,
    /// Where it is.
    pub entry: Entry,
    /// The fewest tokens for which it is worth calling.
    pub min_rows: usize,
    /// The most tokens that one call may have.
    pub max_rows: usize,
    /// How the compiler has cut a call's work.
    pub tiling: Tiling,
    /// What it takes in `r1` onwards.
    pub arguments: Vec<Argument>,
    /// The host writes each token's embedding row here.
    pub embeddings: Buffer,
    /// The device writes logits here, from row 0.
    pub logits: Buffer,
    /// The operator that each run of instructions comes from.
    pub sections: Vec<Section>,
}

/// How a program goes through a call's tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// Runs of operators that each take all the tokens before the next takes any.
    pub stages: usize,
    /// The numbers of tokens that stages take at a time, ascending.
    pub tiles: Vec<usize>,
    /// The DRAM that holds activations between stages.
    pub spilled_bytes: u64,
}

/// A run of instructions with one origin. It lasts until the next section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// The index of its first instruction.
    pub start: usize,
    /// Its operator.
    pub origin: Origin,
}

/// An operator of the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Such as `attention.qkv`.
    pub label: String,
    /// Its layer, from 0.
    pub layer: Option<usize>,
}

/// Rows of f32 in DRAM, one for each token of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The first row.
    pub address: u64,
    /// Bytes from row to row.
    pub stride: u32,
    /// Elements in a row.
    pub width: usize,
}

/// The routing of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routes {
    /// The layer, from 0.
    pub layer: Option<usize>,
    /// Each expert's weight; zero if it was not chosen.
    pub weights: Buffer,
}

/// Bytes of DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first.
    pub address: u64,
    /// How many.
    pub bytes: u64,
}

impl Manifest {
    /// Why a machine cannot run the programs, if it cannot.
    pub fn misfit(&self, machine: &Machine) -> Option<Misfit> {
        let sizes = [
            ("scratchpad.bytes", self.needs.scratchpad_bytes, machine.core.scratchpad.bytes),
            (
                "sequencer.loop_buffer_instructions",
                self.needs.loop_instructions,
                machine.core.sequencer.loop_buffer_instructions,
            ),
            ("memory.bytes", self.dram.total_bytes, machine.platform.memory.bytes),
        ];
        let (key, needed, available) = sizes.into_iter().find(|(_, needed, available)| needed > available)?;
        Some(Misfit { key, needed, available })
    }

    /// The program of a kind, if the model has one.
    pub fn program(&self, kind: ProgramKind) -> Option<&ProgramInfo> {
        self.programs.iter().find(|program| program.kind == kind)
    }

    /// The widths of one token's embedding and of its logits, which all programs share.
    pub fn widths(&self) -> Widths {
        let first = &self.programs[0];
        Widths { embedding: first.embeddings.width, logits: first.logits.width }
    }

    /// The most tokens that a call of prefill takes, each of which may get logits.
    pub fn prefill_rows(&self) -> usize {
        self.program(ProgramKind::Prefill).map_or(1, |program| program.max_rows)
    }

    /// The most tokens that any call of a prompt takes.
    pub fn longest_chunk(&self) -> usize {
        self.program(ProgramKind::Prompt).map_or(0, |program| program.max_rows).max(self.prefill_rows())
    }

    /// The program that should take the next of a prompt's `tokens`, and how many of them.
    pub fn next_chunk(&self, tokens: usize) -> (ProgramKind, usize) {
        match self.program(ProgramKind::Prompt).filter(|program| tokens >= program.min_rows) {
            Some(program) => (ProgramKind::Prompt, tokens.min(program.max_rows)),
            None => self.next_scored_chunk(tokens),
        }
    }

    /// The same if any of the tokens may need logits, or the draft network needs their hidden rows.
    pub fn next_scored_chunk(&self, tokens: usize) -> (ProgramKind, usize) {
        let rows = tokens.min(self.prefill_rows());
        (if rows == 1 { ProgramKind::Decode } else { ProgramKind::Prefill }, rows)
    }

    /// What to tell someone who asked for chunks that are larger than the `chunk` that they get.
    pub fn lowered_chunk(&self, asked: usize, chunk: usize) -> Option<String> {
        let why = match chunk {
            _ if chunk >= asked => return None,
            _ if chunk == self.context => "that is the whole context",
            MAX_CHUNK => "that is the most that any call takes",
            MAX_TILE => "that is the most that stay on chip",
            _ if self.recurrence == Recurrence::Chunked => {
                "the chunked recurrence takes whole pieces, as many as fit that and the scratchpad"
            }
            _ => "no more fit the scratchpad at a lower cost",
        };
        Some(format!("Using chunks of {chunk} tokens, not {asked}: {why}"))
    }

    /// Whether later tokens overwrite what earlier ones left, so that going back needs a snapshot.
    pub fn forgets(&self) -> bool {
        self.recurrent || self.ring_slack.is_some()
    }

    /// Stored bits for each weight of the main network's matrices, scales included.
    pub fn bits_per_weight(&self) -> f64 {
        8.0 * self.weight_bytes as f64 / self.weights as f64
    }
}

impl ProgramInfo {
    /// The most tokens of a call that can get logits.
    pub fn logit_rows(&self) -> usize {
        if self.kind == ProgramKind::Prompt { 1 } else { self.max_rows }
    }

    /// The operator that an instruction comes from.
    pub fn origin(&self, index: usize) -> Option<&Origin> {
        Section::origin_of(&self.sections, index)
    }
}

impl Section {
    /// The operator of the instruction with this index, among a program's sections.
    pub fn origin_of(sections: &[Self], index: usize) -> Option<&Origin> {
        let after = sections.partition_point(|section| section.start <= index);
        Some(&sections[after.checked_sub(1)?].origin)
    }
}

impl ProgramKind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Decode, Self::Prefill, Self::Verify, Self::Draft, Self::Prompt];

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Decode => "decode",
            Self::Prefill => "prefill",
            Self::Verify => "verify",
            Self::Draft => "draft",
            Self::Prompt => "prompt",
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
