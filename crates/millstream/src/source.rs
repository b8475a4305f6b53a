//! What a model's name stands for.

use std::path::{Path, PathBuf};

use millstream_compiler::{Bundle, Options, compile_programs};
use millstream_graph::Model;
use millstream_image::{Element, Image, Provenance};
use millstream_import::hub::{self, Want};
use millstream_import::{Checkpoint, ElementType, Outline, is_gguf};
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
    /// A checkpoint's folder, or its GGUF file.
    Local(PathBuf),
    /// A bare `config.json`, which has shapes but no weights.
    Config(PathBuf),
    /// A compiled image.
    Image(PathBuf),
}

impl Source {
    /// A path that exists wins over a hub name.
    pub fn find(name: &Path) -> Result<Self> {
        let is_json = name.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        // A hub name may end in the name of a GGUF file, but only after a colon.
        let is_a_files = is_json || is_gguf(name) && !name.to_string_lossy().contains(':');
        if Image::is_image(name) {
            Ok(Self::Image(name.to_owned()))
        } else if name.is_dir() || name.exists() && is_gguf(name) {
            Ok(Self::Local(name.to_owned()))
        } else if name.exists() && is_json {
            Ok(Self::Config(name.to_owned()))
        } else if name.exists() {
            let problem = "this file is no Millstream image, or a damaged one; give a checkpoint's folder, a GGUF file, a config.json, or what `millstream compile -o` wrote. Only `profile` and `exec` run a hand-written program";
            Err(Error::file(name, problem))
        } else if let Some(name) = name.to_str().filter(|name| !is_a_files && hub::is_hub_name(name)) {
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
            place if place.is_absolute() => Some(place.to_owned()),
            _ => hub::cached(name, Want::ConfigOnly),
        });
        let mut problem = "its checkpoint is not known on this computer".to_owned();
        for place in remembered.into_iter().chain(named) {
            let source = Self::Local(place.clone());
            problem = match source.config_digest() {
                Ok(digest) if digest == provenance.config_digest => return Ok(source),
                Ok(_) => {
                    format!("its checkpoint had another config.json than the one now in {}", place.display())
                }
                Err(_) => format!("its checkpoint is no longer at {}", place.display()),
            };
        }
        Err(Error::file(path, format!("{problem}; {remedy}")))
    }

    /// The model's graph, however its weights are quantized. Nothing but a config or a header is downloaded.
    pub fn model(&self) -> Result<Model> {
        let basis = match self {
            Self::Local(folder) if is_a_bare_config(folder) => {
                note(format_args!("{} has no weights; using the shapes of its {CONFIG}", folder.display()));
                self.config()?
            }
            Self::Local(place) => place.clone(),
            Self::Hub(_) | Self::Config(_) | Self::Image(_) => self.config()?,
        };
        Ok(Outline::open(basis)?.model()?)
    }

    /// The same, but weights that are on this computer must be whole, and in a layout that is read.
    pub fn checked_model(&self) -> Result<Model> {
        match self {
            Self::Local(place) if !is_a_bare_config(place) => Ok(Checkpoint::open(place)?.model()?),
            _ => self.model(),
        }
    }

    /// The file that has the model's settings: a config, or a GGUF file.
    fn config(&self) -> Result<PathBuf> {
        let within = |place: &Path| if is_gguf(place) { place.to_owned() } else { place.join(CONFIG) };
        match self {
            Self::Hub(name) => Ok(within(&hub::fetch(name, Want::ConfigOnly)?)),
            Self::Local(place) => Ok(within(place)),
            Self::Config(path) => Ok(path.clone()),
            Self::Image(path) => {
                Err(Error::file(path, "an image has no graph; give the checkpoint or its config.json"))
            }
        }
    }

    /// The checkpoint's folder or file, downloaded if need be. A model that these options cannot compile is refused before that.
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
        Ok(Outline::open(self.config()?)?.config().digest())
    }

    /// The checkpoint's folder or file, if its weights can be read without a download.
    pub fn weights_at_hand(&self) -> Result<Option<PathBuf>> {
        let place = match self {
            Self::Hub(name) => Some(hub::fetch(name, Want::ConfigOnly)?),
            Self::Local(place) => Some(place.clone()),
            Self::Config(_) | Self::Image(_) => None,
        };
        Ok(place.filter(|place| Checkpoint::open(place).is_ok()))
    }

    /// The checkpoint's folder or file, downloaded if need be. Weights in a layout that is not read are refused before that.
    pub fn weights(&self) -> Result<PathBuf> {
        match self {
            Self::Hub(name) => {
                if hub::cached(name, Want::Checkpoint).is_none() {
                    Outline::open(self.config()?)?.check_readable()?;
                }
                Ok(hub::fetch(name, Want::Checkpoint)?)
            }
            Self::Local(place) => Ok(place.clone()),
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

/// The checkpoint in a folder or a file, ready to be compiled. It is read once, for its digest.
pub fn bundle(place: &Path) -> Result<Bundle> {
    let checkpoint = Checkpoint::open(place)?;
    let model = checkpoint.model()?;
    let text_files =
        checkpoint.text_files()?.map_or_else(|| TextFiles::read(place), TextFiles::from_blobs)?;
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
            checkpoint: Some(checkpoint_name(place)?),
            config_digest: checkpoint.config().digest(),
            weights_digest: checkpoint.weights_digest()?,
            calibration: None,
        },
        model,
        weights: Box::new(checkpoint),
    })
}

/// The hub name with its commit, or else the whole path.
pub fn checkpoint_name(place: &Path) -> Result<String> {
    let place = whole_path(place).map_err(Error::io("read", place))?;
    Ok(hub::snapshot_name(&place).unwrap_or_else(|| place.display().to_string()))
}

/// A checkpoint's path from the root. A GGUF file keeps its own name, even if it is a link, since its parts are found by that.
pub fn whole_path(place: &Path) -> std::io::Result<PathBuf> {
    match (std::path::absolute(place)?.parent(), place.file_name()) {
        (Some(folder), Some(name)) if !place.is_dir() => Ok(folder.canonicalize()?.join(name)),
        _ => place.canonicalize(),
    }
}

/// Whether a folder has a config and no weights.
fn is_a_bare_config(folder: &Path) -> bool {
    let is_weights = |name: &str| name.contains(".safetensors") || name.ends_with(".bin");
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    folder.join(CONFIG).exists() && !entries.any(|entry| is_weights(&entry.file_name().to_string_lossy()))
}
