//! The graph and its evaluator against the outputs of transformers.

use std::collections::BTreeSet;
use std::ops::Range;

use millstream_graph::{Error, Model, Node, Op, Param, ValueId, Weights, evaluate};
use millstream_import::Checkpoint;
use serde_json::json;

use crate::fixtures::{ARCHITECTURES, build, changed_config, distance, folder, option_names, reference};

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
    for architecture in ARCHITECTURES {
        assert!(
            names.iter().any(|name| name.starts_with(&format!("options/{architecture}-"))),
            "none for {architecture}"
        );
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
    const TOKENS: usize = 12;
    for name in ARCHITECTURES {
        let checkpoint = Checkpoint::open(folder(name)).unwrap();
        let model = checkpoint.model().unwrap();
        let reference = reference(name);
        let ids = &reference["input_ids"].ids()[..TOKENS];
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
    ] {
        let name = format!("options/{name}");
        let (checkpoint, reference) = (Checkpoint::open(folder(&name)).unwrap(), reference(&name));
        let model = build(&changed_config(&name, changes.clone())).unwrap();
        let run = evaluate(&model, &checkpoint, &reference["input_ids"].ids()).unwrap();
        let error = distance(&run.main.logits, &reference["logits"].rows());
        assert!(error > 100.0 * TOLERANCE, "{name}: {changes} moves a logit by only {error}");
    }
}
