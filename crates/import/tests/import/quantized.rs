//! Checkpoints that quantizers wrote, against those quantizers' own dequantization; and their faults.

use millstream_graph::{Param, Weights};
use millstream_import::{Checkpoint, Outline};
use safetensors::Dtype;
use serde_json::{Value, json};

use crate::fixtures::{
    Scratch, Tensor, Tensors, assert_dequantizes, assert_refused, changed_config, published, rename,
    with_notes,
};

const DOWN: &str = "model.layers.0.mlp.down_proj";

/// As `Scratch` and `changed_config` name a fixture.
fn layout(name: &str) -> String {
    format!("../checkpoints/quantized/{name}")
}

fn with_settings(name: &str, changes: Value) -> Scratch {
    let scratch = Scratch::of(&layout(name));
    scratch.write(
        "config.json",
        changed_config(&layout(name), json!({"quantization_config": changes})).to_string(),
    );
    scratch
}

fn edited(name: &str, change: impl FnOnce(&mut Tensors)) -> Scratch {
    let scratch = Scratch::of(&layout(name));
    scratch.edit(change);
    scratch
}

fn of_down(leaf: &str) -> String {
    format!("{DOWN}.{leaf}")
}

fn integers(values: impl IntoIterator<Item = i32>) -> Tensor {
    let bytes = Vec::from_iter(values.into_iter().flat_map(i32::to_le_bytes));
    Tensor { dtype: Dtype::I32, shape: vec![bytes.len() / 4], bytes }
}

#[track_caller]
fn assert_as_before(scratch: &Scratch) {
    let checkpoint = scratch.open().unwrap();
    checkpoint.model().unwrap();
    assert_dequantizes(&checkpoint, &scratch.path("dequantized.json"));
}

