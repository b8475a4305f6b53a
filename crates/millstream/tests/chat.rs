//! What `chat` and `Model` make of a checkpoint's settings, of special tokens and of pipes.

mod common;

use std::io::{Read, Write};
use std::process::{Output, Stdio};

use common::Desk;
use millstream::{Generation, Message, Model, Options, Prompt, Prompter};
use serde_json::{Map, Value, json};

const GENERATION: &str = "model/generation_config.json";
const PROMPT: &str = "the baronet of the moor and the";
/// The greedy reply of transformers 5.27.1, in f32.
const PLAIN: [u32; 8] = [276, 85, 305, 89, 287, 269, 278, 85];

fn edit(desk: &Desk, file: &str, change: impl FnOnce(&mut Value)) {
    let mut json = serde_json::from_slice(&desk.read(file)).unwrap();
    change(&mut json);
    desk.write(file, json.to_string());
}

fn configure(desk: &Desk, settings: &Value) {
    let mut config = json!({"eos_token_id": [2, 0], "max_new_tokens": 8});
    config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    desk.write(GENERATION, config.to_string());
}

/// The JSON and the notes for [`PROMPT`].
fn chat(desk: &Desk, flags: &[&str]) -> (Value, String) {
    let mut command = desk.command("chat model --raw --precision w16 --context 64 --json -p");
    let output = command.arg(PROMPT).args(flags).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{flags:?}: {notes}");
    (serde_json::from_slice(&output.stdout).unwrap(), notes)
}

fn ids(desk: &Desk, flags: &str) -> Vec<u32> {
    let (mut reply, _) = chat(desk, &Vec::from_iter(flags.split_whitespace()));
    serde_json::from_value(reply["reply_ids"].take()).unwrap()
}

fn load(desk: &Desk) -> Model {
    Model::load(desk.path("model"), &Options::new().context(64).cache(desk.path("cache"))).unwrap()
}

#[test]
fn each_setting_gives_the_reply_of_transformers_from_the_file_and_from_its_flag() {
    let eager_to_stop = json!([[[2], 50.0]]);
    // Recorded from transformers 5.27.1 in f32. No choice is nearer to a tie than 0.02.
    let cases: [(Value, &[u32]); 15] = [
        (json!({"repetition_penalty": 1.3}), &[278, 85, 94, 90, 20, 205, 205, 8]),
        (json!({"encoder_repetition_penalty": 2.0}), &[276, 300, 284, 339, 287, 269, 438, 292]),
        (json!({"no_repeat_ngram_size": 2}), &[276, 85, 305, 89, 287, 265, 278, 274]),
        (json!({"encoder_no_repeat_ngram_size": 1}), &[278, 85, 94, 281, 18, 391, 286, 340]),
        (json!({"bad_words_ids": [[2], [276, 85]]}), &[276, 300, 284, 339, 287, 269, 438, 292]),
        (json!({"sequence_bias": [[[305, 89], -9.0], [[40], 4.5]]}), &[276, 85, 305, 18, 282, 269, 84, 18]),
        (json!({"suppress_tokens": [85, 9999]}), &[276, 300, 284, 339, 287, 269, 438, 292]),
        (json!({"begin_suppress_tokens": [276]}), &[278, 85, 94, 90, 20, 205, 205, 8]),
        (json!({"sequence_bias": eager_to_stop, "min_new_tokens": 3}), &[276, 85, 305, 2]),
        (json!({"sequence_bias": eager_to_stop, "min_length": 16}), &[276, 85, 305, 89, 2]),
        (json!({"forced_eos_token_id": 2}), &[276, 85, 305, 89, 287, 269, 278, 2]),
        (json!({"exponential_decay_length_penalty": [2, 1.8]}), &[276, 85, 305, 89, 0]),
        (json!({"max_new_tokens": null, "max_length": 16}), &PLAIN[..4]),
        (json!({"stop_strings": ["s of"]}), &PLAIN[..5]),
        (
            json!({"sequence_bias": [[[276], -3.0]], "repetition_penalty": 0.7, "no_repeat_ngram_size": 3}),
            &[438, 284, 339, 20, 205, 205, 8, 61],
        ),
    ];
    let (edited, plain) = (Desk::with("llama"), Desk::with("llama"));
    configure(&plain, &json!({}));
    assert_eq!(ids(&plain, ""), PLAIN);
    for (settings, expected) in cases {
        configure(&edited, &settings);
        assert_eq!(ids(&edited, "--speculate"), expected, "{settings}");
        let given = settings.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
        let flags =
            Vec::from_iter(given.map(|(name, value)| format!("--{}={value}", name.replace('_', "-"))));
        let (reply, _) = chat(&plain, &Vec::from_iter(flags.iter().map(String::as_str)));
        assert_eq!(reply["reply_ids"], json!(expected), "{flags:?}");
    }
    assert_eq!(
        plain.json("chat model --raw -p ! --forced-bos-token-id 40 --max-tokens 1")["reply_ids"],
        json!([40])
    );
}

