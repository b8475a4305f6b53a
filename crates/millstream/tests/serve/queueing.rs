//! The queue's bound, and clients that leave. The work here would take hours, so nothing depends on speed.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::Desk;
use crate::server::{COMPLETIONS, PATIENCE, Response, Server};

const CONTEXT: usize = 262_144;

fn start(flags: &str) -> (Desk, Server) {
    let desk = Desk::with("nemotron_h");
    let server = Server::start(&desk, &format!("model --context {CONTEXT} --threads 1 {flags}"));
    (desk, server)
}

fn endless(stream: bool) -> Value {
    json!({"prompt": "It was", "max_tokens": CONTEXT, "stream": stream})
}

/// Asks until the status is this one, since the server learns of a departure a moment after it.
fn until(server: &Server, status: u16, request: &Value) -> Response {
    let started = Instant::now();
    loop {
        match server.post(COMPLETIONS, request) {
            response if response.status == status => return response,
            _ => assert!(started.elapsed() < PATIENCE),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn the_queue_is_bounded_and_a_client_that_leaves_gives_up_its_place() {
    let (desk, server) = start("--queue 2");
    let short = json!({"prompt": "It", "max_tokens": 4, "stream": true});
    let mut running = server.post(COMPLETIONS, &endless(true));
    running.event().unwrap();
    let [leaving, staying] = [endless(true), short.clone()].map(|request| server.post(COMPLETIONS, &request));
    let refused = server.post(COMPLETIONS, &short);
    assert!(refused.head.contains("retry-after: 1"));
    refused.refuses(429, "the queue is full at 2");
    assert_eq!(Response::of(server.send("GET /v1/models", "", b"")).status, 200);

    drop(leaving);
    let late = until(&server, 200, &short);
    drop(running);
    let expected = desk.json("chat model --raw -p It --max-tokens 4");
    assert!([staying, late].into_iter().all(|response| response.text() == expected["reply"]));
    assert!(server.next_departure()[2] < CONTEXT / 2);
}

#[test]
fn work_stops_when_a_client_leaves_that_has_been_sent_nothing() {
    let (_desk, server) = start("--queue 0");
    let long = json!({"prompt": vec![7; CONTEXT]});
    for request in [endless(false), long] {
        // The probe may take the only place first, in which case the request is sent again.
        let probe = |_| {
            let waiting = server.submit(COMPLETIONS, &request);
            std::thread::sleep(Duration::from_millis(500));
            (server.post(COMPLETIONS, &json!({})).status == 429).then_some(waiting)
        };
        drop((0..20).find_map(probe).unwrap());
        until(&server, 200, &json!({"prompt": "It", "max_tokens": 1})).json();
    }
}

#[test]
fn a_request_that_never_arrives_whole_is_given_up() {
    let (_desk, server) = start("--queue 0");
    let mut headless = server.connect(b"POST /v1/compl");
    let bodiless = server.connect(b"POST /v1/completions HTTP/1.0\r\nContent-Length: 9\r\n\r\n{");
    Response::of(bodiless).refuses(408, "within 30 seconds");
    std::io::copy(&mut headless, &mut std::io::sink()).unwrap();
    server.post(COMPLETIONS, &json!({"prompt": "It", "max_tokens": 1})).json();
}
