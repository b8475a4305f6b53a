//! The flags that several commands share, and what they make.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use millstream_board::Board;
use millstream_compiler::{Manifest, Options, Recurrence};
use millstream_emulator::{Emulator, Engine, Kernels, MAX_THREADS};
use millstream_input::limits::SETTINGS_BYTES;
use millstream_isa::machine::{DEFAULT_PRESET, PRESETS};
use millstream_isa::{Device, Format, Machine};
use millstream_quant::Precision;
use millstream_runtime::{Error, Image, ImageCache, Session, Source, files, note};

use crate::cli::board::BoardFlags;
use crate::cli::device_kind::DeviceKind;
use crate::cli::output::Result;
use crate::cli::rtl::RtlFlags;

/// Parses one of `choices` by its name, in any letter case.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |text: String| {
        choices.iter().copied().find(|&choice| name(choice).eq_ignore_ascii_case(&text)).ok_or("unknown")
    };
    PossibleValuesParser::new(choices.iter().map(|&choice| name(choice))).try_map(find)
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
    pub fn machine(&self) -> Result<Machine> {
        self.machine_or(None)
    }

    /// Without `--machine`, the settings apply to `default` if there is one.
    fn machine_or(&self, default: Option<&Machine>) -> Result<Machine> {
        let name = self.machine.as_deref().unwrap_or(DEFAULT_PRESET);
        let base = match (default.filter(|_| self.machine.is_none()), Machine::preset(name), Path::new(name))
        {
            (Some(machine), ..) => machine.clone(),
            (None, Ok(preset), _) => preset,
            (None, Err(_), path) if path.exists() => {
                Machine::from_toml(&files::read_text(path, SETTINGS_BYTES)?)
                    .map_err(|error| Error::file(path, error))?
            }
            (None, Err(_), _) => {
                let presets = PRESETS.map(|(name, _)| name).join(", ");
                return Err(Error::Request(format!(
                    "--machine {name} is neither a file nor a preset; the presets are {presets}"
                )));
            }
        };
        base.with_settings(&self.set).map_err(|error| Error::Request(format!("--set: {error}")))
    }
}

/// Everything but the precision that shapes an image.
#[derive(Args)]
pub struct TargetFlags {
    #[command(flatten)]
    machine: MachineFlags,
    /// Positions to make room for [default: 8192, or the model's limit if that is smaller]
    #[arg(long, value_name = "N")]
    context: Option<NonZeroUsize>,
    /// How prefill computes recurrences; only stepwise gives the bits of decode [default: stepwise]
    #[arg(long, ignore_case = true, value_parser = one_of(&Recurrence::ALL, Recurrence::name))]
    recurrence: Option<Recurrence>,
}

impl TargetFlags {
    /// Without `--context`, there is room for `positions` if the model allows it.
    pub fn options(&self, precision: Precision, positions: usize) -> Result<Options> {
        Ok(Options {
            context: self.context.map(usize::from),
            least_context: positions,
            recurrence: self.recurrence.unwrap_or_default(),
            ..Options::new(self.machine.machine()?, precision)
        })
    }
}

/// A format by its name, or a map in a file.
pub fn find_precision(name: &str) -> Result<Precision> {
    let (formats, path) = (Precision::WEIGHT_FORMATS, Path::new(name));
    match formats.into_iter().find(|format| format.name().eq_ignore_ascii_case(name.trim())) {
        Some(format) => Ok(Precision::uniform(format)),
        None if path.exists() => Precision::from_toml(&files::read_text(path, SETTINGS_BYTES)?)
            .map_err(|error| Error::file(path, error)),
        None => Err(Error::Request(format!(
            "--precision {name} is neither a file nor a format; the formats are {}",
            formats.map(Format::name).join(", ")
        ))),
    }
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
    /// As [`TargetFlags::options`].
    pub fn options(&self, positions: usize) -> Result<Options> {
        self.target.options(self.precision()?.unwrap_or(Precision::uniform(Format::W8)), positions)
    }

    fn precision(&self) -> Result<Option<Precision>> {
        self.precision.as_deref().map(find_precision).transpose()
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

    /// Opens an image, unless a flag asks for something that it was not compiled with.
    pub fn open(&self, path: &Path) -> Result<Image> {
        let image = Image::open(path)?;
        let Manifest { precision, machine, context, recurrence, .. } = image.manifest();
        let conflicts = [
            (
                self.precision()?.is_some_and(|asked| asked != *precision),
                match *precision == Precision::uniform(precision.weights) {
                    true => format!("--precision {precision}"),
                    false => "another --precision map".to_owned(),
                },
            ),
            (
                self.target.machine.machine_or(Some(machine))? != *machine,
                "another --machine or --set".to_owned(),
            ),
            (self.target.context.is_some_and(|asked| asked.get() > *context), format!("--context {context}")),
            (
                self.target.recurrence.is_some_and(|asked| asked != *recurrence),
                format!("--recurrence {}", recurrence.name()),
            ),
        ];
        match conflicts.into_iter().find(|(differs, _)| *differs) {
            Some((_, flag)) => Err(Error::file(
                path,
                format!("this image was compiled with {flag}; drop that flag, or give the checkpoint"),
            )),
            None => Ok(image),
        }
    }
}

#[derive(Args)]
pub struct Threads {
    /// Threads to use [default: the cores available]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    threads: Option<u16>,
}

impl Threads {
    pub fn count(&self) -> usize {
        self.threads.map_or_else(|| millstream_emulator::Options::default().threads, usize::from)
    }

    /// Runs work that may pack weights, on this many threads.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.count()).build();
        pool.map_err(|error| {
            Error::Request(format!("cannot start {} threads: {error}; ask for fewer", self.count()))
        })?
        .install(work)
    }
}

