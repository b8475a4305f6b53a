//! A model's files, mapped into memory: a folder of safetensors, or GGUF.

mod audit;
mod digest;
mod folder;
pub(crate) mod header;
pub(crate) mod index;
mod names;
mod outline;
mod plain;
mod shards;
mod weights;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use millstream_graph::{Model, Param};
pub use outline::Outline;
pub use plain::PlainFile;

use crate::error::{Error, Result};
use crate::gguf::{self, NamedFiles, Need, Remainder};
use crate::tensor::{ElementType, Extent, Tensor};
use crate::{Config, architectures, is_gguf, quantized};

/// Elements that are resident at once while whole tensors are read.
const PIECE_ELEMENTS: usize = 1 << 21;

/// A config and the weights that go with it. The files must not change while it is open.
#[derive(Debug)]
pub struct Checkpoint {
    /// The folder, or the GGUF file.
    path: PathBuf,
    config: Config,
    files: Vec<PathBuf>,
    /// Each tensor as its file has it: its name, and its bytes.
    stored: Vec<(String, Extent)>,
    /// As transformers would hold them without quantization, by [`names::key`].
    tensors: HashMap<String, Tensor>,
    writer: Writer,
}

/// What wrote the files, where that changes how they are read.
#[derive(Debug)]
enum Writer {
    Transformers,
    Quantizer,
    Mlx,
    LlamaCpp(Box<Remainder>),
}

impl Checkpoint {
    /// Reads the config and every file's header, from a folder or from a GGUF file, which stands for all its parts.
    /// No weight is read until it is asked for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if is_gguf(path) { Self::from_gguf(path, Need::Weights) } else { Self::from_folder(path) }
    }

    fn from_folder(folder: &Path) -> Result<Self> {
        let config = Config::read(folder::config_file(folder)?)?;
        let folder::WeightFiles { index, shards: paths } = folder::weight_files(folder, &config)?;
        let shards::Contents { tensors, is_mlx } = shards::read(folder, &paths)?;
        Ok(Self {
            path: folder.to_owned(),
            files: [config.path().to_owned()].into_iter().chain(index).chain(paths).collect(),
            stored: tensors.values().map(|tensor| (tensor.name.clone(), tensor.extent.clone())).collect(),
            tensors: quantized::dequantized(&config, tensors)?.into_iter().collect(),
            writer: match quantized::settings(&config)? {
                Some(_) => Writer::Quantizer,
                None if is_mlx => Writer::Mlx,
                None => Writer::Transformers,
            },
            config,
        })
    }

    fn from_gguf(path: &Path, need: Need) -> Result<Self> {
        let gguf::Translation { config, parts, tensors, stored, remainder } = gguf::translate(path, need)?;
        Ok(Self {
            path: path.to_owned(),
            config,
            files: parts.iter().map(|part| part.path.clone()).collect(),
            stored,
            tensors: tensors.into_iter().collect(),
            writer: Writer::LlamaCpp(Box::new(remainder)),
        })
    }

    /// Every file that the model comes from: the config, the index if there is one, and the shards by name; or the
    /// parts of a GGUF file.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Its `config.json`, or what a GGUF file's keys amount to.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What a GGUF file has for text, as the files that a folder would have. A folder has its own, and gives `None`.
    pub fn text_files(&self) -> Result<Option<NamedFiles>> {
        self.gguf().map(Remainder::text_files).transpose()
    }

    /// Builds the model, and checks each tensor's presence, type and shape. No weight is read, unless the config says
    /// that the head is tied and both tables are stored: they are then compared.
    ///
    /// The model has a draft only if the checkpoint holds its tensors.
    pub fn model(&self) -> Result<Model> {
        let built = architectures::build(&self.config, Some(self));
        let model = match self.gguf() {
            Some(gguf) => gguf.complete(built)?,
            None => built?,
        };
        self.audit(&model)?;
        Ok(model)
    }

    /// The type that holds a parameter's values exactly. For one that is quantized, or that the checkpoint lacks, this
    /// is `F32`.
    pub fn element_type(&self, param: &Param) -> ElementType {
        self.locate(param).ok().and_then(|tensor| tensor.elements.plain_type()).unwrap_or(ElementType::F32)
    }

    pub(crate) fn holds(&self, name: &str) -> bool {
        self.tensor(name).is_some()
    }

    pub(crate) fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.tensor(name)?.shape)
    }

    pub(crate) fn is_mlx(&self) -> bool {
        matches!(self.writer, Writer::Mlx)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.path
    }

    fn gguf(&self) -> Option<&Remainder> {
        if let Writer::LlamaCpp(remainder) = &self.writer { Some(remainder) } else { None }
    }

    fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(&names::key(name))
    }

    /// The tensor behind a view, if it has a usable type and the expected shape.
    fn locate(&self, param: &Param) -> Result<&Tensor> {
        let tensor = self.tensor(&param.tensor).ok_or_else(|| Error::MissingTensor {
            path: self.path.clone(),
            tensor: param.tensor.clone(),
            found: Vec::new(),
            more: 0,
        })?;
        if let Some(problem) = tensor.elements.problem() {
            return Err(tensor.error(problem));
        }
        self.check_shape(tensor, &param.stored_shape)?;
        Ok(tensor)
    }

    /// Converters add and drop axes of size 1. One that has moved shows another tool's layout, in which other tensors
    /// may mean something else too.
    fn check_shape(&self, tensor: &Tensor, expected: &[usize]) -> Result<()> {
        let stored = &tensor.shape[..];
        if only_drops_unit_axes(expected, stored) || only_drops_unit_axes(stored, expected) {
            return Ok(());
        }
        if self.gguf().is_some() {
            return tensor.require_shape(expected);
        }
        if let [channels, 1, taps] = *expected
            && stored == [channels, taps, 1]
        {
            if self.is_mlx() {
                return Ok(());
            }
            let evidence = format!(
                "tensor `{}` has MLX's order of axes, {stored:?}, but the file does not say `format: mlx`",
                tensor.name
            );
            return Err(Error::Mlx { path: tensor.file.path.clone(), evidence });
        }
        let problem = format!(
            "has shape {stored:?}, but the config implies {expected:?}; check that config.json belongs to these weights"
        );
        Err(tensor.error(problem))
    }
}

/// Whether `shorter` is `longer` without some of its axes of size 1.
fn only_drops_unit_axes(longer: &[usize], shorter: &[usize]) -> bool {
    let mut rest = shorter.iter().peekable();
    longer.iter().all(|size| rest.next_if_eq(&size).is_some() || *size == 1) && rest.next().is_none()
}
