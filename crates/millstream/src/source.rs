//! What a model's name stands for.

use std::path::{Path, PathBuf};

use millstream_compiler::{Bundle, Options, compile_programs};
use millstream_graph::Model;
use millstream_image::{Element, Image, Provenance};
use millstream_import::hub::{self, Want};
use millstream_import::{Checkpoint, Config, ElementType};
use millstream_io::names::CONFIG;
use millstream_io::note;
use millstream_tokenizer::TextFiles;

use crate::cache::ImageCache;
use crate::{Error, Result};

/// Where a model comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A checkpoint on the Hugging Face hub.
    Hub(String),
    /// A checkpoint's folder.
    Folder(PathBuf),
    /// A bare `config.json`, which has shapes but no weights.
    Config(PathBuf),
    /// A compiled image.
    Image(PathBuf),
}

impl Source {
    /// A path that exists wins over a hub name.
    pub fn find(name: &Path) -> Result<Self> {
        let is_json = name.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if name.is_dir() {
            Ok(Self::Folder(name.to_owned()))
        } else if Image::is_image(name) {
            Ok(Self::Image(name.to_owned()))
        } else if name.exists() && is_json {
            Ok(Self::Config(name.to_owned()))
        } else if name.exists() {
            let problem = "this file is no Millstream image, or a damaged one; give a checkpoint's folder, a config.json, or what `millstream compile -o` wrote";
            Err(Error::file(name, problem))
        } else if let Some(name) = name.to_str().filter(|name| !is_json && hub::is_hub_name(name)) {
            Ok(Self::Hub(name.to_owned()))
        } else {
            Err(Error::file(name, "there is no such file or folder, and a hub name looks like owner/name"))
        }
    }

    /// The checkpoint of the image at `path`, if it is on this computer with its config unchanged. Otherwise the error
    /// ends with `remedy`. An image may be a stranger's, so nothing that it names is ever downloaded.
    pub fn of_image(image: &Image, path: &Path, cache: Option<&ImageCache>, remedy: &str) -> Result<Self> {
        let provenance = image.provenance();
        let remembered = ImageCache::chosen(cache).ok().and_then(|cache| cache.origin(provenance));
        let named = provenance.checkpoint.as_deref().and_then(|name| match Path::new(name) {
            folder if folder.is_absolute() => Some(folder.to_owned()),
            _ => hub::cached(name, Want::ConfigOnly),
        });
        let mut problem = "its checkpoint is not known on this computer".to_owned();
        for folder in remembered.into_iter().chain(named) {
            let source = Self::Folder(folder.clone());
            problem = match source.config_digest() {
                Ok(digest) if digest == provenance.config_digest => return Ok(source),
                Ok(_) => {
                    format!("its checkpoint had another config.json than the one now in {}", folder.display())
                }
                Err(_) => format!("its checkpoint is no longer at {}", folder.display()),
            };
        }
        Err(Error::file(path, format!("{problem}; {remedy}")))
    }

    /// The model's graph. Nothing but a config is downloaded.
    pub fn model(&self) -> Result<Model> {
        let from_config = || Ok(Config::read(self.config()?)?.model()?);
        match self {
            Self::Folder(folder) if folder.join(CONFIG).exists() && !has_weights(folder) => {
                note(format_args!("{} has no weights; using the shapes of its {CONFIG}", folder.display()));
                from_config()
            }
            Self::Folder(folder) => Ok(Checkpoint::open(folder)?.model()?),
            Self::Hub(_) | Self::Config(_) | Self::Image(_) => from_config(),
        }
    }

    fn config(&self) -> Result<PathBuf> {
        match self {
            Self::Hub(name) => Ok(hub::fetch(name, Want::ConfigOnly)?.join(CONFIG)),
            Self::Folder(folder) => Ok(folder.join(CONFIG)),
            Self::Config(path) => Ok(path.clone()),
            Self::Image(path) => {
                Err(Error::file(path, "an image has no graph; give the checkpoint or its config.json"))
            }
        }
    }

    /// The checkpoint's folder, downloaded if need be. A model that these options cannot compile is refused before that.
    pub fn checkpoint(&self, options: &Options) -> Result<PathBuf> {
        if let Self::Hub(name) = self
            && hub::cached(name, Want::Checkpoint).is_none()
        {
            compile_programs(&self.model()?, options, &[])?;
        }
        self.weights()
    }

    /// Tells this model's config from any other.
    pub fn config_digest(&self) -> Result<String> {
        Ok(Config::read(self.config()?)?.digest())
    }

    /// The checkpoint's folder, if it takes no download of weights.
    pub fn weights_at_hand(&self) -> Result<Option<PathBuf>> {
        Ok(match self {
            Self::Hub(name) => {
                Some(hub::fetch(name, Want::ConfigOnly)?).filter(|folder| Checkpoint::open(folder).is_ok())
            }
            Self::Folder(folder) => has_weights(folder).then(|| folder.clone()),
            Self::Config(_) | Self::Image(_) => None,
        })
    }

    /// The checkpoint's folder, downloaded if need be.
    pub fn weights(&self) -> Result<PathBuf> {
        match self {
            Self::Hub(name) => Ok(hub::fetch(name, Want::Checkpoint)?),
            Self::Folder(folder) => Ok(folder.clone()),
            Self::Config(path) => {
                Err(Error::file(path, "a config has no weights; give the checkpoint's folder or hub name"))
            }
            Self::Image(path) => Err(Error::file(
                path,
                "this image is compiled already; give a checkpoint's folder or hub name",
            )),
        }
    }
}

/// The checkpoint in a folder, ready to be compiled. It is read once, for its digest.
pub fn bundle(folder: &Path) -> Result<Bundle> {
    let checkpoint = Checkpoint::open(folder)?;
    let model = checkpoint.model()?;
    let text_files = TextFiles::read(folder)?;
    let stored = checkpoint.element_type(&model.embedding);
    let is_uniform = model.lookups().all(|table| checkpoint.element_type(table) == stored);
    Ok(Bundle {
        embedding_element: match if is_uniform { stored } else { ElementType::F32 } {
            ElementType::Bf16 => Element::Bf16,
            ElementType::F16 => Element::F16,
            ElementType::F32 => Element::F32,
        },
        text_files: text_files.iter().map(|(name, bytes)| (name.to_owned(), bytes.to_vec())).collect(),
        provenance: Provenance {
            checkpoint: Some(checkpoint_name(folder)?),
            config_digest: checkpoint.config().digest(),
            weights_digest: checkpoint.weights_digest()?,
            calibration: None,
        },
        model,
        weights: Box::new(checkpoint),
    })
}

/// The hub name with its commit, or else the whole path of the folder.
pub fn checkpoint_name(folder: &Path) -> Result<String> {
    let place = folder.canonicalize().map_err(Error::io("read", folder))?;
    Ok(hub::snapshot_name(&place).unwrap_or_else(|| place.display().to_string()))
}

fn has_weights(folder: &Path) -> bool {
    let is_weights = |name: &str| name.contains(".safetensors") || name.ends_with(".bin");
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| is_weights(&entry.file_name().to_string_lossy()))
}
