//! Checkpoints of every layout, written as plain ones and read again.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use millstream_graph::{Error, Model, Param, Weights, evaluate};
use millstream_import::Checkpoint;
use millstream_io::Progress;
use safetensors::Dtype;
use tempfile::TempDir;

use crate::fixtures::{
    ARCHITECTURES, Scratch, Tensor, distance, folder, option_names, published, read_tensors,
};

/// Differs from its checkpoint in every parameter.
struct Shrunk<'a>(&'a Checkpoint);

impl Weights for Shrunk<'_> {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        self.0.read_rows(param, rows, out).map(|()| out.iter_mut().for_each(|weight| *weight *= 0.9))
    }
}

fn written(checkpoint: &Checkpoint, model: &Model, weights: &dyn Weights, shard_bytes: u64) -> TempDir {
    let folder = TempDir::new().unwrap();
    for file in checkpoint.plain_files(model, weights, shard_bytes).unwrap() {
        let path = folder.path().join(&file.name);
        file.write(File::create(&path).unwrap(), &path, &mut Progress::new("", 0)).unwrap();
        assert_eq!(path.metadata().unwrap().len(), file.bytes());
    }
    folder
}

fn every_layout() -> Vec<PathBuf> {
    let listed = ["gguf", "quantized"].into_iter().flat_map(|kind| published(kind).read_dir().unwrap());
    let listed =
        listed.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("references.safetensors"));
    let names = ARCHITECTURES.map(String::from).into_iter().chain(option_names());
    names.map(|name| folder(&name)).chain(listed).collect()
}

#[test]
fn every_parameter_of_every_layout_comes_from_the_given_weights() {
    let (ids, mut sharded) = ([3, 10, 15, 2, 9], 0);
    for path in every_layout() {
        let checkpoint = Checkpoint::open(&path).unwrap();
        let (model, weights) = (checkpoint.model().unwrap(), Shrunk(&checkpoint));
        let folder = written(&checkpoint, &model, &weights, 200_000);
        sharded += usize::from(folder.path().join("model.safetensors.index.json").exists());

        let plain = Checkpoint::open(folder.path()).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let logits = |model: &Model, weights: &dyn Weights| {
            let found = evaluate(model, weights, &ids).unwrap();
            Vec::from_iter(found.draft.into_iter().chain([found.main]).flat_map(|trace| trace.logits))
        };
        let error = distance(&logits(&plain.model().unwrap(), &plain), &logits(&model, &weights));
        assert!(error < 1e-5, "{path:?}: {error}");
    }
    assert!(sharded >= ARCHITECTURES.len());
}

#[test]
fn unread_tensors_keep_their_bytes_and_an_equal_head_stays_tied() {
    let unread = [
        (
            "model.visual.blocks.0.weight",
            Tensor { dtype: Dtype::BF16, shape: vec![3], bytes: vec![1, 2, 3, 4, 5, 6] },
        ),
        ("model.position_ids", Tensor { dtype: Dtype::I64, shape: vec![1, 2], bytes: (0..16).collect() }),
        ("model.visual.empty", Tensor::from_f32(&[0, 4], [])),
    ];
    let scratch = Scratch::of("llama");
    let checkpoint =
        scratch.edit(|tensors| tensors.extend(unread.clone().map(|(name, tensor)| (name.into(), tensor))));
    let checkpoint = checkpoint.open().unwrap();
    let folder = written(&checkpoint, &checkpoint.model().unwrap(), &checkpoint, u64::MAX);
    let tensors = read_tensors(&folder.path().join("model.safetensors"));
    for (name, Tensor { dtype, shape, bytes }) in unread {
        assert!(
            (tensors[name].dtype, &tensors[name].shape, &tensors[name].bytes) == (dtype, &shape, &bytes),
            "{name}"
        );
    }
    assert!(!tensors.contains_key("lm_head.weight"));
}
