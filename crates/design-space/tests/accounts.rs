//! A profile's figures against closed forms, and against each other.

mod common;

use common::{Compiled, FAMILIES, check_accounts, kv260};
use millstream_cost_model::{Dram, DramModel};
use millstream_design_space::{Profile, ProfileError, Profiler, Work};
use millstream_image::ProgramKind;
use millstream_isa::machine::PRESETS;
use millstream_isa::{INSTRUCTION_BYTES, Machine};

/// A `w8` tile: a line of row scales, a line of group scales for each 128 inputs, and 16 rows of codes.
const fn tile_bytes(inputs: u64) -> u64 {
    64 + 64 * inputs.div_ceil(128) + 16 * inputs
}

/// The tiny Qwen3.5 MoE has 4 layers of 8 experts, each two 32 × 128 matrices and one 128 × 32.
const MOE_LAYERS: u64 = 4;
const EXPERT_BYTES: u64 = 2 * 2 * tile_bytes(128) + 8 * tile_bytes(32);

/// What an operator moves in one call of a program, apart from its own instructions.
fn data_bytes(compiled: &Compiled, kind: ProgramKind, profile: &Profile, label: &str) -> u64 {
    let info = compiled.manifest.program(kind).unwrap();
    let own =
        (0..info.entry.instructions as usize).filter(|&index| info.origin(index).unwrap().label == label);
    let share = profile.operators.iter().find(|share| share.name == label).unwrap();
    share.dram_bytes - (own.count() * INSTRUCTION_BYTES) as u64
}

fn routed(compiled: &Compiled, work: Work, experts: impl Fn(usize) -> Vec<usize>) -> Profile {
    let places =
        (0..MOE_LAYERS as usize).flat_map(|layer| (0..work.positions()).map(move |at| (Some(layer), at)));
    let routes = places.map(|place| (place, experts(place.1))).collect();
    compiled.calls(work).routed(&routes).simulate().unwrap()
}

#[test]
fn every_family_adds_up_on_every_preset() {
    for family in FAMILIES {
        for (preset, _) in PRESETS {
            let compiled = Compiled::tiny(family, Machine::preset(preset).unwrap());
            for work in [Work::Decode(0), Work::Decode(300), Work::prefill_in_chunks(11, 5), Work::Round(16)]
            {
                let (profile, case) = (compiled.profile(work), format!("{family} on {preset}, {work:?}"));
                check_accounts(&profile, &case);
                check_accounts(&compiled.estimate(work), &case);
                assert!(profile.floor_bytes <= profile.dram_read_bytes + profile.dram_write_bytes, "{case}");
            }
        }
    }
}

// The tiny Llama has 4 layers of width 128, 4 query and 2 KV heads of 32, an MLP of 384 and 512 tokens.

#[test]
fn the_floor_matches_a_closed_form() {
    let matrices = 4 * ((128 + 64 + 64 + 128 + 2 * 384) / 16 * tile_bytes(128) + 128 / 16 * tile_bytes(384));
    let (head, norms, embedding, logits) = (512 / 16 * tile_bytes(128), 9 * 128 * 4, 128 * 4, 512 * 4);
    // Keys and values of two heads in each layer: 16-bit codes and a scale.
    let position = 4 * 2 * 2 * (2 * 32 + 4);
    let once = matrices + head + norms + logits;
    let compiled = Compiled::tiny("llama", kv260(&["clock_mhz=100", "memory.read_mb_per_s=12500"]));
    for (work, bytes) in [
        (Work::Decode(16), once + embedding + 17 * position),
        // However a prompt is cut into chunks, it needs the weights once.
        (Work::prefill_in_chunks(10, 4), once + 10 * (embedding + position)),
    ] {
        let profile = compiled.profile(work);
        assert_eq!((profile.floor_bytes, profile.floor_cycles), (bytes, bytes.div_ceil(125)), "{work:?}");
        assert_eq!(profile.floor_limit, "memory.read_mb_per_s");
    }
}

#[test]
fn flops_match_a_closed_form() {
    let matrices = 2 * 128 * (128 + 64 + 64 + 128 + 3 * 384);
    let (norm, rope, gating, residuals) = (4 * 128, 6 * (4 + 2) * 16, 2 * 384, 2 * 128);
    let token = 4 * (matrices + 2 * norm + rope + gating + residuals) + norm;
    // For each position that a token sees, each head has a score, a softmax and a weighted value.
    let (pair, head) = (4 * 4 * (2 * 32 + 5 + 2 * 32), 2 * 128 * 512);
    let compiled = Compiled::tiny("llama", kv260(&[]));
    assert_eq!(compiled.profile(Work::Decode(16)).flops, token + 17 * pair + head);
    assert_eq!(compiled.profile(Work::prefill_in_chunks(10, 4)).flops, 10 * token + 55 * pair + head);
}

