//! The tokenizer, the template and the settings in a GGUF file.

use std::collections::BTreeSet;

use millstream_import::Error;
use millstream_tokenizer::{ChatTemplate, Message, TextFiles, Tokenizer, generation_config, stop_tokens};
use serde_json::{Value, json};

use crate::fixtures::{assert_refused, published, with_notes};
use crate::gguf_file::Gguf;

const PRE: &str = "tokenizer.ggml.pre";
const TOKENS: &str = "tokenizer.ggml.tokens";

fn chat() -> Gguf {
    Gguf::of("text/chat-Q8_0")
}

fn files(file: &Gguf) -> Result<TextFiles, Error> {
    Ok(TextFiles::from_blobs(file.open()?.text_files()?.unwrap()).unwrap())
}

fn tokenizer(file: &Gguf) -> Tokenizer {
    Tokenizer::new(&files(file).unwrap()).unwrap()
}

/// A text, and the ids that `llama-tokenize` gave it.
fn expected() -> (String, Value) {
    let ids: Value = serde_json::from_slice(&std::fs::read(published("text/ids.json")).unwrap()).unwrap();
    (ids["text"].as_str().unwrap().to_owned(), ids)
}

/// With some tokens respelt.
fn respelt(file: Gguf, changes: &[(&str, &str)]) -> Gguf {
    let tokens = file.texts(TOKENS);
    let respell = |token: &String| {
        changes.iter().find(|(old, _)| old == token).map_or(token.clone(), |(_, new)| (*new).to_owned())
    };
    let tokens = Vec::from_iter(tokens.iter().map(respell));
    file.set(TOKENS, Vec::from_iter(tokens.iter().map(String::as_str)))
}

