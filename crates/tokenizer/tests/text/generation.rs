use millstream_tokenizer::{Error, TextFiles, Tokenizer, stop_tokens};

use crate::{assert_says, blobs, fixture};

const GENERATION: &str = "generation_config.json";

fn stops(files: &[(&str, &str)]) -> Result<Vec<u32>, Error> {
    stop_tokens(&blobs(files), &Tokenizer::new(&TextFiles::read(&fixture("llama"))?)?)
}

#[test]
fn stop_tokens_come_from_the_best_config_and_the_tokenizer() {
    let config = ("config.json", r#"{"limit": [0, Infinity], "text_config": {"eos_token_id": 9}}"#);
    let named = ("tokenizer_config.json", r#"{"eos_token": {"content": "<|im_end|>"}}"#);
    let older = ("special_tokens_map.json", r#"{"eos_token": "<|endoftext|>"}"#);
    assert_eq!(stops(&[config, (GENERATION, r#"{"eos_token_id": [7, 5.0, 7]}"#)]).unwrap(), [5, 7]);
    assert_eq!(stops(&[named, (GENERATION, r#"{"eos_token_id": 7}"#)]).unwrap(), [2, 7]);
    assert_eq!(stops(&[config, named, older, (GENERATION, r#"{"eos_token_id": null}"#)]).unwrap(), [0, 9]);
    assert_eq!(stops(&[older, ("config.json", r#"{"eos_token_id": 4}"#)]).unwrap(), [0, 4]);
    let shouted = ("tokenizer_config.json", r#"{"EOS_Token ": {"Content": "<|im_end|>"}}"#);
    assert_eq!(stops(&[shouted, (GENERATION, r#"{"EOS_Token_ID": "7"}"#)]).unwrap(), [2, 7]);
    assert_eq!(stops(&[]).unwrap(), [0; 0]);
}

#[test]
fn bad_stop_tokens_are_refused() {
    for value in ["-1", "1.5", "\"two\"", "[1, null]", "4294967296"] {
        let json = format!(r#"{{"eos_token_id": {value}}}"#);
        assert_says(stops(&[(GENERATION, &json)]), "generation_config.json: eos_token_id must be");
    }
    assert_says(stops(&[(GENERATION, "{")]), "generation_config.json: is not a JSON object");
    assert_says(stops(&[(GENERATION, "[]")]), "not a JSON object");
}
