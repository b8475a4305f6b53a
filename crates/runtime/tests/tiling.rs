//! However the compiler cuts, tiles and spills a model, the logits keep their bits.

mod common;

use common::{every_fixture, folder, image, long_text, options, session};
use millstream_compiler::{CompileError, Options, Pass, compile, listing};
use millstream_image::Recurrence;
use millstream_import::Checkpoint;
use millstream_isa::{Format, Machine};
use millstream_quantize::{CacheBits, StateBits};

/// Steps that follow the prompt, and so read all that it has left in caches and states.
const STEPS: usize = 3;
/// Memory so slow that reading the weights once is worth any spill.
const SLOW: &str = "memory.read_mb_per_s=200";

fn on(preset: &str, settings: &str, base: &Options) -> Options {
    let settings = Vec::from_iter(settings.split_whitespace());
    Options { machine: Machine::preset(preset).unwrap().with_settings(&settings).unwrap(), ..base.clone() }
}

/// The bits of the logits after a prompt of so many tokens, and after each step.
fn bits(name: &str, options: &Options, tokens: usize) -> Vec<u32> {
    let image = image(&folder(name), options);
    let ids = long_text(tokens + STEPS, image.vocabulary());
    let mut session = session(&image);
    let mut bits = Vec::new();
    for run in std::iter::once(&ids[..tokens]).chain(ids[tokens..].chunks(1)) {
        session.feed(run).unwrap();
        bits.extend(session.logits(0).unwrap().iter().map(|logit| logit.to_bits()));
    }
    assert!(bits.iter().any(|&other| other != bits[0]), "{name} gives flat logits");
    bits
}

fn tiles(name: &str, options: &Options) -> Result<String, CompileError> {
    let model = Checkpoint::open(folder(name)).unwrap().model().unwrap();
    Ok(listing(&model, options, Pass::Tiles)?.1)
}

/// Each case must compile to what it is there for.
fn check(cases: &[(&str, &str, &str, &[&str])], base: &Options, chunk: Option<usize>, tokens: usize) {
    for &(name, preset, settings, features) in cases {
        let options = Options { chunk, ..on(preset, settings, base) };
        let tiles = tiles(name, &options).unwrap();
        for feature in features {
            assert!(tiles.contains(feature), "{name} on {preset} with {settings} has no `{feature}`");
        }
        assert!(
            bits(name, &options, tokens) == bits(name, base, tokens),
            "{name} on {preset} with {settings}"
        );
    }
}

#[test]
fn a_prompt_layer_by_layer() {
    let base = Options { context: Some(640), ..options(Format::W16) };
    let [small, medium] = [128, 256].map(|kibibytes| format!("{SLOW} scratchpad.bytes={}", 1024 * kibibytes));
    check(
        &[
            ("llama", "kv260", &small, &["preload", "= reload"]),
            ("gemma3", "kv260", &small, &["preload", "window="]),
            ("qwen3_5_moe", "kv260", &small, &["keeps_input=false slabs=4"]),
            ("kimi_linear", "kv260", &medium, &["keeps_input=true slabs=2"]),
            ("nemotron_h", "edge", SLOW, &["preload"]),
            ("mamba2", "kv260", &small, &["for each of"]),
            ("options/gemma4-shared-caches", "kv260", &small, &["for each of", "@embeddings["]),
            ("options/gpt_oss-sinks-long", "kv260", &small, &["for each of", "window="]),
        ],
        &base,
        Some(640),
        601,
    );
}

#[test]
fn a_prompt_in_two_streams() {
    let base = Options { context: Some(512), ..options(Format::W16) };
    let slow_matrix = "matrix.weights_per_cycle=128 scratchpad.read_ports=2";
    check(
        &[("qwen3_5", "kv260", slow_matrix, &["stream=1"]), ("mamba2", "kv260", slow_matrix, &["stream=1"])],
        &base,
        None,
        301,
    );
}

#[test]
fn attention_over_many_blocks_at_once() {
    let cases: [(&str, &str, &str, &[&str]); 5] = [
        ("llama", "hbm", "", &["heads=2 blocks=4"]),
        ("kimi_linear", "hbm", "memory.read_mb_per_s=20000", &["staged"]),
        ("kimi_linear", "hbm", "", &["blocks=4"]),
        ("qwen3", "hbm", "sequencer.queue_instructions=8", &["blocks="]),
        ("options/gpt_oss-sinks-long", "hbm", "", &["blocks=4"]),
    ];
    for cache in [CacheBits::Sixteen, CacheBits::Eight, CacheBits::Four] {
        let mut base = Options { context: Some(8192), ..options(Format::W8) };
        base.precision.cache = cache;
        check(&cases, &base, None, 2048 + 300);
    }
}

/// Halves the scratchpad until a model is refused, by name.
#[test]
fn every_model_spills_down_to_its_largest_kernel() {
    let mut spilling = 0;
    for name in every_fixture() {
        let mut base = Options { context: Some(32), ..options(Format::W4) };
        if name.contains("qwen3_5") {
            base.precision.state = StateBits::Sixteen;
        }
        let expected = bits(&name, &base, 9);
        let mut spills = false;
        for kibibytes in [64, 32, 16, 12, 8, 6, 4, 3, 2, 1] {
            let options = on("tiny", &format!("scratchpad.bytes={}", 1024 * kibibytes), &base);
            match tiles(&name, &options) {
                Ok(tiles) => spills |= tiles.contains("= spill"),
                Err(CompileError::Scratchpad { needed, available, .. }) if needed > available => break,
                Err(error) => panic!("{name} in {kibibytes} KiB: {error}"),
            }
            assert!(bits(&name, &options, 9) == expected, "{name} in {kibibytes} KiB");
        }
        spilling += usize::from(spills);
    }
    assert!(spilling >= 10, "only {spilling} models spilled");
}

#[test]
fn the_chunked_recurrence_compiles_for_a_tile_around_one_sub_block() {
    let model = Checkpoint::open(folder("kimi_linear")).unwrap().model().unwrap();
    for chunk in [2, 12, 16, 17] {
        let options = Options { chunk: Some(chunk), recurrence: Recurrence::Chunked, ..options(Format::W8) };
        assert_eq!(compile(&model, &options).unwrap().manifest.programs[1].max_rows, chunk);
    }
}
