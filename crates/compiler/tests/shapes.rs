//! Compiling from shapes alone: program sizes, and what is refused.

use millstream_compiler::{Options, Plan, compile, compile_programs};
use millstream_graph::Model;
use millstream_image::ProgramKind;
use millstream_import::Config;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;

fn model(config: &str) -> Model {
    Config::read(format!("../../tests/{config}.json")).unwrap().model().unwrap()
}

fn options(preset: &str, settings: &[&str]) -> Options {
    Options::new(
        Machine::preset(preset).unwrap().with_settings(settings).unwrap(),
        Precision::uniform(Format::W8),
    )
}

fn rows(plan: &Plan) -> usize {
    plan.manifest.program(ProgramKind::Prefill).unwrap().max_rows
}

#[test]
fn large_hybrids_have_short_programs() {
    for (shape, most) in [("kimi-linear-48b", 20_000), ("kda-93-layers", 100_000)] {
        let plan = compile(&model(&format!("shapes/{shape}")), &options("hbm", &[])).unwrap();
        let instructions = plan.instructions(ProgramKind::Decode).unwrap().len();
        assert!(instructions < most, "{shape} has {instructions}");
    }
}

#[test]
fn so_has_kimi_k3() {
    let machine = options("hbm", &["memory.bytes=4Ti", "sequencer.address_bits=42"]);
    let plan = compile_programs(&model("shapes/kimi-k3"), &machine, &[ProgramKind::Decode]).unwrap();
    assert!(plan.manifest.weights > 2_700_000_000_000, "{}", plan.manifest.weights);
    assert!(plan.instructions(ProgramKind::Decode).unwrap().len() < 100_000);
}

#[test]
fn weights_are_counted_with_their_scales() {
    let manifest = compile(&model("shapes/qwen3-0.6b"), &options("kv260", &[])).unwrap().manifest;
    // A tile of 16 rows has a line of row scales, and a line of group scales for each 128 columns.
    let (rows_of_1024, layers) = (28 * (2048 + 2 * 1024 + 2 * 3072) + 151_936, 28);
    let weights = rows_of_1024 * 1024 + layers * 1024 * (2048 + 3072);
    assert_eq!(
        (manifest.weights, manifest.weight_bytes),
        (weights, weights + weights / 32 + 4 * (rows_of_1024 + layers * 2048))
    );
}

#[test]
fn mla_caches_only_the_latent() {
    let kimi = model("shapes/kimi-linear-48b");
    let writable = |context| {
        let dram = compile(&kimi, &Options { context: Some(context), chunk: Some(1), ..options("hbm", &[]) })
            .unwrap()
            .manifest
            .dram;
        dram.writable_bytes()
    };
    assert_eq!(writable(2048) - writable(1024), 1024 * 7 * ((512 + 64) * 2 + 4));
}

#[test]
fn the_chunk_shrinks_until_it_fits() {
    let qwen = model("shapes/qwen3-0.6b");
    let chunk = |bytes: &str| {
        rows(&compile(&qwen, &options("kv260", &[&format!("scratchpad.bytes={bytes}")])).unwrap())
    };
    let chunks = ["0x10000", "0x40000", "0x100000", "0x4000000"].map(chunk);
    assert!(chunks[0] <= 2 && chunks.is_sorted_by(|a, b| a < b) && chunks[3] <= 256, "{chunks:?}");
    assert_eq!(rows(&compile(&qwen, &Options { chunk: Some(19), ..options("kv260", &[]) }).unwrap()), 19);
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let (qwen, kv260) = (model("shapes/qwen3-0.6b"), options("kv260", &[]));
    let needed = compile(&qwen, &kv260).unwrap().manifest.dram.total_bytes;
    for (options, cause) in [
        (options("kv260", &["scratchpad.bytes=4096"]), "`scratchpad.bytes` is 4096"),
        (
            Options { context: Some(8192), ..options("kv260", &["memory.bytes=1e9"]) },
            &format!("needs {needed} bytes of DRAM"),
        ),
        (
            options("kv260", &["sequencer.loop_buffer_instructions=8"]),
            "`sequencer.loop_buffer_instructions` is 8",
        ),
        (Options { context: Some(40_961), ..kv260.clone() }, "from 1 to 40960"),
        (Options { chunk: Some(0), ..kv260.clone() }, "the chunk is 0"),
    ] {
        let error = compile(&qwen, &options).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