#[test]
fn a_flag_turns_a_checkpoints_setting_off_and_the_newer_limit_wins() {
    let desk = Desk::with("llama");
    let settings = json!({
        "repetition_penalty": 1.3, "suppress_tokens": [85], "stop_strings": "oat", "max_length": 14,
        "min_length": 99, "min_new_tokens": 1,
    });
    configure(&desk, &settings);
    let off = "--repetition-penalty 1 --suppress-tokens [] --stop-strings []";
    assert_eq!(ids(&desk, off), PLAIN);
    assert_eq!(ids(&desk, &format!("{off} --eos-token-id 305")), PLAIN[..3]);
    desk.refuses("chat model -p Holmes --max-length 3", "raise --max-length");
}

#[test]
fn presence_and_frequency_are_counted_in_the_reply_alone() {
    let desk = Desk::with("llama");
    let mut model = load(&desk);
    let prompt = model.tokenize(Prompt::Text(PROMPT)).unwrap();
    let mut replies = Vec::new();
    for (presence, frequency) in [(0.0, 0.0), (0.7, 0.0), (0.0, 0.7), (-2.0, 0.5)] {
        let settings = Generation::new().presence_penalty(presence).frequency_penalty(frequency);
        let reply =
            model.generate(Prompt::Ids(&prompt), &settings.max_tokens(50).speculate(true)).unwrap().ids;
        let rows = model.logits(Prompt::Ids(&[&prompt[..], &reply].concat())).unwrap();
        for (step, &chosen) in reply.iter().enumerate() {
            let score = |id: u32| {
                let uses = reply[..step].iter().filter(|&&used| used == id).count() as f32;
                rows[prompt.len() - 1 + step][id as usize] - frequency * uses - presence * uses.min(1.0)
            };
            assert!((0..512).all(|id| score(id) <= score(chosen)), "{presence} and {frequency} at {step}");
        }
        assert!(!replies.contains(&reply));
        replies.push(reply);
    }
}

#[test]
fn omitted_settings_have_the_defaults_of_transformers() {
    let (edited, plain) = (Desk::with("llama"), Desk::with("llama"));
    configure(&plain, &json!({}));
    let [top_50, all] = ["50", "0"].map(|top_k| ids(&plain, &format!("--temperature 9 --top-k {top_k}")));
    assert_ne!(top_50, all);
    for (settings, expected) in [
        (json!({"temperature": 9}), &PLAIN[..]),
        (json!({"temperature": 9, "do_sample": null}), &PLAIN),
        (json!({"temperature": 9, "do_sample": true}), &top_50),
        (json!({"Temperature": "9e0", "Do_Sample": "True", "top_k": null}), &top_50),
        (json!({"temperature": 9, "do_sample": true, "top_k": -1}), &all),
        (json!({"temperature": 9, "do_sample": true, "min_p": 1}), &PLAIN),
    ] {
        configure(&edited, &settings);
        assert_eq!(ids(&edited, ""), expected, "{settings}");
    }
    edit(&edited, "model/config.json", |config| {
        (config["do_sample"], config["temperature"]) = (json!(true), json!(9));
    });
    configure(&edited, &json!({}));
    assert_eq!(ids(&edited, ""), PLAIN);
    std::fs::remove_file(edited.path(GENERATION)).unwrap();
    assert_eq!(ids(&edited, "--max-tokens 8"), top_50);
}

#[test]
fn a_seed_gives_the_tokens_of_the_first_release() {
    let flags = "--raw -p The --temperature 1.5 --top-k 40 --top-p 0.9 --seed 7 --max-tokens 12";
    let reply = Desk::with("llama").json(&format!("chat model {flags}"));
    assert_eq!(reply["reply_ids"], json!([263, 75, 314, 93, 276, 91, 73, 283, 82, 455, 90, 78]));
}

#[test]
fn settings_that_are_not_applied_are_named_and_bad_ones_refused() {
    let desk = Desk::with("llama");
    configure(
        &desk,
        &json!({"num_beams": 1, "token_healing": false, "use_cache": true, "length_penalty": 2}),
    );
    assert!(!chat(&desk, &[]).1.contains("Not applied"));
    assert!(chat(&desk, &["--min-p", "0.1"]).1.contains("--min-p changes nothing"));
    configure(&desk, &json!({"num_beams": 4, "watermarking_config": {"bias": 2}, "top_a": 0.1}));
    assert!(chat(&desk, &[]).1.contains(": num_beams, watermarking_config, top_a\n"));
    for (settings, cause) in [
        (json!({"top_p": 7}), "generation_config.json: top_p must be from 0 to 1"),
        (json!({"repetition_penalty": 0}), "generation_config.json: repetition_penalty must be"),
        (json!({"bad_words_ids": [5]}), "generation_config.json: bad_words_ids must be a list of lists"),
        (
            json!({"sequence_bias": [[[512], 1.0]]}),
            "generation_config.json: sequence_bias must hold ids below 512",
        ),
        (json!({"stop_strings": [""]}), "generation_config.json: stop_strings must be"),
    ] {
        configure(&desk, &settings);
        desk.refuses("chat model -p Hi", cause);
    }
    desk.refuses("chat owner/name -p Hi --min-p 2", "--min-p must be from 0 to 1");
}