#[derive(Args)]
pub struct DeviceFlags {
    /// What runs the programs [default: emulator, but rtl for `verify`]
    #[arg(long, ignore_case = true)]
    device: Option<DeviceKind>,
    #[command(flatten)]
    pub threads: Threads,
    /// The emulator's kernels; all give the same bits [default: the fastest that this processor has]
    #[arg(long, ignore_case = true, value_parser = one_of(&Kernels::ALL, Kernels::name))]
    kernels: Option<Kernels>,
    #[command(flatten)]
    pub rtl: RtlFlags,
    #[command(flatten)]
    board: BoardFlags,
}

impl DeviceFlags {
    pub fn kernels(&self) -> Kernels {
        self.kernels.unwrap_or_else(Kernels::best)
    }

    pub fn kind(&self) -> DeviceKind {
        self.device.unwrap_or(DeviceKind::Emulator)
    }

    fn emulator_options(&self) -> millstream_emulator::Options {
        millstream_emulator::Options { threads: self.threads.count(), kernels: self.kernels() }
    }

    pub fn engine(&self) -> Result<Engine> {
        Ok(Engine::new(self.emulator_options())?)
    }

    /// For a command that measures the emulator or a board.
    pub fn no_bare_rtl(&self, command: &str) -> Result {
        if self.kind() == DeviceKind::Rtl {
            return Err(Error::Request(format!(
                "`{command}` does not run the RTL; drop --device, or use `verify` for the RTL's cycles and speed"
            )));
        }
        self.check()
    }

    /// For a command that holds a device to the emulator.
    pub fn checked_kind(&self) -> Result<DeviceKind> {
        match self.device.unwrap_or(DeviceKind::Rtl) {
            DeviceKind::Emulator => Err(Error::Request(
                "the emulator is the reference; give --device rtl, board or board-rtl".to_owned(),
            )),
            kind => self.check_for(kind).map(|()| kind),
        }
    }

    fn check_for(&self, kind: DeviceKind) -> Result {
        self.rtl.given().into_iter().chain([self.board.given()]).try_for_each(|flag| kind.admit(flag))
    }

    /// Refuses flags that the device would ignore.
    fn check(&self) -> Result {
        if self.kernels.is_some() && self.kind() != DeviceKind::Emulator {
            return Err(Error::Request("--kernels are the emulator's; drop it or --device".to_owned()));
        }
        self.check_for(self.kind())
    }

    /// The real board, or its simulation if that was asked for.
    pub fn start_board(
        &self,
        machine: &Machine,
        image: &millstream_emulator::Image,
        writable_bytes: u64,
    ) -> Result<Board> {
        let platform = match self.kind() {
            DeviceKind::BoardRtl => Box::new(self.rtl.simulate_board(machine)?),
            _ => crate::cli::board::real_platform()?,
        };
        self.board.start(platform, machine, (**image).as_ref(), writable_bytes)
    }

    pub fn start(
        &self,
        machine: &Machine,
        image: millstream_emulator::Image,
        writable_bytes: u64,
    ) -> Result<Box<dyn Device>> {
        self.check()?;
        Ok(match self.kind() {
            DeviceKind::Emulator => {
                Box::new(Emulator::new(machine, image, writable_bytes, self.emulator_options())?)
            }
            DeviceKind::Rtl => Box::new(self.rtl.start(machine, image, writable_bytes)?),
            DeviceKind::Board | DeviceKind::BoardRtl => {
                Box::new(self.start_board(machine, &image, writable_bytes)?)
            }
        })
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
    pub chunk: Option<NonZeroUsize>,
}

impl RunFlags {
    /// Finds, downloads or compiles a model as needed, and puts it on the device.
    pub fn session(&self, model: &Path, positions: usize) -> Result<Session> {
        self.device.check()?;
        let image = self.image(model, positions)?;
        let Manifest { machine, dram, .. } = image.manifest();
        let device = self.device.start(machine, image.dram(), dram.total_bytes - dram.read_only_bytes)?;
        Ok(self.session_on(image, device))
    }

    pub fn image(&self, model: &Path, positions: usize) -> Result<Arc<Image>> {
        Ok(Arc::new(match Source::find(model)? {
            Source::Image(path) => self.compile.open(&path)?,
            source => {
                let options = self.compile.options(positions)?;
                let folder = source.checkpoint(&options)?;
                self.device.threads.install(|| ImageCache::from_environment()?.image(&folder, &options))?
            }
        }))
    }

    /// The device must hold the image.
    pub fn session_on(&self, image: Arc<Image>, device: Box<dyn Device>) -> Session {
        let mut session = Session::new(image, device);
        session.limit_context(self.compile.target.context.map_or(usize::MAX, usize::from));
        if let Some(chunk) = self.chunk.map(usize::from) {
            session.limit_chunk(chunk);
            if session.chunk() < chunk {
                note(format_args!(
                    "Using chunks of {} tokens, the most that this model can have on this machine",
                    session.chunk()
                ));
            }
        }
        session
    }
}
