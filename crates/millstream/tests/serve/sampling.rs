//! Requests are sampled as they ask. The checkpoint here asks for no sampling.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::common::Desk;
use crate::server::{COMPLETIONS, Server, with};

fn ask(server: &Server, fields: Value) -> Vec<String> {
    server.post(COMPLETIONS, &with(&json!({"prompt": "It", "max_tokens": 24}), fields)).choices()
}

fn distinct(replies: Vec<String>) -> usize {
    HashSet::<String>::from_iter(replies).len()
}

#[test]
fn a_sampling_field_alone_samples_at_temperature_one() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model");
    let greedy = ask(&server, json!({"temperature": 0}));
    assert_eq!(ask(&server, json!({"seed": 7})), greedy);
    for fields in [json!({"top_p": 0.9}), json!({"top_k": 40}), json!({"min_p": 0.01}), json!({"n": 3})] {
        let seeded = with(&fields, json!({"seed": 7}));
        let replies = ask(&server, seeded.clone());
        assert_eq!(replies, ask(&server, with(&seeded, json!({"temperature": 1}))), "{fields}");
        assert_ne!(replies[..1], greedy, "{fields}");
        assert_eq!(ask(&server, with(&seeded, json!({"temperature": 0})))[..1], greedy, "{fields}");
    }
}

#[test]
fn a_checkpoint_that_samples_keeps_its_own_temperature() {
    let desk = Desk::with("llama");
    desk.write("model/generation_config.json", r#"{"do_sample": true, "temperature": 0.6}"#);
    let server = Server::start(&desk, "model");
    let at = |temperature| ask(&server, json!({"top_p": 0.9, "seed": 7, "temperature": temperature}));
    assert_eq!(at(None), at(Some(0.6)));
    assert_ne!(at(None), at(Some(1.0)));
}

#[test]
fn each_sequence_has_a_fresh_generator_unless_a_seed_is_given() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model");
    let list = |seed| ask(&server, json!({"prompt": vec!["It"; 4], "n": 2, "temperature": 1, "seed": seed}));
    assert_eq!(distinct([list(None), list(None), list(Some(-1)), list(Some(-1))].concat()), 32);
    for seed in [0, 5, -2] {
        let replies = list(Some(seed));
        assert_eq!(replies, list(Some(seed)));
        assert_eq!(distinct(replies), 2);
    }
}

#[test]
fn penalties_and_min_p_give_the_replies_of_chat() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model");
    for (field, value, temperature) in [
        ("presence_penalty", 2.0, 0),
        ("frequency_penalty", -2.0, 0),
        ("repetition_penalty", 1.8, 0),
        ("min_p", 0.5, 1),
    ] {
        let plain = json!({"temperature": temperature, "seed": 3, "max_tokens": 48});
        let flags = format!("--temperature {temperature} --seed 3 --{}={value}", field.replace('_', "-"));
        let expected = desk.json(&format!("chat model --raw -p It --max-tokens 48 {flags}"));
        let reply = ask(&server, with(&plain, json!({field: value})));
        assert_eq!(reply[0], expected["reply"], "{field}");
        assert_ne!(reply, ask(&server, plain), "{field}");
    }
}
