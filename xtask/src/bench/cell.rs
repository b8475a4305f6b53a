//! One cell of the tables: a model in a format, in one phase, on one instruction set.

use serde::{Deserialize, Serialize};

use super::cases::{Format, Model, Phase};
use crate::llama_cpp::InstructionSet;

#[derive(Clone, Copy)]
pub struct Cell {
    pub model: Model,
    pub format: Format,
    pub phase: Phase,
    pub instructions: InstructionSet,
}

impl Cell {
    /// Names all the work, so that no saved round stands for other work.
    pub fn key(&self) -> String {
        let Self { model, format, phase, instructions } = self;
        format!(
            "{} {} {} {instructions:?} {}",
            model.name,
            format.name,
            format.peer(model),
            phase.flags(model).join(" ")
        )
    }
}

/// Tokens a second of the two engines, one straight after the other.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Round {
    pub ours: f64,
    pub theirs: f64,
    /// What a token needs of the limit that bounds the phase: multiply-adds in prefill, and bytes in decode.
    pub demand: f64,
}
