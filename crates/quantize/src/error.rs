//! Why matrices could not be fitted, and why a precision map cannot be used.

use millstream_io::{Cancelled, ErrorKind, Failure};

/// Why matrices could not be fitted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum Error {
    #[error(
        "the model's activations overflow f32, first in {} at position {position} of a window; \
         check the checkpoint for damaged weights there",
        layer.map_or("the layers' input or output".to_owned(), |layer| format!("layer {layer}"))
    )]
    Overflow { layer: Option<usize>, position: usize },
    #[error("{} has changed in the cache; run this again", path.display())]
    Vanished { path: std::path::PathBuf },
    #[error(transparent)]
    Graph(#[from] millstream_graph::Error),
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Overflow { .. } => ErrorKind::Untrusted,
            Self::Vanished { .. } => ErrorKind::Input,
            Self::Graph(error) => error.kind(),
            Self::Io(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
        }
    }
}

/// A precision map that cannot be read, or that says what cannot apply to a model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum MapError {
    /// The text is no TOML, or has a wrong key or value.
    #[error("{problem}")]
    Setting { problem: String },
    #[error("there are {count} rules, but the limit is {most}; merge some")]
    TooManyRules { count: usize, most: usize },
    #[error("rule {number}: {source}")]
    BadRule { number: usize, source: RuleError },
    #[error("`image` and `image_checksum` go together; give both, or delete both to round plainly")]
    HalfAnImage,
    #[error(
        "the device cannot run the format `{format}`, so only `eval` takes it, in the float model; choose one of {}",
        crate::Precision::WEIGHT_FORMATS.map(millstream_isa::Format::name).join(", ")
    )]
    NotOnDevice { format: String },
    #[error(
        "the format `{format}` is judged in the float model, to which `{key}` cannot apply; leave that out"
    )]
    NotInFloat { format: String, key: &'static str },
    #[error("rule {number} of the precision map ({conditions}) {source}")]
    InapplicableRule { number: usize, conditions: String, source: RuleError },
    #[error("`cache_bits` is 8, but this model has no attention, and so no cache; leave it out")]
    NoCache,
    #[error("`state_bits` is 16, but this model has no recurrent state; leave it out")]
    NoState,
    #[error("`tokens` cuts the head into {bands} bands, but the limit is {most}; merge some")]
    TooManyBands { bands: usize, most: usize },
}

/// What is wrong with one rule of a map.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum RuleError {
    /// It has a wrong key or value.
    #[error("{problem}")]
    Setting { problem: String },
    #[error("it names no matrices; give `family`, `layers`, `tensor` or `tokens`")]
    NoCondition,
    #[error("`format` is missing; add one such as format = \"w6\"")]
    NoFormat,
    #[error("names token {token}, but this model's ids end at {last}")]
    UnknownToken { token: usize, last: usize },
    #[error("must name whole groups of {} tokens; write {first}-{last}", millstream_isa::GROUP)]
    PartOfAGroup { first: usize, last: usize },
    #[error("names only some of a layer's experts, which share one format; write * for the expert's number")]
    SomeExperts,
    #[error(
        "matches nothing{}; this model has layers 0 to {last_layer}, the families {}, and tensors such as {tensor}",
        layer.map(|layer| format!(" in layer {layer}")).unwrap_or_default(),
        families.join(", ")
    )]
    NoMatch { layer: Option<usize>, last_layer: usize, families: Vec<&'static str>, tensor: String },
}

impl Failure for MapError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}
