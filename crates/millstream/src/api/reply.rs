//! What a model said.

use std::time::Duration;

use millstream_runtime as runtime;
use serde::{Serialize, Serializer};

/// What the model said. Two replies are equal if they say the same, whatever it took to compute them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// Without stop strings and stop tokens.
    pub text: String,
    /// Every token that was chosen, a closing stop token included.
    pub ids: Vec<u32>,
    /// The prompt's tokens.
    pub prompt_ids: Vec<u32>,
    /// Why it ends.
    pub ending: Ending,
    /// How many of the prompt's tokens an earlier call had computed.
    pub reused: usize,
    /// How well guessing went, if it was [asked for](super::Generation::speculate).
    pub speculation: Option<Speculation>,
    /// The time that the rest of the prompt took, on the host's clock.
    pub prefill_time: Duration,
    /// The time that the reply took after that.
    pub decode_time: Duration,
}

/// Why a reply ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The model chose a stop token.
    Stop,
    /// It wrote one of the [stop strings](super::Generation::stop).
    StopString,
    /// It reached [`max_tokens`](super::Generation::max_tokens) or [`max_length`](super::Generation::max_length).
    MaxTokens,
    /// The context is full.
    ContextFull,
    /// The caller of [`Model::stream`](super::Model::stream) asked for no more.
    Cancelled,
}

/// The tally of speculative decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Speculation {
    /// Passes that verified at least one guess.
    pub rounds: usize,
    /// Tokens guessed.
    pub drafts: usize,
    /// Guesses that were right, each of which saved a pass.
    pub hits: usize,
}

impl Reply {
    pub(super) fn new(reply: runtime::Reply, prompt_ids: Vec<u32>, speculated: bool) -> Self {
        let runtime::Speculation { rounds, drafts, hits } = reply.speculation;
        Self {
            text: reply.text,
            ids: reply.ids,
            prompt_ids,
            ending: match reply.ending {
                runtime::Ending::Stop => Ending::Stop,
                runtime::Ending::StopString => Ending::StopString,
                runtime::Ending::MaxTokens => Ending::MaxTokens,
                runtime::Ending::ContextFull => Ending::ContextFull,
                runtime::Ending::Cancelled => Ending::Cancelled,
            },
            reused: reply.reused,
            speculation: speculated.then_some(Speculation { rounds, drafts, hits }),
            prefill_time: reply.prefill_time,
            decode_time: reply.decode_time,
        }
    }

    /// The speed at which the part of the prompt that was not [reused](Self::reused) was read.
    pub fn prefill_tokens_per_s(&self) -> f64 {
        self.prompt_ids.len().saturating_sub(self.reused) as f64 / self.prefill_time.as_secs_f64()
    }

    /// The speed of writing. The first token comes with the prompt, so a reply of one has none.
    pub fn decode_tokens_per_s(&self) -> Option<f64> {
        (self.ids.len() > 1).then(|| (self.ids.len() - 1) as f64 / self.decode_time.as_secs_f64())
    }
}

impl PartialEq for Reply {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, &self.ids, &self.prompt_ids, self.ending)
            == (&other.text, &other.ids, &other.prompt_ids, other.ending)
    }
}

impl Eq for Reply {}

/// The JSON of `millstream chat`, but for `modelled`, which is a [`ModelledStep`](super::ModelledStep).
impl Serialize for Reply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = serde_json::json!({
            "prompt_ids": self.prompt_ids,
            "reply_ids": self.ids,
            "reply": self.text,
            "ending": self.ending,
            "speculation": self.speculation,
            "prefill_tokens_per_s": self.prefill_tokens_per_s(),
            "decode_tokens_per_s": self.decode_tokens_per_s(),
        });
        json.serialize(serializer)
    }
}
