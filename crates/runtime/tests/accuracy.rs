//! The emulator's logits against those of transformers, and against the graph in f64.

mod common;

use std::collections::BTreeMap;
use std::path::Path;

use common::*;
use half::bf16;
use millstream_compiler::Options;
use millstream_graph::{Op, Transform, evaluate};
use millstream_image::Recurrence;
use millstream_import::Checkpoint;
use millstream_isa::Format;
use millstream_quantize::{CacheBits, Precision, StateBits};
use safetensors::{Dtype, SafeTensors};

const W16_TOLERANCE: f32 = 0.01;

fn scores(folder: &Path, options: &Options, ids: &[u32]) -> Scores {
    Scores::of(session(&image(folder, options)), ids, usize::MAX)
}

/// The greatest error of the logits and of the draft's.
fn error(scores: &Scores, reference: &Reference) -> f32 {
    let drafts = distance(&scores.draft_logits, &reference.floats("mtp_logits").unwrap_or_default());
    [distance(&scores.logits, &reference.floats("logits").unwrap()), drafts]
        .into_iter()
        .max_by(f32::total_cmp)
        .unwrap()
}

fn mean_kl(truth: &[f32], other: &[f32], rows: usize) -> f64 {
    let log_probabilities = |row: &[f32]| {
        let total = row.iter().map(|&x| f64::from(x).exp()).sum::<f64>().ln();
        row.iter().map(|&x| f64::from(x) - total).collect::<Vec<_>>()
    };
    let kl = |(p, q): (&[f32], &[f32])| {
        log_probabilities(p).iter().zip(log_probabilities(q)).map(|(p, q)| p.exp() * (p - q)).sum::<f64>()
    };
    truth.chunks(truth.len() / rows).zip(other.chunks(truth.len() / rows)).map(kl).sum::<f64>() / rows as f64
}

#[test]
fn w16_matches_every_logit_and_every_expert() {
    let mut routed = 0;
    for name in every_fixture() {
        let (reference, image) = (Reference::of(&name), image(&folder(&name), &options(Format::W16)));
        let scores = Scores::of(session(&image), &reference.ids("input_ids"), usize::MAX);
        let error = error(&scores, &reference);
        println!("{name}: greatest error {error:.4}");
        assert!(error <= W16_TOLERANCE, "{name}");
        for (routes, experts) in
            image.manifest().routes.iter().zip(scores.experts).filter(|_| TRAINED.contains(&&name[..]))
        {
            assert_eq!(experts, reference.ids(&format!("experts.{}", routes.layer.unwrap())), "{name}");
            routed += 1;
        }
    }
    assert_eq!(routed, 4 + 3 + 2);
}

/// Overwrites the named tensors, wherever they are stored, with one value.
fn reset(checkpoint: &Checkpoint, tensors: &[String], value: f32) {
    let shards = checkpoint
        .files()
        .iter()
        .filter(|file| file.extension().is_some_and(|extension| extension == "safetensors"));
    for shard in shards {
        let mut bytes = std::fs::read(shard).unwrap();
        let (header, metadata) = SafeTensors::read_metadata(&bytes).unwrap();
        for info in tensors.iter().filter_map(|name| metadata.info(name)) {
            let data = &mut bytes[8 + header..][info.data_offsets.0..info.data_offsets.1];
            match info.dtype {
                Dtype::F32 => data.as_chunks_mut().0.fill(value.to_le_bytes()),
                _ => data.as_chunks_mut().0.fill(bf16::from_f32(value).to_le_bytes()),
            }
        }
        millstream_io::files::write(shard, &bytes).unwrap();
    }
}

#[test]
fn resetting_any_one_kind_of_tensor_fails_that_check() {
    for name in TRAINED {
        let (reference, model) =
            (Reference::of(name), Checkpoint::open(folder(name)).unwrap().model().unwrap());
        let mut kinds: BTreeMap<String, (Vec<String>, f32)> = BTreeMap::new();
        for param in model.params() {
            let kind = param
                .tensor
                .split('.')
                .filter(|part| part.parse::<usize>().is_err())
                .collect::<Vec<_>>()
                .join(".");
            let is_factor = param.transform == Transform::Plain
                && param.stored_shape.len() == 1
                && !kind.ends_with("bias");
            kinds.entry(kind).or_insert((Vec::new(), f32::from(is_factor))).0.push(param.tensor.clone());
        }
        assert!(kinds.len() >= 10, "{name}");
        for (kind, (tensors, default)) in kinds {
            let copy = copy_of(name);
            reset(&Checkpoint::open(copy.path()).unwrap(), &tensors, default);
            let options = Options { context: Some(256), ..options(Format::W16) };
            let error = error(&scores(copy.path(), &options, &reference.ids("input_ids")), &reference);
            assert!(error > W16_TOLERANCE, "{name} passes without {kind}");
        }
    }
}

#[test]
fn each_format_keeps_the_distribution() {
    for name in TRAINED {
        let reference = Reference::of(name);
        let (ids, truth) = (reference.ids("input_ids"), reference.floats("logits").unwrap());
        let kl = |format| mean_kl(&truth, &scores(&folder(name), &options(format), &ids).logits, ids.len());
        let kls @ [w16, w8, w6, w5, t4, w4, mxfp4, w3, t2, w2] = Precision::WEIGHT_FORMATS.map(kl);
        println!("{name}: mean KL from w16 to w2 {kls:.5?}");
        let has_experts = matches!(name, "qwen3_5_moe" | "kimi_linear" | "nemotron_h");
        assert!(w8 <= if has_experts { 0.002 } else { 0.001 } && w4.max(t4) < 0.05, "{name}");
        assert!(mxfp4 < 0.1 && w3 < 0.15 && t2 < 0.5 && w2 < 1.0, "{name}");
        assert!(w16 < w8 && w8 < w5 && w6 < w4 && t4 < w3 && w3 < t2.min(w2), "{name}");
    }
}

