//! Holds the RTL or a board to the emulator's bytes, and the cycle simulator to its cycles.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use millstream_drivers::checked::{Cycles, Findings, Monitor};
use millstream_drivers::verilated::{Difference, Mismatch};
use millstream_image::{Image, ProgramInfo};
use millstream_io::note;
use millstream_isa::operand::Space;
use millstream_runtime::{Sampler, Sampling, Session};
use serde::Serialize;

use super::{MemoryModel, Options, TokenIds};
use crate::devices::Devices;
use crate::{Device, Error, Result};

/// The tokens that [`verify`] runs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Verify {
    position: usize,
    prefill: usize,
    tokens: usize,
    ids: Option<TokenIds>,
    memory: MemoryModel,
}

impl Default for Verify {
    fn default() -> Self {
        Self { position: 0, prefill: 2, tokens: 2, ids: None, memory: MemoryModel::Fast }
    }
}

impl Verify {
    /// A prompt of two tokens, and two decode steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tokens that the emulator alone reads first, to fill the caches and the state.
    pub fn position(self, position: usize) -> Self {
        Self { position, ..self }
    }

    /// Tokens that the device then reads as a prompt.
    pub fn prefill(self, prefill: usize) -> Self {
        Self { prefill, ..self }
    }

    /// Decode steps that follow, each on the greediest token after the last.
    pub fn tokens(self, tokens: usize) -> Self {
        Self { tokens, ..self }
    }

    /// The ids to begin with: by default 100, 101 and so on.
    pub fn ids(self, ids: impl Into<TokenIds>) -> Self {
        Self { ids: Some(ids.into()), ..self }
    }

    /// The model of DRAM behind the simulator, and behind the device if that is simulated too.
    pub fn memory(self, memory: MemoryModel) -> Self {
        Self { memory, ..self }
    }

    fn prompt_length(&self) -> usize {
        self.position.saturating_add(self.prefill)
    }

    fn positions(&self) -> usize {
        self.prompt_length().saturating_add(self.tokens)
    }

    fn check_id_count(&self) -> Result {
        let Some(ids) = &self.ids else { return Ok(()) };
        ids.check_not_empty()?;
        let (least, most) = (self.prompt_length(), self.positions());
        let remedy = if ids.len() < least {
            format!(
                "{least} are to be read; give more, or lower the `position` option or the `prefill` option"
            )
        } else if ids.len() > most {
            format!(
                "only {most} are to be run; give fewer, or raise the `prefill` option or the `tokens` option"
            )
        } else {
            return Ok(());
        };
        Err(ids.refusal(format!("there are {} ids, but {remedy}", ids.len())))
    }

    fn first_ids(&self, vocabulary: usize) -> Result<Vec<u32>> {
        match &self.ids {
            Some(ids) => Ok(ids.within(vocabulary)?.to_vec()),
            None => Ok(TokenIds::counted(self.prompt_length().max(1), vocabulary)),
        }
    }

    /// Adds to `ids` the tokens that it chooses, the one after the last step included. `start` follows the position of
    /// the call that is under way.
    fn feed(
        &self,
        session: &mut Session,
        ids: &mut Vec<u32>,
        monitor: &Monitor,
        start: &mut usize,
    ) -> Result {
        let mut greedy = Sampler::new(Sampling::default())?;
        let steps = std::iter::repeat_n(1, self.tokens);
        for (number, length) in [self.position, self.prefill].into_iter().chain(steps).enumerate() {
            monitor.set_skipping(number == 0);
            let end = *start + length;
            while *start < end {
                let chunk = &ids[*start..*start + session.next_chunk(end - *start).1];
                let is_last = *start + chunk.len() == end;
                if is_last { session.feed(chunk) } else { session.feed_without_logits(chunk) }?;
                *start += chunk.len();
            }
            if ids.len() == end {
                ids.push(greedy.sample(session.logits(0)?)?);
            }
        }
        Ok(())
    }
}

/// The cycles of a call, or of an operator over all calls.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CycleCounts {
    /// The program's or the operator's.
    pub name: String,
    /// What the device counted.
    pub device_cycles: u64,
    /// What the cycle simulator did.
    pub predicted_cycles: u64,
}

impl CycleCounts {
    fn new(name: &str, cycles: Cycles) -> Self {
        Self { name: name.to_owned(), device_cycles: cycles.device, predicted_cycles: cycles.predicted }
    }

    /// The simulator's error, as a share of the device's cycles.
    pub fn error(&self) -> f64 {
        (self.predicted_cycles as f64 - self.device_cycles as f64) / self.device_cycles.max(1) as f64
    }
}

/// Where a device first differs from the emulator.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Divergence {
    /// The program's name.
    pub program: &'static str,
    /// That of the call's first token.
    pub position: usize,
    /// The instruction's index, or the program's length for what is found at its end.
    pub index: usize,
    /// How many instructions ran before it.
    pub executed: u64,
    /// The instruction, as assembly.
    pub instruction: Option<String>,
    /// The operator that it comes from.
    pub operator: Option<String>,
    /// What differs, in words.
    pub difference: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    byte: Option<WrongByte>,
}

#[derive(Clone, Debug, Serialize)]
struct WrongByte {
    space: &'static str,
    address: u64,
    found: u8,
    expected: u8,
}