#[test]
fn only_tokens_that_end_a_turn_are_left_out_of_a_reply() {
    let desk = Desk::with("llama");
    configure(&desk, &json!({"sequence_bias": [[[305, 4], 99.0], [[4, 2], 99.0]]}));
    assert_eq!(chat(&desk, &[]).0["reply"], " boat<|vision_end|>");
    let (stopped, _) = chat(&desk, &["--stop", "<|vision_end|>"]);
    assert_eq!((&stopped["reply"], &stopped["ending"]), (&json!(" boat"), &json!("stop_string")));
}

#[test]
fn a_prompt_is_prepared_on_one_thread_and_answered_on_another() {
    let desk = Desk::with("llama");
    let mut model = load(&desk);
    let prompter: Prompter = model.prompter();
    let messages =
        Message::list_from_json(&json!([{"role": "user", "content": "Holmes", "name": null}])).unwrap();
    let prepare = || prompter.prepare_chat(&messages, &Map::new()).unwrap();
    let prompt = std::thread::scope(|scope| scope.spawn(prepare).join().unwrap());
    let answer = move || {
        let mut reply = |forgets: bool| {
            if forgets {
                model.forget();
            }
            model.generate(Prompt::Prepared(&prompt), &Generation::new().max_tokens(4)).unwrap()
        };
        [reply(false), reply(false), reply(true)]
    };
    let replies = std::thread::spawn(answer).join().unwrap();
    assert!(replies[0] == replies[1] && replies[0] == replies[2]);
    assert_eq!(replies.each_ref().map(|reply| reply.reused), [0, replies[0].prompt_ids.len() - 1, 0]);

    let variables = json!({"mood": 1});
    assert!(
        prompter
            .prepare_chat(&messages, variables.as_object().unwrap())
            .unwrap_err()
            .is_bad_template_variable()
    );
    assert!(prompter.prepare(Prompt::Ids(&[5; 65])).unwrap_err().is_context_full());
    desk.write("model/tokenizer_config.json", "{}");
    assert!(load(&desk).prompter().check_template().unwrap_err().is_missing_template());
}

#[test]
fn a_huge_message_is_refused_before_all_of_it_is_tokenized_whatever_the_context() {
    let desk = Desk::with("mamba2");
    desk.write("huge.json", json!([{"role": "user", "content": "qz ".repeat(2_600_000)}]).to_string());
    desk.refuses("chat model --messages huge.json --context 1e6", "a text of 78000");
}

#[test]
fn a_machine_too_slow_to_simulate_still_gives_its_reply() {
    let desk = Desk::with("llama");
    configure(&desk, &json!({}));
    let (reply, notes) = chat(&desk, &["--set", "clock_mhz=10000", "--set", "memory.read_mb_per_s=1"]);
    assert_eq!(reply["reply_ids"], json!(PLAIN));
    assert!(reply["modelled"]["simulated"] == false && notes.contains("estimated at 10000 MHz"), "{notes}");
    assert_eq!(chat(&desk, &[]).0["modelled"]["simulated"], true);
}

/// Pipes `piece` into `chat` again and again until it ends, and reads only so many bytes of its output.
fn flood(desk: &Desk, flags: &str, piece: Vec<u8>, read: u64) -> Output {
    let mut command = desk.command(&format!("chat model --max-tokens 4 {flags}"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let writer = std::thread::spawn(move || while input.write_all(&piece).is_ok() {});
    child.stdout.take().unwrap().take(read).read_to_end(&mut Vec::new()).unwrap();
    let output = child.wait_with_output().unwrap();
    writer.join().unwrap();
    output
}

#[test]
fn endless_input_ends_with_its_reader_or_at_a_limit() {
    let desk = Desk::with("llama");
    assert!(flood(&desk, "--raw", b"hello\n".to_vec(), 10).status.success());
    for (flags, piece, cause) in [
        ("", vec![0; 1 << 16], "line 1 is over the limit of 8 MiB"),
        ("", b"caf\xe9\n".to_vec(), "line 1 is not UTF-8"),
        ("--raw --context 8", ("moor ".repeat(30) + "\n").into(), "the context is full"),
        ("--context 64", b"hello\n".to_vec(), "the context is full"),
    ] {
        let output = flood(&desk, flags, piece, u64::MAX);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{cause}: {message}");
    }
}
