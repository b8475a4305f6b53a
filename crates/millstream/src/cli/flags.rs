//! The flags that several commands share, and what they make.

use std::path::Path;
use std::sync::Arc;

use clap::Args;
use millstream_compiler::Options;
use millstream_graph::Model;
use millstream_image::{Image, Recurrence};
use millstream_isa::{Device, Machine};
use millstream_quantize::Precision;
use millstream_runtime::Session;

use crate::Result;
use crate::cli::choice::one_of;
use crate::cli::device_flags::DeviceFlags;
use crate::cli::messages::Console;
use crate::cli::numbers::whole;
use crate::recipe::Recipe;
use crate::source::Source;

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The defaults, with notes and progress shown as the command line shows them.
pub fn console_options() -> crate::Options {
    crate::Options::new().observer(Arc::new(Console))
}

#[derive(Args)]
pub struct MachineFlags {
    /// A preset (kv260, tiny, edge, hbm, rk3588) or a machine file [default: kv260]
    #[arg(long, value_name = "PRESET|FILE.toml")]
    machine: Option<String>,
    /// Change one key of the machine; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl MachineFlags {
    /// What the library takes.
    pub fn library_options(&self) -> Result<crate::Options> {
        let machine = self.machine.as_ref().map(crate::Machine::find).transpose()?;
        let options = console_options().with(machine, crate::Options::machine);
        Ok(self.set.iter().fold(options, crate::Options::set))
    }

    pub fn machine(&self) -> Result<Machine> {
        self.recipe()?.machine()
    }

    fn recipe(&self) -> Result<Recipe> {
        Ok(self.library_options()?.recipe)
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
    /// What the library takes.
    pub fn library_options(&self) -> Result<crate::Options> {
        let options = self.machine.library_options()?;
        Ok(options
            .with(self.context, crate::Options::context)
            .with(self.recurrence, crate::Options::recurrence))
    }

    pub fn recipe(&self, precision: Option<Precision>) -> Result<Recipe> {
        let (context, recurrence) = (self.context, self.recurrence);
        Ok(Recipe { precision, context, recurrence, ..self.machine.recipe()? })
    }

    /// As [`Recipe::options`].
    pub fn options(&self, precision: Precision, positions: usize) -> Result<Options> {
        self.recipe(Some(precision))?.options(positions)
    }
}

/// A format by its name, or a map in a file.
pub fn find_precision(name: &str) -> Result<Precision> {
    Ok(crate::Precision::find(name)?.0)
}

/// Everything that shapes an image.
#[derive(Args)]
pub struct CompileFlags {
    /// The format of the weights (w16, w8, w6, w5, w4), or a precision map [default: w8]
    #[arg(long, value_name = "FORMAT|MAP.toml")]
    precision: Option<String>,
    #[command(flatten)]
    target: TargetFlags,
}

impl CompileFlags {
    /// What the library takes.
    pub fn library_options(&self) -> Result<crate::Options> {
        let precision = self.precision.as_ref().map(crate::Precision::find).transpose()?;
        Ok(self.target.library_options()?.with(precision, crate::Options::precision))
    }

    pub fn recipe(&self) -> Result<Recipe> {
        self.target.recipe(self.precision.as_deref().map(find_precision).transpose()?)
    }

    /// As [`Recipe::options`].
    pub fn options(&self, positions: usize) -> Result<Options> {
        self.recipe()?.options(positions)
    }

    /// As [`Recipe::open`].
    pub fn open(&self, path: &Path) -> Result<Image> {
        self.recipe()?.open(path)
    }

    /// For commands that compile many times. An image stands for its checkpoint, with its own machine and precision.
    pub fn graph(&self, model: &Path) -> Result<(Source, Model, Options)> {
        self.recipe()?.graph(model)
    }

    /// Whether the flag of this name is given.
    pub fn gives(&self, key: &str) -> bool {
        let TargetFlags { context, recurrence, .. } = &self.target;
        [
            ("precision", self.precision.is_some()),
            ("context", context.is_some()),
            ("recurrence", recurrence.is_some()),
        ]
        .contains(&(key, true))
    }

    /// For a command that gives `--set` its own meaning.
    pub fn take_settings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.target.machine.set)
    }

    pub fn any_given(&self) -> bool {
        let TargetFlags { machine, context, recurrence } = &self.target;
        let machine_given = machine.machine.is_some() || !machine.set.is_empty();
        machine_given || self.precision.is_some() || context.is_some() || recurrence.is_some()
    }
}

/// Everything that it takes to run a model.
#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub compile: CompileFlags,
    #[command(flatten)]
    pub device: DeviceFlags,
    /// The most tokens in a prefill chunk; 1 uses the decode program [default: as many as fit, up to 256]
    #[arg(long, value_name = "N")]
    pub chunk: Option<std::num::NonZeroUsize>,
}

impl RunFlags {
    /// What the library takes.
    pub fn options(&self) -> Result<crate::Options> {
        let options = self.device.apply(self.compile.library_options()?);
        Ok(options.with(self.chunk.map(usize::from), crate::Options::chunk))
    }

    /// Finds, downloads or compiles a model as needed, and puts it on the device.
    pub fn session(&self, model: &Path, positions: usize) -> Result<Session> {
        let options = self.options()?;
        options.recipe.session(model, positions, &options.devices)
    }

    pub fn image(&self, model: &Path, positions: usize) -> Result<Arc<Image>> {
        let options = self.options()?;
        options.recipe.image(model, positions, &options.devices.threads).map(Arc::new)
    }

    /// The device must hold the image.
    pub fn session_on(&self, image: Arc<Image>, device: Box<dyn Device>) -> Result<Session> {
        Ok(self.options()?.recipe.session_on(image, device))
    }
}
