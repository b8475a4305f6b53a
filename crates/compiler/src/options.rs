//! Everything besides the model that shapes a plan.

use millstream_isa::{MAX_COUNT, Machine};
use millstream_model::Model;
use millstream_quant::Precision;
use serde::{Deserialize, Serialize};

use crate::CompileError;

/// The most tokens that one call may have.
pub const MAX_CHUNK: usize = 256;
/// The most positions that a cache can have.
pub const MAX_CONTEXT: usize = MAX_COUNT as usize + 1;
/// The context when none is asked for, if the model allows it.
const DEFAULT_CONTEXT: usize = 8192;

/// How prefill computes a recurrence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

/// Everything besides the model that shapes a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The machine to compile for.
    pub machine: Machine,
    /// The formats of weights, cache and state.
    pub precision: Precision,
    /// Positions to make room for. By default 8,192, or the model's limit if that is smaller.
    pub context: Option<usize>,
    /// Raises that default, as far as the model allows.
    pub least_context: usize,
    /// The most tokens in a prefill chunk. It is lowered to [`MAX_CHUNK`] and to what fits the scratchpad.
    pub chunk: Option<usize>,
    /// How prefill computes recurrences.
    pub recurrence: Recurrence,
}

impl Options {
    /// The defaults for a machine and a precision.
    pub fn new(machine: Machine, precision: Precision) -> Self {
        Self {
            machine,
            precision,
            context: None,
            least_context: 0,
            chunk: None,
            recurrence: Recurrence::default(),
        }
    }

    /// The context that a model gets.
    pub fn context_for(&self, model: &Model) -> Result<usize, CompileError> {
        let most = model.max_context.unwrap_or(MAX_CONTEXT).min(MAX_CONTEXT);
        match self.context {
            None => Ok(most.min(DEFAULT_CONTEXT.max(self.least_context))),
            Some(context) if (1..=most).contains(&context) => Ok(context),
            Some(context) => Err(CompileError::Options(format!(
                "the context is {context}, but this model allows from 1 to {most} positions"
            ))),
        }
    }
}
