//! What was asked of a compiled model, and the image or the programs that answer it.

use std::path::Path;
use std::sync::Arc;

use millstream_compiler::{CompileError, DEFAULT_CONTEXT, LinkError, Options, has_tuned_weights};
use millstream_design_space::Programs;
use millstream_graph::Model;
use millstream_image::{Image, MAX_CHUNK, Manifest, ProgramKind, Recurrence};
use millstream_io::limits::SETTINGS_BYTES;
use millstream_io::{files, note};
use millstream_isa::machine::DEFAULT_PRESET;
use millstream_isa::{Device, Format, Machine};
use millstream_quantize::Precision;
use millstream_runtime::Session;

use crate::cache::ImageCache;
use crate::devices::{Devices, Threads};
use crate::source::Source;
use crate::{Error, Result};

/// Where a model goes that the default machine cannot hold, the smallest first.
const ROOMIER_PRESETS: [&str; 2] = ["edge", "hbm"];
/// A roomier preset is better than a context that has shrunk below this.
const USEFUL_CONTEXT: usize = 2048;

pub fn read_machine(path: &Path) -> Result<Machine> {
    Machine::from_toml(&files::read_text(path, SETTINGS_BYTES)?).map_err(|error| Error::file(path, error))
}

/// Whatever is left open takes its default, or in an image stays as it was compiled.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub machine: Option<Machine>,
    /// `KEY=VALUE` changes to the machine.
    pub settings: Vec<String>,
    pub precision: Option<Precision>,
    pub context: Option<usize>,
    pub recurrence: Option<Recurrence>,
    /// The most tokens that a session sends at once.
    pub chunk: Option<usize>,
    /// In place of the one that the environment names.
    pub cache: Option<ImageCache>,
}

impl Recipe {
    pub fn machine(&self) -> Result<Machine> {
        self.machine_or(&Machine::preset(DEFAULT_PRESET).map_err(|error| Error::refusal(error.to_string()))?)
    }

    fn machine_or(&self, default: &Machine) -> Result<Machine> {
        let changed = self.machine.as_ref().unwrap_or(default).with_settings(&self.settings);
        changed.map_err(|error| Error::refusal(format!("the `set` option: {error}")))
    }

    /// Unless a context is given, there is room for `positions` if the model allows it.
    pub fn options(&self, positions: usize) -> Result<Options> {
        Ok(Options {
            context: self.context,
            least_context: positions,
            recurrence: self.recurrence.unwrap_or_default(),
            ..Options::new(self.machine()?, self.precision.clone().unwrap_or(Precision::uniform(Format::W8)))
        })
    }

    /// Opens an image, unless it was not compiled with something that is asked for.
    pub fn open(&self, path: &Path) -> Result<Image> {
        self.accept(Image::open(path)?, path)
    }

    fn accept(&self, image: Image, path: &Path) -> Result<Image> {
        let manifest = image.manifest();
        let conflict = |option: &str, value: &dyn std::fmt::Display| {
            let problem = format!(
                "this image was compiled with the `{option}` option {value}; leave that out, or give the checkpoint"
            );
            Err(Error::file(path, problem))
        };
        if let Some(asked) = &self.precision
            && asked.formats() != precision_of(manifest, path)?
        {
            return conflict("precision", &manifest.precision.name.replace("mixed", "set to another map"));
        }
        let tuned = self.precision.as_ref().and_then(|asked| asked.tuned.as_ref());
        if tuned.is_some_and(|tuned| !has_tuned_weights(&image, tuned)) {
            return conflict("precision", &"set to a map with other weights");
        }
        if self.context.is_some_and(|asked| asked != manifest.context) {
            return conflict("context", &manifest.context);
        }
        if self.recurrence.is_some_and(|asked| asked != manifest.recurrence) {
            return conflict("recurrence", &manifest.recurrence.name());
        }
        let machine = self.machine_or(&manifest.machine)?;
        image.retarget(&machine).map_err(|misfit| {
            Error::file(path, format!("{misfit}; raise it, or give the checkpoint with the `machine` option"))
        })
    }

    /// Finds, downloads or compiles a model as needed, for a session, which can keep to less than an image's context.
    pub fn image(&self, model: &Path, positions: usize, threads: &Threads) -> Result<Image> {
        match Source::find(model)? {
            Source::Image(path) => {
                let image = Image::open(&path)?;
                let context = self.context.filter(|&asked| asked > image.manifest().context);
                Self { context, ..self.clone() }.accept(image, &path)
            }
            source => {
                let options = self.options(positions)?;
                let folder = source.checkpoint(&options)?;
                let cache = self.cache()?;
                let image = threads.install(|| cache.image(&folder, &options))?;
                self.note_context(image.manifest());
                Ok(image)
            }
        }
    }

