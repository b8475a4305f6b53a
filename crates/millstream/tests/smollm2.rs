//! The default model, from the hub, against what transformers gives for it. The first run downloads it.

mod common;

use common::Desk;
use safetensors::SafeTensors;
use serde_json::{Value, json};

/// A greedy choice by less than this may fall either way.
const NEAR_TIE: f64 = 0.02;

#[test]
fn w16_gives_the_reference_prompts_replies_and_logits() {
    let desk = Desk::with("smollm2-135m");
    let chats: Vec<Value> = serde_json::from_slice(&desk.read("model/chats.json")).unwrap();
    let mut compared = 0;
    for chat in &chats {
        desk.write("messages.json", chat["messages"].to_string());
        let ours = desk.json("chat --messages messages.json --precision w16 --temperature 0 --max-tokens 40");
        assert_eq!(ours["prompt_ids"], chat["prompt_ids"], "{}", chat["name"]);
        let margins = chat["reply_margins"].as_array().unwrap();
        let clear = margins.iter().take_while(|margin| margin.as_f64().unwrap() > NEAR_TIE).count();
        assert_eq!(
            ours["reply_ids"].as_array().unwrap()[..clear],
            chat["reply_ids"].as_array().unwrap()[..clear],
            "{}",
            chat["name"]
        );
        assert!(clear < margins.len() || ours["reply"] == chat["reply"], "{}", chat["name"]);
        compared += clear;
    }
    assert!(chats.len() == 4 && compared > 60, "{compared}");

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
