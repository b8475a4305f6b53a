//! The models, the formats and the phases that the benchmark crosses, and the bar for each.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::shell::{SMOLLM2, SMOLLM2_LARGE};

#[derive(Clone, Copy)]
pub enum Weights {
    /// A checkpoint on the hub.
    Published(&'static str),
    /// Seeded, for a config in `tests/shapes`.
    Random(&'static str),
}

#[derive(Clone, Copy)]
pub struct Model {
    /// On the command line, and in the names of files.
    pub name: &'static str,
    pub title: &'static str,
    pub weights: Weights,
    /// Whether its rows are multiples of 256, which llama.cpp's K-quants need.
    pub takes_k_quants: bool,
    /// Decode steps in a run, and runs of the prompt in a round: about a second's work, or the least that will do.
    pub steps: usize,
    pub prompt_runs: usize,
}

pub const LARGE_MODEL: Model = Model {
    name: "1.7b",
    title: "SmolLM2-1.7B",
    weights: Weights::Published(SMOLLM2_LARGE),
    takes_k_quants: true,
    steps: 12,
    prompt_runs: 1,
};

pub const MODELS: [Model; 5] = [
    Model {
        name: "135m",
        title: "SmolLM2-135M",
        weights: Weights::Published(SMOLLM2),
        takes_k_quants: false,
        steps: 96,
        prompt_runs: 2,
    },
    Model {
        name: "360m",
        title: "SmolLM2-360M",
        weights: Weights::Published("HuggingFaceTB/SmolLM2-360M-Instruct"),
        takes_k_quants: false,
        steps: 48,
        prompt_runs: 1,
    },
    LARGE_MODEL,
    Model {
        name: "hybrid",
        title: "Qwen3.5-0.8B",
        weights: Weights::Random("qwen3.5-0.8b"),
        takes_k_quants: true,
        steps: 24,
        prompt_runs: 1,
    },
    Model {
        name: "moe",
        title: "Qwen3.5-35B-A3B, 2 layers",
        weights: Weights::Random("qwen3.5-35b-a3b-2-layers"),
        takes_k_quants: true,
        steps: 96,
        prompt_runs: 1,
    },
];

#[derive(Clone, Copy, PartialEq)]
enum Fallback {
    /// The peer is no K-quant.
    Needless,
    Type(&'static str),
    /// No other type is as small.
    Missing,
}

/// A format of ours, and llama.cpp's of the nearest size.
#[derive(Clone, Copy)]
pub struct Format {
    pub name: &'static str,
    peer: &'static str,
    /// What takes the place of a K-quant in a model that cannot have one.
    fallback: Fallback,
    /// The least ratio to llama.cpp's prefill.
    pub prefill_bar: Option<f64>,
    /// The same in decode from an empty context.
    pub decode_bar: f64,
    /// The format of ours whose prefill this one's must come near.
    pub keeps_up_with: Option<&'static Format>,
}

pub const W8: Format = Format {
    name: "w8",
    peer: "Q8_0",
    fallback: Fallback::Needless,
    prefill_bar: Some(2.1),
    decode_bar: 1.5,
    keeps_up_with: None,
};
const W5: Format = Format {
    name: "w5",
    peer: "Q5_K_S",
    fallback: Fallback::Type("Q5_0"),
    prefill_bar: None,
    decode_bar: 1.5,
    keeps_up_with: None,
};
pub const W4: Format = Format {
    name: "w4",
    peer: "Q4_0",
    fallback: Fallback::Needless,
    prefill_bar: Some(1.5),
    decode_bar: 1.5,
    keeps_up_with: Some(&W8),
};
const W3: Format = Format {
    name: "w3",
    peer: "Q3_K_S",
    fallback: Fallback::Missing,
    prefill_bar: Some(1.25),
    decode_bar: 1.25,
    keeps_up_with: None,
};
pub const FORMATS: [Format; 4] = [W8, W5, W4, W3];

impl Format {
    pub fn peer(&self, model: &Model) -> &'static str {
        match self.fallback {
            Fallback::Type(fallback) if !model.takes_k_quants => fallback,
            _ => self.peer,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Phase {
    /// A prompt of 512 tokens
    Prefill,
    /// Decode from an empty context
    Decode,
    /// Decode at position 4,096
    Deep,
}

pub const PROMPT_TOKENS: usize = 512;
pub const DEEP_BAR: f64 = 1.3;

impl Phase {
    pub fn title(self) -> &'static str {
        match self {
            Self::Prefill => "Prefill of 512 tokens",
            Self::Decode => "Decode from an empty context",
            Self::Deep => "Decode at position 4,096",
        }
    }

    pub fn position(self) -> usize {
        match self {
            Self::Prefill | Self::Decode => 0,
            Self::Deep => 4096,
        }
    }

    /// A step costs up to twice as much with the longer cache, so half as many are timed.
    pub fn steps(self, model: &Model) -> usize {
        match self {
            Self::Prefill => 0,
            Self::Decode => model.steps,
            Self::Deep => model.steps / 2,
        }
    }

    /// The flags that ask either engine for this work.
    pub fn flags(self, model: &Model) -> [String; 4] {
        let (prompt, runs) = if self == Self::Prefill { (PROMPT_TOKENS, model.prompt_runs) } else { (0, 1) };
        [("position", self.position()), ("prefill", prompt), ("tokens", self.steps(model)), ("runs", runs)]
            .map(|(flag, value)| format!("--{flag}={value}"))
    }

    /// Where either engine gives the rate.
    pub fn field(self) -> &'static str {
        match self {
            Self::Prefill => "prefill_tokens_per_s",
            Self::Decode | Self::Deep => "decode_tokens_per_s",
        }
    }
}

impl ValueEnum for Model {
    fn value_variants<'a>() -> &'a [Self] {
        &MODELS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.title))
    }
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &FORMATS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

/// The rows to measure.
#[derive(clap::Args)]
pub struct Rows {
    /// Only these models, with commas between
    #[arg(long, value_delimiter = ',', default_values = MODELS.map(|model| model.name), hide_default_value = true)]
    pub models: Vec<Model>,
    /// Only these formats
    #[arg(long, value_delimiter = ',', default_values = FORMATS.map(|format| format.name), hide_default_value = true)]
    pub formats: Vec<Format>,
}

impl Rows {
    /// Those of the formats that llama.cpp can meet on a model.
    pub fn formats_with_peer(&self, model: &Model) -> Vec<Format> {
        let has_peer = |format: &&Format| model.takes_k_quants || format.fallback != Fallback::Missing;
        self.formats.iter().filter(has_peer).copied().collect()
    }
}