#[test]
fn every_layout_equals_its_librarys_dequantization() {
    let folders =
        Vec::from_iter(published("quantized").read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert_eq!(folders.len(), 17);
    for folder in folders {
        let checkpoint = Checkpoint::open(&folder).unwrap_or_else(|error| panic!("{error}"));
        assert!(assert_dequantizes(&checkpoint, &folder.join("dequantized.json")) >= 2);
        assert!(checkpoint.model().unwrap() == Outline::open(&folder).unwrap().model().unwrap());
    }
}

#[test]
fn fp8_has_one_meaning_under_every_librarys_names() {
    // The last blocks are short along both axes, so they cannot be told from the scales' shape.
    let blocks =
        with_settings("compressed-fp8-ragged", json!({"quant_method": "fp8", "weight_block_size": [20, 64]}));
    blocks.edit(|tensors| rename(tensors, "weight_scale", "weight_scale_inv"));
    let (_, notes) = with_notes(|| assert_as_before(&blocks));
    assert!(notes.len() == 1 && notes[0].contains("scales of activations"), "{notes:?}");
    assert_as_before(&with_settings("compressed-fp8-tensor", json!({"quant_method": "fp8"})));
    assert_as_before(&with_settings(
        "compressed-fp8-tensor",
        json!({"quant_method": "modelopt", "quant_algo": "FP8"}),
    ));

    let by_row = with_settings("fp8-tensor", json!({"quant_method": "fbgemm_fp8"}));
    by_row.edit(|tensors| {
        let scale = tensors.remove(&of_down("weight_scale_inv")).unwrap();
        tensors.insert(
            of_down("weight_scale"),
            Tensor { shape: vec![32, 1], bytes: scale.bytes.repeat(32), ..scale },
        );
    });
    assert_as_before(&by_row);
}

#[test]
fn mxfp4_is_read_under_the_names_that_transformers_saves() {
    assert_as_before(&edited("mxfp4", |tensors| {
        rename(tensors, "_proj_blocks", "_proj_blocks_blocks");
        rename(tensors, "_proj_scales", "_proj_blocks_scales");
    }));
}

#[test]
fn a_config_alone_shows_a_method_or_a_setting_that_is_not_read() {
    let vetted =
        |changes| Outline::open(with_settings("awq-gemm", changes).path("config.json"))?.check_readable();
    vetted(json!({})).unwrap();
    assert_refused(vetted(json!({"quant_method": "hqq"})), &["\"hqq\""]);
    assert_refused(vetted(json!({"version": "marlin"})), &["\"marlin\""]);
}

#[test]
fn both_kinds_of_fp8_have_their_levels() {
    let levels = |dtype, bytes: [u8; 5]| {
        let scratch = edited("fp8-tensor", |tensors| {
            tensors.insert("codes".into(), Tensor { dtype, shape: vec![1, 5], bytes: bytes.into() });
            tensors.insert("codes_scale".into(), Tensor::from_f32(&[], [2.0]));
        });
        scratch.open().unwrap().read(&Param::vector("codes", 5))
    };
    assert_eq!(
        levels(Dtype::F8_E4M3, [0, 1, 0x38, 0xbc, 0x7e]).unwrap(),
        [0.0, 1.0 / 256.0, 2.0, -3.0, 896.0]
    );
    assert_eq!(
        levels(Dtype::F8_E5M2, [0, 1, 0x3c, 0xbe, 0x7b]).unwrap(),
        [0.0, 1.0 / 32768.0, 2.0, -3.0, 114_688.0]
    );
    assert_refused(levels(Dtype::F8_E4M3, [0, 0, 0xff, 0, 0]), &["`codes`", "NaN at element 2"]);
}

#[test]
fn gptq_reads_groups_in_order_without_an_index_unless_act_order_is_claimed() {
    let drop_index = |tensors: &mut Tensors| drop(tensors.remove(&of_down("g_idx")));
    let clear_index = |tensors: &mut Tensors| tensors.get_mut(&of_down("g_idx")).unwrap().bytes.fill(0);
    for change in [drop_index, clear_index] {
        assert_as_before(&edited("gptq-4", change));
        assert_as_before(
            with_settings("gptq-4", json!({"desc_act": true, "static_groups": true})).edit(change),
        );
        assert_refused(
            edited("gptq-3-act-order", change).open(),
            &["down_proj.qweight", "`g_idx`", "desc_act"],
        );
    }
}

#[test]
fn compressed_tensors_follows_its_index_of_groups() {
    let weights =
        |scratch: &Scratch| scratch.open().unwrap().read(&Param::matrix(of_down("weight"), 32, 96)).unwrap();
    let with_index = |groups: &dyn Fn(i32) -> i32| {
        edited("compressed-int4-zeros", |tensors| {
            drop(tensors.insert(of_down("weight_g_idx"), integers((0..96).map(groups))))
        })
    };
    assert_as_before(&with_index(&|_| -1));
    // To count the groups backwards is to store their scales and zero points backwards.
    let mirrored = edited("compressed-int4-zeros", |tensors| {
        for (leaf, bytes) in [("weight_scale", 2), ("weight_zero_point", 4)] {
            for row in tensors.get_mut(&of_down(leaf)).unwrap().bytes.chunks_mut(3 * bytes) {
                (0..bytes).for_each(|byte| row.swap(byte, 2 * bytes + byte));
            }
        }
    });
    assert_eq!(weights(&with_index(&|input| 2 - input / 32)), weights(&mirrored));
    assert_ne!(weights(&with_index(&|input| input / 32)), weights(&mirrored));
}

#[test]
fn a_quantizers_bias_of_zeros_is_no_bias() {
    let with_bias = |value| {
        edited("gptq-4", |tensors| {
            drop(tensors.insert(of_down("bias"), Tensor::from_f32(&[32], [value; 32])))
        })
    };
    assert_as_before(&with_bias(0.0));
    assert_refused(with_bias(0.5).model(), &["down_proj.bias", "not call for"]);
}

#[test]
fn settings_that_are_not_read_or_that_lie_are_refused_but_leave_the_shapes() {
    let scheme = |weights: Value| json!({"config_groups": {"group_0": {"weights": weights}}});
    let also = |weights: Value| json!({"config_groups": {"other": {"weights": weights}}});
    let crowd = Value::from_iter((0..64).map(|group| (group.to_string(), json!({}))));
    for (name, changes, words) in [
        ("gptq-4", json!({"quant_method": "bitsandbytes"}), "\"bitsandbytes\", and not one of awq"),
        ("gptq-4", json!({"quant_method": null}), "no `quantization_config.quant_method`"),
        ("gptq-4", json!({"quant_method": "mxfp4"}), "no tensor is pre-quantized in that way"),
        (
            "gptq-4",
            json!({"quant_method": "awq", "format": "gemm", "checkpoint_format": null}),
            "qzeros` has shape",
        ),
        (
            "gptq-4",
            json!({"checkpoint_format": "marlin"}),
            "`quantization_config.checkpoint_format` has \"marlin\"",
        ),
        ("gptq-4", json!({"bits": 5}), "`quantization_config.bits` is 5"),
        ("gptq-4", json!({"bits": 8}), "codes of 8 bits"),
        ("gptq-4", json!({"group_size": 16}), "scales` has shape"),
        ("awq-gemm", json!({"version": "gemv_fast"}), "\"gemv_fast\""),
        ("awq-gemm", json!({"version": "gemv"}), "has shape"),
        ("awq-gemm", json!({"bits": 3}), "`quantization_config.bits` is 3"),
        ("awq-gemm", json!({"backend": "llm-awq"}), "`quantization_config.backend`"),
        ("fp8-blocks", json!({"weight_block_size": [32, 32]}), "weight_scale_inv` has shape"),
        ("fp8-blocks", json!({"weight_block_size": null}), "weight_scale_inv` has shape"),
        ("fp8-blocks", json!({"weight_block_size": [16]}), "a pair"),
        ("fp8-blocks", json!({"quant_method": "modelopt", "quant_algo": "NVFP4"}), "\"NVFP4\""),
        ("compressed-int4", json!({"format": "nvfp4-pack-quantized"}), "\"nvfp4-pack-quantized\""),
        ("compressed-int4", json!({"sparsity_config": {"format": "sparse-24-bitmask"}}), "sparse-24-bitmask"),
        ("compressed-int4", json!({"transform_config": {"config_groups": {}}}), "transform_config`"),
        ("compressed-int4", json!({"config_groups": crowd}), "limit of 64"),
        ("compressed-int4", json!({"config_groups": null}), "none of `config_groups`"),
        ("compressed-int4", scheme(json!({"num_bits": 8})), "codes of 8 bits"),
        ("compressed-int4", scheme(json!({"type": "float"})), "4-bit floats"),
        ("compressed-int4", scheme(json!({"strategy": "tensor_group"})), "\"tensor_group\""),
        ("compressed-int4", scheme(json!({"symmetric": false})), "lacks the `weight_zero_point`"),
        ("compressed-int4", scheme(json!({"actorder": "group"})), "lacks the `weight_g_idx`"),
        ("compressed-int4", also(json!({"num_bits": 4, "group_size": 40})), "fits more than one"),
    ] {
        let scratch = with_settings(name, changes);
        assert_refused(scratch.model(), &[words]);
        assert_eq!(Outline::open(scratch.path("")).unwrap().model().unwrap().vocabulary(), 16);
    }
}

#[test]
fn tensors_that_are_missing_or_that_lie() {
    for (name, leaf) in [
        ("gptq-4", "qzeros"),
        ("awq-gemm", "scales"),
        ("fp8-blocks", "weight_scale_inv"),
        ("compressed-int4", "weight_scale"),
        ("compressed-int4", "weight_shape"),
    ] {
        assert_refused(
            edited(name, |tensors| drop(tensors.remove(&of_down(leaf)))).open(),
            &[DOWN, "lacks", leaf],
        );
    }
    let empty = Tensor { dtype: Dtype::I32, shape: vec![0, 32], bytes: Vec::new() };
    for (name, leaf, tensor, words) in [
        ("gptq-4", "g_idx", integers([3; 96]), "names group 3, but there are 3"),
        ("gptq-4", "g_idx", integers([-1; 96]), "names group -1"),
        ("gptq-4", "g_idx", integers([1; 64]), "64 codes of 4 bits"),
        ("gptq-4", "qweight", empty, "not empty"),
        ("gptq-4", "qweight", Tensor::from_f32(&[12, 32], [0.0; 384]), "has type F32"),
        ("gptq-4", "weight", Tensor::from_f32(&[1], [0.0]), "keep only one"),
        ("compressed-int4", "weight_shape", integers([32, 64]), "64 codes of 4 bits"),
        ("compressed-int4", "weight_shape", integers([16, 96]), "implies [16, 96]"),
        ("compressed-int4", "weight_global_scale", Tensor::from_f32(&[1], [2.0]), "has no place"),
    ] {
        assert_refused(
            edited(name, |tensors| drop(tensors.insert(of_down(leaf), tensor))).model(),
            &[DOWN, words],
        );
    }
}
