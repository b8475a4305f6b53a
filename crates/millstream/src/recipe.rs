//! What was asked of a compiled model, and the image or the programs that answer it.

use std::path::Path;
use std::sync::Arc;

use millstream_compiler::{CompileError, DEFAULT_CONTEXT, LinkError, Options, has_tuned_weights};
use millstream_cost_model::HeldBack;
use millstream_design_space::{Programs, held_back_rates};
use millstream_graph::Model;
use millstream_image::{DEFAULT_CHUNK, Image, Manifest, ProgramKind, Recurrence};
use millstream_io::limits::SETTINGS_BYTES;
use millstream_io::{files, note, same_word};
use millstream_isa::machine::{DEFAULT_PRESET, MEMORY_TYPE_KEY};
use millstream_isa::{Device, Format, Machine};
use millstream_quantize::Precision;
use millstream_runtime::{Context, ContextBound, Session};

use crate::cache::ImageCache;
use crate::devices::{Devices, Threads};
use crate::source::Source;
use crate::{Error, Result, overflow};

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
        changed
            .inspect(|machine| note_held_back(machine, &self.settings))
            .map_err(|error| Error::refusal(format!("the `set` option: {error}")))
    }

    /// Unless a context is given, there is room for `positions` if the model allows it.
    pub fn options(&self, positions: usize) -> Result<Options> {
        Ok(Options {
            context: self.context,
            least_context: positions,
            // Any program can take shorter calls than it was made for.
            chunk: self.chunk.filter(|&chunk| chunk > DEFAULT_CHUNK),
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
                let place = source.checkpoint(&options)?;
                let cache = self.cache()?;
                let image = threads.install(|| cache.image(&place, &options))?;
                self.note_context(image.manifest());
                Ok(image)
            }
        }
    }

    fn names_a_machine(&self) -> bool {
        self.machine.is_some() || !self.settings.is_empty()
    }

    /// For work on the emulator, whose bits no machine changes. Unless one was named, a model that is too large for the
    /// default gets a preset that holds it. `compile` is told the least context that is worth having.
    pub fn on_a_machine_that_holds<T>(&self, compile: impl Fn(&Self, usize) -> Result<T>) -> Result<T> {
        if self.names_a_machine() {
            return compile(self, 0);
        }
        let mut outcome = compile(self, USEFUL_CONTEXT);
        for preset in ROOMIER_PRESETS {
            if !outcome.as_ref().is_err_and(is_too_large) {
                break;
            }
            outcome =
                compile(&Self { machine: Some(Machine::preset(preset)?), ..self.clone() }, USEFUL_CONTEXT);
            if outcome.is_ok() {
                note(format_args!(
                    "This is too large for {DEFAULT_PRESET}, so the emulator runs it on the preset {preset}"
                ));
            }
        }
        outcome
    }

    /// The context that a model has by default, if the machine's memory has held it to less.
    fn unmet_context(&self, manifest: &Manifest) -> Option<usize> {
        let limits = [manifest.max_context, manifest.original_context];
        let usual = limits.into_iter().flatten().fold(DEFAULT_CONTEXT, usize::min);
        (self.context.is_none() && manifest.context < usual).then_some(usual)
    }

    /// Says so if a model that was compiled just now has less than the default context.
    pub fn note_context(&self, manifest: &Manifest) {
        if let Some(usual) = self.unmet_context(manifest) {
            note(format_args!(
                "The context is {} positions, since this machine's memory has no room for {usual}",
                manifest.context
            ));
        }
    }

    /// The context of a session on `image`, which `model` names or was compiled to.
    pub fn room(&self, model: &Path, image: &Image, devices: &Devices) -> Context {
        let manifest = image.manifest();
        let positions = manifest.context.min(self.context.unwrap_or(usize::MAX));
        let may_grow = devices.kind() == crate::Device::Emulator && !self.names_a_machine();
        let bound = if Image::is_image(model) && positions == manifest.context {
            ContextBound::Image
        } else if self.unmet_context(manifest).is_some() && !may_grow {
            ContextBound::Memory
        } else {
            ContextBound::Option
        };
        Context { positions, ..Context::of(manifest, bound) }
    }

    /// A model on a device.
    pub fn session(&self, model: &Path, positions: usize, devices: &Devices) -> Result<Session> {
        devices.check()?;
        let image = Arc::new(match devices.kind() {
            crate::Device::Emulator => self.on_a_machine_that_holds(|recipe, least| {
                recipe.image(model, positions.max(least), &devices.threads)
            })?,
            _ => self.image(model, positions, &devices.threads)?,
        });
        let device = devices.load(image.manifest(), image.dram())?;
        Ok(self.session_on(model, image, device, devices))
    }

    /// `device` must hold the image, which may have room for more than the context that was asked for.
    pub fn session_on(
        &self,
        model: &Path,
        image: Arc<Image>,
        device: Box<dyn Device>,
        devices: &Devices,
    ) -> Session {
        let context = self.room(model, &image, devices);
        let mut session = Session::new(image, device);
        session.set_context(context);
        session.inspect_with(overflow::inspector(devices.emulator_options()));
        // Interleaved tiles keep hardware's units busy together. The emulator would only read the weights more often.
        let prompt = session.image().manifest().program(ProgramKind::Prompt);
        if devices.kind() == crate::Device::Emulator && prompt.is_some_and(|prompt| prompt.tiling.stages == 1)
        {
            session.keep_to_prefill();
        }
        if let Some(chunk) = self.chunk {
            session.limit_chunk(chunk);
            let (_, rows) = session.next_chunk(chunk);
            session.image().manifest().lowered_chunk(chunk, rows).into_iter().for_each(note);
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

    /// A model's programs without its weights, and unless it is an image what they were compiled from.
    pub fn programs(
        &self,
        model: &Path,
        wanted: &[ProgramKind],
        positions: usize,
    ) -> Result<(Programs, Option<(Model, Options)>)> {
        match Source::find(model)? {
            Source::Image(path) => Ok((programs_of(&self.open(&path)?, wanted)?, None)),
            source => {
                let (model, options) = (source.model()?, self.options(positions)?);
                let programs = Programs::compile(&model, &options, wanted)?;
                self.note_context(&programs.manifest);
                Ok((programs, Some((model, options))))
            }
        }
    }
}

/// Says so if a machine cannot carry a rate that it has been given, by its file or by these `settings`.
pub fn note_held_back(machine: &Machine, settings: &[String]) {
    let sets = |key: &str| {
        settings.iter().any(|text| text.split_once('=').is_some_and(|(name, _)| same_word(name, key)))
    };
    let of_file = held_back_rates(machine);
    let was_given = |held: &HeldBack| of_file.contains(held) || sets(held.rate) || sets(MEMORY_TYPE_KEY);
    for held_back in HeldBack::of(machine).into_iter().filter(was_given) {
        note(format_args!("{held_back}"));
    }
}

pub fn precision_of(manifest: &Manifest, image: &Path) -> Result<Precision> {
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

pub fn programs_of(image: &Image, wanted: &[ProgramKind]) -> Result<Programs> {
    let present = wanted.iter().filter_map(|&kind| image.manifest().program(kind));
    let instructions =
        present.map(|info| Ok((info.kind, image.instructions(info)?))).collect::<Result<_>>()?;
    Ok(Programs { manifest: image.manifest().clone(), instructions })
}
