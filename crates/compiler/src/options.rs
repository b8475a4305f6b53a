//! Everything besides the model that shapes a plan.

use millstream_graph::Model;
use millstream_image::{MAX_CONTEXT, Recurrence};
use millstream_isa::Machine;
use millstream_quantize::Precision;

use crate::CompileError;

/// The context when none is asked for, if the model allows it.
pub const DEFAULT_CONTEXT: usize = 8192;
/// A context shrinks to a multiple of this, or failing that to a power of two.
const CONTEXT_STEP: usize = 256;
const SHORTEST_CONTEXT: usize = 16;

/// Everything besides the model that shapes a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The machine to compile for.
    pub machine: Machine,
    /// The formats of weights, cache and state.
    pub precision: Precision,
    /// Positions to make room for. By default 8,192, or as many as the model and the machine's DRAM allow. The
    /// default never passes a model's [original context](Model::original_context), since that changes its logits.
    pub context: Option<usize>,
    /// That default is at least this, as far as the model allows.
    pub least_context: usize,
    /// The most tokens in a call of a prompt. Above 256, prompts go layer by layer. By default the compiler chooses by cost.
    pub chunk: Option<usize>,
    /// How prefill computes recurrences.
    pub recurrence: Recurrence,
    /// Whether the weights are fitted to some text, as those of a tuned map are in any case.
    pub calibrated: bool,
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
            calibrated: false,
        }
    }

    /// Whether the programs add back the product with the head's mean row.
    pub(crate) fn centres_head(&self, model: &Model) -> bool {
        (self.calibrated || self.precision.tuned.is_some()) && self.precision.centres_head(model)
    }

    /// The context that a model gets, if DRAM has room for it.
    pub fn context_for(&self, model: &Model) -> Result<usize, CompileError> {
        let most = max_context(model);
        match self.context {
            None => Ok(DEFAULT_CONTEXT
                .max(self.least_context)
                .min(most)
                .min(model.original_context().unwrap_or(most))),
            Some(context) if (1..=most).contains(&context) => Ok(context),
            Some(context) => Err(CompileError::Options(format!(
                "the context is {context}, but this model allows from 1 to {most} positions"
            ))),
        }
    }

    /// The contexts to fall back on, ascending, when DRAM has no room for the `wanted` one.
    pub(crate) fn smaller_contexts(&self, wanted: usize) -> Vec<usize> {
        if self.context.is_some() {
            return Vec::new();
        }
        let least = self.least_context.max(SHORTEST_CONTEXT);
        let is_round = |context: usize| context.is_power_of_two() || context.is_multiple_of(CONTEXT_STEP);
        (least..wanted).filter(|&context| context == least || is_round(context)).collect()
    }
}

/// The most positions that a model can be compiled for.
pub(crate) fn max_context(model: &Model) -> usize {
    model.max_context.unwrap_or(MAX_CONTEXT).min(MAX_CONTEXT)
}
