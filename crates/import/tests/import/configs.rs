//! The ordinary ways in which one model's config gets written.

use millstream_graph::{Model, Op};
use serde_json::{Value, json};

use crate::fixtures::{
    ARCHITECTURES, build, build_text, changed_config, config_json, model, option_names, settings,
};

#[track_caller]
fn assert_same_model(name: &str, changes: Value) {
    assert!(build(&changed_config(name, changes)).unwrap() == model(name), "{name} changed");
}

fn parameters(model: &Model) -> usize {
    let tensors: std::collections::HashMap<_, _> =
        model.params().map(|p| (&p.tensor, &p.stored_shape)).collect();
    tensors.values().map(|shape| shape.iter().product::<usize>()).sum()
}

#[test]
fn a_byte_order_mark_and_crlf_are_accepted() {
    let text = format!("\u{feff}{:#}", config_json("llama")).replace('\n', "\r\n");
    assert!(build_text(&text).unwrap() == model("llama"));
}

#[test]
fn python_floats_are_read_bare_or_tagged() {
    assert_same_model("mamba2", json!({"time_step_limit": [0, {"__float__": "Infinity"}]}));
    let extra = r#"{"note": "a \" NaN \\", "low": -Infinity, "loss": NaN, "#;
    let text = config_json("mamba2").to_string().replacen('{', extra, 1);
    assert!(build_text(&text).unwrap() == model("mamba2"));
}

