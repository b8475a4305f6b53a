//! A folder of safetensors files, mapped into memory.

mod audit;
mod digest;
mod element;
mod folder;
pub(crate) mod header;
pub(crate) mod index;
mod names;
mod shard;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use element::ElementType;
use millstream_graph::{Model, Param, Transform, Weights};
use millstream_io::check_cancelled;
use millstream_io::limits::in_units;
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use shard::Shard;

use crate::error::{Error, Result};
use crate::{Config, architectures, limits};

/// Elements that are resident at once while whole tensors are read.
const PIECE_ELEMENTS: usize = 1 << 21;

/// A config and the weights that go with it. The files must not change while it is open.
#[derive(Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    config: Config,
    files: Vec<PathBuf>,
    shards: Vec<Shard>,
    /// By [`names::key`].
    tensors: HashMap<String, Tensor>,
    /// Whether MLX wrote the files.
    is_mlx: bool,
}

#[derive(Debug)]
struct Tensor {
    /// The name in the file.
    name: String,
    shard: usize,
    info: TensorInfo,
}

impl Tensor {
    /// Where it lies in its shard's data.
    fn bytes(&self) -> Range<usize> {
        self.info.data_offsets.0..self.info.data_offsets.1
    }

    /// [`Self::bytes`], a piece at a time.
    fn pieces(&self, element_bytes: usize) -> impl Iterator<Item = Range<usize>> {
        let Range { start, end } = self.bytes();
        let step = PIECE_ELEMENTS * element_bytes;
        (start..end).step_by(step).map(move |at| at..end.min(at + step))
    }

    fn element_type(&self) -> Option<ElementType> {
        match self.info.dtype {
            Dtype::BF16 => Some(ElementType::Bf16),
            Dtype::F16 => Some(ElementType::F16),
            Dtype::F32 => Some(ElementType::F32),
            _ => None,
        }
    }
}

impl Checkpoint {
    /// Reads the config and every file's header. No weight is read until it is asked for.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let config = Config::read(folder::config_file(folder)?)?;
        let folder::WeightFiles { index, shards: paths } = folder::weight_files(folder, &config)?;
        let files =
            [config.path().to_owned()].into_iter().chain(index).chain(paths.iter().cloned()).collect();
        let mut checkpoint = Self {
            folder: folder.to_owned(),
            config,
            files,
            shards: Vec::new(),
            tensors: HashMap::new(),
            is_mlx: false,
        };
        let mut header_bytes = 0;
        for path in &paths {
            check_cancelled()?;
            let (shard, header) = Shard::open(path)?;
            header_bytes += header.text_bytes() as u64;
            if header_bytes > limits::HEADER_BYTES {
                let limit = in_units(limits::HEADER_BYTES);
                let problem = format!(
                    "its shards' headers are together over the limit of {limit}; fuse its experts' tensors"
                );
                return Err(Error::file(folder, problem));
            }
            checkpoint.add(shard, header)?;
        }
        Ok(checkpoint)
    }

    fn add(&mut self, shard: Shard, header: header::Header) -> Result<()> {
        let position = self.shards.len();
        self.shards.push(shard);
        self.is_mlx |= header.is_mlx;
        for (name, info) in header.tensors {
            let key = names::key(&name);
            let tensor = Tensor { name, shard: position, info };
            if let Some(other) = self.tensors.get(&key) {
                let place = self.path_of(other);
                let problem =
                    format!("is also stored as `{:.200}` in {}; keep only one", other.name, place.display());
                return Err(self.tensor_error(&tensor, problem));
            }
            self.tensors.insert(key, tensor);
        }
        Ok(())
    }

    /// Every file that the model comes from: the config, the index if there is one, and the shards by name.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Its `config.json`.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Builds the model, and checks each tensor's presence, type and shape. No weight is read, unless the config says
    /// that the head is tied and both tables are stored: they are then compared.
    ///
    /// The model has a draft only if the checkpoint holds its tensors.
    pub fn model(&self) -> Result<Model> {
        let model = architectures::build(&self.config, Some(self))?;
        self.audit(&model)?;
        Ok(model)
    }

    /// How a parameter is stored. For one that the checkpoint lacks, and so cannot read, this is `F32`.
    pub fn element_type(&self, param: &Param) -> ElementType {
        self.locate(param).map_or(ElementType::F32, |(_, element)| element)
    }

    pub(crate) fn holds(&self, name: &str) -> bool {
        self.tensor(name).is_some()
    }

    pub(crate) fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.tensor(name)?.info.shape)
    }

    pub(crate) fn is_mlx(&self) -> bool {
        self.is_mlx
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether two tensors are stored with one shape and the same values, in whatever types.
    pub(crate) fn are_equal(&self, one: &str, other: &str) -> Result<bool> {
        let typed = |name| self.tensor(name).and_then(|tensor| Some((tensor, tensor.element_type()?)));
        let (Some((one, one_type)), Some((other, other_type))) = (typed(one), typed(other)) else {
            return Ok(false);
        };
        if one.info.shape != other.info.shape {
            return Ok(false);
        }
        let values = |stored: &[u8], element: ElementType| {
            let mut values = vec![0.0; stored.len() / element.bytes()];
            element.decode(stored, 1, &mut values);
            values
        };
        let (one_shard, other_shard) = (&self.shards[one.shard], &self.shards[other.shard]);
        for (one_piece, other_piece) in one.pieces(one_type.bytes()).zip(other.pieces(other_type.bytes())) {
            check_cancelled()?;
            let a = &one_shard.data()[one_piece.clone()];
            let b = &other_shard.data()[other_piece.clone()];
            if (one_type != other_type || a != b) && values(a, one_type) != values(b, other_type) {
                return Ok(false);
            }
            one_shard.release(one_piece);
            other_shard.release(other_piece);
        }
        Ok(true)
    }

    fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.tensors.get(&names::key(name))
    }

    fn path_of(&self, tensor: &Tensor) -> PathBuf {
        self.shards[tensor.shard].path.clone()
    }

    fn tensor_error(&self, tensor: &Tensor, problem: impl Into<String>) -> Error {
        Error::Tensor { path: self.path_of(tensor), tensor: tensor.name.clone(), problem: problem.into() }
    }

    fn quantized(&self, tensor: &Tensor) -> Error {
        let evidence = format!("it has tensor `{}` of type {:?}", tensor.name, tensor.info.dtype);
        Error::Quantized { path: self.path_of(tensor), evidence }
    }

    /// The tensor behind a view, if it has a usable type and the expected shape.
    fn locate(&self, param: &Param) -> Result<(&Tensor, ElementType)> {
        let tensor = self.tensor(&param.tensor).ok_or_else(|| Error::MissingTensor {
            path: self.folder.clone(),
            tensor: param.tensor.clone(),
            found: Vec::new(),
            more: 0,
        })?;
        let element = tensor.element_type().ok_or_else(|| match tensor.info.dtype {
            wide @ (Dtype::F64 | Dtype::C64) => {
                self.tensor_error(tensor, format!("has type {wide:?}; convert it to bf16, f16 or f32"))
            }
            _ => self.quantized(tensor),
        })?;
        self.check_shape(tensor, &param.stored_shape)?;
        Ok((tensor, element))
    }

    /// Converters add and drop axes of size 1. One that has moved shows another tool's layout, in which other tensors
    /// may mean something else too.
    fn check_shape(&self, tensor: &Tensor, expected: &[usize]) -> Result<()> {
        let stored = &tensor.info.shape[..];
        if only_drops_unit_axes(expected, stored) || only_drops_unit_axes(stored, expected) {
            return Ok(());
        }
        if let [channels, 1, taps] = *expected
            && stored == [channels, taps, 1]
        {
            if self.is_mlx {
                return Ok(());
            }
            let evidence = format!(
                "tensor `{}` has MLX's order of axes, {stored:?}, but the file does not say `format: mlx`",
                tensor.name
            );
            return Err(Error::Mlx { path: self.path_of(tensor), evidence });
        }
        let problem = format!(
            "has shape {stored:?}, but the config implies {expected:?}; check that config.json belongs to these weights"
        );
        Err(self.tensor_error(tensor, problem))
    }
}

