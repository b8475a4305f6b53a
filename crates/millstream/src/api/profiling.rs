//! Cycles, from the simulator.

use std::fmt;
use std::path::Path;

use millstream_design_space::{self as explore, ProfileError, Profiler, Programs};

use super::Options;
use crate::{Error, Result};

/// What to time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work(explore::Work);

impl Work {
    /// One decode step at a position, counted from 0.
    pub const fn decode(position: usize) -> Self {
        Self(explore::Work::Decode(position))
    }

    /// A whole prompt of so many tokens, with the head on its last only.
    pub const fn prefill(tokens: usize) -> Self {
        Self(explore::Work::Prefill(tokens, usize::MAX))
    }
}

/// Where the simulated cycles of some work go. It prints as the tables of `millstream profile`.
#[derive(Clone, Debug)]
pub struct Profile {
    /// From an idle machine to an idle machine.
    pub cycles: u64,
    /// The fewest in which the memory could move the bytes that the model must move.
    pub floor_cycles: u64,
    /// What the programs read.
    pub dram_read_bytes: u64,
    /// What they write.
    pub dram_write_bytes: u64,
    /// At the machine's `clock_mhz`.
    pub tokens_per_s: f64,
    /// The costliest first. Their cycles add up to the whole.
    pub operators: Vec<Operator>,
    tables: String,
}

/// One operator's part of the work, over all layers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operator {
    /// Such as `attention.qkv`.
    pub name: String,
    /// Those in which one of its instructions was the oldest unfinished one.
    pub cycles: u64,
    /// Counted from the model.
    pub flops: u64,
    /// Read and written.
    pub dram_bytes: u64,
}

/// Simulates work on the options' machine. Nothing is run, so their device and threads play no part.
///
/// `model` is a hub name, a checkpoint's folder, a bare `config.json` or a compiled image. No weights are needed,
/// and none are downloaded. Experts are routed at random, from a fixed seed.
///
/// ```
/// use millstream::{Machine, Options, Work};
///
/// # let config = "../../tests/models/llama/config.json";
/// let narrow = Machine::preset("kv260")?.with(["memory.read_bytes_per_cycle=64"])?;
/// let step = millstream::profile(config, Work::decode(100), &Options::new().machine(narrow))?;
/// assert!(step.floor_cycles < step.cycles);
/// # Ok::<(), millstream::Error>(())
/// ```
pub fn profile(model: impl AsRef<Path>, work: Work, options: &Options) -> Result<Profile> {
    let Work(work) = work;
    if work.positions() == 0 {
        return Err(Error::from(millstream_runtime::Error::EmptyPrompt));
    }
    let programs =
        options.run(|| options.recipe.programs(model.as_ref(), work.programs(), work.positions()))?;
    Profile::simulate(&programs, work)
}

impl Profile {
    pub(super) fn simulate(programs: &Programs, work: explore::Work) -> Result<Self> {
        let profile = Profiler::new(programs).run(work).map_err(|error| match error {
            ProfileError::Context { needed, context } => {
                Error::from(millstream_runtime::Error::ContextFull { needed, context })
            }
            error => Error::refusal(error),
        })?;
        let operator = |share: &explore::Share| Operator {
            name: share.name.clone(),
            cycles: share.cycles,
            flops: share.flops,
            dram_bytes: share.dram_bytes,
        };
        Ok(Self {
            cycles: profile.cycles,
            floor_cycles: profile.floor_cycles,
            dram_read_bytes: profile.dram_read_bytes,
            dram_write_bytes: profile.dram_write_bytes,
            tokens_per_s: profile.tokens_per_s,
            operators: profile.operators.iter().map(operator).collect(),
            tables: profile.to_string(),
        })
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.tables)
    }
}
