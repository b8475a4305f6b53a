//! A folder of safetensors files, mapped into memory.

mod element;
mod folder;
mod shard;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use element::ElementType;
use millstream_graph::{Model, Param, Transform, Weights};
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use shard::Shard;
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Error, Result};
use crate::{Config, families, limits};

/// Wrappers and converters put these in front of a name, in various orders.
const PREFIXES: [&str; 3] = ["model.", "language_model.", "backbone."];

/// What quantizers store beside a `weight`, or in place of it.
const QUANTIZED_LEAVES: [&str; 5] =
    ["qweight", "weight_packed", "weight_scale", "weight_scale_inv", "scales"];

/// Bytes that are resident at once while tensors are hashed.
const HASHED_AT_ONCE: usize = 8 << 20;

/// A config and the weights that go with it. The files must not change while it is open.
#[derive(Debug)]
pub struct Checkpoint {
    folder: PathBuf,
    config: Config,
    files: Vec<PathBuf>,
    shards: Vec<Shard>,
    /// By name without prefixes.
    tensors: HashMap<String, Tensor>,
}

#[derive(Debug)]
struct Tensor {
    /// The name in the file.
    name: String,
    shard: usize,
    info: TensorInfo,
}

impl Checkpoint {
    /// Reads the config and every file's header. No weight is read until it is asked for.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let config = Config::read(folder::config_file(folder)?)?;
        let folder::WeightFiles { index, shards: paths } = folder::weight_files(folder)?;
        let (mut shards, mut tensors) = (Vec::new(), HashMap::new());
        for (position, path) in paths.iter().enumerate() {
            let (shard, header) = Shard::open(path)?;
            shards.push(shard);
            for (name, info) in header {
                let key = bare(&name).to_owned();
                if let Some(Tensor { name: other, shard, .. }) = tensors.get(&key) {
                    let problem =
                        format!("is also stored as `{other}` in {}; keep only one", paths[*shard].display());
                    return Err(Error::Tensor { path: path.clone(), tensor: name, problem });
                }
                tensors.insert(key, Tensor { name, shard: position, info });
            }
        }
        let files = [config.path().to_owned()].into_iter().chain(index).chain(paths).collect();
        Ok(Self { folder: folder.to_owned(), config, files, shards, tensors })
    }

    /// Every file that the model comes from: the config, the index if there is one, and the shards by name.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Its `config.json`.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Reads every tensor, to tell these weights from others however they are sharded. Images store the result, so it
    /// must never change.
    pub fn weights_digest(&self) -> String {
        let (mut tensors, mut hash) = (Vec::from_iter(&self.tensors), Xxh3::new());
        tensors.sort_unstable_by_key(|&(name, _)| name);
        for (name, tensor) in tensors {
            let (shard, (start, end)) = (&self.shards[tensor.shard], tensor.info.data_offsets);
            hash.update(name.as_bytes());
            for piece in (start..end).step_by(HASHED_AT_ONCE).map(|at| at..end.min(at + HASHED_AT_ONCE)) {
                hash.update(&shard.data()[piece.clone()]);
                shard.release(piece);
            }
        }
        format!("{:016x}", hash.digest())
    }

    /// Builds the model, and checks each tensor's presence, type and shape from the headers alone.
    ///
    /// The model has a draft only if the checkpoint holds its tensors.
    pub fn model(&self) -> Result<Model> {
        let model = families::build(&self.config, Some(&|name| self.tensors.contains_key(bare(name))))?;
        let used: HashSet<_> = model.params().map(|param| bare(&param.tensor)).collect();
        for param in model.params() {
            self.check_companions(param, &used)?;
            self.locate(param)?;
        }
        self.check_depth(&model)?;
        Ok(model)
    }

    /// How a parameter is stored. For one that the checkpoint lacks, and so cannot read, this is `F32`.
    pub fn element_type(&self, param: &Param) -> ElementType {
        self.locate(param).map_or(ElementType::F32, |(_, element)| element)
    }

    fn tensor_error(&self, tensor: &Tensor, problem: impl Into<String>) -> Error {
        let path = self.shards[tensor.shard].path.clone();
        Error::Tensor { path, tensor: tensor.name.clone(), problem: problem.into() }
    }

    fn quantized(&self, tensor: &Tensor) -> Error {
        let evidence = format!("it has tensor `{}` of type {:?}", tensor.name, tensor.info.dtype);
        Error::Quantized { path: self.shards[tensor.shard].path.clone(), evidence }
    }

    /// The tensor behind a view, if it has a usable type and the expected shape.
    fn locate(&self, param: &Param) -> Result<(&Tensor, ElementType)> {
        let missing = || Error::MissingTensor { path: self.folder.clone(), tensor: param.tensor.clone() };
        let tensor = self.tensors.get(bare(&param.tensor)).ok_or_else(missing)?;
        let element = match tensor.info.dtype {
            Dtype::BF16 => ElementType::Bf16,
            Dtype::F16 => ElementType::F16,
            Dtype::F32 => ElementType::F32,
            wide @ (Dtype::F64 | Dtype::C64) => {
                return Err(
                    self.tensor_error(tensor, format!("has type {wide:?}; convert it to bf16, f16 or f32"))
                );
            }
            _ => return Err(self.quantized(tensor)),
        };
        // Axes of size 1 do not affect the layout, and converters add and drop them.
        let axes = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        if tensor.info.shape != param.stored_shape && axes(&tensor.info.shape) != axes(&param.stored_shape) {
            let problem = format!(
                "has shape {:?}, but the config implies {:?}; check that config.json belongs to these weights",
                tensor.info.shape, param.stored_shape
            );
            return Err(self.tensor_error(tensor, problem));
        }
        Ok((tensor, element))
    }

    /// Refuses a scale or a bias beside a weight, if the model would silently leave it out.
    fn check_companions(&self, param: &Param, used: &HashSet<&str>) -> Result<()> {
        let Some(stem) = bare(&param.tensor).strip_suffix("weight") else { return Ok(()) };
        if let Some(tensor) =
            QUANTIZED_LEAVES.iter().find_map(|leaf| self.tensors.get(&format!("{stem}{leaf}")))
        {
            return Err(self.quantized(tensor));
        }
        match self.tensors.get_key_value(&format!("{stem}bias")) {
            Some((key, tensor)) if !used.contains(key.as_str()) => Err(self.tensor_error(
                tensor,
                "is a bias that the config does not call for; check that config.json belongs to these weights",
            )),
            _ => Ok(()),
        }
    }

    /// Refuses weights with more layers than the config: the model would run, and talk nonsense.
    fn check_depth(&self, model: &Model) -> Result<()> {
        let layers = model.main.nodes.iter().filter_map(|node| node.layer).max().map_or(0, |last| last + 1);
        // Some families append their multi-token prediction layers to the stack.
        let appended = self.config.fields().integer("num_nextn_predict_layers", 0..=limits::LAYERS)?;
        let prefix = format!("layers.{}.", layers + appended.unwrap_or(0));
        match self.tensors.iter().filter(|(key, _)| key.starts_with(&prefix)).min_by_key(|&(key, _)| key) {
            Some((_, tensor)) => Err(self.tensor_error(
                tensor,
                format!("lies beyond the config's {layers} layers; correct `num_hidden_layers` or remove the tensor"),
            )),
            None => Ok(()),
        }
    }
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
            return Err(Error::Request(format!(
                "rows {rows:?} of a {} × {} view of `{}` lie outside it or do not fill {} elements",
                param.rows,
                param.cols,
                param.tensor,
                out.len()
            )));
        }
        let (start, end) = tensor.info.data_offsets;
        let stored = &self.shards[tensor.shard].data()[start..end];
        for (row, out) in rows.zip(out.chunks_exact_mut(param.cols)) {
            element.decode(&stored[param.index(row, 0) * element.bytes()..], param.strides.col_stride, out);
            let mut bad = first_not_finite(out);
            if bad.is_none() && param.transform != Transform::Plain {
                out.iter_mut().for_each(|value| *value = param.transform.apply(*value));
                bad = first_not_finite(out);
            }
            if let Some(col) = bad {
                let value = if out[col].is_nan() { "NaN" } else { "an infinite value" };
                let problem = format!(
                    "gives {value} at element {}; download the file again, or export the model again",
                    param.index(row, col)
                );
                return Err(self.tensor_error(tensor, problem));
            }
        }
        Ok(())
    }
}

fn first_not_finite(values: &[f32]) -> Option<usize> {
    // A pass with no early exit is vectorised, and it almost always settles the matter.
    let all_finite = values.iter().fold(true, |all, value| all & value.is_finite());
    if all_finite { None } else { values.iter().position(|value| !value.is_finite()) }
}

/// A tensor's name without [`PREFIXES`].
fn bare(mut name: &str) -> &str {
    while let Some(rest) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) {
        name = rest;
    }
    // Mamba's own code spells the table in the singular.
    if name == "embedding.weight" { "embeddings.weight" } else { name }
}