#[test]
fn integers_may_be_written_as_floats() {
    let config = changed_config("llama", json!({"num_hidden_layers": 4.0, "max_position_embeddings": "?"}));
    let built = build_text(&config.to_string().replace(r#""?""#, "1e3")).unwrap();
    assert!(built == Model { max_context: Some(1000), ..model("llama") });
}

/// Every key and word in capitals between spaces, and every number and switch in quotes.
fn respelt(value: &Value) -> Value {
    let shout = |text: &str| format!(" {} ", text.to_uppercase());
    match value {
        Value::Object(fields) if fields.contains_key("__float__") => value.clone(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (shout(key), respelt(value))).collect(),
        Value::Array(items) => items.iter().map(respelt).collect(),
        Value::String(text) => shout(text).into(),
        Value::Number(_) | Value::Bool(_) => shout(&value.to_string()).into(),
        Value::Null => Value::Null,
    }
}

/// A field that went unrecognised would take its default in silence.
#[test]
fn letter_case_spaces_and_quotes_change_no_model() {
    for name in ARCHITECTURES.map(String::from).into_iter().chain(option_names()) {
        let config = config_json(&name);
        assert!(build(&respelt(&config)).unwrap() == build(&config).unwrap(), "{name} changed");
    }
}

#[test]
fn the_fields_of_transformers_5_mean_the_same() {
    let rope = |theta: f64| json!({"rope_type": "default", "rope_theta": theta});
    assert_same_model("llama", json!({"rope_theta": null, "rope_parameters": rope(1e5), "head_dim": 32}));
    assert_same_model("qwen3", json!({"layer_types": vec!["full_attention"; 4], "dtype": "float16"}));
    let types = ["sliding_attention", "sliding_attention", "full_attention"].repeat(2);
    assert_same_model(
        "gemma3",
        json!({
            "rope_theta": 7, "rope_local_base_freq": 7, "sliding_window_pattern": null, "layer_types": types,
            "rope_parameters": {"full_attention": rope(1e6), "sliding_attention": rope(1e4)},
        }),
    );
    assert_same_model(
        "nemotron_h",
        json!({
            "hybrid_override_pattern": null, "num_hidden_layers": null,
            "layers_block_type": ["mamba", "moe", "linear_attention", "attention", "moe", "mlp"],
        }),
    );
    assert_same_model(
        "kimi_linear",
        json!({
            "linear_attn_config": null, "linear_num_heads": 4, "linear_head_dim": 32,
            "layer_types": ["linear_attention", "linear_attention", "linear_attention", "full_attention"],
            "first_k_dense_replace": 3, "mlp_layer_types": ["dense", "sparse", "sparse", "sparse"],
            "num_experts": null, "num_local_experts": 8, "num_experts_per_token": null, "num_experts_per_tok": 2,
        }),
    );
}

#[test]
fn the_fields_of_transformers_4_mean_the_same() {
    assert_same_model(
        "qwen3_5",
        json!({
            "layer_types": null, "rope_parameters": null, "rope_theta": 1e7, "partial_rotary_factor": 0.25,
        }),
    );
    assert_same_model("nemotron_h", json!({"head_dim": null, "attention_head_dim": 64}));
}

/// The counts are those of each architecture's default config in transformers 5.27.
#[test]
fn omitted_fields_take_the_defaults_of_transformers() {
    for (architecture, expected) in [
        ("llama", 6_738_415_616),
        ("qwen3", 12_049_461_248),
        ("gemma3_text", 2_628_658_432),
        ("qwen3_5_text", 8_953_803_264),
        ("qwen3_5_moe_text", 34_660_610_688),
        ("kimi_linear", 49_133_081_120),
        ("nemotron_h", 1_968_355_720),
        ("mamba2", 7_285_403_648),
        ("qwen2", 12_049_846_272),
        ("qwen3_moe", 15_350_731_776),
        ("qwen3_next", 79_674_391_296),
        ("mistral", 7_241_732_096),
        ("mixtral", 46_702_792_704),
        ("smollm3", 3_075_098_624),
        ("phi3", 3_821_079_552),
        ("olmo2", 6_888_624_128),
        ("olmo3", 6_888_624_128),
        ("granite", 6_738_415_616),
        ("granitemoehybrid", 38_601_064_448),
        ("lfm2", 2_705_497_600),
        ("falcon_h1", 8_514_961_408),
        ("glm4_moe", 103_481_206_400),
        ("deepseek_v3", 671_026_419_200),
        ("gpt_oss", 116_829_156_672),
        ("gemma2", 2_614_341_888),
        ("gemma4_text", 5_077_177_886),
        ("gpt2", 124_439_808),
    ] {
        assert_eq!(
            parameters(&build(&json!({"model_type": architecture})).unwrap()),
            expected,
            "{architecture}"
        );
    }
}

#[test]
fn null_is_off_where_transformers_only_tests_a_field() {
    let built = |name, changes| build(&changed_config(name, changes)).unwrap();
    let yarn = |truncate: Value| {
        built("options/qwen3-layer-types-yarn", json!({"rope_parameters": {"truncate": truncate}}))
    };
    assert!(yarn(json!(null)) == yarn(json!(false)) && yarn(json!(null)) != yarn(json!(true)));

    let normalised = |on: Value| built("kimi_linear", json!({"moe_renormalize": on}));
    assert!(
        normalised(json!(null)) == normalised(json!(false))
            && normalised(json!(null)) != model("kimi_linear")
    );

    let rotated =
        |part: Value| built("qwen3_5", json!({"rope_parameters": null, "partial_rotary_factor": part}));
    assert!(rotated(json!(null)) == rotated(json!(1)) && rotated(json!(null)) != rotated(json!(0.25)));
}

#[test]
fn yarn_for_one_kind_of_layer_always_truncates() {
    for truncate in [json!(null), json!(false)] {
        let changes = json!({"rope_parameters": {"full_attention": {"truncate": truncate}}});
        assert_same_model("options/gemma3-layer-types", changes);
    }
}

#[test]
fn kimis_published_names_win_over_those_of_transformers() {
    assert_same_model(
        "options/kimi_linear-groups",
        json!({"num_local_experts": 8, "num_experts_per_tok": 1, "norm_topk_prob": true, "n_group": 2, "n_shared_experts": 1}),
    );
}

#[test]
fn gemma_4_sizes_its_full_layers_by_either_kind_of_field() {
    assert_same_model(
        "options/gemma4-shared-caches",
        json!({
            "global_head_dim": null, "num_global_key_value_heads": null,
            "per_layer_config": {
                "01": {"head_dim": 16, "num_key_value_heads": 1}, "3": {"head_dim": 16, "num_key_value_heads": 1},
            },
        }),
    );
}

#[test]
fn phi_3_has_older_names_for_longrope() {
    for older in ["su", "yarn"] {
        assert_same_model("options/phi3-partial-longrope", json!({"rope_scaling": {"type": older}}));
    }
}

#[test]
fn a_wrapper_decides_whether_the_head_is_tied() {
    let mut config = config_json("qwen3_5");
    assert_eq!(settings(&mut config)["tie_word_embeddings"], true);
    config["tie_word_embeddings"] = json!(false);
    let untied = build(&config).unwrap();
    assert_eq!(untied[untied.main.head().unwrap().weights].matrices[0].tensor, "lm_head.weight");
}

#[test]
fn gemmas_wrapper_ties_the_head_by_default() {
    let text = changed_config("gemma3", json!({"tie_word_embeddings": false}));
    let tied = build(&json!({"model_type": "gemma3", "text_config": text})).unwrap();
    assert_eq!(tied[tied.main.head().unwrap().weights].matrices[0], tied.embedding);
}

#[test]
fn a_window_that_cannot_take_effect_is_dropped() {
    let windows = |name, changes| -> Vec<_> {
        let nodes = build(&changed_config(name, changes)).unwrap().main.nodes;
        nodes
            .into_iter()
            .filter_map(|n| if let Op::Cache(cache) = n.op { cache.window } else { None })
            .collect()
    };
    assert_eq!(windows("gemma3", json!({"max_position_embeddings": 25})), [24; 8]);
    assert!(windows("gemma3", json!({"max_position_embeddings": 24})).is_empty());
    assert!(windows("qwen3", json!({"sliding_window": 8, "max_window_layers": 0})).is_empty());
    assert!(windows("llama", json!({"sliding_window": 8, "use_sliding_window": false})).is_empty());
}