    /// The same for the emulator, whose bits no machine changes. Unless one was named, a model that is too large for
    /// the default gets a preset that holds it.
    pub fn emulated_image(&self, model: &Path, positions: usize, threads: &Threads) -> Result<Image> {
        if self.machine.is_some() || !self.settings.is_empty() {
            return self.image(model, positions, threads);
        }
        let positions = positions.max(USEFUL_CONTEXT);
        let mut outcome = self.image(model, positions, threads);
        for preset in ROOMIER_PRESETS {
            if !outcome.as_ref().is_err_and(is_too_large) {
                break;
            }
            outcome = Self { machine: Some(Machine::preset(preset)?), ..self.clone() }
                .image(model, positions, threads);
            if outcome.is_ok() {
                note(format_args!(
                    "This is too large for {DEFAULT_PRESET}, so the emulator runs it on the preset {preset}"
                ));
            }
        }
        outcome
    }

    /// Says so if a model that was compiled just now has less than the default context.
    pub fn note_context(&self, manifest: &Manifest) {
        let usual = DEFAULT_CONTEXT.min(manifest.max_context.unwrap_or(DEFAULT_CONTEXT));
        if self.context.is_none() && manifest.context < usual {
            note(format_args!(
                "The context is {} positions, since this machine's memory has no room for {usual}",
                manifest.context
            ));
        }
    }

    /// A model on a device.
    pub fn session(&self, model: &Path, positions: usize, devices: &Devices) -> Result<Session> {
        devices.check()?;
        let image = Arc::new(match devices.kind() {
            crate::Device::Emulator => self.emulated_image(model, positions, &devices.threads)?,
            _ => self.image(model, positions, &devices.threads)?,
        });
        Ok(self.session_on(image.clone(), devices.load(image.manifest(), image.dram())?))
    }

    /// The device must hold the image, which may have room for more than the context that was asked for.
    pub fn session_on(&self, image: Arc<Image>, device: Box<dyn Device>) -> Session {
        let mut session = Session::new(image, device);
        session.limit_context(self.context.unwrap_or(usize::MAX));
        if let Some(chunk) = self.chunk {
            session.limit_chunk(chunk);
            if session.chunk() < chunk {
                note(format_args!(
                    "Using chunks of {} tokens, not {chunk}: {}",
                    session.chunk(),
                    why_chunk(&session)
                ));
            }
        }
        session
    }

    /// For work that compiles many times. An image stands for its checkpoint, with its own machine and precision.
    pub fn graph(&self, model: &Path) -> Result<(Source, Model, Options)> {
        let (source, options) = match Source::find(model)? {
            Source::Image(path) => {
                let image = self.open(&path)?;
                let manifest = image.manifest();
                let calibrated =
                    image.provenance().calibration.as_ref().is_some_and(|fit| fit.head_centre.is_some());
                let options = Options::new(manifest.machine.clone(), precision_of(manifest, &path)?);
                let options = Options {
                    context: Some(manifest.context),
                    recurrence: manifest.recurrence,
                    calibrated,
                    ..options
                };
                (
                    Source::of_image(&image, &path, self.cache.as_ref(), "give that in place of the image")?,
                    options,
                )
            }
            source => (source, self.options(0)?),
        };
        let model = source.model()?;
        Ok((source, model, options))
    }

    /// The cache that was chosen, or else the environment's.
    pub fn cache(&self) -> Result<ImageCache> {
        ImageCache::chosen(self.cache.as_ref())
    }

    /// A model's programs without its weights.
    pub fn programs(&self, model: &Path, wanted: &[ProgramKind], positions: usize) -> Result<Programs> {
        match Source::find(model)? {
            Source::Image(path) => programs_of(&self.open(&path)?, wanted),
            source => {
                let programs = Programs::compile(&source.model()?, &self.options(positions)?, wanted)?;
                self.note_context(&programs.manifest);
                Ok(programs)
            }
        }
    }
}

fn precision_of(manifest: &Manifest, image: &Path) -> Result<Precision> {
    let damaged = |problem| {
        Error::file(image, format!("its precision map is damaged ({problem}); compile the image again"))
    };
    Precision::from_toml(&manifest.precision.text).map_err(damaged)
}

/// The compiler's refusal, if that is what an error is.
pub fn compile_error(error: &Error) -> Option<&CompileError> {
    match error.downcast_ref() {
        Some(LinkError::Compile(refusal)) => Some(refusal),
        _ => error.downcast_ref(),
    }
}

fn is_too_large(error: &Error) -> bool {
    use CompileError::{Dram, LoopBuffer, Scratchpad};
    matches!(compile_error(error), Some(Dram { .. } | Scratchpad { .. } | LoopBuffer { .. }))
}

/// What holds a session's chunk where it is.
fn why_chunk(session: &Session) -> &'static str {
    let manifest = session.image().manifest();
    match session.chunk() {
        MAX_CHUNK => "that is the most that any call takes",
        chunk if chunk == manifest.context => "that is the whole context",
        _ if manifest.recurrence == Recurrence::Chunked => {
            "the chunked recurrence takes whole pieces, and no more fit the scratchpad"
        }
        _ => "no more fit the scratchpad",
    }
}

pub fn programs_of(image: &Image, wanted: &[ProgramKind]) -> Result<Programs> {
    let present = wanted.iter().filter_map(|&kind| image.manifest().program(kind));
    let instructions =
        present.map(|info| Ok((info.kind, image.instructions(info)?))).collect::<Result<_>>()?;
    Ok(Programs { manifest: image.manifest().clone(), instructions })
}
