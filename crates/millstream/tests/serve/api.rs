//! What requests get, from every client, device and architecture.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{ARCHITECTURES, Desk, fixture};
use crate::server::{CHAT, COMPLETIONS, Server, user};

#[test]
fn the_official_python_client_works() {
    let succeed = |command: &mut Command| {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    };
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("openai");
    let python = || Command::new(environment.join("bin/python"));
    if !python().args(["-c", "import openai"]).output().is_ok_and(|output| output.status.success()) {
        succeed(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment));
        succeed(python().args(["-m", "pip", "install", "--quiet", "openai>=2,<4"]));
    }
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --api-key sesame --name owner/tiny --context 128");
    let expected = ["", "--raw"].map(|raw| desk.json(&format!("chat model -p Holmes --max-tokens 24 {raw}")));
    let script = fixture("clients/openai_client.py");
    succeed(python().arg(script).args([&server.url, &json!(expected).to_string()]).env("no_proxy", "*"));
}

#[test]
fn every_device_serves_the_same_reply() {
    let desk = Desk::sharing_builds("llama");
    desk.write("eager.toml", std::fs::read(fixture("machines/eager.toml")).unwrap());
    let expected = desk.json("chat model --raw -p It --max-tokens 2 --precision w4");
    for device in ["emulator", "rtl --machine tiny", "board-rtl --machine eager.toml"] {
        let server = Server::start(&desk, &format!("model --precision w4 --device {device}"));
        let reply = server.post(COMPLETIONS, &json!({"prompt": "It", "max_tokens": 2, "stream": true}));
        assert_eq!(reply.text(), expected["reply"], "{device}");
    }
    // A device that fails is the server's fault, and no reason to fall silent.
    let server = Server::start(&desk, "model --precision w4 --device rtl --machine tiny --cycle-limit 100");
    server.post(COMPLETIONS, &json!({"prompt": "It"})).refuses(500, "limit of 100 cycles");
    let mut stream = server.post(COMPLETIONS, &json!({"prompt": "It", "stream": true}));
    assert_eq!([(); 2].map(|()| stream.event().unwrap())[1]["error"]["type"], "server_error");
}

#[test]
fn a_shared_prefix_is_reused_and_changes_no_reply() {
    let system = "You are a detective, and you answer every question about the hound of the moor. ".repeat(4);
    for (architecture, flags) in ARCHITECTURES
        .map(|architecture| (architecture, ""))
        .into_iter()
        .chain([("qwen3_5", "--recurrence chunked")])
    {
        let desk = Desk::with(architecture);
        let server = Server::start(&desk, &format!("model --speculate {flags}"));
        let ask = |messages: &Value| {
            desk.write("messages.json", messages.to_string());
            let expected = desk.json(&format!("chat model --messages messages.json --max-tokens 9 {flags}"));
            let answer = server.post(CHAT, &json!({"messages": messages, "max_tokens": 9})).json();
            assert_eq!(answer["choices"][0]["message"]["content"], expected["reply"], "{architecture}");
            let usage = &answer["usage"];
            usage["prompt_tokens"].as_u64().unwrap()
                - usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap()
        };
        let mut conversations = ["Who?", "Where?", "Why?"].map(
            |question| json!([{"role": "system", "content": system}, {"role": "user", "content": question}]),
        );
        let [first, _, third] = conversations.each_ref().map(ask);
        let turn = [json!({"role": "assistant", "content": "No."}), user("When?")[0].clone()];
        conversations[2].as_array_mut().unwrap().extend(turn);
        let later = ask(&conversations[2]);
        assert!(first > 100, "{architecture}: {first}");
        assert_eq!(
            [third, later].map(|computed| computed < 50),
            [flags.is_empty(); 2],
            "{architecture}: {third}, {later}"
        );
    }
}
