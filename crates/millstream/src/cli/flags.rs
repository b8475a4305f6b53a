//! The flags that several commands share, and what they make.

use std::sync::Arc;

use clap::Args;

use crate::cli::choice::one_of;
use crate::cli::device_flags::DeviceFlags;
use crate::cli::messages::Console;
use crate::cli::numbers::whole;
use crate::{Machine, Options, Precision, Recurrence, Result};

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The defaults, with notes and progress shown as the command line shows them.
pub fn console_options() -> Options {
    Options::new().observer(Arc::new(Console))
}

#[derive(Args)]
pub struct MachineFlags {
    /// A preset (kv260, kv260-fast, kv260-small, ecp5, tiny, edge, hbm, rk3588) or a machine file [default: kv260]
    #[arg(long, value_name = "PRESET|FILE.toml")]
    machine: Option<String>,
    /// Change one key of the machine; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl MachineFlags {
    pub fn options(&self) -> Result<Options> {
        let machine = self.machine.as_ref().map(Machine::find).transpose()?;
        let options = console_options().with(machine, Options::machine);
        Ok(self.set.iter().fold(options, Options::set))
    }
}

/// Everything but the precision that shapes an image.
#[derive(Args)]
pub struct TargetFlags {
    #[command(flatten)]
    machine: MachineFlags,
    /// Positions to make room for [default: 8192, or as many as the model and the machine allow]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    context: Option<usize>,
    /// How prefill computes recurrences; only stepwise gives the bits of decode [default: stepwise]
    #[arg(long, ignore_case = true, value_parser = one_of(&Recurrence::ALL, Recurrence::name))]
    recurrence: Option<Recurrence>,
}

impl TargetFlags {
    pub fn options(&self) -> Result<Options> {
        let options = self.machine.options()?;
        Ok(options.with(self.context, Options::context).with(self.recurrence, Options::recurrence))
    }
}

/// Everything that shapes an image.
#[derive(Args)]
pub struct CompileFlags {
    /// The format of the weights (w16, w8, w6, w5, w4, t4, mxfp4, w3, t2, w2), or a precision map [default: w8]
    #[arg(long, value_name = "FORMAT|MAP.toml")]
    precision: Option<String>,
    #[command(flatten)]
    target: TargetFlags,
}

impl CompileFlags {
    pub fn options(&self) -> Result<Options> {
        let precision = self.precision.as_ref().map(Precision::find).transpose()?;
        Ok(self.target.options()?.with(precision, Options::precision))
    }

    /// For a command that gives `--set` its own meaning.
    pub fn take_settings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.target.machine.set)
    }
}

/// Everything that it takes to run a model.
#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub compile: CompileFlags,
    #[command(flatten)]
    pub device: DeviceFlags,
    /// The most tokens in a prefill chunk; 1 uses the decode program [default: the compiler's choice, up to 2,048]
    #[arg(long, value_name = "N", value_parser = whole::<usize>)]
    chunk: Option<usize>,
}

impl RunFlags {
    pub fn options(&self) -> Result<Options> {
        let options = self.device.apply(self.compile.options()?);
        Ok(options.with(self.chunk, Options::chunk))
    }
}