#[test]
fn every_splitting_gives_llama_cpps_ids() {
    let (text, ids) = expected();
    let (mut checked, mut wrong) = (BTreeSet::new(), Vec::new());
    for (names, expected) in ids["splittings"].as_object().unwrap() {
        for name in names.split(' ') {
            let tokenizer = tokenizer(&chat().set(PRE, name));
            if json!(tokenizer.encode(&text, true).unwrap()) != *expected {
                wrong.push(name);
            }
            assert_eq!(tokenizer.decode(&tokenizer.encode(&text, false).unwrap(), false), text);
            checked.insert(name);
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");

    let refusal = files(&chat().set(PRE, "new")).unwrap_err().to_string();
    assert!(refusal.contains("`tokenizer.ggml.pre` is \"new\""), "{refusal}");
    assert_eq!(BTreeSet::from_iter(refusal.split_once("one of ").unwrap().1.split(", ")), checked);
    let (_, notes) = with_notes(|| files(&chat().without(PRE)).unwrap());
    assert!(notes.len() == 1 && notes[0].contains(PRE), "{notes:?}");
}

#[test]
fn vocabularies_of_characters_give_llama_cpps_ids() {
    let (text, ids) = expected();
    for name in ["sentencepiece", "gemma4"] {
        let tokenizer = tokenizer(&Gguf::of(&format!("text/{name}")));
        assert_eq!(json!(tokenizer.encode(&text, true).unwrap()), ids[name], "{name}");
        let plain = " the \u{ab}wheel\u{bb}\n";
        assert_eq!(tokenizer.decode(&tokenizer.encode(plain, true).unwrap(), true), plain, "{name}");
    }
}

#[test]
fn keys_add_tokens_spaces_and_normal_forms() {
    let pieces = || Gguf::of("text/sentencepiece");
    let encode = |file: Gguf, text| tokenizer(&file).encode(text, true).unwrap();
    let usual = encode(pieces(), "end");
    assert_eq!(encode(pieces().set("tokenizer.ggml.add_space_prefix", false), " end"), usual);
    assert_eq!(encode(pieces().set("tokenizer.ggml.add_bos_token", false), "end"), usual[1..]);
    assert_eq!(
        encode(pieces().set("tokenizer.ggml.add_eos_token", true), "end"),
        [&usual[..], &[2]].concat()
    );
    assert_eq!(
        encode(pieces().set("general.name", "Phi-3 Mini"), "<|im_end|>\n end"),
        encode(pieces(), "<|im_end|>end")
    );
    let gemma = || Gguf::of("text/gemma4");
    assert_eq!(encode(gemma().set("tokenizer.ggml.add_bos_token", false), "end"), encode(gemma(), "end"));
    assert_eq!(
        encode(gemma().set("tokenizer.ggml.metaspace.prepend_scheme", "first"), "end"),
        encode(gemma(), " end")
    );
    assert_eq!(
        encode(chat().set("tokenizer.ggml.normalizer.nfc", true), "i\u{308}"),
        encode(chat(), "\u{ef}")
    );
    assert_ne!(encode(chat(), "i\u{308}"), encode(chat(), "\u{ef}"));
}

#[test]
fn the_template_gets_the_tokens_by_role() {
    let messages = [Message::new("user", "Hi")];
    let template =
        ChatTemplate::new(&files(&chat().set("tokenizer.chat_template.tool_use", "{{ tools }}")).unwrap())
            .unwrap();
    assert_eq!(
        template.render(&messages, true).unwrap(),
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    );
    let tools = json!({"tools": [1]});
    assert_eq!(template.render_with(&messages, true, tools.as_object().unwrap()).unwrap(), "[1]");
    assert_refused(
        ChatTemplate::new(&files(&chat().without("tokenizer.chat_template")).unwrap()),
        &["no chat template"],
    );

    // An ordinary token stays one, whatever role it is given.
    let comma = tokenizer(&chat()).token_id(",").unwrap();
    assert_eq!(tokenizer(&chat().set("tokenizer.ggml.bos_token_id", comma)).decode(&[comma], true), ",");
}

#[test]
fn replies_stop_at_the_stated_tokens_and_at_those_with_known_names() {
    let stops = |file: Gguf| {
        let (files, tokenizer) = (files(&file).unwrap(), tokenizer(&file));
        Vec::from_iter(
            stop_tokens(&files, &tokenizer).unwrap().into_iter().map(|id| tokenizer.decode(&[id], false)),
        )
    };
    assert_eq!(stops(chat()), ["<|endoftext|>", "<|im_end|>"]);
    let think = tokenizer(&chat()).token_id("<think>").unwrap();
    assert_eq!(
        stops(chat().set("tokenizer.ggml.eom_token_id", think)),
        ["<|endoftext|>", "<|im_end|>", "<think>"]
    );
    let phi = [("<|endoftext|>", "<|end|>")];
    assert_eq!(stops(respelt(chat(), &phi)), ["<|end|>", "<|im_end|>"]);
    let harmony = [phi[0], ("<|im_start|>", "<|call|>"), ("<|im_end|>", "<|return|>")];
    assert_eq!(stops(respelt(chat(), &harmony)), ["<|call|>", "<|return|>"]);
}

#[test]
fn sampling_is_as_the_converter_found_it() {
    let settings = |file: Gguf| {
        let mut fields = generation_config(&files(&file).unwrap()).unwrap().1;
        fields.remove("eos_token_id");
        Value::from(fields)
    };
    assert_eq!(
        settings(chat()),
        json!({"do_sample": true, "temperature": 0.6, "top_p": 0.9, "repetition_penalty": 1.05})
    );
    let greedy = ["temp", "top_p", "penalty_repeat"]
        .iter()
        .fold(chat(), |file, key| file.without(&format!("general.sampling.{key}")));
    assert_eq!(
        settings(greedy.set("tokenizer.ggml.suppress_tokens", vec![5u32])),
        json!({"do_sample": false, "suppress_tokens": [5]})
    );
}

#[test]
fn faulty_vocabularies() {
    let long = "a".repeat(257);
    for (file, words) in [
        (chat().set("tokenizer.ggml.model", "bert"), "`tokenizer.ggml.model` is \"bert\""),
        (chat().without(TOKENS), "`tokenizer.ggml.tokens` is missing"),
        (chat().without("tokenizer.ggml.merges"), "`tokenizer.ggml.merges` is missing"),
        (chat().set("tokenizer.ggml.merges", vec!["a b", "ab"]), "entry 1 is two tokens"),
        (chat().set("tokenizer.ggml.token_type", vec![1u32; 3]), "one for each of the 640 tokens"),
        (chat().set("tokenizer.ggml.token_type", vec![7u32; 640]), "entry 0 is at most 6"),
        (chat().set("tokenizer.ggml.eos_token_id", 640u32), "`tokenizer.ggml.eos_token_id` is 640"),
        (chat().set("tokenizer.ggml.normalizer.lowercase", true), "lowercase` is true"),
        (chat().set("llama.vocab_size", 100u32), "the embedding's 100 rows"),
        (respelt(chat(), &[("a", "b")]), "has \"b\" twice"),
        (Gguf::of("text/sentencepiece").set("tokenizer.ggml.scores", vec![0.0]), "`tokenizer.ggml.scores`"),
        (respelt(Gguf::of("text/sentencepiece"), &[("e", &long)]), "limit of 256 bytes"),
    ] {
        assert_refused(files(&file), &["model.gguf", words]);
    }
    assert_eq!(Gguf::of("gguf/llama").open().unwrap().text_files().unwrap(), Some(Vec::new()));
}
