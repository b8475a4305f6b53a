//! Configs that are wrong, or that ask for something that is not implemented.

use millstream_import::Config;
use serde_json::{Value, json};

use crate::fixtures::{
    ARCHITECTURES, assert_refused, build, build_text, changed_config, config_json, folder, option_names,
};

/// Each change must be refused with the file, the field and some of the reason.
#[track_caller]
fn assert_each_refused<const N: usize>(cases: [(&str, Value, &str); N]) {
    for (name, changes, words) in cases {
        assert_refused(build(&changed_config(name, changes)), &["config.json", words]);
    }
}

#[test]
fn text_that_is_no_config() {
    for text in ["", "[1]", "{\"a\": ", "{\"a\": \"\\", "Infinity0", &"[".repeat(100_000)] {
        assert_refused(build_text(text), &["config.json", "not a JSON object"]);
    }
    assert_refused(Config::from_bytes("c.json", b"{\0}\0"), &["c.json", "UTF-8"]);
    assert_refused(build_text("version https://git-lfs.github.com/spec/v1\n"), &["git lfs pull"]);
    assert_refused(build_text("{}"), &["`model_type` is missing", "llama"]);
    assert_refused(Config::read(folder("llama")), &["not a regular file"]);
    assert_refused(Config::read(folder("absent.json")), &["cannot read", "absent.json"]);
}

#[test]
fn an_unknown_architecture_gets_the_list_of_known_ones() {
    let error = build(&json!({"model_type": "bloom"}));
    assert_refused(
        error,
        &["\"bloom\"", "llama", "gemma3_text", "gpt_oss", "kimi_k3", "docs/adding-an-architecture.md"],
    );
    assert_refused(
        build(&json!({"model_type": "llava", "text_config": config_json("llama")})),
        &["\"llava\""],
    );
    assert_refused(build(&json!({"model_type": "gemma3"})), &["`text_config` is missing"]);
}

#[test]
fn options_that_are_not_implemented() {
    assert_each_refused([
        ("llama", json!({"rope_scaling": {"type": "mrope"}}), "`rope_scaling.type` has \"mrope\""),
        ("llama", json!({"rope_interleaved": true}), "`rope_interleaved`"),
        ("llama", json!({"partial_rotary_factor": 0.5}), "`partial_rotary_factor` is 0.5"),
        ("llama", json!({"hidden_act": "mish"}), "`hidden_act` has \"mish\""),
        ("llama", json!({"sliding_window": 16}), "`sliding_window` is 16"),
        ("llama", json!({"Is_Causal": "No"}), "`is_causal`"),
        ("llama", json!({"is_causal": null}), "`is_causal` is null"),
        ("llama", json!({"configuration_files": ["config.5.0.json"]}), "`configuration_files`"),
        ("llama", json!({"is_causal": false}), "`is_causal`"),
        ("llama", json!({"per_layer_config": {"1": {"head_dim": 8}}}), "`per_layer_config`"),
        ("qwen3", json!({"layer_types": vec!["chunked_attention"; 4]}), "\"chunked_attention\""),
        ("qwen3", json!({"rope_parameters": {"full_attention": {}}}), "`rope_parameters.full_attention`"),
        ("gemma3", json!({"use_bidirectional_attention": true}), "`use_bidirectional_attention`"),
        ("gemma3", json!({"rope_parameters": {"rope_theta": 100}}), "`rope_parameters`"),
        ("qwen3_5", json!({"attn_output_gate": false}), "`text_config.attn_output_gate`"),
        ("qwen3_5", json!({"output_gate_type": "sigmoid"}), "output_gate_type"),
        ("qwen3_5", json!({"mtp_use_dedicated_embeddings": true}), "mtp_use_dedicated_embeddings"),
        ("qwen3_5_moe", json!({"mlp_only_layers": [0]}), "mlp_only_layers"),
        ("qwen3_5_moe", json!({"norm_topk_prob": false}), "norm_topk_prob"),
        ("kimi_linear", json!({"mla_use_nope": false}), "`mla_use_nope`"),
        ("kimi_linear", json!({"moe_router_activation_func": "softmax"}), "`moe_router_activation_func`"),
        ("kimi_linear", json!({"moe_layer_freq": 2}), "`moe_layer_freq`"),
        ("options/kimi_linear-groups", json!({"use_grouped_topk": false}), "`use_grouped_topk`"),
        (
            "nemotron_h",
            json!({"attention_bias": true, "sliding_window": 9}),
            "`attention_bias`, `sliding_window`",
        ),
        ("nemotron_h", json!({"mamba_proj_bias": true}), "`mamba_proj_bias`"),
        ("nemotron_h", json!({"n_shared_experts": 2}), "`n_shared_experts`"),
        ("mamba2", json!({"rms_norm": false}), "`rms_norm`"),
        ("options/nemotron_h-draft", json!({"mtp_hybrid_override_pattern": "ME"}), "draft a Mamba-2 layer"),
        ("options/deepseek_v3-interleaved-yarn", json!({"scoring_func": "softmax"}), "`scoring_func`"),
        (
            "options/gemma4-experts",
            json!({"use_bidirectional_attention": "all"}),
            "`use_bidirectional_attention`",
        ),
        (
            "options/gemma4-experts",
            json!({"per_layer_config": {"1": {"skip": true}}}),
            "`per_layer_config.1.skip`",
        ),
        ("options/gpt2-layer-scale", json!({"add_cross_attention": true}), "`add_cross_attention`"),
    ]);
}

