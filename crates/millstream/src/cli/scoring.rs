//! What the commands that score text share.

use clap::Args;

use crate::Scoring;
use crate::cli::numbers::whole;

#[derive(Args)]
pub struct ScoringFlags {
    /// Positions to score in each text; a verdict or a search needs at least the default [default: 4096]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    positions: Option<usize>,
    /// Tokens in a window, whose second half is scored; long ones expose drift in recurrent state [default: 512]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    window: Option<usize>,
    /// Score consecutive windows from a file's start, and do not spread them over it
    #[arg(long)]
    from_start: bool,
    /// Score only the assistant's tokens, in records of `messages`
    #[arg(long)]
    assistant_only: bool,
    /// Seeds the text that the model generates when it is given none, and any resampling [default: 0]
    #[arg(long, value_name = "S", value_parser = whole::<u64>)]
    seed: Option<u64>,
    /// What runs the programs; every other device gives the emulator's bits, far more slowly
    #[arg(long, ignore_case = true, value_parser = ["emulator"])]
    device: Option<String>,
}

impl ScoringFlags {
    pub fn scoring(&self) -> Scoring {
        let mut scoring = Scoring::new().from_start(self.from_start).assistant_only(self.assistant_only);
        scoring = set(scoring, self.positions, Scoring::positions);
        scoring = set(scoring, self.window, Scoring::window);
        set(scoring, self.seed, Scoring::seed)
    }
}

/// Sets a part of a request if its flag was given.
pub fn set<R, T>(request: R, flag: Option<T>, set: impl FnOnce(R, T) -> R) -> R {
    match flag {
        Some(value) => set(request, value),
        None => request,
    }
}
