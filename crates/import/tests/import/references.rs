//! The graph and its evaluator against the outputs of transformers.

use std::collections::BTreeSet;
use std::ops::Range;

use millstream_graph::{Error, Model, Node, Op, Param, ValueId, Weights, evaluate};
use millstream_import::Checkpoint;
use serde_json::json;

use crate::fixtures::{
    ARCHITECTURES, Scratch, build, changed_config, distance, folder, option_names, reference,
};

/// Ten times the rounding noise of the f32 references.
const TOLERANCE: f64 = 2e-4;

fn last_node(model: &Model, layer: usize, wanted: impl Fn(&Node) -> bool) -> ValueId {
    ValueId(model.main.nodes.iter().rposition(|node| node.layer == Some(layer) && wanted(node)).unwrap())
}

/// Compares everything in a fixture's reference, and returns the kinds of tensor that it held.
fn check(name: &str) -> BTreeSet<String> {
    let checkpoint = Checkpoint::open(folder(name)).unwrap();
    let model = checkpoint.model().unwrap();
    let reference = reference(name);
    let run = evaluate(&model, &checkpoint, &reference["input_ids"].ids()).unwrap();
    assert_eq!(run.draft.is_some(), reference.contains_key("mtp_logits"), "{name}");

    let mut kinds = BTreeSet::new();
    for (key, expected) in &reference {
        let (kind, layer) =
            key.split_once('.').map_or((key.as_str(), 0), |(kind, n)| (kind, n.parse().unwrap()));
        let value = |wanted: fn(&Node) -> bool| &run.main[last_node(&model, layer, wanted)];
        let actual = match kind {
            "input_ids" | "greedy_ids" | "greedy_margins" => continue,
            "logits" => run.main.logits.clone(),
            "doubled_logits" => {
                evaluate(&model, &checkpoint, &reference["input_ids"].ids().repeat(2)).unwrap().main.logits
            }
            "mtp_logits" => run.draft.as_ref().unwrap().logits.clone(),
            "hidden" => value(|node| node.label == "residual")[..expected.shape[0]].to_vec(),
            "router_logits" => {
                value(|node| node.label == "moe.route" && matches!(node.op, Op::Linear(_))).clone()
            }
            "experts" => {
                let indices =
                    |row: &Vec<f64>| (0..row.len()).filter(|&e| row[e] == 1.0).map(|e| e as f64).collect();
                value(|node| matches!(node.op, Op::Choose(_))).iter().map(indices).collect()
            }
            other => panic!("{name} has a reference of unknown kind {other}"),
        };
        let error = distance(&actual, &expected.rows());
        assert!(error <= TOLERANCE, "{name}: {key} is off by {error}");
        kinds.insert(kind.to_owned());
    }
    kinds
}

#[test]
fn every_architecture_matches_layer_by_layer() {
    let kinds: BTreeSet<_> = ARCHITECTURES.into_iter().flat_map(check).collect();
    assert!(kinds.iter().eq(["experts", "hidden", "logits", "mtp_logits", "router_logits"]));
}

#[test]
fn every_option_matches() {
    let names = option_names();
    // The refusal of an unknown architecture lists the known ones.
    let Err(millstream_import::Error::UnknownArchitecture { supported, .. }) =
        build(&json!({"model_type": "?"}))
    else {
        panic!("`?` is an architecture");
    };
    for architecture in supported.into_iter().map(|name| name.trim_end_matches("_text")) {
        let has_fixture = names.iter().any(|name| name.starts_with(&format!("options/{architecture}-")));
        assert!(has_fixture, "none for {architecture}");
    }
    for name in names {
        assert!(check(&name).contains("logits"), "{name}");
    }
}

/// A tensor's name without its layer and expert numbers.
fn kind(param: &Param) -> String {
    param.tensor.split('.').filter(|part| part.parse::<usize>().is_err()).collect::<Vec<_>>().join(".")
}

/// Reads one kind of tensor as zeros.
struct Zeroed<'a>(&'a Checkpoint, &'a str);

impl Weights for Zeroed<'_> {
    fn read_rows(&self, param: &Param, rows: Range<usize>, out: &mut [f32]) -> Result<(), Error> {
        self.0.read_rows(param, rows, out)?;
        if kind(param) == self.1 {
            out.fill(param.transform.apply(0.0));
        }
        Ok(())
    }
}

#[test]
fn the_comparison_fails_when_any_kind_of_tensor_is_lost() {
    // What an untrained recurrence forgets shows only after a while.
    let tokens = |name: &str| if name.starts_with("options/") { 40 } else { 12 };
    for name in ARCHITECTURES.map(String::from).into_iter().chain(option_names()) {
        let checkpoint = Checkpoint::open(folder(&name)).unwrap();
        let model = checkpoint.model().unwrap();
        let reference = reference(&name);
        let ids = &reference["input_ids"].ids()[..tokens(&name)];
        for lost in model.params().map(kind).collect::<BTreeSet<_>>() {
            let run = evaluate(&model, &Zeroed(&checkpoint, &lost), ids).unwrap();
            let (actual, key) = match lost.starts_with("mtp.") {
                true => (run.draft.unwrap().logits, "mtp_logits"),
                false => (run.main.logits, "logits"),
            };
            let error = distance(&actual, &reference[key].rows()[..actual.len()]);
            assert!(error > 10.0 * TOLERANCE, "{name}: losing {lost} moves a logit by only {error}");
        }
    }
}

