//! What was asked of a compiled model, and the image or the programs that answer it.

use std::path::Path;
use std::sync::Arc;

use millstream_compiler::{Manifest, Options, ProgramKind, Recurrence};
use millstream_explore::Programs;
use millstream_input::limits::SETTINGS_BYTES;
use millstream_isa::machine::DEFAULT_PRESET;
use millstream_isa::{Device, Format, Machine};
use millstream_quant::Precision;
use millstream_runtime::{Error, Image, ImageCache, Result, Session, Source, files};

use crate::devices::{DeviceFlags, Threads};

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
    /// In place of the one that the environment names.
    pub cache: Option<ImageCache>,
}

impl Recipe {
    pub fn machine(&self) -> Result<Machine> {
        self.machine_or(&Machine::preset(DEFAULT_PRESET).map_err(|error| Error::Request(error.to_string()))?)
    }

    fn machine_or(&self, default: &Machine) -> Result<Machine> {
        let changed = self.machine.as_ref().unwrap_or(default).with_settings(&self.settings);
        changed.map_err(|error| Error::Request(format!("--set: {error}")))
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
                let cache = ImageCache::chosen(self.cache.as_ref())?;
                threads.install(|| cache.image(&folder, &options))
            }
        }
    }

    /// The same, on a device.
    pub fn session(&self, model: &Path, positions: usize, devices: &DeviceFlags) -> Result<Session> {
        devices.check()?;
        let image = Arc::new(self.image(model, positions, &devices.threads)?);
        Ok(session_on(image.clone(), devices.load(image.manifest(), image.dram())?, self.context))
    }

    /// A model's programs without its weights.
    pub fn programs(&self, model: &Path, wanted: &[ProgramKind], positions: usize) -> Result<Programs> {
        match Source::find(model)? {
            Source::Image(path) => programs_of(&self.open(&path)?, wanted),
            source => Ok(Programs::compile(&source.model()?, &self.options(positions)?, wanted)?),
        }
    }
}

/// The device must hold the image, which may have room for more than `context`.
pub fn session_on(image: Arc<Image>, device: Box<dyn Device>, context: Option<usize>) -> Session {
    let mut session = Session::new(image, device);
    session.limit_context(context.unwrap_or(usize::MAX));
    session
}

pub fn programs_of(image: &Image, wanted: &[ProgramKind]) -> Result<Programs> {
    let present = wanted.iter().filter_map(|&kind| image.manifest().program(kind));
    let instructions =
        present.map(|info| Ok((info.kind, image.instructions(info)?))).collect::<Result<_>>()?;
    Ok(Programs { manifest: image.manifest().clone(), instructions })
}
