//! The same weights, as transformers, training code and MLX store them.

use millstream_graph::Rows;

use crate::fixtures::{
    ARCHITECTURES, Scratch, Tensor, Tensors, assert_refused, assert_same_logits, distance, rename,
};

/// The start of each name that has this ending.
fn stems(tensors: &Tensors, ending: &str) -> Vec<String> {
    let stems =
        Vec::from_iter(tensors.keys().filter_map(|name| name.strip_suffix(ending).map(str::to_owned)));
    assert!(!stems.is_empty(), "no name ends in {ending}");
    stems
}

/// Takes tensors out, and joins them along their first axis.
fn join(tensors: &mut Tensors, names: impl IntoIterator<Item = String>) -> Tensor {
    let parts = names.into_iter().map(|name| tensors.remove(&name).unwrap());
    let append = |mut whole: Tensor, part: Tensor| {
        whole.shape[0] += part.shape[0];
        whole.bytes.extend(part.bytes);
        whole
    };
    parts.reduce(append).unwrap()
}

/// Replaces these matrices of each expert by one tensor for the block.
fn stack_experts(tensors: &mut Tensors, leaves: &[&str], stacked: &str) {
    for block in stems(tensors, &format!("experts.0.{}.weight", leaves[0])) {
        let name = |expert: usize, leaf: &str| format!("{block}experts.{expert}.{leaf}.weight");
        let experts = (0..).take_while(|&expert| tensors.contains_key(&name(expert, leaves[0]))).count();
        let names = (0..experts).flat_map(|expert| leaves.iter().map(move |leaf| name(expert, leaf)));
        let all = join(tensors, names);
        let shape = vec![experts, all.shape[0] / experts, all.shape[1]];
        tensors.insert(format!("{block}{stacked}"), Tensor { shape, ..all });
    }
}

fn prefix(tensors: &mut Tensors, prefix: &str) {
    rename(tensors, "", prefix);
}

#[test]
fn kimi_as_transformers_saves_it() {
    assert_same_logits("kimi_linear", |tensors| rename(tensors, ".mlp.", ".block_sparse_moe."));
    // With `save_original_format=False`.
    for name in ["kimi_linear", "options/kimi_linear-groups"] {
        assert_same_logits(name, |tensors| {
            rename(tensors, ".block_sparse_moe.", ".mlp.");
            stack_experts(tensors, &["w1", "w3"], "experts.gate_up_proj");
            stack_experts(tensors, &["w2"], "experts.down_proj");
            for leaf in ["f_a_proj", "f_b_proj", "dt_bias", "A_log"] {
                rename(tensors, leaf, &format!("forget_gate.{leaf}"));
            }
            for block in stems(tensors, "q_conv1d.weight") {
                let all =
                    join(tensors, ["q", "k", "v"].map(|letter| format!("{block}{letter}_conv1d.weight")));
                tensors.insert(format!("{block}conv1d.weight"), all);
            }
        });
    }
}

#[test]
fn nemotron_as_transformers_holds_it() {
    for name in ["nemotron_h", "options/nemotron_h-plain-groups"] {
        assert_same_logits(name, |tensors| {
            rename(tensors, "backbone.", "model.");
            stack_experts(tensors, &["up_proj"], "experts.up_proj");
            stack_experts(tensors, &["down_proj"], "experts.down_proj");
        });
    }
}

#[test]
fn experts_as_transformers_holds_them() {
    for name in [
        "qwen3_moe-dense-layer",
        "qwen3_next-grouped",
        "glm4_moe-biases-norm",
        "deepseek_v3-interleaved-yarn",
    ] {
        assert_same_logits(&format!("options/{name}"), |tensors| {
            stack_experts(tensors, &["gate_proj", "up_proj"], "experts.gate_up_proj");
            stack_experts(tensors, &["down_proj"], "experts.down_proj");
        });
    }
    assert_same_logits("options/mixtral-experts", |tensors| {
        rename(tensors, ".block_sparse_moe.", ".mlp.");
        stack_experts(tensors, &["w1", "w3"], "experts.gate_up_proj");
        stack_experts(tensors, &["w2"], "experts.down_proj");
    });
    assert_same_logits("options/granitemoehybrid-experts", |tensors| {
        rename(tensors, "moe.input_linear.weight", "moe.experts.gate_up_proj");
        rename(tensors, "moe.output_linear.weight", "moe.experts.down_proj");
        rename(tensors, "router.layer.", "router.");
    });
}

#[test]
fn what_published_checkpoints_hold_to_no_purpose_is_passed_over() {
    let add =
        |tensors: &mut Tensors, name: &str| drop(tensors.insert(name.into(), Tensor::from_f32(&[1], [1.0])));
    assert_same_logits("options/gpt2-layer-scale", |tensors| {
        add(tensors, "h.1.attn.bias");
        prefix(tensors, "transformer.");
    });
    assert_same_logits("options/gemma4-shared-caches", |tensors| {
        add(tensors, "model.language_model.layers.3.self_attn.k_proj.weight");
        add(tensors, "model.audio_tower.output_proj.weight");
    });
}

#[test]
fn the_wrappers_of_training_code_do_not_matter() {
    for name in ARCHITECTURES {
        assert_same_logits(name, |tensors| {
            prefix(tensors, "module._orig_mod.base_model.model.");
            rename(tensors, "layers.0.", "layers.0._fsdp_wrapped_module._checkpoint_wrapped_module.");
            rename(tensors, "_proj.weight", "_proj.base_layer.weight");
        });
    }
}

