//! Real models, from the hub, against what transformers gives for them. The first run downloads them.

mod common;

use common::Desk;
use safetensors::SafeTensors;
use serde_json::{Value, json};

/// A greedy choice by less than this may fall either way at `w16`.
const NEAR_TIE: f64 = 0.02;
/// The same at `w8`.
const NEAR_TIE_AT_W8: f64 = 0.15;

/// Holds the four replies to those in the desk's `chats.json`. One may part from its reference only at a near tie.
fn check_chats(desk: &Desk, model_and_flags: &str, near_tie: f64) {
    let chats: Vec<Value> = serde_json::from_slice(&desk.read("model/chats.json")).unwrap();
    let mut compared = 0;
    for chat in &chats {
        desk.write("messages.json", chat["messages"].to_string());
        let ours = desk.json(&format!("chat {model_and_flags} --messages messages.json --max-tokens 40"));
        assert_eq!(ours["prompt_ids"], chat["prompt_ids"], "{}", chat["name"]);
        let expected = chat["reply_ids"].as_array().unwrap();
        let equal = expected
            .iter()
            .zip(ours["reply_ids"].as_array().unwrap())
            .take_while(|(theirs, ours)| theirs == ours)
            .count();
        println!("{model_and_flags}, {}: {equal} of {} tokens are equal", chat["name"], expected.len());
        match chat["reply_margins"][equal].as_f64() {
            Some(margin) => assert!(margin <= near_tie, "{} parts at a margin of {margin}", chat["name"]),
            None => assert_eq!(ours["reply"], chat["reply"]),
        }
        compared += equal;
    }
    assert!(chats.len() == 4 && compared > 60, "{compared}");
}

#[test]
#[ignore = "downloads 3.4 GB"]
fn the_largest_model_gives_the_reference_replies_with_no_flag() {
    let desk = Desk::with("smollm2-1.7b");
    check_chats(&desk, "HuggingFaceTB/SmolLM2-1.7B-Instruct", NEAR_TIE_AT_W8);
    check_chats(&desk, "HuggingFaceTB/SmolLM2-1.7B-Instruct --precision w16", NEAR_TIE);
}

#[test]
#[ignore = "downloads 900 MB"]
fn gpt2_continues_text_as_the_reference_does() {
    let desk = Desk::with("gpt2");
    let cases: Vec<Value> = serde_json::from_slice(&desk.read("model/continuations.json")).unwrap();
    assert_eq!(cases.len(), 8);
    for case in &cases {
        let [model, prompt] = ["model", "prompt"].map(|key| case[key].as_str().unwrap());
        let mut chat = desk.command(&format!("chat {model} --precision w16 --raw --max-tokens 40 --json"));
        let output = chat.args(["-p", prompt]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let ours: Value = serde_json::from_slice(&output.stdout).unwrap();
        for key in ["prompt_ids", "reply_ids", "reply"] {
            assert_eq!(ours[key], case[key], "{model} after {prompt:?}");
        }
    }
}

#[test]
fn w16_gives_the_reference_prompts_replies_and_logits() {
    let desk = Desk::with("smollm2-135m");
    check_chats(&desk, "--precision w16", NEAR_TIE);

    let reference = desk.read("model/reference.safetensors");
    let reference = SafeTensors::deserialize(&reference).unwrap();
    let integers = |name: &str| {
        reference
            .tensor(name)
            .unwrap()
            .data()
            .as_chunks()
            .0
            .iter()
            .map(|&word| i64::from_le_bytes(word))
            .collect::<Vec<_>>()
    };
    desk.write("ids.json", json!(integers("input_ids")).to_string());
    let vocabulary = desk.json("logits HuggingFaceTB/SmolLM2-135M-Instruct --ids ids.json -o out --precision w16")["vocabulary"].as_u64().unwrap();
    let out = desk.read("out");
    let (ours, expected) = (
        SafeTensors::deserialize(&out).unwrap().tensor("logits").unwrap(),
        reference.tensor("top_logits").unwrap(),
    );
    let float = |data: &[u8], at: usize| f32::from_le_bytes(data.as_chunks().0[at]);
    let errors = integers("top_ids").into_iter().enumerate().map(|(at, id)| {
        float(ours.data(), at / 32 * vocabulary as usize + id as usize) - float(expected.data(), at)
    });
    let worst = errors.map(f32::abs).max_by(f32::total_cmp).unwrap();
    println!("the greatest error of a likely logit is {worst}");
    assert!(worst < 0.05);
}
