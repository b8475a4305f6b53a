//! How a model is compiled, what runs it, and who watches.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use millstream_compiler::CompileError;

use super::{Machine, Precision};
use crate::cache::ImageCache;
use crate::devices::{Devices, Threads};
use crate::notes::WithoutRepeats;
use crate::recipe::{Recipe, compile_error};
use crate::{Device, Error, Kernels, Observer, Recurrence, Result, Stderr};

/// How to compile and where to run. A compiled image keeps its own settings, and refuses others.
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) recipe: Recipe,
    pub(crate) devices: Devices,
    /// The files that the machine and the precision were read from.
    pub(super) machine_path: Option<PathBuf>,
    pub(super) precision_path: Option<PathBuf>,
    /// The name of the machine's, for headlines.
    pub(crate) machine_file: Option<String>,
    pub(crate) observer: Arc<dyn Observer>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            recipe: Recipe::default(),
            devices: Devices::default(),
            machine_path: None,
            precision_path: None,
            machine_file: None,
            observer: Arc::new(Stderr),
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Options")
            .field("recipe", &self.recipe)
            .field("devices", &self.devices)
            .finish_non_exhaustive()
    }
}

impl Options {
    /// `w8` for `kv260`, on the emulator with every core.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets an option if there is a value for it, as in `options.with(threads, Options::threads)`.
    pub fn with<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }

    /// The machine to compile for.
    pub fn machine(mut self, machine: Machine) -> Self {
        self.recipe.machine = Some(machine.0);
        let file = machine.1.0.as_deref().and_then(Path::file_name);
        self.machine_file = file.map(|name| name.to_string_lossy().into_owned());
        self.machine_path = machine.1.0;
        self
    }

    /// Changes one key of the machine, which may be an image's own, as `KEY=VALUE`.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.recipe.settings.push(setting.into());
        self
    }

    /// The formats of the weights.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.recipe.precision = Some(precision.0);
        self.precision_path = precision.1.0;
        self
    }

    /// The positions that a language model has room for: by default 8,192, or as many as the model and the machine allow.
    pub fn context(mut self, positions: usize) -> Self {
        self.recipe.context = Some(positions);
        self
    }

    /// How prefill computes recurrences. Only the default, stepwise, gives the bits of decode.
    pub fn recurrence(mut self, recurrence: Recurrence) -> Self {
        self.recipe.recurrence = Some(recurrence);
        self
    }

    /// The most tokens in a prefill chunk: by default the compiler's choice, up to 2,048. Chunks of 1 use the decode program.
    pub fn chunk(mut self, tokens: usize) -> Self {
        self.recipe.chunk = Some(tokens);
        self
    }

    /// What runs the programs.
    pub fn device(mut self, device: Device) -> Self {
        self.devices.device = Some(device);
        self
    }

    /// The threads that pack weights and run the emulator.
    pub fn threads(mut self, threads: usize) -> Self {
        self.devices.threads = Threads(Some(threads));
        self
    }

    /// The emulator's kernels: by default the fastest that this processor has. All give the same bits.
    pub fn kernels(mut self, kernels: Kernels) -> Self {
        self.devices.kernels = Some(kernels);
        self
    }

    /// Stalls the RTL's memory at random from this seed. It changes cycles, and never bytes.
    pub fn stalls(mut self, seed: u64) -> Self {
        self.devices.rtl.stalls = Some(seed);
        self
    }

    /// Dumps every signal of the RTL to a VCD file.
    pub fn waveform(mut self, path: impl Into<PathBuf>) -> Self {
        self.devices.rtl.waveform = Some(path.into());
        self
    }

    /// The cycles to dump, counted over all programs: by default the first 10,000.
    pub fn waveform_cycles(mut self, cycles: Range<u64>) -> Self {
        self.devices.rtl.waveform_cycles = Some(cycles);
        self
    }

    /// Builds the core from this edited copy of the folder `rtl`.
    pub fn rtl_sources(mut self, folder: impl Into<PathBuf>) -> Self {
        self.devices.rtl.rtl_sources = Some(folder.into());
        self
    }

    /// Gives up on a program after so many cycles.
    pub fn cycle_limit(mut self, cycles: u64) -> Self {
        self.devices.rtl.cycle_limit = Some(cycles);
        self
    }

    /// Resets a board's core if one program takes longer than this: by default a minute.
    pub fn timeout(mut self, time: Duration) -> Self {
        self.devices.board.timeout = Some(time);
        self
    }

    /// Keeps compiled images and builds of the RTL here, and not where the command line does.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.recipe.cache = Some(ImageCache::new(folder));
        self.devices.rtl.cache = self.recipe.cache.clone();
        self
    }

    /// Is told of progress and notes in place of [`Stderr`], and may cancel a call.
    pub fn observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observer = observer;
        self
    }

    /// Refuses an output that is one of `inputs`, a file of a checkpoint among them, or a file that these options name.
    pub(crate) fn check_outputs(&self, outputs: &[&Path], inputs: &[&Path]) -> Result {
        let outputs = Vec::from_iter(outputs.iter().copied().chain(self.devices.rtl.waveform.as_deref()));
        crate::outputs::check(
            &outputs,
            inputs.iter().copied().chain(self.machine_path.as_deref()).chain(self.precision_path.as_deref()),
        )
    }

    /// Every public call does its work in here, which checks the options and sets the observer.
    pub(crate) fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        for (option, value) in [("context", self.recipe.context), ("chunk", self.recipe.chunk)] {
            if value == Some(0) {
                return Err(Error::refusal(format!("the {option} is 0; give it at least 1 position")));
            }
        }
        self.devices.threads.check()?;
        let observer = Arc::new(WithoutRepeats::new(self.observer.clone()));
        millstream_io::observe(observer, work).map_err(|error| self.name_the_map(error))
    }

    /// A map meets its model in the compiler, which knows of no files.
    pub(super) fn name_the_map(&self, error: Error) -> Error {
        match (compile_error(&error), &self.precision_path) {
            (Some(CompileError::Precision(problem)), Some(map)) => Error::file(map, problem),
            _ => error,
        }
    }

    /// Like [`Self::run`], for work that forks. It gets a pool of the options' threads.
    pub(crate) fn run_parallel<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.run(|| self.devices.threads.install(work))
    }
}
