use millstream_tokenizer::{Error, Tokenizer};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::{assert_says, blobs, fixture};

const TEXT: &str = "the  café\n日本語 😀 \u{fffd}\u{ad}\u{7f} a";

fn build(json: &Value) -> Result<Tokenizer, Error> {
    Tokenizer::new(&blobs(&[("tokenizer.json", &json.to_string())]))
}

fn byte_level() -> Value {
    serde_json::from_slice(&std::fs::read(fixture("llama").join("tokenizer.json")).unwrap()).unwrap()
}

/// A SentencePiece vocabulary with byte fallback. Llama 2 puts a space before the text; Gemma does not.
fn sentencepiece(leading_space: bool) -> Value {
    let words = ["<s>", "▁", "a", "t", "h", "e", "▁a", "th", "the", "▁the"].map(String::from);
    let tokens = words.into_iter().chain((0..=255).map(|byte| format!("<0x{byte:02X}>")));
    let vocab: Value = tokens.zip(0u32..).collect();
    let mut normalizers = vec![json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})];
    let mut decoders = vec![
        json!({"type": "Replace", "pattern": {"String": "▁"}, "content": " "}),
        json!({"type": "ByteFallback"}),
        json!({"type": "Fuse"}),
    ];
    if leading_space {
        normalizers.insert(0, json!({"type": "Prepend", "prepend": "▁"}));
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    let sequence = json!({"Sequence": {"id": "A", "type_id": 0}});
    json!({
        "added_tokens": [{"id": 0, "content": "<s>", "special": true, "normalized": false,
                          "single_word": false, "lstrip": false, "rstrip": false}],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, sequence],
            "pair": [sequence],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}},
        },
        "model": {"type": "BPE", "byte_fallback": true, "vocab": vocab, "merges": ["▁ a", "t h", "th e", "▁ the"]},
    })
}

fn with(mut json: Value, key: &str, value: Value) -> Value {
    json[key] = value;
    json
}

#[test]
fn text_survives_a_round_trip_in_whole_characters() {
    for json in [byte_level(), sentencepiece(true), sentencepiece(false)] {
        let tokenizer = build(&json).unwrap();
        let mut stream = tokenizer.stream(true);
        let pieces: Vec<_> =
            tokenizer.encode(TEXT, true).unwrap().into_iter().map(|id| stream.push(id)).collect();
        assert!(pieces.windows(4).any(|pieces| pieces == ["", "", "", "😀"]), "{pieces:?}");
        assert_eq!((pieces.concat().as_str(), stream.finish().as_str()), (TEXT, ""));
    }
}

#[test]
fn random_ids_decode_as_in_the_tokenizers_crate() {
    let metaspace = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"});
    // Byte fallback is drawn from words and ASCII only: the crate discards a whole run of bytes for
    // one bad byte, which a stream cannot do.
    for (json, range) in [
        (byte_level(), 520),
        (sentencepiece(true), 12),
        (sentencepiece(true), 138),
        (sentencepiece(false), 138),
        (with(sentencepiece(true), "decoder", metaspace), 12),
        (with(sentencepiece(true), "decoder", Value::Null), 12),
    ] {
        let (ours, reference) =
            (build(&json).unwrap(), json.to_string().parse::<tokenizers::Tokenizer>().unwrap());
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for round in 0..2000 {
            let ids: Vec<_> = (0..round % 13).map(|_| random.next_u32() % range).collect();
            let skip = round % 2 == 0;
            assert_eq!(ours.decode(&ids, skip), reference.decode(&ids, skip).unwrap(), "{ids:?}");
        }
    }
}

#[test]
fn bad_bytes_and_unknown_ids_hold_nothing_up() {
    let tokenizer = build(&sentencepiece(false)).unwrap();
    let byte = |byte: u32| 10 + byte;
    let mut stream = tokenizer.stream(false);
    let pieces =
        [byte(0xff), byte(0xc3), u32::MAX, byte(0xa9), byte(0xe6), 2, byte(0xe6)].map(|id| stream.push(id));
    assert_eq!(pieces, ["\u{fffd}", "", "", "é", "", "\u{fffd}a", ""]);
    assert_eq!(stream.finish(), "\u{fffd}");
}

#[test]
fn special_tokens_and_the_leading_space_are_optional() {
    let tokenizer = build(&sentencepiece(true)).unwrap();
    assert_eq!(tokenizer.encode("the a", true).unwrap(), [0, 9, 6]);
    assert_eq!(tokenizer.encode("the a", false).unwrap(), [9, 6]);
    assert_eq!(tokenizer.stream(true).push(9), "the");
    assert_eq!(tokenizer.stream(true).continuing().push(9), " the");
}

#[test]
fn training_settings_are_ignored() {
    let mut json = byte_level();
    json["truncation"] =
        json!({"max_length": 2, "stride": 0, "strategy": "LongestFirst", "direction": "Right"});
    json["padding"] = json!({"strategy": {"Fixed": 99}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "a"});
    json["model"]["dropout"] = json!(1.0);
    let encode = |json| build(&json).unwrap().encode(TEXT, true).unwrap();
    assert_eq!(encode(json), encode(byte_level()));
}

#[test]
fn broken_files_are_errors() {
    assert_says(
        Tokenizer::new(&blobs(&[("tokenizer.json", "{\"model\": {")])),
        "tokenizer.json: is not a valid",
    );
    let wordpiece = json!({"type": "WordPiece", "prefix": "##", "cleanup": true});
    assert_says(build(&with(byte_level(), "decoder", wordpiece)), "WordPiece");
    let mut json = sentencepiece(true);
    json["post_processor"]["special_tokens"] = json!({});
    assert_says(build(&json).and_then(|tokenizer| tokenizer.encode("a", true)), "tokenizer.json");
}

#[test]
fn the_config_may_ask_for_a_space_before_the_first_word() {
    let splitter =
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true});
    let json = with(byte_level(), "pre_tokenizer", splitter).to_string();
    let encode = |config: &str, text: &str| {
        let files = blobs(&[("tokenizer.json", &json), ("tokenizer_config.json", config)]);
        Tokenizer::new(&files).unwrap().encode(text, false).unwrap()
    };
    assert_eq!(encode(r#"{"add_prefix_space": true}"#, "a"), encode("{}", " a"));
    assert_ne!(encode(r#"{"add_prefix_space": null}"#, "a"), encode("{}", " a"));
}
