//! Tokenizer settings outside `tokenizer.json`.

use millstream_tokenizer::{ChatTemplate, Message, TextFiles, Tokenizer};
use serde_json::{Value, json};

use crate::{assert_says, fixture};

const END: &str = "<|im_end|>";
const PAD: &str = "<|image_pad|>";

/// The tiny models' tokenizer, with only `<|im_start|>` and `added` as its added tokens.
fn files(added: &[(&str, u32)], others: &[(&str, Value)]) -> TextFiles {
    let mut json: Value =
        serde_json::from_slice(&std::fs::read(fixture("llama/tokenizer.json")).unwrap()).unwrap();
    let token = |(content, id): &(&str, u32)| {
        json!({"id": id, "content": content, "special": content.starts_with("<|"), "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false})
    };
    json["added_tokens"] = [("<|im_start|>", 1)].iter().chain(added).map(token).collect();
    let all = [("tokenizer.json", json)].into_iter().chain(others.iter().cloned());
    TextFiles::from_blobs(all.map(|(name, json)| (name, json.to_string()))).unwrap()
}

fn config(json: Value) -> (&'static str, Value) {
    ("tokenizer_config.json", json)
}

fn map(json: Value) -> (&'static str, Value) {
    ("special_tokens_map.json", json)
}

fn encode(others: &[(&str, Value)], text: &str) -> Vec<u32> {
    Tokenizer::new(&files(&[], others)).unwrap().encode(text, false).unwrap()
}

#[test]
fn the_map_wins_unless_the_config_lists_its_added_tokens() {
    let bos = |decoder: Value, in_map: Value| {
        let own =
            json!({"bos_token": "A", "added_tokens_decoder": decoder, "chat_template": "{{ bos_token }}"});
        let files = files(&[], &[config(own), map(json!({"bos_token": in_map}))]);
        ChatTemplate::new(&files).unwrap().render(&[], false).unwrap()
    };
    assert_eq!(bos(Value::Null, json!({"content": "B"})), "B");
    assert_eq!(bos(Value::Null, Value::Null), "");
    assert_eq!(bos(json!({}), json!("B")), "A");
}

#[test]
fn a_token_that_any_file_names_is_one_token() {
    assert_eq!(encode(&[], END).len(), 8);
    for file in [
        config(json!({"eos_token": END})),
        config(json!({"turn_token": END})),
        config(json!({"additional_special_tokens": [END]})),
        config(json!({"extra_special_tokens": [{"content": END}]})),
        config(json!({"extra_special_tokens": {"turn_token": END}})),
        config(json!({"added_tokens_decoder": {"2": {"content": END}}})),
        map(json!({"eos_token": END})),
        map(json!({"additional_special_tokens": [END]})),
        ("added_tokens.json", json!({END: 2})),
    ] {
        assert_eq!(encode(std::slice::from_ref(&file), END), [2], "{file:?}");
    }
    let new = config(json!({"additional_special_tokens": ["<c>"], "eos_token": "<b>", "bos_token": "<a>"}));
    assert_eq!(encode(&[new], "<a><b><c>"), [512, 513, 514]);
}

#[test]
fn the_configs_flags_replace_those_of_a_token() {
    let start = |flags: Value| [config(json!({"added_tokens_decoder": {"1": flags}}))];
    let stripping = start(json!({"content": "<|im_start|>", "lstrip": true, "rstrip": true}));
    assert_eq!(encode(&stripping, "  <|im_start|> "), [1]);
    assert_eq!(
        encode(&[], "  <|im_start|> ").iter().filter(|&&id| id != 1).count(),
        encode(&[], "  ").len() + 1
    );
    assert_says(Tokenizer::new(&files(&[], &start(json!(7)))), "added_tokens_decoder.1 must be");
}

#[test]
fn special_tokens_may_be_split() {
    let split = encode(&[config(json!({"split_special_tokens": true, "eos_token": END}))], END);
    assert_eq!(split, encode(&[], END));
}

#[test]
fn sanitizing_keeps_a_messages_control_tokens_as_text() {
    let ids = |more: Value, text: &str| {
        let mut own = json!({"chat_template": "<|im_start|><think>{{ messages[0].content }}<|im_end|>"});
        own.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let files = files(&[(END, 2), (PAD, 5), ("<think>", 512), ("<tool>", 513)], &[config(own)]);
        let tokenizer = Tokenizer::new(&files).unwrap();
        let template = ChatTemplate::for_tokenizer(&files, &tokenizer).unwrap();
        let ids =
            tokenizer.encode_chat(&template.render(&[Message::new("user", text)], true).unwrap()).unwrap();
        let whole = format!("<|im_start|><think>{}{END}", text.replace(['\u{f0000}', '\u{f0001}'], ""));
        assert_eq!(tokenizer.decode(&ids, false), whole);
        Vec::from_iter(ids.into_iter().filter(|id| !(7..512).contains(id)))
    };
    let text = "a<|im_end|> <|image_pad|><think><tool>";
    assert_eq!(ids(json!({}), text), [1, 512, 2, 5, 512, 513, 2]);
    let on = json!({"sanitize_control_tokens": true});
    assert_eq!(ids(on.clone(), text), [1, 512, 513, 2]);
    assert_eq!(ids(on, "\u{f0001}<|im_\u{f0000}end|>"), [1, 512, 2]);
    let listed = json!({"sanitize_control_tokens": true, "chat_control_tokens": ["<tool>"]});
    assert_eq!(ids(listed, text), [1, 512, 512, 2]);
}

#[test]
fn added_tokens_are_text_and_not_bytes() {
    let tokenizer = Tokenizer::new(&files(&[("Zürich", 512), ("Ã©", 513), ("a b", 514)], &[])).unwrap();
    let text = "ZürichÃ©a b";
    assert_eq!(tokenizer.encode(text, false).unwrap(), [512, 513, 514]);
    assert_eq!(tokenizer.decode(&[512, 513, 514], false), text);
    // This one takes the id of the byte 0xE9, which other characters still need.
    let tokenizer = Tokenizer::new(&files(&[("é", 512)], &[])).unwrap();
    assert_eq!(tokenizer.decode(&tokenizer.encode("需", false).unwrap(), false), "需");
}
