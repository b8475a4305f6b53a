//! Many clients at once, of whom some are wrong and some leave.

use std::io::Write;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::common::Desk;
use crate::server::{CHAT, COMPLETIONS, Response, Server};

const CLIENTS: u64 = 8;
const REQUESTS_EACH: usize = 25;
const TEXTS: [&str; 4] = [
    "What is the capital of France?",
    "What is the capital of Peru?",
    "Écris 你好 🙂",
    "It was a dark night, and",
];

/// A greedy request, and what `chat` says to it.
struct Case {
    path: &'static str,
    request: Value,
    reply: String,
}

fn cases(desk: &Desk, model: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    for (tokens, text) in (6..).step_by(3).zip(TEXTS) {
        let user = json!({"role": "user", "content": text});
        let longer = json!([{"role": "system", "content": TEXTS.join(" ")}, user, {"role": "assistant", "content": "No."}, user]);
        for (path, field, prompt) in [
            (COMPLETIONS, "prompt", json!(text)),
            (CHAT, "messages", json!([user])),
            (CHAT, "messages", longer),
        ] {
            desk.write("messages.json", prompt.to_string());
            let mut chat =
                desk.command(&format!("chat {model} --json --temperature 0 --max-tokens {tokens}"));
            chat.args(if path == CHAT { &["--messages", "messages.json"][..] } else { &["--raw", "-p"] });
            let output = chat.args((path == COMPLETIONS).then_some(text)).output().unwrap();
            let reply = serde_json::from_slice::<Value>(&output.stdout).unwrap()["reply"]
                .as_str()
                .unwrap()
                .to_owned();
            cases.push(Case {
                path,
                request: json!({field: prompt, "temperature": 0, "max_tokens": tokens}),
                reply,
            });
        }
    }
    cases
}

/// Makes one client's requests, and counts those that were answered, refused and dropped.
fn client(server: &Server, cases: &[Case], seed: u64) -> [usize; 3] {
    let (mut random, mut counts) = (ChaCha8Rng::seed_from_u64(seed), [0; 3]);
    for _ in 0..REQUESTS_EACH {
        let Case { path, request, reply } = &cases[random.random_range(0..cases.len())];
        let (mut request, start) = (request.clone(), format!("POST {path}"));
        request["stream"] = json!(random.random_bool(0.5));
        let kind = random.random_range(0..16);
        match kind {
            0 => drop(
                Response::of(server.send(&start, "", &request.to_string().as_bytes()[1..]))
                    .refuses(400, "JSON"),
            ),
            1 => drop(Response::of(server.send(&start, "", &vec![b' '; 2 << 20])).refuses(413, "limit")),
            2 => {
                request["temperature"] = json!(-1);
                server.post(path, &request).refuses(400, "temperature");
            }
            3 => {
                write!(server.connect(start.as_bytes()), " HTTP/1.1\r\nContent-Length: 99\r\n\r\n{{").unwrap()
            }
            4 => drop(server.submit(path, &request)),
            5 => {
                (request["stream"], request["max_tokens"]) = (json!(true), json!(2000));
                let mut response = server.post(path, &request);
                (0..random.random_range(1..4)).for_each(|_| drop(response.event()));
            }
            _ => assert_eq!(server.post(path, &request).text(), *reply, "{request}"),
        }
        counts[[1, 1, 1, 2, 2, 2].get(kind).copied().unwrap_or(0)] += 1;
    }
    counts
}

fn crowd(server: &Server, cases: &[Case], round: u64) -> [usize; 3] {
    let counts = std::thread::scope(|scope| {
        let clients =
            (0..CLIENTS).map(|number| scope.spawn(move || client(server, cases, round * CLIENTS + number)));
        Vec::from_iter(Vec::from_iter(clients).into_iter().map(|client| client.join().unwrap()))
    });
    let counts = [0, 1, 2].map(|kind| counts.iter().map(|counts| counts[kind]).sum());
    assert!(counts[0] > 100 && counts[1] > 20 && counts[2] > 20, "{counts:?}");
    counts
}

#[test]
fn two_hundred_mixed_requests_get_the_replies_of_chat() {
    for family in ["gemma3", "qwen3_5_moe"] {
        let desk = Desk::with(family);
        crowd(&Server::start(&desk, "model"), &cases(&desk, "model"), 0);
    }
}

#[test]
#[ignore = "a measurement on SmolLM2, which takes minutes and needs Linux"]
fn memory_stays_flat() {
    let (desk, model) = (Desk::with("llama"), "HuggingFaceTB/SmolLM2-135M-Instruct");
    let (cases, server) = (cases(&desk, model), Server::start(&desk, model));
    let resident = |round| {
        let counts = crowd(&server, &cases, round);
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        let megabytes = line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6;
        println!("answered, refused and dropped: {counts:?}; then {megabytes:.1} MB resident");
        megabytes
    };
    let [first, second] = [0, 1].map(resident);
    assert!(second < 1.02 * first);
}
