//! The tiny checkpoints, compiled and run through prefill and decode.

use millstream_compiler::{Options, compile};
use millstream_drivers::verilated::Rtl;
use millstream_image::{Call, Manifest, ProgramKind, Recurrence, Slot};
use millstream_import::Checkpoint;
use millstream_isa::{Format, Machine};
use millstream_quantize::{CacheBits, Precision, StateBits};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::bench::{Hardware, Pair, tiny};

/// Each architecture, with its weights' format and whether its cache and state are narrow and its prefill chunked.
pub const MODELS: [(&str, Format, bool); 8] = [
    ("llama", Format::W8, false),
    ("qwen3", Format::W4, true),
    ("gemma3", Format::W5, false),
    ("qwen3_5", Format::W6, false),
    ("qwen3_5_moe", Format::W8, true),
    ("mamba2", Format::W16, true),
    ("nemotron_h", Format::W4, false),
    ("kimi_linear", Format::W8, false),
];
const PROMPT_ROWS: usize = 3;

/// The model's manifest, and the read-only part of its DRAM.
pub fn compiled(
    machine: &Machine,
    context: usize,
    (architecture, weights, narrow): (&str, Format, bool),
) -> (Manifest, Vec<u8>) {
    let checkpoint =
        Checkpoint::open(format!("{}/../../tests/models/{architecture}", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    let model = checkpoint.model().unwrap();
    let mut options =
        Options { context: Some(context), ..Options::new(machine.clone(), Precision::uniform(weights)) };
    if narrow {
        let wide = options.precision;
        let cache = if weights.code_bits() < 4 { CacheBits::Four } else { CacheBits::Eight };
        let narrower = [(cache, StateBits::Sixteen), (cache, wide.state), (wide.cache, StateBits::Sixteen)];
        let mut maps = narrower.into_iter().map(|(cache, state)| Precision { cache, state, ..wide.clone() });
        options.precision = maps.find(|map| map.check(&model).is_ok()).unwrap();
        options.recurrence = Recurrence::Chunked;
    }
    let (plan, mut image) = (compile(&model, &options).unwrap(), Vec::new());
    plan.write_image(&checkpoint, None, &mut image).unwrap();
    (plan.manifest, image)
}

pub fn check_model<S: Hardware>(
    machine: &Machine,
    seed: u64,
    model @ (architecture, ..): (&str, Format, bool),
) {
    let (manifest, image) = compiled(machine, 64, model);
    let (writable, logits) = (manifest.dram.read_only_bytes, manifest.programs[0].logits);
    let mut pair = Pair::<S>::open(machine, image, manifest.dram.total_bytes - writable, seed);

    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let to = Slot::working(0);
    let prefill = Call { position: 0, rows: PROMPT_ROWS, logit_rows: 1, from: Slot::EMPTY, to };
    let decode = Call { position: PROMPT_ROWS, rows: 1, from: to, ..prefill };
    for (kind, call) in [(ProgramKind::Prefill, prefill), (ProgramKind::Decode, decode)] {
        for row in 0..call.rows {
            let embedding = (0..manifest.programs[0].embeddings.width)
                .flat_map(|_| rng.random_range(-1f32..1.0).to_le_bytes());
            pair.write(manifest.programs[0].embeddings.row(row), &embedding.collect::<Vec<_>>());
        }
        let program = manifest.program(kind).unwrap();
        assert_eq!(pair.run(program.entry, &program.registers(&call)), None);
        let dram = pair.compare(|_| format!("{architecture}, {}", kind.name()));
        let logits = &dram[(logits.address - writable) as usize..].as_chunks().0[..logits.width];
        assert!(
            logits.iter().all(|&logit| f32::from_le_bytes(logit).is_normal()),
            "{architecture} gave no logits"
        );
    }
}

pub fn check_on(machine: &Machine) {
    (0..).zip(MODELS).for_each(|(seed, model)| check_model::<Rtl>(machine, seed, model));
}

#[test]
fn every_architecture_gives_the_emulators_logits_caches_and_state() {
    check_on(&tiny());
}

#[test]
fn so_do_the_formats_of_version_2() {
    let models = [
        ("llama", Format::W3, true),
        ("kimi_linear", Format::T2, true),
        ("qwen3", Format::T4, false),
        ("gemma3", Format::W2, true),
        ("qwen3_5_moe", Format::Mxfp4, false),
    ];
    (0..).zip(models).for_each(|(seed, model)| check_model::<Rtl>(&tiny(), seed, model));
}

#[test]
fn so_do_the_kernels_that_only_other_architectures_have() {
    let names = [
        "gpt2-layer-scale",
        "mistral-window-gelu",
        "gpt_oss-sinks-long",
        "gemma4-shared-caches",
        "kimi_k3-whole",
    ];
    for (seed, name) in (0..).zip(names) {
        check_model::<Rtl>(&tiny(), seed, (&format!("options/{name}"), Format::W16, false));
    }
}
