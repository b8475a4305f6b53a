//! Precision maps: what they mean, how they may be spelt, and what is refused.

use millstream_graph::Model;
use millstream_import::Checkpoint;
use millstream_isa::Format::{self, *};
use millstream_quantize::{CacheBits, Precision, StateBits, family_name};

fn model(name: &str) -> Model {
    Checkpoint::open(format!("../../tests/models/{name}")).unwrap().model().unwrap()
}

/// The formats, without repeats, of a family's tensors whose names hold `part`.
fn formats(map: &str, model: &Model, family: &str, part: &str) -> Vec<Format> {
    let map = Precision::from_toml(map).unwrap();
    map.check(model).unwrap();
    let banks = model
        .banks
        .iter()
        .filter(|bank| family_name(bank.role) == family && bank.matrices[0].tensor.contains(part));
    let mut formats: Vec<_> = banks.flat_map(|bank| map.bands(bank)).map(|band| band.1).collect();
    formats.dedup();
    formats
}

#[test]
fn later_rules_win_and_conditions_combine() {
    let map = r#"weights = "w6"
        rule = [
            {family = "mlp", format = "w4"},
            {layers = "1", format = "w5"},
            {tensor = "down_proj", layers = [0, 1], format = "w16"},
        ]"#;
    let llama = model("llama");
    for (family, part, format) in [
        ("attention", ".0.", W6),
        ("attention", ".1.", W5),
        ("mlp", "0.mlp.up", W4),
        ("mlp", "1.mlp.up", W5),
        ("mlp", "1.mlp.down", W16),
        ("head", "", W6),
    ] {
        assert_eq!(formats(map, &llama, family, part), [format], "{family} {part}");
    }
}

#[test]
fn gates_and_the_drafts_head_must_be_asked_for() {
    let (model, rule) = (model("qwen3_5_moe"), |scope: &str| format!("[[rule]]\n{scope}\nformat = 'w6'"));
    assert_eq!(formats(&rule("layers = 0"), &model, "gates", ""), [W16]);
    assert_eq!(formats(&rule("family = 'gates'"), &model, "gates", ""), [W6]);
    assert_eq!(formats(&rule("tensor = 'mlp.gate'"), &model, "gates", "mlp.gate."), [W6]);
    assert_eq!(formats(&rule("tensor = 'mlp.gate'"), &model, "shared_experts", ""), [W8]);
    assert_eq!(formats(&rule("tensor = '*'"), &model, "draft_head", ""), [W4]);
    assert_eq!(formats(&rule("family = 'draft_head'"), &model, "draft_head", ""), [W6]);
}

#[test]
fn tokens_cut_the_head_into_bands() {
    let text = "rule = [
        {tokens = '0-127, 256-287', format = 'w16'},
        {family = 'head', tokens = '32-63', format = 'w4'},
        {tokens = '128-159', format = 'w8'},
    ]";
    let (llama, map) = (model("llama"), Precision::from_toml(text).unwrap());
    let rest = 288..llama.vocabulary();
    assert_eq!(
        map.bands(&llama[llama.main.head().unwrap().weights]),
        [(0..32, W16), (32..64, W4), (64..128, W16), (128..256, W8), (256..288, W16), (rest, W8)]
    );
    assert_eq!(formats(text, &llama, "mlp", ""), [W8]);
    assert_eq!(Precision::from_toml(&map.to_toml()).unwrap(), map);
}

#[test]
fn runs_of_tokens_count_together() {
    let map = |tokens: &str| {
        Precision::from_toml(&format!("rule = [{{tokens = {tokens}, format = 'w4'}}]")).unwrap()
    };
    for tokens in ["'0-15,16-31'", "'16-31, 0-20'", "[0, '1-3.1e1', '4-9']"] {
        assert_eq!(map(tokens), map("'0-31'"), "{tokens}");
    }
    assert!(map("'0-15, 17-31'").check(&model("llama")).unwrap_err().to_string().contains("whole groups"));
}

