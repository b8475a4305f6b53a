//! What requests may say, and what they get.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Desk, FAMILIES, fixture};
use crate::server::{CHAT, COMPLETIONS, Response, Server};

fn user(text: &str) -> Value {
    json!([{"role": "user", "content": text}])
}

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
    for (family, flags) in
        FAMILIES.map(|family| (family, "")).into_iter().chain([("qwen3_5", "--recurrence chunked")])
    {
        let desk = Desk::with(family);
        let server = Server::start(&desk, &format!("model --speculate {flags}"));
        let ask = |messages: &Value| {
            desk.write("messages.json", messages.to_string());
            let expected = desk.json(&format!("chat model --messages messages.json --max-tokens 9 {flags}"));
            let answer = server.post(CHAT, &json!({"messages": messages, "max_tokens": 9})).json();
            assert_eq!(answer["choices"][0]["message"]["content"], expected["reply"], "{family}");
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
        assert!(first > 100, "{family}: {first}");
        assert_eq!(
            [third, later].map(|computed| computed < 50),
            [flags.is_empty(); 2],
            "{family}: {third}, {later}"
        );
    }
}

#[test]
fn bad_requests_are_refused_by_field() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --context 64 --max-request-bytes 5000");
    for (path, field, value, cause) in [
        (CHAT, "messages", json!(null), "is missing"),
        (CHAT, "messages", json!([]), "one message or more"),
        (CHAT, "messages", user(&"a b ".repeat(64)), "the context is full"),
        (CHAT, "temperature", json!("hot"), "a number from 0 to 2"),
        (CHAT, "top_p", json!(1.5), "a number from 0 to 1"),
        (CHAT, "max_tokens", json!(0), "at least 1"),
        (CHAT, "max_completion_tokens", json!(2.5), "a whole number"),
        (CHAT, "n", json!(17), "limit of 16"),
        (CHAT, "stop", json!([3]), "a string or a list"),
        (CHAT, "stop", json!("x".repeat(1025)), "from 1 to 1024"),
        (CHAT, "stop", json!(vec!["x"; 17]), "at most 16"),
        (CHAT, "stream", json!("yes"), "true or false"),
        (CHAT, "stream_options", json!({"include_usage": true}), "with `stream` true"),
        (CHAT, "tools", json!([{"type": "function"}]), "not supported"),
        (CHAT, "frequency_penalty", json!(0.5), "set it to 0"),
        (CHAT, "temprature", json!(0), "not supported here"),
        (CHAT, "prompt", json!("It"), "not supported here"),
        (COMPLETIONS, "prompt", json!(""), "no tokens"),
        (COMPLETIONS, "prompt", json!([1, 512]), "outside the model's vocabulary"),
        (COMPLETIONS, "prompt", json!([1, -1]), "a list of token ids"),
        (COMPLETIONS, "prompt", json!(vec!["It"; 17]), "limit of 16"),
        (COMPLETIONS, "logprobs", json!(0), "not supported"),
    ] {
        let mut request =
            if path == CHAT { json!({"messages": user("It")}) } else { json!({"prompt": "It"}) };
        request[field] = value;
        assert_eq!(server.post(path, &request).refuses(400, cause)["param"], field);
    }
    let stranger = json!({"messages": [{"role": "wizard", "content": "It"}]});
    assert_eq!(server.post(CHAT, &stranger).refuses(400, "wizard")["param"], "messages[0]");
    server.post(COMPLETIONS, &json!({"prompt": "It", "model": "other"})).refuses(404, "ask for `model`");
    for (start, body, status, cause) in [
        ("POST /v1/completions", &b"{"[..], 400, "not valid JSON"),
        ("POST /v1/completions", b"[]", 400, "no object"),
        ("POST /v1/completions", b"{\"prompt\": \"\xff\"}", 400, "UTF-8"),
        ("POST /v1/completions", &[b'['; 5000], 400, "not valid JSON"),
        ("POST /v1/completions", &[b' '; 5001], 413, "limit of 5000 bytes"),
        ("POST /v1/completions", &vec![b' '; 30 << 20], 413, "limit of 5000 bytes"),
        ("GET /v1/completions", b"", 405, "use POST"),
        ("GET /v1/models/%ff", b"", 400, "UTF-8"),
        ("POST /v1/embeddings", b"{}", 404, "there is no POST /v1/embeddings"),
    ] {
        Response::of(server.send(start, "", body)).refuses(status, cause);
    }
    // Defaults that are spelt out, other spellings and a byte order mark change nothing.
    let spelt = "\u{feff}{\"prompt\": [\"It\"], \"model\": \"MODEL\", \"max_tokens\": 5e0, \"n\": 1, \"stop\": \"\", \"stream_options\": {}, \"seed\": null,\r\n\
                 \"frequency_penalty\": 0.0, \"logit_bias\": {}, \"top_k\": -1, \"user\": \"me\"}";
    let reply = Response::of(server.send("POST /v1/completions", "", spelt.as_bytes())).text();
    assert_eq!(reply, desk.json("chat model --raw -p It --max-tokens 5")["reply"]);
}

#[test]
fn a_key_guards_every_route_and_the_address_is_local() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --api-key sesame");
    assert!(server.url.starts_with("http://127.0.0.1:"));
    for start in [
        "GET /v1/models",
        "GET /v1/models/model",
        "POST /v1/completions",
        "POST /v1/chat/completions",
        "GET /",
    ] {
        for header in [
            "",
            "Authorization: Bearer sesam\r\n",
            "Authorization: Bearer sesame1\r\n",
            "Authorization: Basic sesame\r\n",
        ] {
            Response::of(server.send(start, header, b"{}")).refuses(401, "API key");
        }
    }
    let models = Response::of(server.send("GET /v1/models", "authorization: bearer sesame\r\n", b"")).json();
    assert_eq!(models["data"][0]["id"], "model");
    desk.refuses(
        &format!("serve model --port {}", server.address().split_once(':').unwrap().1),
        "try another --port",
    );
    desk.refuses("serve model --port 0 --api-key=", "not empty");
}

#[test]
fn without_a_key_the_pages_of_other_sites_are_refused() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model");
    let status =
        |origin| Response::of(server.send("GET /v1/models", &format!("Origin: {origin}\r\n"), b"")).status;
    assert_eq!(["http://localhost:3000", "http://127.0.0.1", "http://[::1]:80"].map(status), [200; 3]);
    assert_eq!(["https://site.example", "http://localhost.example", "null"].map(status), [403; 3]);
}

#[test]
fn a_variable_that_the_template_never_reads_is_refused() {
    let desk = Desk::with("llama");
    let request = json!({"messages": user("Hi"), "chat_template_kwargs": {"enable_thinking": false}});
    let refusal =
        Server::start(&desk, "model").post("/v1/chat/completions", &request).refuses(400, "enable_thinking");
    assert_eq!(refusal["param"], "chat_template_kwargs");
}
