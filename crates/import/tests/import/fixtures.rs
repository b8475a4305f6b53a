//! The checkpoints in `tests/models`, and ways to alter copies of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use millstream_graph::{Model, Param, Rows, Strides, Weights, evaluate};
use millstream_import::{Checkpoint, Config, Error};
use millstream_io::{Observer, observe};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use tempfile::TempDir;

pub const ARCHITECTURES: [&str; 8] =
    ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "nemotron_h", "mamba2"];

pub fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/models").join(name)
}

/// A path within `tests/checkpoints`.
pub fn published(path: &str) -> PathBuf {
    folder("../checkpoints").join(path)
}

/// The names of the checkpoints that turn on options.
pub fn option_names() -> Vec<String> {
    let entries = std::fs::read_dir(folder("options")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| format!("options/{}", entry.unwrap().file_name().display())).collect();
    names.sort();
    names
}

#[derive(Clone)]
pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

pub type Tensors = BTreeMap<String, Tensor>;

impl Tensor {
    pub fn from_f32(shape: &[usize], values: impl IntoIterator<Item = f32>) -> Self {
        Self {
            dtype: Dtype::F32,
            shape: shape.to_vec(),
            bytes: values.into_iter().flat_map(f32::to_le_bytes).collect(),
        }
    }

    pub fn values(&self) -> Vec<f64> {
        let bytes = &self.bytes;
        match self.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect(),
            Dtype::BF16 => bytes.as_chunks().0.iter().map(|&b| half::bf16::from_le_bytes(b).into()).collect(),
            Dtype::I64 => bytes.as_chunks().0.iter().map(|&b| i64::from_le_bytes(b) as f64).collect(),
            other => panic!("no test reads {other:?}"),
        }
    }

    pub fn rows(&self) -> Rows {
        self.values().chunks(self.shape[1]).map(<[f64]>::to_vec).collect()
    }

    pub fn ids(&self) -> Vec<u32> {
        self.values().into_iter().map(|id| id as u32).collect()
    }
}

pub fn read_tensors(path: &Path) -> Tensors {
    let file = std::fs::read(path).unwrap();
    let copy = |view: TensorView| Tensor {
        dtype: view.dtype(),
        shape: view.shape().to_vec(),
        bytes: view.data().to_vec(),
    };
    SafeTensors::deserialize(&file)
        .unwrap()
        .tensors()
        .into_iter()
        .map(|(name, view)| (name, copy(view)))
        .collect()
}

pub fn reference(name: &str) -> Tensors {
    read_tensors(&folder(name).join("reference.safetensors"))
}

/// The greatest difference between corresponding elements; infinite if one is NaN.
pub fn distance(actual: &[Vec<f64>], expected: &[Vec<f64>]) -> f64 {
    let lengths = |rows: &[Vec<f64>]| rows.iter().map(Vec::len).collect::<Vec<_>>();
    assert!(!expected.is_empty());
    assert_eq!(lengths(actual), lengths(expected));
    let differences = actual.iter().flatten().zip(expected.iter().flatten()).map(|(a, b)| (a - b).abs());
    differences
        .map(|difference| if difference.is_nan() { f64::INFINITY } else { difference })
        .fold(0.0, f64::max)
}