#[test]
fn the_chunked_form_matches_and_hands_over_to_decode() {
    let mut recurrent = 0;
    for name in every_fixture() {
        let nodes = Checkpoint::open(folder(&name)).unwrap().model().unwrap().main.nodes;
        if !nodes.iter().any(|node| matches!(node.op, Op::DeltaRule(_) | Op::StateSpace(_))) {
            continue;
        }
        let (reference, stepwise) = (Reference::of(&name), options(Format::W16));
        let chunked = image(&folder(&name), &Options { recurrence: Recurrence::Chunked, ..stepwise.clone() });
        recurrent += 1;
        let (ids, truth) = (reference.ids("input_ids"), reference.floats("logits").unwrap());
        assert!(session(&chunked).chunk() >= 64, "{name}");
        for chunk in [16, 64, usize::MAX] {
            let scored = Scores::of(session(&chunked), &ids, chunk);
            assert!(error(&scored, &reference) <= 0.02, "{name} in chunks of {chunk}");
            assert!(
                scored.bits() != scores(&folder(&name), &stepwise, &ids).bits(),
                "{name} was not chunked"
            );
        }
        let mut session = session(&chunked);
        session.feed(&ids[..ids.len() - 5]).unwrap();
        for (position, row) in truth.chunks(chunked.vocabulary()).enumerate().skip(ids.len() - 5) {
            session.feed(&ids[position..=position]).unwrap();
            assert!(distance(session.logits(0).unwrap(), row) <= 0.02, "{name} at {position}");
        }
    }
    assert_eq!(recurrent, 5 + 12);
}

#[test]
fn long_texts_cross_blocks_and_wrap_rings() {
    // Gemma 4's only window is on a cache that a later layer reads too, which is no ring.
    for (name, ring_window) in [
        ("gemma3", Some(24)),
        ("qwen3", None),
        ("options/gpt_oss-sinks-long", Some(20)),
        ("options/gemma4-shared-caches", None),
    ] {
        let checkpoint = Checkpoint::open(folder(name)).unwrap();
        let model = checkpoint.model().unwrap();
        let ids = long_text(1100, model.vocabulary());
        let truth = evaluate(&model, &checkpoint, &ids).unwrap().main.logits;
        let truth: Vec<f32> = truth.into_iter().flatten().map(|x| x as f32).collect();
        let image = image(&folder(name), &Options { context: Some(1100), ..options(Format::W16) });
        assert_eq!(image.manifest().ring_slack, ring_window.map(|window| 512 - window));
        let scores = Scores::of(session(&image), &ids, usize::MAX);
        assert!(distance(&scores.logits, &truth) <= W16_TOLERANCE, "{name}");
        for chunk in [1, 37] {
            assert!(
                Scores::of(session(&image), &ids, chunk).bits() == scores.bits(),
                "{name} in chunks of {chunk}"
            );
        }
    }
}

#[test]
fn longrope_keeps_to_the_original_context_unless_a_longer_one_is_named() {
    const NAME: &str = "options/phi3-partial-longrope";
    let unnamed = Options { least_context: 200, ..options(Format::W16) };
    assert_eq!(image(&folder(NAME), &unnamed).manifest().context, 96);

    let reference = Reference::of(NAME);
    let (ids, truth) = (reference.ids("input_ids"), reference.floats("doubled_logits").unwrap());
    let named = image(&folder(NAME), &Options { context: Some(140), ..unnamed });
    for chunk in [1, usize::MAX] {
        assert!(
            distance(&Scores::of(session(&named), &ids.repeat(2), chunk).logits, &truth) <= W16_TOLERANCE
        );
    }
    let short = reference.floats("logits").unwrap();
    assert!(distance(&short, &truth[..short.len()]) > 10.0 * W16_TOLERANCE);
}

#[test]
fn narrow_caches_and_state_cost_little_and_do_not_depend_on_the_chunk() {
    let (eight, half) = ((CacheBits::Eight, StateBits::ThirtyTwo), (CacheBits::Sixteen, StateBits::Sixteen));
    let four = (CacheBits::Four, StateBits::ThirtyTwo);
    for (name, (cache, state)) in [
        ("gemma3", four),
        ("kimi_linear", four),
        ("options/gemma4-shared-caches", four),
        ("gemma3", eight),
        ("options/llama-biases-llama3-long", eight),
        ("qwen3_5", half),
        ("options/mamba2-limits", half),
    ] {
        let ids = Reference::of(name).ids("input_ids");
        let wide = scores(&folder(name), &options(Format::W16), &ids);
        let image = image(
            &folder(name),
            &Options {
                precision: Precision { cache, state, ..Precision::uniform(Format::W16) },
                ..options(Format::W16)
            },
        );
        let narrow = Scores::of(session(&image), &ids, usize::MAX);
        let (kl, most) =
            (mean_kl(&wide.logits, &narrow.logits, ids.len()), if cache == four.0 { 0.02 } else { 0.001 });
        assert!(narrow.bits() != wide.bits() && kl < most, "{name}: {kl}");
        assert!(Scores::of(session(&image), &ids, 1).bits() == narrow.bits(), "{name}");
    }
}
