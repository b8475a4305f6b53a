//! Quantized safetensors: whatever opens has every weight that its model needs.
//!
//! An input is JSON: a config, and each tensor's name, type, shape and first bytes, which repeat. So the file is always
//! sound as safetensors, and the layouts meet shapes that contradict each other.
#![no_main]

use std::collections::BTreeMap;

use millstream_fuzz::read_every_weight;
use millstream_import::Checkpoint;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::Value;

type Tensor = (String, Dtype, Vec<usize>, Vec<u8>);

const MOST_ELEMENTS: usize = 1 << 16;

fn file(tensors: &[Tensor]) -> Option<Vec<u8>> {
    let fill = |(_, dtype, shape, start): &Tensor| {
        let elements = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size))?;
        let bytes = (elements <= MOST_ELEMENTS).then(|| elements * dtype.bitsize() / 8)?;
        Some(Vec::from_iter(start.iter().copied().cycle().take(bytes)))
    };
    let contents = tensors.iter().map(fill).collect::<Option<Vec<_>>>()?;
    let views = tensors.iter().zip(&contents).map(|((name, dtype, shape, _), bytes)| {
        Some((name, TensorView::new(*dtype, shape.clone(), bytes).ok()?))
    });
    // The writer panics on a name that comes twice.
    safetensors::serialize(views.collect::<Option<BTreeMap<_, _>>>()?, None).ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok((config, tensors)) = serde_json::from_slice::<(Value, Vec<Tensor>)>(bytes) else { return };
    let Some(weights) = file(&tensors) else { return };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    std::fs::write(folder.path().join("model.safetensors"), weights).unwrap();
    if let Ok(checkpoint) = Checkpoint::open(&folder)
        && let Ok(model) = checkpoint.model()
    {
        read_every_weight(&checkpoint, &model);
    }
});
