//! Times the two engines on one cell.

use super::cases::{PROMPT_TOKENS, Phase, W4};
use super::cell::{Cell, Round};
use super::journal::Journal;
use super::subject::Subject;
use crate::llama_cpp::{InstructionSet, LlamaCpp};
use crate::shell::{Result, json, number};

/// Of each setting of flash attention; the best counts.
const TRIALS: usize = 2;
/// With fewer, the experts in use would stay in the processor's caches.
const LEAST_EXPERTS_REACHED: f64 = 0.5;

/// Both engines, held to one instruction set.
pub struct Runner {
    pub instructions: InstructionSet,
    pub llama: LlamaCpp,
    pub threads: u16,
}

impl Runner {
    /// Whether llama.cpp is faster with flash attention. That does not depend on the weights' format, so it is tried
    /// once, in the format where attention counts most, and `choices` keeps the answer.
    pub fn flash_attention(
        &self,
        subject: &Subject,
        phase: Phase,
        choices: &mut Journal<bool>,
    ) -> Result<bool> {
        let cell = Cell { model: subject.model, format: W4, phase, instructions: self.instructions };
        if let &[choice] = choices.get(&cell.key()) {
            return Ok(choice);
        }
        subject.make_ggufs(&[W4], &self.llama, self.threads)?;
        let (mut with, mut without) = (0.0, 0.0);
        for _ in 0..TRIALS {
            with = self.theirs(subject, &cell, true)?.max(with);
            without = self.theirs(subject, &cell, false)?.max(without);
        }
        eprintln!(
            "{}: llama.cpp has {with:.1} tokens/s with flash attention, and {without:.1} without",
            cell.key()
        );
        choices.add(&cell.key(), with > without)?;
        Ok(with > without)
    }

    /// Neither engine gains from always going first, since they swap places from one round to the next.
    pub fn round(
        &self,
        subject: &Subject,
        cell: &Cell,
        flash_attention: bool,
        index: usize,
    ) -> Result<Round> {
        let demand = demand(subject, cell)?;
        if index.is_multiple_of(2) {
            let ours = self.ours(subject, cell)?;
            Ok(Round { ours, theirs: self.theirs(subject, cell, flash_attention)?, demand })
        } else {
            let theirs = self.theirs(subject, cell, flash_attention)?;
            Ok(Round { ours: self.ours(subject, cell)?, theirs, demand })
        }
    }

    fn ours(&self, subject: &Subject, cell: &Cell) -> Result<f64> {
        let mut bench = subject.ours("bench", &cell.format);
        bench.args(cell.phase.flags(&cell.model)).args(["--threads", &self.threads.to_string()]);
        bench.args((self.instructions == InstructionSet::Avx2).then_some("--kernels=avx2"));
        let speed = json(&mut bench)?;
        if let Some(reached) =
            speed["experts_reached"].as_f64().filter(|&share| share < LEAST_EXPERTS_REACHED)
        {
            return Err(
                format!("{} chose only {:.0}% of a layer's experts", cell.key(), 100.0 * reached).into()
            );
        }
        number(&speed, cell.phase.field())
    }

    fn theirs(&self, subject: &Subject, cell: &Cell, flash_attention: bool) -> Result<f64> {
        let mut speed =
            self.llama.running("speed", &subject.gguf(&cell.format), self.threads, flash_attention)?;
        number(&json(speed.args(cell.phase.flags(&cell.model)))?, cell.phase.field())
    }
}

/// A token's multiply-adds in prefill, or the bytes that the middle step must move in decode.
fn demand(subject: &Subject, cell: &Cell) -> Result<f64> {
    match cell.phase {
        Phase::Prefill => {
            let counts = subject.counts(&cell.format, &format!("--prefill={PROMPT_TOKENS}"))?;
            Ok(number(&counts, "flops")? / 2.0 / PROMPT_TOKENS as f64)
        }
        Phase::Decode | Phase::Deep => {
            let middle = cell.phase.position() + cell.phase.steps(&cell.model) / 2;
            let counts = subject.counts(&cell.format, &format!("--position={middle}"))?;
            Ok(number(&counts, "floor_read_bytes")? + number(&counts, "floor_write_bytes")?)
        }
    }
}