#[test]
fn values_that_cannot_be_right() {
    assert_each_refused([
        ("llama", json!({"hidden_size": 0}), "`hidden_size` is 0, but must be a whole number from 1"),
        ("llama", json!({"hidden_size": -128}), "`hidden_size` is -128"),
        ("llama", json!({"hidden_size": 128.5}), "`hidden_size` is 128.5"),
        ("llama", json!({"hidden_size": "1,024"}), "`hidden_size` is \"1,024\""),
        ("llama", json!({"hidden_size": 3}), "`head_dim`"),
        ("llama", json!({"head_dim": 31}), "`head_dim` gives RoPE 31"),
        ("llama", json!({"num_key_value_heads": 3}), "multiple of `num_key_value_heads`"),
        ("llama", json!({"rms_norm_eps": {"__float__": "NaN"}}), "`rms_norm_eps` is NaN"),
        ("llama", json!({"rope_theta": 1}), "`rope_theta` is 1"),
        ("llama", json!({"rope_scaling": {"rope_type": "linear"}}), "`rope_scaling.factor` is missing"),
        ("llama", json!({"mlp_bias": "some"}), "true or false"),
        ("qwen3", json!({"layer_types": ["full_attention"]}), "`layer_types` has 1 entries"),
        ("qwen3", json!({"layer_types": vec!["sliding_attention"; 4]}), "no window"),
        ("gemma3", json!({"sliding_window": null}), "`sliding_window`"),
        ("gemma3", json!({"final_logit_softcapping": 0}), "`final_logit_softcapping` is 0"),
        ("qwen3_5", json!({"linear_num_key_heads": 3}), "`linear_num_key_heads`"),
        ("qwen3_5_moe", json!({"num_experts_per_tok": 9}), "at most `num_experts`"),
        ("kimi_linear", json!({"linear_attn_config": {"kda_layers": [0, 1, 2]}}), "kda_layers"),
        ("kimi_linear", json!({"linear_attn_config": {"kda_layers": [1, 3]}}), "must list layer 2"),
        ("kimi_linear", json!({"num_expert_group": 3}), "`num_expert_group` is 3"),
        ("nemotron_h", json!({"n_group": 4}), "`topk_group` is 1"),
        ("nemotron_h", json!({"hybrid_override_pattern": "MX"}), "`hybrid_override_pattern`"),
        ("mamba2", json!({"expand": 3}), "`expand` is 3"),
        ("mamba2", json!({"time_step_limit": [2, 1]}), "`time_step_limit`"),
        (
            "options/phi3-partial-longrope",
            json!({"rope_scaling": {"long_factor": [1]}}),
            "a list of 3 positive",
        ),
        ("options/smollm3-unrotated-window", json!({"no_rope_layers": [1]}), "each of the 2 layers"),
        ("options/falcon_h1-multipliers", json!({"mamba_d_head": 8}), "`mamba_d_head` is 8"),
        ("options/deepseek_v3-interleaved-yarn", json!({"qk_rope_head_dim": 5}), "`qk_rope_head_dim` is 5"),
        ("options/gemma4-shared-caches", json!({"num_kv_shared_layers": 3}), "num_kv_shared_layers` is 3"),
        ("options/gemma4-shared-caches", json!({"vocab_size_per_layer_input": 9}), "at least `vocab_size`"),
        ("options/gemma4-experts", json!({"per_layer_config": {"2": {}}}), "names no layer"),
    ]);
}