impl Divergence {
    fn new(image: &Image, info: &ProgramInfo, mismatch: &Mismatch, position: usize) -> Result<Self> {
        let byte = match mismatch.difference {
            Difference::Byte { space, address, found, expected } => {
                let space = if space == Space::Dram { "dram" } else { "scratchpad" };
                Some(WrongByte { space, address, found, expected })
            }
            Difference::Course(_) => None,
        };
        Ok(Self {
            program: info.kind.name(),
            position,
            index: mismatch.index,
            executed: mismatch.executed,
            instruction: image.instructions(info)?.get(mismatch.index).map(ToString::to_string),
            operator: info.origin(mismatch.index).map(ToString::to_string),
            difference: mismatch.difference.to_string(),
            byte,
        })
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { program, position, index, executed, difference, .. } = self;
        write!(out, "in {program} at position {position}, at ")?;
        match (&self.instruction, self.operator.as_deref().unwrap_or_default()) {
            (Some(line), operator) => {
                write!(out, "instruction {index} ({operator}), `{line}`, after {executed} others")
            }
            (None, _) => write!(out, "its end"),
        }?;
        write!(out, ": {difference}")
    }
}

/// A device beside the emulator and the cycle simulator. It prints as `millstream verify` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether every byte that was compared is the same.
    pub identical: bool,
    /// Over all calls that ended alike.
    pub device_cycles: u64,
    /// The simulator's, for those calls.
    pub predicted_cycles: u64,
    /// The device's cycles in each second of the host's time, with the comparison.
    pub cycles_per_s: f64,
    /// Each call, in order.
    pub calls: Vec<CycleCounts>,
    /// The slowest first. A board has no trace, and so gives none.
    pub operators: Vec<CycleCounts>,
    /// The ids that were read, and those that were chosen.
    pub ids: Vec<u32>,
    /// The first difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<Divergence>,
    #[serde(skip)]
    device: Device,
}

impl Verification {
    fn new(device: Device, findings: &Findings, ids: Vec<u32>, mismatch: Option<Divergence>) -> Self {
        let mut total = Cycles::default();
        findings.calls.iter().for_each(|&(_, cycles)| total += cycles);
        let mut operators =
            Vec::from_iter(findings.operators.iter().map(|(name, &cycles)| CycleCounts::new(name, cycles)));
        operators.sort_by_key(|operator| std::cmp::Reverse(operator.device_cycles));
        Self {
            identical: mismatch.is_none(),
            device_cycles: total.device,
            predicted_cycles: total.predicted,
            cycles_per_s: total.device as f64 / findings.time.as_secs_f64(),
            calls: findings.calls.iter().map(|&(name, cycles)| CycleCounts::new(name, cycles)).collect(),
            operators,
            ids,
            mismatch,
            device,
        }
    }

    /// Fails, as [`CheckFailed`](crate::ErrorKind::CheckFailed), unless the bytes were identical.
    pub fn check(&self) -> Result {
        if self.identical { Ok(()) } else { Err(Error::check_failed(self)) }
    }
}

/// Runs a model on the RTL, or on the options' board, and compares it with the emulator byte for byte.
pub fn verify(model: impl AsRef<Path>, request: &Verify, options: &Options) -> Result<Verification> {
    let model = model.as_ref();
    options.run(|| {
        if request.prefill == 0 && request.tokens == 0 {
            return Err(Error::refusal(
                "the `prefill` option and the `tokens` option are both 0, so nothing would run",
            ));
        }
        let device = options.devices.checked_kind()?;
        let ids_file = request.ids.as_ref().and_then(TokenIds::file);
        options.check_outputs(&[], &Vec::from_iter(ids_file.into_iter().chain([model])))?;
        request.check_id_count()?;
        let mut devices = Devices { device: Some(device), ..options.devices.clone() };
        devices.rtl.dram = request.memory.addressed();
        let image = Arc::new(options.recipe.image(model, request.positions(), &devices.threads)?);
        // The session would say so too, but only after the core has been built.
        options.recipe.room(model, &image, &devices).check(request.positions())?;
        let mut ids = request.first_ids(image.vocabulary())?;

        let checked = devices.start_checked(image.clone())?;
        let monitor = checked.monitor();
        let mut session = options.recipe.session_on(model, image.clone(), Box::new(checked), &devices);
        let mut position = 0;
        let outcome = request.feed(&mut session, &mut ids, &monitor, &mut position);
        let findings = monitor.take_findings();
        let mismatch = match &findings.mismatch {
            Some((info, mismatch)) => Some(Divergence::new(&image, info, mismatch, position)?),
            None => outcome.map(|()| None)?,
        };
        if options.devices.rtl.stalls() && mismatch.is_none() {
            note("The simulator's memory has no stalls, so it predicts fewer cycles");
        }
        Ok(Verification::new(device, &findings, ids, mismatch))
    })
}

impl fmt::Display for Verification {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(mismatch) = &self.mismatch {
            return write!(out, "the {} differs from the emulator {mismatch}", self.device.name());
        }
        let compared = match self.device.is_board() {
            true => "all of writable DRAM after each of",
            false => "every byte that each instruction wrote, in",
        };
        write!(
            out,
            "Identical: {compared} {} calls, at {:.0} cycles/s",
            self.calls.len(),
            self.cycles_per_s
        )?;
        let total =
            CycleCounts::new("all", Cycles { device: self.device_cycles, predicted: self.predicted_cycles });
        let calls = [&self.calls[..], &[total]].concat();
        for (title, rows) in [("call", &calls), ("operator", &self.operators)] {
            if !rows.is_empty() {
                write!(out, "\n\n{title:<24} {:>13} {:>13} {:>8}", "device cycles", "predicted", "error")?;
            }
            for row @ CycleCounts { name, device_cycles, predicted_cycles } in rows {
                write!(
                    out,
                    "\n{name:<24} {device_cycles:>13} {predicted_cycles:>13} {:>+7.2}%",
                    100.0 * row.error()
                )?;
            }
        }
        Ok(())
    }
}