#[test]
fn a_base_model_needs_a_tied_head() {
    assert_same_logits("gemma3", |tensors| rename(tensors, "model.", ""));
    let base = Scratch::of("mamba2");
    base.edit(|tensors| tensors.retain(|name, _| name != "lm_head.weight"));
    assert_refused(base.model(), &["`lm_head.weight` is missing", "base model", "AutoModelForCausalLM"]);
}

#[test]
fn an_adapter_must_be_merged() {
    let scratch = Scratch::of("llama");
    scratch.edit(|tensors| {
        rename(tensors, "q_proj.weight", "q_proj.base_layer.weight");
        let name = "model.layers.0.self_attn.q_proj.lora_A.default.weight";
        tensors.insert(name.into(), Tensor::from_f32(&[1, 128], [1.0; 128]));
    });
    assert_refused(scratch.model(), &["lora_A", "merge_and_unload"]);

    let scratch = Scratch::of("llama");
    assert_refused(
        scratch.write("adapter_config.json", "{}").open(),
        &["adapter_config.json", "merge_and_unload"],
    );
    assert_refused(scratch.remove("config.json").remove("model.safetensors").open(), &["merge_and_unload"]);
}

#[test]
fn names_that_do_not_match_are_shown() {
    let scratch = Scratch::of("llama");
    for (from, to, found) in [
        ("self_attn.k_proj", "attention.wk", "`model.layers.0.attention.wk.weight`"),
        ("model.", "policy.", "`policy.embed_tokens.weight`"),
    ] {
        let message = scratch.edit(|tensors| rename(tensors, from, to)).model().unwrap_err().to_string();
        assert!(message.contains("is missing") && message.contains(found), "{message}");
        assert!(!message.contains("config"), "{message}");
    }
}

/// MLX stores a convolution as [channels, taps, 1].
fn turn_convolutions(tensors: &mut Tensors) {
    for stem in stems(tensors, "conv1d.weight") {
        tensors.get_mut(&format!("{stem}conv1d.weight")).unwrap().shape.swap(1, 2);
    }
}

fn qwen3_5_by_mlx(tensors: &mut Tensors) {
    tensors.retain(|name, _| !name.starts_with("mtp.") && !name.contains("visual"));
    rename(tensors, "model.language_model.", "language_model.model.");
    turn_convolutions(tensors);
    for (name, tensor) in tensors {
        if name.ends_with("norm.weight") && !name.contains("linear_attn") {
            *tensor =
                Tensor::from_f32(&tensor.shape, tensor.values().into_iter().map(|value| value as f32 + 1.0));
        }
    }
}

#[track_caller]
fn assert_same_by_mlx(name: &str, change: impl FnOnce(&mut Tensors)) {
    let scratch = Scratch::of(name);
    let before: Rows = scratch.logits().unwrap();
    assert_eq!(distance(&scratch.save_as("mlx", change).logits().unwrap(), &before), 0.0, "{name}");
}

#[test]
fn conversions_by_mlx_give_the_same_logits() {
    for name in ["llama", "qwen3", "gemma3", "qwen3_5"] {
        assert_same_by_mlx(name, |_| {});
    }
    assert_same_by_mlx("mamba2", turn_convolutions);
    assert_same_by_mlx("nemotron_h", |tensors| {
        turn_convolutions(tensors);
        stack_experts(tensors, &["up_proj"], "switch_mlp.fc1.weight");
        stack_experts(tensors, &["down_proj"], "switch_mlp.fc2.weight");
    });
    assert_same_by_mlx("qwen3_5", qwen3_5_by_mlx);
    assert_same_by_mlx("qwen3_5_moe", |tensors| {
        qwen3_5_by_mlx(tensors);
        rename(tensors, "experts.down_proj", "switch_mlp.down_proj.weight");
        for block in stems(tensors, "experts.gate_up_proj") {
            let Tensor { dtype, shape, bytes } =
                tensors.remove(&format!("{block}experts.gate_up_proj")).unwrap();
            for (part, leaf) in ["gate_proj", "up_proj"].into_iter().enumerate() {
                let matrices = bytes.chunks(bytes.len() / shape[0] / 2).skip(part).step_by(2);
                let half = Tensor {
                    dtype,
                    shape: vec![shape[0], shape[1] / 2, shape[2]],
                    bytes: matrices.flatten().copied().collect(),
                };
                tensors.insert(format!("{block}switch_mlp.{leaf}.weight"), half);
            }
        }
    });
}

#[test]
fn what_mlx_leaves_in_doubt_is_refused_by_its_name() {
    assert_refused(Scratch::of("qwen3_5").save_as("pt", qwen3_5_by_mlx).model(), &["MLX", "conv1d"]);
    let squeezed = |tensors: &mut Tensors| {
        qwen3_5_by_mlx(tensors);
        tensors.values_mut().for_each(|tensor| tensor.shape.retain(|&size| size != 1));
    };
    assert_refused(Scratch::of("qwen3_5").save_as("mlx", squeezed).model(), &["MLX", "norms"]);
    let renamed = |tensors: &mut Tensors| rename(tensors, "_conv1d.", "_conv.conv.");
    assert_refused(Scratch::of("kimi_linear").save_as("mlx", renamed).model(), &["MLX", "_conv.conv."]);
    let falcon = Scratch::of("options/falcon_h1-multipliers");
    assert_refused(falcon.save_as("mlx", turn_convolutions).model(), &["MLX", "multipliers"]);
}

#[test]
fn an_axis_of_one_may_not_move() {
    let scratch = Scratch::of("qwen3_5_moe");
    scratch.edit(|tensors| {
        tensors
            .get_mut("model.language_model.layers.0.mlp.shared_expert_gate.weight")
            .unwrap()
            .shape
            .reverse();
    });
    assert_refused(scratch.model(), &["[128, 1]", "[1, 128]"]);
}
