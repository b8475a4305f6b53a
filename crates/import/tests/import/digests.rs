//! Images store digests, so these values, which the first release gave, must never change.

use millstream_import::Checkpoint;
use serde_json::json;

use crate::fixtures::{Scratch, Tensor, changed_config, folder};

fn digests(checkpoint: Checkpoint) -> [String; 2] {
    [checkpoint.config().digest(), checkpoint.weights_digest().unwrap()]
}

#[test]
fn the_digests_of_checkpoints_are_frozen() {
    for (name, expected) in [
        ("llama", ["8eded1611aafc2c8", "259f01c2b4973e1f"]),
        ("kimi_linear", ["d7a171c0bdcdeec0", "b44d10f187937737"]),
        ("mamba2", ["7ef7c78aa8a08a5f", "9024ff250bf3aec5"]),
        ("qwen3_5", ["4fae90556cbece5a", "5d28d5060a68a525"]),
    ] {
        assert_eq!(digests(Checkpoint::open(folder(name)).unwrap()), expected, "{name}");
    }
}

#[test]
fn digests_keep_their_own_rules_of_spelling() {
    let values = json!([
        " Yes", "OFF", "0o17", "-0b11", "0x1_0", "-0", -0.0, "1_000", "inf", {"__float__": "NaN"}, "A b-c", "1Ki", null,
        {"_name_or_path": 1},
    ]);
    let scratch = Scratch::of("llama");
    scratch.write("config.json", changed_config("llama", json!({" Odd-Key ": values})).to_string());
    scratch.edit(|tensors| {
        drop(tensors.insert("module.visual._orig_mod.x".into(), Tensor::from_f32(&[1], [1.0])))
    });
    assert_eq!(digests(scratch.open().unwrap()), ["69ae8dcf293591d0", "63e573b0fbbb5902"]);
}
