//! What a request may say.

use serde_json::{Value, json};

use crate::common::Desk;
use crate::server::{CHAT, COMPLETIONS, Response, Server, user, with};

const IGNORED: &str = "x-ignored-fields";

#[test]
fn bad_requests_are_refused_by_field() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --context 64 --max-request-bytes 9000");
    for (path, field, value, cause) in [
        (CHAT, "messages", json!(null), "is missing"),
        (CHAT, "messages", json!([]), "one message or more"),
        (CHAT, "messages", user(&"a b ".repeat(64)), "the context is full"),
        (CHAT, "temperature", json!("hot"), "a number from 0 to 2"),
        (CHAT, "top_p", json!(1.5), "a number from 0 to 1"),
        (CHAT, "max_tokens", json!(0), "at least 1"),
        (CHAT, "max_completion_tokens", json!(2.5), "a whole number"),
        (CHAT, "n", json!(129), "limit of 128"),
        (CHAT, "stop", json!([3]), "a string or a list"),
        (CHAT, "stop", json!("x".repeat(1025)), "from 1 to 1024"),
        (CHAT, "stop", json!(vec!["x"; 17]), "at most 16"),
        (CHAT, "stream", json!("yes"), "a boolean"),
        (CHAT, "stream_options", json!({"include_usage": true}), "with `stream` true"),
        (CHAT, "tools", json!([{"type": "function"}]), "not supported"),
        (CHAT, "functions", json!([{"name": "f"}]), "set it to []"),
        (CHAT, "tool_choice", json!("required"), "not supported"),
        (CHAT, "logit_bias", json!({"7": 0, "8": -100}), "not supported"),
        (CHAT, "response_format", json!({"type": "json_object"}), "not supported"),
        (CHAT, "modalities", json!(["text", "audio"]), "not supported"),
        (CHAT, "web_search_options", json!({}), "not supported"),
        (CHAT, "prompt_cache_options", json!({"mode": "explicit"}), "not supported"),
        (CHAT, "reasoning_effort", json!("high"), "set it to \"none\""),
        (CHAT, "frequency_penalty", json!(2.5), "a number from -2 to 2"),
        (CHAT, "presence_penalty", json!(-3), "a number from -2 to 2"),
        (CHAT, "repetition_penalty", json!(0), "a number above 0"),
        (CHAT, "min_p", json!(2), "a number from 0 to 1"),
        (COMPLETIONS, "best_of", json!(2), "not supported"),
        (COMPLETIONS, "echo", json!(true), "not supported"),
        (COMPLETIONS, "prompt", json!(""), "no tokens"),
        (COMPLETIONS, "prompt", json!([1, 512]), "outside the model's vocabulary"),
        (COMPLETIONS, "prompt", json!([1, -1]), "a list of token ids"),
        (COMPLETIONS, "prompt", json!(vec![""; 2049]), "limit of 2048"),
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
        ("POST /v1/completions", &[b'['; 9000], 400, "not valid JSON"),
        ("POST /v1/completions", &[b' '; 9001], 413, "limit of 9000 bytes"),
        ("POST /v1/completions", &vec![b' '; 30 << 20], 413, "limit of 9000 bytes"),
        ("GET /v1/completions", b"", 405, "use POST"),
        ("GET /v1/models/%ff", b"", 400, "UTF-8"),
        ("POST /v1/embeddings", b"{}", 404, "there is no POST /v1/embeddings"),
    ] {
        Response::of(server.send(start, "", body)).refuses(status, cause);
    }
    let head = "POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    let chunks = format!("1000\r\n{}\r\n", " ".repeat(0x1000)).repeat(5000);
    Response::of(server.connect(format!("{head}{chunks}0\r\n\r\n").as_bytes())).refuses(413, "limit of 9000");
    let broken = Response::of(server.connect(format!("{head}no size\r\n").as_bytes()));
    assert_eq!(broken.refuses(400, "broke off")["code"], "invalid_body");
    // Defaults that are spelt out, other spellings and a byte order mark change nothing.
    let spelt = "\u{feff}{\"prompt\": [\"It\"], \"model\": \"MODEL\", \"max_tokens\": 5e0, \"n\": 1, \"stop\": \"\", \"stream_options\": {}, \"seed\": null,\r\n\
                 \"frequency_penalty\": 0.0, \"logit_bias\": {}, \"top_k\": -1, \"user\": \"me\"}";
    let reply = Response::of(server.send("POST /v1/completions", "", spelt.as_bytes())).text();
    assert_eq!(reply, desk.json("chat model --raw -p It --max-tokens 5")["reply"]);
}

#[test]
fn a_variable_that_the_template_never_reads_is_refused() {
    let desk = Desk::with("llama");
    let request = json!({"messages": user("Hi"), "chat_template_kwargs": {"enable_thinking": false}});
    let refusal =
        Server::start(&desk, "model").post("/v1/chat/completions", &request).refuses(400, "enable_thinking");
    assert_eq!(refusal["param"], "chat_template_kwargs");
}