/// A fixture shows that an option works only if the logits depend on it.
#[test]
fn the_comparison_fails_when_an_option_is_changed() {
    for (name, changes) in [
        ("llama-biases-llama3-long", json!({"rope_scaling": {"high_freq_factor": 5}})),
        ("llama-dynamic-gelu", json!({"hidden_act": "silu"})),
        ("llama-dynamic-gelu", json!({"rms_norm_eps": 1e-6})),
        ("qwen3-window-yarn-long", json!({"sliding_window": 38})),
        ("qwen3-window-yarn-long", json!({"rope_scaling": {"attention_factor": 1}})),
        ("qwen3-layer-types-yarn", json!({"rope_parameters": {"truncate": true}})),
        ("qwen3-layer-types-yarn", json!({"rope_parameters": {"mscale": null}})),
        ("qwen3-layer-types-yarn", json!({"rope_parameters": {"beta_fast": null}})),
        ("gemma3-caps-linear-long", json!({"attn_logit_softcapping": null})),
        ("gemma3-caps-linear-long", json!({"final_logit_softcapping": null})),
        ("gemma3-caps-linear-long", json!({"rope_scaling": null})),
        ("gemma3-layer-types", json!({"rope_parameters": {"sliding_attention": {"factor": 1}}})),
        ("qwen3_5-biases-yarn", json!({"attention_bias": false})),
        ("qwen3_5-biases-yarn", json!({"rope_parameters": {"partial_rotary_factor": 0.5}})),
        ("kimi_linear-query-rank-long", json!({"attention_bias": false})),
        ("kimi_linear-groups", json!({"topk_group": 4})),
        ("kimi_linear-groups", json!({"moe_renormalize": true})),
        ("nemotron_h-plain-groups", json!({"topk_group": 3})),
        ("nemotron_h-plain-groups", json!({"time_step_limit": null})),
        ("nemotron_h-latent-biases", json!({"mlp_bias": false})),
        ("nemotron_h-latent-biases", json!({"mamba_hidden_act": "silu"})),
        ("mamba2-limits", json!({"time_step_limit": [0, 0.1]})),
        ("mamba2-limits", json!({"time_step_limit": [0.02, 100]})),
        ("qwen2-window", json!({"max_window_layers": 0})),
        ("qwen3_moe-dense-layer", json!({"norm_topk_prob": true})),
        ("qwen3_moe-dense-layer", json!({"use_sliding_window": false})),
        ("qwen3_next-grouped", json!({"norm_topk_prob": true})),
        ("mistral-window-gelu", json!({"sliding_window": null})),
        ("smollm3-unrotated-window", json!({"no_rope_layers": [1, 1]})),
        ("smollm3-unrotated-window", json!({"use_sliding_window": false})),
        ("phi3-partial-longrope", json!({"rope_scaling": {"attention_factor": 1}})),
        ("phi3-partial-longrope", json!({"original_max_position_embeddings": 69})),
        ("olmo3-window-yarn", json!({"rope_scaling": null})),
        ("granite-multipliers", json!({"residual_multiplier": 1})),
        ("granitemoehybrid-experts", json!({"position_embedding_type": "rope"})),
        ("falcon_h1-multipliers", json!({"mamba_norm_before_gate": false})),
        ("falcon_h1-multipliers", json!({"ssm_multipliers": [0.7, 1.5, 2.0, 2.5, 1.0]})),
        ("falcon_h1-multipliers", json!({"key_multiplier": 1})),
        ("glm4_moe-biases-norm", json!({"partial_rotary_factor": 1})),
        ("deepseek_v3-interleaved-yarn", json!({"rope_interleave": false})),
        ("deepseek_v3-interleaved-yarn", json!({"rope_scaling": {"mscale": 2, "mscale_all_dim": 2}})),
        ("deepseek_v3-interleaved-yarn", json!({"topk_group": 3})),
        ("gpt_oss-sinks-long", json!({"swiglu_limit": 7})),
        ("gpt_oss-sinks-long", json!({"swiglu_alpha": 1})),
        ("gemma2-caps", json!({"attn_logit_softcapping": null})),
        ("gemma4-shared-caches", json!({"sliding_window": 13})),
        ("gpt2-layer-scale", json!({"scale_attn_by_inverse_layer_idx": false})),
    ] {
        let name = format!("options/{name}");
        let (checkpoint, reference) = (Checkpoint::open(folder(&name)).unwrap(), reference(&name));
        let model = build(&changed_config(&name, changes.clone())).unwrap();
        let run = evaluate(&model, &checkpoint, &reference["input_ids"].ids()).unwrap();
        let error = distance(&run.main.logits, &reference["logits"].rows());
        assert!(error > 100.0 * TOLERANCE, "{name}: {changes} moves a logit by only {error}");
    }
}

/// These are built with their checkpoint, whose `A_log` is longer than a config alone implies.
#[test]
fn the_comparison_fails_when_an_option_of_kimi_k3_is_changed() {
    const NAME: &str = "options/kimi_k3-whole";
    let scratch = Scratch::of(NAME);
    let original = scratch.logits().unwrap();
    for changes in [
        json!({"attn_res_block_size": 3}),
        json!({"activation_situ_beta": 4}),
        json!({"activation_situ_linear_beta": null}),
        json!({"linear_attn_config": {"gate_lower_bound": -1}}),
    ] {
        scratch.write("config.json", changed_config(NAME, changes.clone()).to_string());
        assert!(distance(&scratch.logits().unwrap(), &original) > 100.0 * TOLERANCE, "{changes}");
    }
}
