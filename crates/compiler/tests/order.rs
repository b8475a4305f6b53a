//! The order in which a graph's nodes are given changes nothing.

use millstream_compiler::{Options, compile};
use millstream_graph::{Graph, Model, ValueId};
use millstream_image::ProgramKind;
use millstream_import::Config;
use millstream_isa::machine::PRESETS;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ARCHITECTURES: [&str; 8] =
    ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "mamba2", "nemotron_h"];

/// Each next node is any whose operands have come.
fn shuffled(graph: &Graph, rng: &mut ChaCha8Rng) -> Graph {
    let mut left = Vec::from_iter((0..graph.nodes.len()).map(ValueId));
    let mut is_placed = vec![false; left.len()];
    let mut order = Vec::new();
    while !left.is_empty() {
        let is_ready = |place: &usize| graph[left[*place]].op.inputs().iter().all(|input| is_placed[input.0]);
        let ready = Vec::from_iter((0..left.len()).filter(is_ready));
        let next = left.remove(ready[rng.random_range(0..ready.len())]);
        is_placed[next.0] = true;
        order.push(next);
    }
    graph.reordered(&order)
}

#[test]
fn shuffled_nodes_give_the_same_programs() {
    let rng = &mut ChaCha8Rng::seed_from_u64(18);
    for (architecture, (preset, _)) in ARCHITECTURES.into_iter().zip(PRESETS.into_iter().cycle()) {
        let model =
            Config::read(format!("../../tests/models/{architecture}/config.json")).unwrap().model().unwrap();
        let draft = model.draft.as_ref().map(|draft| shuffled(draft, rng));
        let other = Model { main: shuffled(&model.main, rng), draft, ..model.clone() };
        assert!(other.main != model.main, "{architecture} was not shuffled");
        other.validate().unwrap();

        let options = Options::new(Machine::preset(preset).unwrap(), Precision::uniform(Format::W8));
        let [plan, other] = [model, other].map(|model| compile(&model, &options).unwrap());
        assert!(plan.manifest == other.manifest, "{architecture} on {preset}");
        for kind in ProgramKind::ALL {
            assert!(
                plan.instructions(kind) == other.instructions(kind),
                "{architecture} on {preset}: {kind:?}"
            );
        }
    }
}