/// Whether `shorter` is `longer` without some of its axes of size 1.
fn only_drops_unit_axes(longer: &[usize], shorter: &[usize]) -> bool {
    let mut rest = shorter.iter().peekable();
    longer.iter().all(|size| rest.next_if_eq(&size).is_some() || *size == 1) && rest.next().is_none()
}

impl Weights for Checkpoint {
    fn read_rows(
        &self,
        param: &Param,
        rows: Range<usize>,
        out: &mut [f32],
    ) -> std::result::Result<(), millstream_graph::Error> {
        self.decode_rows(param, rows, out).map_err(|error| millstream_graph::Error::Weights(Box::new(error)))
    }

    /// Lets the system drop a parameter's pages from this process. It can still be read afterwards.
    fn release(&self, param: &Param) {
        if let (Ok((tensor, element)), Some(span)) = (self.locate(param), param.span()) {
            let start = tensor.info.data_offsets.0;
            self.shards[tensor.shard]
                .release(start + span.start * element.bytes()..start + span.end * element.bytes());
        }
    }
}

impl Checkpoint {
    fn decode_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<()> {
        let (tensor, element) = self.locate(param)?;
        if param.span().is_none()
            || rows.end > param.rows
            || rows.len().checked_mul(param.cols) != Some(out.len())
        {
            let shape = [param.rows, param.cols];
            return Err(Error::View { tensor: param.tensor.clone(), shape, rows, elements: out.len() });
        }
        let shard = &self.shards[tensor.shard];
        let stored = &shard.data()[tensor.bytes()];
        for (row, out) in rows.zip(out.chunks_exact_mut(param.cols)) {
            element.decode(&stored[param.index(row, 0) * element.bytes()..], param.strides.col_stride, out);
            let mut bad = first_not_finite(out);
            if bad.is_none() && param.transform != Transform::Plain {
                out.iter_mut().for_each(|value| *value = param.transform.apply(*value));
                bad = first_not_finite(out);
            }
            if let Some(col) = bad {
                shard.check_unchanged()?;
                let value = if out[col].is_nan() { "NaN" } else { "an infinite value" };
                let problem = format!(
                    "gives {value} at element {}; delete the file and download it again, or export the model again",
                    param.index(row, col)
                );
                return Err(self.tensor_error(tensor, problem));
            }
        }
        shard.check_unchanged()
    }
}

fn first_not_finite(values: &[f32]) -> Option<usize> {
    // A pass with no early exit is vectorised, and it almost always settles the matter.
    let all_finite = values.iter().fold(true, |all, value| all & value.is_finite());
    if all_finite { None } else { values.iter().position(|value| !value.is_finite()) }
}
