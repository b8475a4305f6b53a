//! The gradient that each operator gives, against finite differences of what it computes.

use std::collections::BTreeSet;
use std::ops::Range;

use millstream_graph::{EMBEDDING, Error, Model, Param, Pass, PlainProducts, Rows, ValueId, Values, Weights};
use millstream_import::Checkpoint;

use crate::fixtures::folder;

const STEP: f64 = 1e-6;

fn noise(rows: usize, width: usize, seed: usize) -> Rows {
    let element = |at: usize| (at as f64 * (at + seed) as f64 * 0.618).sin();
    (0..rows).map(|row| (row * width..(row + 1) * width).map(element).collect()).collect()
}

fn dot(a: &Rows, b: &Rows) -> f64 {
    a.iter().flatten().zip(b.iter().flatten()).map(|(a, b)| a * b).sum()
}

/// How a random sum of the results changes along a random direction of the input: by the gradient, and by differences.
fn slopes(model: &Model, weights: &dyn Weights, tokens: usize) -> [f64; 2] {
    let (input, result) = (model.main.input(EMBEDDING).unwrap(), model.main.result());
    let ids = Vec::from_iter((0..tokens).map(|at| (7 * at % model.vocabulary()) as u32));
    let products = PlainProducts { model, weights };
    let (start, direction) = (noise(tokens, model.hidden(), 1), noise(tokens, model.hidden(), 2));
    let mixture = noise(tokens, model.main[result].shape.elements(), 3);
    let moved = |step: f64| {
        let row = |(start, direction): (&Vec<f64>, &Vec<f64>)| {
            start.iter().zip(direction).map(|(start, direction)| 0.1 * start + step * direction).collect()
        };
        let rows = start.iter().zip(&direction).map(row).collect();
        Pass::resume(model, weights, &ids, &[input], Values::from([(input, rows)])).unwrap()
    };
    let others = Vec::from_iter((0..model.main.nodes.len()).map(ValueId).filter(|&id| id != input));
    let mut gradients = Values::from([(result, mixture.clone())]);
    moved(0.0).backward(&others, &products, &mut gradients).unwrap();
    let sum = |step| dot(&moved(step).finish(&products).unwrap().logits, &mixture);
    [dot(&gradients[&input], &direction), (sum(STEP) - sum(-STEP)) / (2.0 * STEP)]
}

fn assert_agree(name: &str, [by_gradient, by_differences]: [f64; 2]) {
    assert!((by_gradient / by_differences - 1.0).abs() < 1e-4, "{name}: {by_gradient}, not {by_differences}");
}

#[test]
fn every_architecture_has_the_gradient_of_its_logits() {
    let mut operators = BTreeSet::new();
    for entry in folder("").read_dir().unwrap().chain(folder("options").read_dir().unwrap()) {
        let path = entry.unwrap().path();
        if !path.join("config.json").exists() {
            continue;
        }
        let checkpoint = Checkpoint::open(&path).unwrap();
        let model = checkpoint.model().unwrap();
        // Attention takes its queries in blocks of 64, and one model's window slides past them.
        let tokens = if path.ends_with("gemma3") { 80 } else { 5 };
        assert_agree(&path.to_string_lossy(), slopes(&model, &checkpoint, tokens));
        operators.extend(model.main.nodes.iter().map(|node| node.op.name()));
    }
    for name in ["delta_rule", "state_space", "experts", "mix", "conv", "layer_norm", "concat", "softplus"] {
        assert!(operators.contains(name), "{name}");
    }
}

struct Waves;

impl Weights for Waves {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        out.iter_mut().zip(rows.start * param.cols..).for_each(|(out, at)| *out = (at as f32 * 1.7).sin());
        Ok(())
    }
}

#[test]
fn so_have_the_operators_that_no_language_model_uses() {
    let text = r#"main {
      %x = input embedding : [24]
      %map = reshape %x : [12, 2]
      %wide = conv2d %map "w"[3, 8] size=[3, 4] window=[2, 2] stride=[1, 2] padding=[1, 0]
      %flat = reshape %wide : [24]
      %a = gelu %flat
      %b = relu %x
      %c = max %a %b
      %d = min %c %flat
      %e = gelu_tanh %d
      %f = relu_squared %e
      %y = softmax %f
    }"#;
    assert_agree("network", slopes(&Model::parse(text).unwrap(), &Waves, 3));
}
