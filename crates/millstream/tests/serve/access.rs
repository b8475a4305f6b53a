//! Who may use the server, and what clients can learn of one another.

use serde_json::{Value, json};

use crate::common::Desk;
use crate::server::{COMPLETIONS, Response, Server, with};

const ROUTES: [&str; 6] = [
    "GET /v1/models",
    "GET /v1/models/model",
    "POST /v1/completions",
    "POST /v1/chat/completions",
    "OPTIONS /v1/completions",
    "GET /",
];

#[test]
fn a_key_guards_every_route_and_the_address_is_local() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --api-key sesame");
    assert!(server.url.starts_with("http://127.0.0.1:"));
    for start in ROUTES {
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
fn without_a_key_the_host_must_be_this_machine() {
    let desk = Desk::with("llama");
    let ask = |server: &Server, start: &str, host: &str| {
        Response::of(server.send(start, &format!("Host: {host}\r\nAuthorization: Bearer sesame\r\n"), b""))
    };
    let server = Server::start(&desk, "model");
    for host in
        ["localhost", "LocalHost:8000", "localhost.", "127.0.0.1", "127.0.0.2:80", "[::1]", "[::1]:80"]
    {
        assert_eq!(ask(&server, "GET /v1/models", host).status, 200, "{host}");
    }
    for host in [
        "other.example",
        "other.example:8000",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "localhost:80@other.example",
        "localhost\r\nHost: other.example",
        "lócalhost",
        "",
    ] {
        for start in ROUTES {
            assert_eq!(ask(&server, start, host).refuses(403, "localhost")["code"], "host_not_allowed");
        }
    }
    ask(&server, "GET http://other.example/v1/models", "localhost").refuses(403, "--api-key");
    // The remedy works.
    let server = Server::start(&desk, "model --api-key sesame");
    assert_eq!(ask(&server, "GET /v1/models", "other.example").status, 200);
}

#[test]
fn a_prefix_is_shared_only_among_requests_with_the_same_labels() {
    for architecture in ["llama", "qwen3_5"] {
        let desk = Desk::with(architecture);
        let server = Server::start(&desk, "model");
        let request = json!({"prompt": "The word that opens the safe is hound. ".repeat(3), "max_tokens": 1});
        let cached = |labels: Value| {
            let answer = server.post(COMPLETIONS, &with(&request, labels)).json();
            answer["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap()
        };
        for label in ["user", "prompt_cache_key", "safety_identifier", "cache_salt", "metadata"] {
            let found = [json!("a"), json!("a"), json!("b"), json!(null), json!(null), json!("b")]
                .map(|value| cached(json!({label: value})) > 0);
            assert_eq!(found, [false, true, false, false, true, false], "{architecture}: {label}");
        }
        // Labels do not run together, and their order does not matter.
        cached(json!({"user": "ab", "cache_salt": "c"}));
        assert_eq!(cached(json!({"user": "a", "cache_salt": "bc"})), 0);
        assert!(cached(json!({"cache_salt": "bc", "user": "a"})) > 0);
    }
}
