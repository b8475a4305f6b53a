//! What was asked of a compiled model, and the image or the programs that answer it.

use std::path::Path;
use std::sync::Arc;

use millstream_compiler::Options;
use millstream_design_space::Programs;
use millstream_graph::Model;
use millstream_image::{Image, Manifest, ProgramKind, Recurrence};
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

pub fn read_machine(path: &Path) -> Result<Machine> {
    Machine::from_toml(&files::read_text(path, SETTINGS_BYTES)?).map_err(|error| Error::file(path, error))
}

pub fn read_precision(path: &Path) -> Result<Precision> {
    Precision::from_toml(&files::read_text(path, SETTINGS_BYTES)?).map_err(|error| Error::file(path, error))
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
        let Manifest { precision, machine, context, recurrence, .. } = image.manifest();
        let conflicts = [
            (
                self.precision.as_ref().is_some_and(|asked| asked != precision),
                match *precision == Precision::uniform(precision.weights) {
                    true => format!("--precision {precision}"),
                    false => "another --precision map".to_owned(),
                },
            ),
            (self.machine_or(machine)? != *machine, "another --machine or --set".to_owned()),
            (self.context.is_some_and(|asked| asked != *context), format!("--context {context}")),
            (
                self.recurrence.is_some_and(|asked| asked != *recurrence),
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
                threads.install(|| cache.image(&folder, &options))
            }
        }
    }

    /// The same, on a device.
    pub fn session(&self, model: &Path, positions: usize, devices: &Devices) -> Result<Session> {
        devices.check()?;
        let image = Arc::new(self.image(model, positions, &devices.threads)?);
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
                    "Using chunks of {} tokens, the most that this model can have on this machine",
                    session.chunk()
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
                let options = Options::new(manifest.machine.clone(), manifest.precision.clone());
                let options =
                    Options { context: Some(manifest.context), recurrence: manifest.recurrence, ..options };
                (Source::of_image(&image, &path, "give that in place of the image")?, options)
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
            source => Ok(Programs::compile(&source.model()?, &self.options(positions)?, wanted)?),
        }
    }
}

pub fn programs_of(image: &Image, wanted: &[ProgramKind]) -> Result<Programs> {
    let present = wanted.iter().filter_map(|&kind| image.manifest().program(kind));
    let instructions =
        present.map(|info| Ok((info.kind, image.instructions(info)?))).collect::<Result<_>>()?;
    Ok(Programs { manifest: image.manifest().clone(), instructions })
}