#[test]
fn values_that_ask_for_nothing_change_nothing() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --strict");
    let common = json!({
        "frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1, "min_p": 0, "top_p": 1, "top_k": 0,
        "logit_bias": {"7": 0}, "n": 1, "best_of": 1, "seed": 4, "stop": [], "stream": false, "user": "me",
    });
    let chat = json!({
        "audio": null, "function_call": "none", "functions": [], "logprobs": false, "metadata": {"a": "b"},
        "modalities": ["text"], "moderation": null, "parallel_tool_calls": true, "prediction": null,
        "prompt_cache_key": "k", "prompt_cache_options": {"ttl": "30m"}, "prompt_cache_retention": "in_memory",
        "reasoning_effort": "none", "response_format": {"type": "text"}, "safety_identifier": "s",
        "service_tier": "auto", "store": false, "tool_choice": "auto", "tools": [], "top_logprobs": 0,
        "verbosity": "medium", "web_search_options": null, "chat_template_kwargs": {},
    });
    for (path, plain, own) in [
        (CHAT, json!({"messages": user("It"), "max_tokens": 6}), chat),
        (
            COMPLETIONS,
            json!({"prompt": "It", "max_tokens": 6}),
            json!({"echo": false, "logprobs": null, "suffix": ""}),
        ),
    ] {
        let spelt = with(&with(&plain, common.clone()), own);
        assert_eq!(server.post(path, &spelt).text(), server.post(path, &plain).text());
    }
    let request = json!({"prompt": "It", "max_tokens": 1, "n": 3, "best_of": 3});
    assert_eq!(server.post(COMPLETIONS, &request).choices().len(), 3);
}

#[test]
fn lists_are_as_long_as_clients_make_them() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model");
    let prompts: Vec<_> = (0..200).map(|number| format!("{number}")).collect();
    let ask = |prompt: Value| server.post(COMPLETIONS, &json!({"prompt": prompt, "max_tokens": 2})).choices();
    let replies = ask(json!(prompts));
    assert_eq!(replies.len(), 200);
    assert_eq!(replies[199..], ask(json!("199")));
    let samples = server.post(CHAT, &json!({"messages": user("It"), "n": 128, "max_tokens": 1}));
    assert_eq!(samples.choices().len(), 128);
}

#[test]
fn an_unknown_field_is_named_and_passed_over_unless_the_server_is_strict() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model");
    let strict = Server::start(&desk, "model --strict");
    let plain = json!({"messages": user("It"), "max_tokens": 4});
    let expected = server.post(CHAT, &plain);
    assert_eq!(expected.header(IGNORED), None);
    let expected = expected.text();
    for (fields, named, param) in [
        (json!({"temprature": 1}), "temprature", "temprature"),
        (json!({"prompt": "It", "later": {"a": 1}}), "prompt, later", "prompt"),
        (
            json!({"stream": true, "stream_options": {"later": 1}}),
            "stream_options.later",
            "stream_options.later",
        ),
        (json!({"a\r\nb: \u{1b}[2Jé": 1}), r"a\r\nb: \u{1b}[2J\u{e9}", "a\r\nb: \u{1b}[2Jé"),
        (
            json!({"messages": [{"role": "user", "content": "It", "later": 1}]}),
            "messages[0].later",
            "messages[0].later",
        ),
    ] {
        let request = with(&plain, fields);
        let response = server.post(CHAT, &request);
        assert_eq!(response.header(IGNORED), Some(named));
        assert_eq!(response.text(), expected);
        assert!(server.logged("Ignored").ends_with(named));
        let refusal = strict.post(CHAT, &request).refuses(400, "leave it out");
        assert_eq!([&refusal["code"], &refusal["param"]], ["unknown_parameter", param]);
    }
    let many = Value::from_iter((0..100).map(|number| (format!("{number}{}", "界".repeat(1000)), 1)));
    let response = server.post(CHAT, &with(&plain, many));
    let named = response.header(IGNORED).unwrap();
    assert!(named.len() < 1200 && named.ends_with("and 84 more"), "{named}");
    assert!(server.logged("Ignored").ends_with(named));
    let crowded = with(&user("It")[0], Value::from_iter((0..33).map(|number| (format!("f{number}"), 1))));
    server.post(CHAT, &json!({"messages": [crowded]})).refuses(400, "never reads");
}

#[test]
fn padding_hides_the_length_of_a_chunks_text() {
    let desk = Desk::with("llama");
    let request = json!({"prompt": "It", "max_tokens": 20, "stream": true, "stream_options": {"include_obfuscation": true}});
    let server = Server::start(&desk, "model");
    let mut stream = server.post(COMPLETIONS, &request);
    let chunks = std::iter::from_fn(|| stream.event()).filter(|chunk| chunk["choices"][0]["text"] != "");
    let lengths: Vec<_> = chunks.map(|chunk| chunk.to_string().len()).collect();
    assert!(lengths.len() > 10 && lengths.iter().all(|&length| length == lengths[0]), "{lengths:?}");
}

#[test]
fn a_message_far_beyond_the_context_is_refused() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --max-request-bytes 8MiB");
    let text = "a b ".repeat(2_000_000);
    for (path, request) in [(CHAT, json!({"messages": user(&text)})), (COMPLETIONS, json!({"prompt": text}))]
    {
        assert_eq!(
            server.post(path, &request).refuses(400, "at most 8192")["code"],
            "context_length_exceeded"
        );
    }
}
