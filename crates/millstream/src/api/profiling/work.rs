//! What to time, and what times it.

use std::str::FromStr;

use millstream_cost_model::{Dram, DramModel};
use millstream_design_space::{self as design_space, DEFAULT_POSITION};
use millstream_io::same_word;

use crate::{Error, Result};

/// What to time. By default, a decode step at position 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Work {
    kind: design_space::Work,
    pub(in crate::api) seed: u64,
}

impl Work {
    const fn of(kind: design_space::Work) -> Self {
        Self { kind, seed: 0 }
    }

    /// One decode step at a position, counted from 0.
    pub const fn decode(position: usize) -> Self {
        Self::of(design_space::Work::Decode(position))
    }

    /// A whole prompt of so many tokens, with the head on its last only.
    pub const fn prefill(tokens: usize) -> Self {
        Self::prefill_after(0, tokens)
    }

    /// The same after a prefix of so many tokens, which is in the cache already.
    pub const fn prefill_after(prefix: usize, tokens: usize) -> Self {
        Self::of(design_space::Work::Prefill { position: prefix, tokens, chunk: usize::MAX })
    }

    /// A round of speculative decoding at a position: one draft, and a pass that verifies two tokens.
    pub const fn speculation(position: usize) -> Self {
        Self::of(design_space::Work::Round(position))
    }

    /// Whichever of those a user's options `position`, `prefill` and `speculate` name.
    pub fn choose(position: Option<usize>, prefill: Option<usize>, speculate: bool) -> Result<Self> {
        match (prefill, position.unwrap_or(DEFAULT_POSITION)) {
            (Some(_), _) if speculate => Err(Error::refusal(
                "the `prefill` option cannot be used with the `speculate` option, since a prompt has no drafts; keep one",
            )),
            (Some(tokens), _) => Ok(Self::prefill_after(position.unwrap_or(0), tokens)),
            (None, position) if speculate => Ok(Self::speculation(position)),
            (None, position) => Ok(Self::decode(position)),
        }
    }

    /// Seeds the random routes of experts: by default 0.
    pub const fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The same for the timing engines, with a prompt in chunks of at most so many tokens.
    pub(in crate::api) fn in_chunks(self, chunk: Option<usize>) -> Result<design_space::Work> {
        match (self.kind, chunk) {
            (design_space::Work::Prefill { tokens: 0, .. }, _) => {
                Err(Error::refusal("the prompt is empty; time at least 1 token"))
            }
            (design_space::Work::Prefill { position, tokens, .. }, Some(chunk)) => {
                Ok(design_space::Work::Prefill { position, tokens, chunk })
            }
            (_, Some(_)) => Err(Error::refusal("the `chunk` option applies only with the `prefill` option")),
            (kind, None) => Ok(kind),
        }
    }
}

impl Default for Work {
    fn default() -> Self {
        Self::decode(DEFAULT_POSITION)
    }
}

/// What counts the cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Engine {
    /// The simulator, which steps every unit once a cycle.
    #[default]
    Cycle,
    /// Closed forms, which take about as long for any length of work.
    Analytic,
}

impl Engine {
    /// Every engine.
    pub const ALL: &[Self] = &[Self::Cycle, Self::Analytic];

    /// The word that chooses it: `cycle` or `analytic`.
    pub fn keyword(self) -> &'static str {
        self.inner().name()
    }

    pub(in crate::api) fn inner(self) -> design_space::Engine {
        match self {
            Self::Cycle => design_space::Engine::Cycle,
            Self::Analytic => design_space::Engine::Analytic,
        }
    }
}

/// A model of DRAM. All but the fast one know addresses. DRAMsim3 needs the cargo feature `dramsim3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryModel {
    /// The machine's own latencies and rates.
    Fast,
    /// Our model of banks, rows and refresh, with a KV260's DDR4 behind a Zynq's ports.
    BankedDdr4,
    /// The same with LPDDR4X-4266 x32, as on the `edge` preset.
    BankedLpddr4x,
    /// The same with four stacks of HBM2, as on the `hbm` preset.
    BankedHbm2,
    /// DRAMsim3 with that DDR4.
    Ddr4,
    /// DRAMsim3 with that LPDDR4X.
    Lpddr4x,
    /// DRAMsim3 with that HBM2.
    Hbm2,
}

impl MemoryModel {
    /// Every model.
    pub const ALL: &[Self] = &[
        Self::Fast,
        Self::BankedDdr4,
        Self::BankedLpddr4x,
        Self::BankedHbm2,
        Self::Ddr4,
        Self::Lpddr4x,
        Self::Hbm2,
    ];

    /// The word that chooses it, such as `fast`, `banked-ddr4` or `hbm2`.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::BankedDdr4 => "banked-ddr4",
            Self::BankedLpddr4x => "banked-lpddr4x",
            Self::BankedHbm2 => "banked-hbm2",
            Self::Ddr4 => "ddr4",
            Self::Lpddr4x => "lpddr4x",
            Self::Hbm2 => "hbm2",
        }
    }

    pub(crate) fn addressed(self) -> Option<DramModel> {
        match self {
            Self::Fast => None,
            Self::BankedDdr4 => Some(DramModel::Banked(Dram::Ddr4)),
            Self::BankedLpddr4x => Some(DramModel::Banked(Dram::Lpddr4x)),
            Self::BankedHbm2 => Some(DramModel::Banked(Dram::Hbm2)),
            Self::Ddr4 => Some(DramModel::Dramsim3(Dram::Ddr4)),
            Self::Lpddr4x => Some(DramModel::Dramsim3(Dram::Lpddr4x)),
            Self::Hbm2 => Some(DramModel::Dramsim3(Dram::Hbm2)),
        }
    }
}

fn by_keyword<T: Copy>(option: &str, word: &str, all: &[T], keyword: fn(T) -> &'static str) -> Result<T> {
    all.iter().copied().find(|&choice| same_word(keyword(choice), word)).ok_or_else(|| {
        let keywords = Vec::from_iter(all.iter().copied().map(keyword)).join(", ");
        Error::refusal(format!("the `{option}` option is `{word}`, but must be one of {keywords}"))
    })
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        by_keyword("engine", word, Self::ALL, Self::keyword)
    }
}

impl FromStr for MemoryModel {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        by_keyword("memory", word, Self::ALL, Self::keyword)
    }
}
