//! The float graph, on the weights that are read back from an image, gives that image's logits.

mod common;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use common::*;
use millstream_compiler::{Bundle, ImageWeights, Options, ReadBackError};
use millstream_graph::{Error, Model, Param, Weights, evaluate};
use millstream_image::Image;
use millstream_import::Checkpoint;
use millstream_isa::Format;
use millstream_quantize::Precision;

/// What 16-bit activations and caches cost.
const TOLERANCE: f32 = 0.01;

/// Differs from its checkpoint in every parameter, as weights do that have had scales folded in.
struct Shrunk(Checkpoint);

impl Weights for Shrunk {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        self.0.read_rows(param, rows, out).map(|()| out.iter_mut().for_each(|weight| *weight *= 0.9))
    }
}

fn bundle(folder: &Path) -> Bundle {
    let checkpoint = Checkpoint::open(folder).unwrap();
    Bundle::new(checkpoint.model().unwrap(), checkpoint)
}

/// The greatest difference from the device's logits, the draft's included: with the image's weights, and with the bundle's.
fn errors(image: Image, bundle: &Bundle) -> [f32; 2] {
    let (ids, image) = (long_text(6, image.vocabulary()), Arc::new(image));
    let device = Scores::of(session(&image), &ids, usize::MAX);
    let device = [device.logits, device.draft_logits].concat();
    let error = |model: &Model, weights: &dyn Weights| {
        let float = evaluate(model, weights, &ids).unwrap();
        let rows = std::iter::once(&float.main).chain(&float.draft).flat_map(|trace| &trace.logits);
        distance(&Vec::from_iter(rows.flatten().map(|&logit| logit as f32)), &device)
    };
    let weights = ImageWeights::new(&image, bundle).unwrap();
    [error(weights.model(), &weights), error(&bundle.model, &*bundle.weights)]
}

#[test]
fn every_parameter_of_every_architecture_comes_from_the_image() {
    for (name, format) in every_fixture().into_iter().zip(Precision::WEIGHT_FORMATS.into_iter().cycle()) {
        let map = format!("weights = '{format}'\n[[rule]]\ntokens = '0-31'\nformat = 'w6'");
        let options =
            Options { precision: Precision::from_toml(&map).unwrap(), context: Some(16), ..options(format) };
        let original = bundle(&folder(&name));
        let shrunk = Bundle::new(original.model.clone(), Shrunk(Checkpoint::open(folder(&name)).unwrap()));
        let [error, unchanged] = errors(shrunk.image_in_memory(&options, None).unwrap(), &original);
        assert!(error <= TOLERANCE && 5.0 * error < unchanged, "{name} at {format}: {error}, {unchanged}");
    }
}

#[test]
fn the_matrices_of_a_version_1_image_are_found() {
    let image = Image::open(Path::new("../../tests/stored/v1/hybrid.image")).unwrap();
    let bundle =
        Bundle { provenance: image.provenance().clone(), ..bundle(&folder("options/qwen3_5_moe-tied")) };
    // It has an 8-bit cache and 16-bit state.
    let [error, unchanged] = errors(image, &bundle);
    assert!(error <= 3.0 * TOLERANCE && 5.0 * error < unchanged, "{error}, {unchanged}");
}

#[test]
fn another_checkpoint_is_refused() {
    let (image, mut other) = (image(&folder("llama"), &options(Format::W8)), bundle(&folder("llama")));
    other.provenance.weights_digest = "other".to_owned();
    assert!(matches!(ImageWeights::new(&image, &other), Err(ReadBackError::OtherCheckpoint)));
}
