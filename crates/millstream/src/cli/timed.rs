//! The flags of the commands that count cycles.

use clap::Args;

use crate::cli::numbers::whole;
use crate::{Result, Work};

#[derive(Args)]
pub struct WorkFlags {
    /// Time one decode step at this position, counted from 0 [default: 16]; with --prefill, the tokens that are cached before the prompt
    #[arg(long, value_name = "P", value_parser = whole::<usize>)]
    position: Option<usize>,
    /// Time a whole prompt of so many tokens instead, with the head on its last only
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    prefill: Option<usize>,
    /// Time a round of speculation instead: one draft, and a pass that verifies two tokens
    #[arg(long)]
    speculate: bool,
    /// Seeds the routes of experts [default: 0]
    #[arg(long, value_name = "S", value_parser = whole::<u64>)]
    seed: Option<u64>,
}

impl WorkFlags {
    pub fn work(&self) -> Result<Work> {
        Ok(Work::choose(self.position, self.prefill, self.speculate)?.seed(self.seed.unwrap_or(0)))
    }

    pub fn are_given(&self) -> bool {
        self.position.is_some() || self.prefill.is_some() || self.speculate || self.seed.is_some()
    }
}
