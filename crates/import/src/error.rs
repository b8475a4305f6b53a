//! Everything that can go wrong, worded for the person who has to fix it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use millstream_io::{Cancelled, ErrorKind, Failure};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a config, a checkpoint or a graph cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// A file or folder cannot be read, or is not what a checkpoint needs.
    #[error(transparent)]
    File(#[from] millstream_io::Error),

    /// A field of the config has a value that cannot be right, or that is not implemented.
    #[error("{path}: `{field}` {problem}")]
    Field { path: PathBuf, field: String, problem: String },

    /// The config sets options that change the computation and are not implemented.
    #[error("{path}: Millstream does not implement `{}`; use a model without these options", fields.join("`, `"))]
    Unsupported { path: PathBuf, fields: Vec<String> },

    /// No architecture has this `model_type`.
    #[error("{path}: `model_type` is \"{model_type:.200}\", which is not supported; use one of {}, or add it as docs/adding-an-architecture.md describes", supported.join(", "))]
    UnknownArchitecture { path: PathBuf, model_type: String, supported: Vec<&'static str> },

    /// The weights have been quantized by a method that is not read.
    #[error(
        "{path}: the checkpoint is pre-quantized in a way that is not read ({evidence:.300}); \
         use the original in bf16, f16 or f32, which Millstream quantizes itself"
    )]
    Quantized { path: PathBuf, evidence: String },

    /// A fine-tune is stored as changes to a base model.
    #[error(
        "{path}: holds a PEFT adapter (`{evidence:.200}`), which Millstream does not apply; merge it into its base model \
         with `merge_and_unload()` and save that to a new folder, or remove it to run the weights without it"
    )]
    Adapter { path: PathBuf, evidence: String },

    /// MLX has rearranged the weights in a way that is not read, or that cannot be told for sure.
    #[error("{path}: {evidence:.400}; use the checkpoint that MLX converted this one from")]
    Mlx { path: PathBuf, evidence: String },

    /// The model needs a tensor that no file holds. `found` are the nearest names that the model has no use for.
    #[error("{path}: tensor `{tensor}` is missing{}", found_instead(found, *more))]
    MissingTensor { path: PathBuf, tensor: String, found: Vec<String>, more: usize },

    /// The checkpoint is of a model without its output head.
    #[error(
        "{path}: tensor `{tensor}` is missing, as when a base model or a classifier is saved; save the whole language \
         model (`AutoModelForCausalLM`), or set `tie_word_embeddings` if its head is the embedding"
    )]
    MissingHead { path: PathBuf, tensor: String },

    /// A tensor is there, but cannot be used.
    #[error("{path}: tensor `{tensor:.200}` {problem:.600}")]
    Tensor { path: PathBuf, tensor: String, problem: String },

    /// A caller asked for elements that a view does not have.
    #[error("rows {rows:?} of a {} × {} view of `{tensor}` lie outside it or do not fill {elements} elements", shape[0], shape[1])]
    View { tensor: String, shape: [usize; 2], rows: Range<usize>, elements: usize },

    /// The parameters that are to be written give no stored number for an element of a tensor.
    #[error(
        "tensor `{tensor:.200}` cannot be written, since no finite number for its element {element} gives the model's value"
    )]
    Unwritable { tensor: String, element: usize },

    /// A graph breaks the shape rules of its operators.
    #[error(transparent)]
    Graph(#[from] millstream_graph::Error),

    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// Names some tensors, and counts the rest.
pub(crate) fn list_names(names: &[String], more: usize) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name:.200}`")).collect();
    quoted.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

fn found_instead(found: &[String], more: usize) -> String {
    if found.is_empty() {
        return ", and no other tensor could stand for it; download or save the whole model again".to_owned();
    }
    let names = list_names(found, more);
    format!(
        ", while the files hold {names}, which the model does not use; store the weights under the names that transformers' `save_pretrained` gives them"
    )
}

impl Error {
    pub(crate) fn file(path: &Path, problem: impl Display) -> Self {
        millstream_io::Error::file(path, problem).into()
    }
}

impl Failure for Error {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::File(error) => error.kind(),
            Self::Graph(error) => error.kind(),
            Self::Cancelled(error) => error.kind(),
            Self::View { .. } => ErrorKind::Internal,
            _ => ErrorKind::Input,
        }
    }
}