#[test]
fn decode_reads_only_the_chosen_experts() {
    let compiled = Compiled::tiny("qwen3_5_moe", kv260(&[]));
    let bytes = |profile: Profile| data_bytes(&compiled, ProgramKind::Decode, &profile, "moe.experts");
    let unrouted = bytes(routed(&compiled, Work::Decode(3), |_| Vec::new()));
    assert!(unrouted < EXPERT_BYTES, "{unrouted}");
    assert_eq!(bytes(compiled.profile(Work::Decode(3))), unrouted + MOE_LAYERS * 2 * EXPERT_BYTES);
}

#[test]
fn prefill_reads_each_recorded_expert_once_a_chunk() {
    let compiled = Compiled::tiny("qwen3_5_moe", kv260(&[]));
    for chunks in [1, 2] {
        let work = Work::prefill_in_chunks(8, 8 / chunks as usize);
        let two = routed(&compiled, work, |_| vec![2, 5]);
        let eight = routed(&compiled, work, |position| vec![position % 4, 4 + position % 4]);
        assert_eq!(eight.dram_read_bytes - two.dram_read_bytes, chunks * MOE_LAYERS * 6 * EXPERT_BYTES);
        assert_eq!(eight.floor_bytes - two.floor_bytes, MOE_LAYERS * 6 * EXPERT_BYTES);
    }
}

#[test]
fn seeded_routes_follow_the_seed_and_not_the_chunk() {
    let compiled = Compiled::tiny("qwen3_5_moe", kv260(&[]));
    let by_seed = |chunk| -> Vec<u64> {
        let profile =
            |seed| compiled.calls(Work::prefill_in_chunks(4, chunk)).seeded(seed).simulate().unwrap();
        (0..6).map(|seed| profile(seed).floor_bytes).collect()
    };
    let whole = by_seed(4);
    assert_eq!(whole, by_seed(1));
    assert!(whole.iter().any(|&bytes| bytes != whole[0]));
}

#[test]
fn recurrent_state_crosses_the_bus_once_each_way() {
    // Three layers of four heads of 32 × 32 f32.
    let (compiled, state) = (Compiled::tiny("qwen3_5_moe", kv260(&[])), 3 * 4 * 32 * 32 * 4);
    for (kind, work) in
        [(ProgramKind::Decode, Work::Decode(16)), (ProgramKind::Prefill, Work::prefill_in_chunks(8, 8))]
    {
        assert_eq!(
            data_bytes(&compiled, kind, &compiled.profile(work), "delta.state"),
            2 * state,
            "{work:?}"
        );
    }
}

#[test]
fn a_position_beyond_the_context_is_refused() {
    let mut options = millstream_compiler::Options::new(
        kv260(&[]),
        millstream_quantize::Precision::uniform(millstream_isa::Format::W8),
    );
    options.context = Some(64);
    let compiled =
        Compiled::with(&common::tiny_model("llama"), &options, Work::Decode(0).programs()).unwrap();
    let refusal = |position| compiled.workload(Work::Decode(position)).err().unwrap();
    assert!(matches!(refusal(compiled.manifest.context), ProfileError::Context { .. }));
    assert!(matches!(refusal(usize::MAX), ProfileError::PositionLimit { .. }));
}

const MEMORIES: [(&str, Dram); 3] = [("kv260", Dram::Ddr4), ("edge", Dram::Lpddr4x), ("hbm", Dram::Hbm2)];

fn step_on(compiled: &Compiled, model: DramModel) -> Result<Profile, ProfileError> {
    Profiler { dram: Some(model), ..Profiler::default() }.run(&compiled.calls(Work::Decode(16)))
}

#[test]
fn a_step_on_banked_memory_adds_up_and_moves_the_same_bytes() {
    for (preset, dram) in MEMORIES {
        let compiled = Compiled::tiny("qwen3_5_moe", Machine::preset(preset).unwrap());
        let (fast, banked) =
            (compiled.profile(Work::Decode(16)), step_on(&compiled, DramModel::Banked(dram)).unwrap());
        check_accounts(&banked, preset);
        assert_eq!(banked.dram_read_bytes, fast.dram_read_bytes);
        let error = fast.cycles as f64 / banked.cycles as f64 - 1.0;
        assert!(error != 0.0 && error.abs() < 0.15, "{preset}: {error}");
    }
}

#[cfg(not(feature = "dramsim3"))]
#[test]
fn dramsim3_says_how_to_build_it() {
    let error = step_on(&Compiled::tiny("llama", kv260(&[])), DramModel::Dramsim3(Dram::Hbm2)).unwrap_err();
    assert!(error.to_string().contains("feature `dramsim3`"), "{error}");
}
