//! The library gives what the command line gives, and its examples run.

mod common;

use std::ops::ControlFlow;

use common::{Desk, fixture, floats};
use millstream::{Ending, Generation, Machine, Message, Model, Options, Precision, Prompt, Work};
use serde_json::json;

fn options(desk: &Desk) -> Options {
    Options::new().cache(desk.path("cache"))
}

#[test]
fn replies_and_logits_are_those_of_the_commands() {
    let desk = Desk::with("qwen3_5");
    let mut model = Model::load(desk.path("model"), &options(&desk).precision(Precision::W6)).unwrap();
    let sampled =
        Generation::new().max_tokens(30).temperature(0.8).top_k(20).top_p(0.9).seed(4).speculate(true);
    let flags = "--precision w6 --max-tokens 30 --temperature 0.8 --top-k 20 --top-p 0.9 --seed 4";
    let conversation = [Message::system("Brief"), Message::user("Holmes")];
    for (prompt, words) in
        [(Prompt::Chat(&conversation), "--system Brief"), (Prompt::Text("Holmes"), "--raw")]
    {
        let (reply, expected) = (
            model.generate(prompt, &sampled).unwrap(),
            desk.json(&format!("chat model -p Holmes {words} {flags}")),
        );
        assert_eq!(
            json!([reply.text, reply.ids, reply.prompt_ids]),
            json!([expected["reply"], expected["reply_ids"], expected["prompt_ids"]])
        );
    }
    let ids: Vec<u32> = (0..300).collect();
    desk.write("ids.json", json!(ids).to_string());
    desk.json("logits model --ids ids.json -o out --precision w6");
    assert!(model.logits(Prompt::Ids(&ids)).unwrap().concat() == floats(&desk.read("out"), "logits").1);
}

#[test]
fn a_reply_ends_where_it_is_asked_to() {
    let desk = Desk::with("llama");
    let mut model = Model::load(desk.path("model"), &options(&desk).context(64)).unwrap();
    let (prompt, greedy) = (Prompt::Text("It was"), Generation::new().temperature(0.0));
    let whole = model.generate(prompt, &greedy).unwrap();
    assert_eq!((whole.ending, whole.prompt_ids.len() + whole.ids.len()), (Ending::ContextFull, 65));

    let (stop, mut streamed) = (&whole.text[21..27], String::new());
    let listen = |piece: &str| {
        streamed += piece;
        ControlFlow::Continue(())
    };
    let stopped = model.stream(prompt, &greedy.clone().stop(stop), listen).unwrap();
    let before = whole.text.split(stop).next().unwrap();
    assert_eq!((stopped.ending, &*stopped.text, &*streamed), (Ending::StopString, before, before));
    assert!(stopped.ids.len() < whole.ids.len());

    for tokens in [0, 1] {
        let leave = |piece: &str| {
            if piece.len() < tokens { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let cancelled = model.stream(prompt, &greedy, leave).unwrap();
        assert_eq!((cancelled.ending, &cancelled.ids[..]), (Ending::Cancelled, &whole.ids[..tokens]));
    }
    assert!(model.generate(Prompt::Ids(&[1; 65]), &greedy).unwrap_err().is_context_full());
    let error = model.generate(Prompt::Text(&"é ".repeat(1 << 20)), &greedy).unwrap_err();
    assert!(error.is_context_full() && error.to_string().contains("a text of 3145728 bytes"), "{error}");
    assert!(model.generate(Prompt::Ids(&[1, 512]), &greedy).unwrap_err().to_string().contains("512"));
    assert_eq!(model.generate(prompt, &greedy).unwrap(), whole);
}

#[test]
fn profiles_are_those_of_the_command() {
    let desk = Desk::with("kimi_linear");
    desk.write("mine.toml", "base = 'edge'\n[vector]\nlanes = 64\n");
    desk.write("map.toml", "weights = 'w4'");
    let machine = Machine::open(desk.path("mine.toml")).unwrap().with(["clock_mhz=500"]).unwrap();
    assert_eq!(machine.get("vector.lanes").unwrap(), 64);
    let options = Options::new().machine(machine).precision(Precision::open(desk.path("map.toml")).unwrap());
    for (work, flag) in [(Work::decode(70), "--position 70"), (Work::prefill(9), "--prefill 9")] {
        let ours = millstream::profile(desk.path("model/config.json"), work, &options).unwrap();
        let command = format!("profile model {flag} --machine mine.toml --set clock_mhz=500 --precision w4");
        let theirs = desk.json(&command);
        assert_eq!(
            (json!(ours.cycles), json!(ours.floor_cycles)),
            (theirs["cycles"].clone(), theirs["floor_cycles"].clone())
        );
        assert_eq!(ours.operators.iter().map(|operator| operator.cycles).sum::<u64>(), ours.cycles);
        assert!(desk.text(&command).contains(&ours.to_string()));
    }
}

#[test]
fn an_image_keeps_its_own_settings() {
    let desk = Desk::with("llama");
    desk.json("compile model -o image --precision w4 --machine tiny");
    assert!(Model::load(desk.path("image"), &Options::new()).is_ok());
    assert!(Model::load(desk.path("image"), &Options::new().context(0)).is_err());
    let error: Box<dyn std::error::Error + Send + Sync> =
        Model::load(desk.path("image"), &Options::new().precision(Precision::W8)).unwrap_err().into();
    assert!(error.to_string().contains("compiled with the `precision` option w4"), "{error}");
}

#[test]
fn the_examples_run() {
    let desk = Desk::sharing_builds("llama");
    let model = fixture("models/llama");
    let run = |name: &str, arguments: &[&std::path::Path]| {
        let path =
            std::path::Path::new(env!("CARGO_BIN_EXE_millstream")).with_file_name("examples").join(name);
        let output = std::process::Command::new(path)
            .args(arguments)
            .env("MILLSTREAM_CACHE", desk.path("cache"))
            .output();
        let output = output.expect(
            "`cargo test` builds the examples unless it is given a target; run `cargo build --examples` first",
        );
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(run("generate", &[&model]).matches(" tokens]").count(), 2);
    assert_eq!(run("profile", &[&model]).lines().count(), 6);
    let report = run("classify", &[]);
    println!("{report}");
    assert_eq!(report.matches("the RTL gives the emulator's bits").count(), 2);
    // Accuracy must have been learnt, and must have had room to move both ways.
    let accuracies = report.split(' ').filter_map(|word| word.strip_suffix('%')?.parse::<f64>().ok());
    assert_eq!(accuracies.filter(|accuracy| (75.0..99.9).contains(accuracy)).count(), 4);
}
