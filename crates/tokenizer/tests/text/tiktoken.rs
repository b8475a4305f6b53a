use base64::prelude::{BASE64_STANDARD, Engine};
use millstream_tokenizer::{Error, Tokenizer};

use crate::{assert_says, blobs};

/// Ranks 256 and up. Several span a boundary of the split pattern, and so must never appear.
const MERGED: [&str; 14] =
    ["bc", "ab", "aa", "abc", "12", "34", "123", "  ", " a", "aB", "'s", "a's", "xyz", "日"];
const CONFIG: &str = r#"{"added_tokens_decoder": {
    "270": {"content": "[BOS]", "special": true},
    "272": {"content": "<think>", "special": false}
}}"#;

fn ranks() -> String {
    let tokens = (0..=255).map(|byte| vec![byte]).chain(MERGED.map(Vec::from));
    tokens.enumerate().map(|(rank, token)| format!("{} {rank}\r\n", BASE64_STANDARD.encode(token))).collect()
}

fn build(ranks: &str, config: &str) -> Result<Tokenizer, Error> {
    Tokenizer::new(&blobs(&[("tiktoken.model", ranks), ("tokenizer_config.json", config)]))
}

#[test]
fn words_split_and_merge_by_rank() {
    let tokenizer = build(&ranks(), CONFIG).unwrap();
    for expected in [
        &["abc", "d"][..],
        &["aa", "aa", "a"],
        &["b", "abc"],
        &["123", "4"],
        &["a", "B"],
        &["a's"],
        &["  ", " a"],
        &["日", "xyz"],
        &["x", "y", "z", "z"],
        &["[BOS]", "a", "<|reserved_token_271|>", "<think>", "<|reserved_token_525|>"],
    ] {
        let ids = tokenizer.encode(&expected.concat(), true).unwrap();
        assert_eq!(ids.iter().map(|&id| tokenizer.decode(&[id], false)).collect::<Vec<_>>(), expected);
    }
    assert_eq!(tokenizer.token_id("[BOS]"), Some(270));
    assert_eq!(tokenizer.decode(&[270, 271, 272, 526, 0xc3, 0xa9], true), "<think>é");
}

#[test]
fn long_runs_are_cut_and_survive() {
    let tokenizer = build(&ranks(), CONFIG).unwrap();
    let ids = tokenizer.encode(&format!("x{}", "a".repeat(25_002)), false).unwrap();
    assert_eq!(ids[ids.len() - 4..], [258, 97, 258, 97]);
    let text = format!("{}a", " ".repeat(1_200_000));
    assert!(tokenizer.decode(&tokenizer.encode(&text, false).unwrap(), false) == text);
}

#[test]
fn damage_is_refused_by_name() {
    for (ranks, words) in [
        (ranks() + "?? 270", "line 271"),
        (ranks() + "enp6 4000000000", "skip or repeat at 270"),
        (ranks() + "YWI= 270", "twice"),
        (ranks().replace("AA== 0", "enp6 0"), "byte 0"),
    ] {
        assert_says(build(&ranks, CONFIG), words);
    }
    assert_says(build(&ranks(), "{}"), "added_tokens_decoder must be");
    assert_says(build(&ranks(), &CONFIG.replace("270", "5")), "added_tokens_decoder.5");
    assert_says(build(&ranks(), &CONFIG.replace("[BOS]", "")), "added_tokens_decoder.270");
}