/// A fixture's config as strict JSON.
pub fn config_json(name: &str) -> Value {
    let text = std::fs::read_to_string(folder(name).join("config.json")).unwrap();
    serde_json::from_str(&text.replace(" Infinity", r#"{"__float__": "Infinity"}"#)).unwrap()
}

/// A fixture's config with `changes` merged into the language model's settings, object by object.
pub fn changed_config(name: &str, changes: Value) -> Value {
    fn merge(base: &mut Value, changes: Value) {
        match changes {
            Value::Object(changes) if base.is_object() => {
                changes.into_iter().for_each(|(key, value)| merge(&mut base[&key], value));
            }
            value => *base = value,
        }
    }
    let mut config = config_json(name);
    merge(settings(&mut config), changes);
    config
}

/// The language model's part of a config.
pub fn settings(config: &mut Value) -> &mut Value {
    if config.get("text_config").is_some() { &mut config["text_config"] } else { config }
}

pub fn build(config: &Value) -> Result<Model, Error> {
    build_text(&config.to_string())
}

pub fn build_text(text: &str) -> Result<Model, Error> {
    Config::from_bytes("config.json", text.as_bytes())?.model()
}

pub fn model(name: &str) -> Model {
    Config::read(folder(name).join("config.json")).unwrap().model().unwrap()
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, impl std::fmt::Display>, words: &[&str]) {
    let Err(error) = result else { panic!("accepted, instead of an error with {words:?}") };
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// Replaces the first `from` in each name.
#[track_caller]
pub fn rename(tensors: &mut Tensors, from: &str, to: &str) {
    assert!(tensors.keys().any(|name| name.contains(from)), "no name has {from}");
    *tensors = std::mem::take(tensors).into_iter().map(|(name, t)| (name.replacen(from, to, 1), t)).collect();
}

/// The result of some work, and what it noted.
pub fn with_notes<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    struct Notes(Mutex<Vec<String>>);

    impl Observer for Notes {
        fn note(&self, text: &str) {
            self.0.lock().unwrap().push(text.to_owned());
        }
    }

    let notes = Arc::new(Notes(Mutex::default()));
    let result = observe(notes.clone(), work);
    (result, notes.0.lock().unwrap().clone())
}

/// A change to a fixture's tensors must leave its logits as they are, and need no note.
#[track_caller]
pub fn assert_same_logits(name: &str, change: impl FnOnce(&mut Tensors)) {
    let scratch = Scratch::of(name);
    let before = scratch.logits().unwrap();
    let (after, notes) = with_notes(|| scratch.edit(change).logits().unwrap());
    assert!(after == before && notes.is_empty(), "{name} changed: {notes:?}");
}

/// Each tensor that a file of digests lists must have those very values. Returns how many there are.
#[track_caller]
pub fn assert_dequantizes(checkpoint: &Checkpoint, digests: &Path) -> usize {
    let expected: BTreeMap<String, (Vec<usize>, String)> =
        serde_json::from_slice(&std::fs::read(digests).unwrap()).unwrap();
    for (name, (shape, digest)) in &expected {
        let values = assert_views_agree(checkpoint, name, shape);
        // Adding zero leaves zeros one sign.
        let bytes = Vec::from_iter(values.iter().flat_map(|value| (value + 0.0).to_le_bytes()));
        assert_eq!(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&bytes)), *digest, "{name} of {digests:?}");
    }
    expected.len()
}

/// A tensor must read alike by rows, by columns and with any other step, and again once released. Returns its values.
#[track_caller]
pub fn assert_views_agree(checkpoint: &Checkpoint, name: &str, shape: &[usize]) -> Vec<f32> {
    let (len, cols) = (shape.iter().product::<usize>(), shape[shape.len() - 1]);
    let values = checkpoint.read(&Param::leading(name, shape, len / cols, cols)).unwrap();
    for col_stride in [0, 1, 2, 7, cols, cols + 1, 2 * cols] {
        let offset = len / 3;
        let view = Param::leading(name, shape, 1, (len - offset).div_ceil(col_stride.max(1)));
        let view = Param { strides: Strides { offset, col_stride, ..view.strides }, ..view };
        let expected = (0..view.cols).map(|col| values[offset + col * col_stride]);
        assert!(checkpoint.read(&view).unwrap().into_iter().eq(expected), "{name} by {col_stride}");
        checkpoint.release(&view);
    }
    values
}

/// A copy of a fixture that a test may alter.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn of(name: &str) -> Self {
        let scratch = Self(TempDir::new().unwrap());
        for entry in std::fs::read_dir(folder(name)).unwrap().map(Result::unwrap) {
            std::fs::write(scratch.0.path().join(entry.file_name()), std::fs::read(entry.path()).unwrap())
                .unwrap();
        }
        scratch
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(file), contents).unwrap();
        self
    }

    pub fn remove(&self, file: &str) -> &Self {
        std::fs::remove_file(self.path(file)).unwrap();
        self
    }

    /// Saves the weights again, as one `model.safetensors`.
    pub fn edit(&self, change: impl FnOnce(&mut Tensors)) -> &Self {
        self.save_as("pt", change)
    }

    /// As [`Self::edit`], by the tool that `format` names.
    pub fn save_as(&self, format: &str, change: impl FnOnce(&mut Tensors)) -> &Self {
        let mut tensors = Tensors::new();
        for entry in std::fs::read_dir(self.0.path()).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            if name.starts_with("model") {
                if name.ends_with(".safetensors") {
                    tensors.extend(read_tensors(&self.path(&name)));
                }
                self.remove(&name);
            }
        }
        change(&mut tensors);
        let views = tensors
            .iter()
            .map(|(name, t)| (name, TensorView::new(t.dtype, t.shape.clone(), &t.bytes).unwrap()));
        let metadata = [("format".to_owned(), format.to_owned())].into();
        self.write("model.safetensors", safetensors::serialize(views, Some(metadata)).unwrap())
    }

    pub fn open(&self) -> Result<Checkpoint, Error> {
        Checkpoint::open(self.0.path())
    }

    pub fn model(&self) -> Result<Model, Error> {
        self.open()?.model()
    }

    /// The logits of a few fixed tokens.
    pub fn logits(&self) -> Result<Rows, Error> {
        let checkpoint = self.open()?;
        Ok(evaluate(&checkpoint.model()?, &checkpoint, &[5, 41, 33, 7, 24, 12])?.main.logits)
    }
}
