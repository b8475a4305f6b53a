//! How much text `eval` and `tune` score.

use millstream_accuracy::{Evaluator, LEAST_POSITIONS, Windows};

use crate::{Device, Error, Options, Result};

/// How much of a text is scored, and where. The second half of each window counts.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Scoring {
    positions: usize,
    window: Option<usize>,
    pub(super) seed: u64,
    from_start: bool,
    assistant_only: bool,
}

impl Default for Scoring {
    fn default() -> Self {
        Self { positions: LEAST_POSITIONS, window: None, seed: 0, from_start: false, assistant_only: false }
    }
}

impl Scoring {
    /// 4,096 positions, in windows of 512 tokens that are spread over the text.
    pub fn new() -> Self {
        Self::default()
    }

    /// The positions to score in each text. A verdict or a search needs at least the default.
    pub fn positions(self, positions: usize) -> Self {
        Self { positions, ..self }
    }

    /// The tokens in a window. Long ones expose drift in recurrent state.
    pub fn window(self, tokens: usize) -> Self {
        Self { window: Some(tokens), ..self }
    }

    /// Seeds the text that the model generates when it is given none, and the resampling behind confidence intervals.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Takes consecutive windows from a file's start, as llama.cpp's perplexity tool does.
    pub fn from_start(self, from_start: bool) -> Self {
        Self { from_start, ..self }
    }

    /// Scores only the positions that predict the assistant's tokens, in records of `messages`.
    pub fn assistant_only(self, assistant_only: bool) -> Self {
        Self { assistant_only, ..self }
    }

    /// Refuses the options that would have no effect, and returns those to compile with.
    pub(super) fn compile_options(
        self,
        options: &Options,
        has_file: bool,
    ) -> Result<millstream_compiler::Options> {
        for (option, is_given) in [("from_start", self.from_start), ("assistant_only", self.assistant_only)] {
            if is_given && !has_file {
                return Err(Error::refusal(format!(
                    "the `{option}` option needs a file to score; name one, or leave it out"
                )));
            }
        }
        let unused = [
            ("device", options.devices.kind() != Device::Emulator),
            ("kernels", options.devices.kernels.is_some()),
            ("chunk", options.recipe.chunk.is_some()),
        ];
        if let Some((option, _)) = unused.into_iter().find(|(_, is_given)| *is_given) {
            return Err(Error::refusal(format!(
                "text is scored on the fastest emulator, whose bits all others give too; leave out the `{option}` option"
            )));
        }
        options.devices.check()?;
        options.recipe.options(self.window.unwrap_or(Windows::LENGTH))
    }

    pub(super) fn windows(self, evaluator: &Evaluator) -> Result<Windows> {
        let windows = evaluator.windows(self.window, self.positions, self.from_start)?;
        Ok(Windows { assistant_only: self.assistant_only, ..windows })
    }
}