#[test]
fn a_width_for_what_the_model_lacks_is_refused() {
    for (map, lacks, has) in [("cache_bits = 8", "mamba2", "llama"), ("state_bits = 16", "llama", "mamba2")] {
        let check = |name| Precision::from_toml(map).unwrap().check(&model(name));
        assert!(
            check(lacks).unwrap_err().to_string().contains("this model has no") && check(has).is_ok(),
            "{map}"
        );
    }
}

#[test]
fn spelling_does_not_matter() {
    let plain = "cache_bits = 8\nstate_bits = 16\n[[rule]]\nfamily = 'routed_experts'\nlayers = '1-2, 3'\nformat = 'w4'";
    let odd = "Version = 1.0\r\nCache-Bits = '8'\r\nSTATE_BITS = 1.6e1\r\n[[Rule]]\r\nFamily = ' Routed experts'\r\nlayers = ['1.0 - 0x2', 3.0]\r\nformat = 'W4 '";
    let map = Precision::from_toml(plain).unwrap();
    assert_eq!((map.weights, map.cache, map.state), (W8, CacheBits::Eight, StateBits::Sixteen));
    assert_eq!(Precision::from_toml(odd).unwrap(), map);
    assert_eq!(Precision::from_toml(&map.to_toml()).unwrap(), map);
}

#[test]
fn only_a_map_that_names_an_image_needs_version_2() {
    let text = format!("image = 'a \"b\".image'\nimage_checksum = '{}'\nweights = 'w5'", "0F".repeat(16));
    let map = Precision::from_toml(&text).unwrap();
    let again = Precision::from_toml(&map.to_toml()).unwrap().tuned.unwrap();
    assert_eq!((again.file.to_str(), again.checksum), (Some("a \"b\".image"), "0f".repeat(16)));
    assert!(
        map.to_toml().starts_with("version = 2\n") && map.formats().to_toml().starts_with("version = 1\n")
    );
}

#[test]
fn faults_are_named() {
    let kimi = model("kimi_linear");
    for (map, cause) in [
        ("version = 3\nnew = 1", "`version` is 3"),
        ("version = 1\nimage = 'a'", "`image` is no key"),
        ("version = 2\nimage = 'a'", "go together"),
        ("image = 'a'\nimage_checksum = 'abc'", "32 hexadecimal digits"),
        ("weight = 'w8'", "`weight` is no key"),
        ("weights = 'w8'\nWeights = 'w4'", "given twice"),
        ("weights = 'c8'", "one of w16, w8, w6, w5, t4, w4"),
        ("cache_bits = 2", "one of 16, 8, 4"),
        ("[rule]\nformat = 'w4'", "[[rule]]"),
        ("rule = [{format = 'w4'}]", "names no matrices"),
        ("rule = [{layers = 1}]", "`format` is missing"),
        ("rule = [{layers = '3-1', format = 'w4'}]", "`layers` is"),
        ("rule = [{layers = [], format = 'w4'}]", "`layers` is"),
        ("rule = [{family = 'moe', format = 'w4'}]", "routed_experts"),
        ("rule = [{family = 'attention', format = 'w4'}]", "matches nothing; this model has"),
        ("rule = [{tensor = 'proj', format = 'w4'}]", "matches nothing"),
        ("rule = [{layers = '1-99', format = 'w4'}]", "matches nothing in layer 99"),
        (
            "rule = [{family = 'routed_experts', layers = '0, 1', format = 'w4'}]",
            "matches nothing in layer 0",
        ),
        ("rule = [{tokens = '40-99', format = 'w4'}]", "write 32-127"),
        ("rule = [{tokens = '0-99999', format = 'w4'}]", "ids end at"),
        ("rule = [{family = 'mla', tokens = '0-31', format = 'w4'}]", "matches nothing"),
        ("rule = [{tensor = 'experts.1', format = 'w4'}]", "only some of a layer's experts"),
    ] {
        let error = Precision::from_toml(map).and_then(|map| map.check(&kimi)).unwrap_err().to_string();
        assert!(error.contains(cause), "{map}: {error}");
    }
}