#[test]
fn absurd_sizes() {
    let many_layers = json!({"num_hidden_layers": 1000, "layer_types": null, "num_experts": 4000});
    let many_heads = json!({"num_hidden_layers": 1024, "num_attention_heads": 1024, "num_key_value_heads": 1024, "head_dim": 64});
    let huge = json!({"num_hidden_layers": 1000, "hidden_size": 100_000, "intermediate_size": 100_000, "head_dim": 32});
    assert_each_refused([
        ("llama", json!({"num_hidden_layers": 1e9}), "`num_hidden_layers`"),
        ("llama", json!({"vocab_size": u64::MAX}), "`vocab_size`"),
        ("llama", json!({"max_position_embeddings": 1e30}), "`max_position_embeddings`"),
        ("llama", json!({"num_attention_heads": 1024, "head_dim": 1024}), "`num_attention_heads × head_dim`"),
        ("llama", many_heads, "1048576 KV heads in all, over the limit of 16384"),
        ("llama", huge, "parameters, over the limit"),
        ("qwen3_5_moe", many_layers, "num_hidden_layers × num_experts` is 4000000"),
        ("nemotron_h", json!({"hybrid_override_pattern": "M".repeat(5000)}), "1 to 1024"),
    ]);
}

/// The JSON pointer of every value within `value`.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(entries) => {
            entries.iter().map(|(key, child)| (format!("{prefix}/{key}"), child)).collect()
        }
        Value::Array(items) => {
            items.iter().take(2).enumerate().map(|(i, item)| (format!("{prefix}/{i}"), item)).collect()
        }
        _ => vec![],
    };
    children
        .into_iter()
        .flat_map(|(pointer, child)| [pointers(child, &pointer), vec![pointer]].concat())
        .collect()
}

/// No value may panic, or slip past the config's checks to be caught only as an invalid graph.
#[test]
fn any_value_in_any_field_builds_or_is_refused_as_a_config_error() {
    let values = json!([null, true, 0, 1, 3, -1, 0.5, 1e-300, 1e15, 1e300, 131_071, "", [], [0], {}, {"__float__": "NaN"}]);
    let (mut built, mut refused) = (0, 0);
    for name in ARCHITECTURES.map(String::from).into_iter().chain(option_names()) {
        let original = config_json(&name);
        for pointer in pointers(&original, "") {
            for value in values.as_array().unwrap() {
                let mut config = original.clone();
                *config.pointer_mut(&pointer).unwrap() = value.clone();
                match build(&config) {
                    Ok(_) => built += 1,
                    Err(error) => {
                        assert!(
                            error.to_string().starts_with("config.json: "),
                            "{name} {pointer}={value}: {error}"
                        );
                        refused += 1;
                    }
                }
            }
        }
    }
    assert!(built > 1000 && refused > 1000, "{built} built, {refused} refused");
}
