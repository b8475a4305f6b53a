//! What the chat template gets of a client's messages.

use serde_json::{Value, json};

use crate::common::Desk;
use crate::server::{CHAT, Server, user, with};

/// A server whose template refuses every conversation, with the JSON of `expression` as its reason.
fn showing(expression: &str) -> (Desk, Server) {
    let desk = Desk::with("llama");
    desk.write(
        "model/chat_template.jinja",
        format!("{{{{ raise_exception('<<' ~ ({expression}) | tojson ~ '>>') }}}}"),
    );
    let server = Server::start(&desk, "model");
    (desk, server)
}

#[track_caller]
fn shown(server: &Server, request: Value) -> Value {
    let refusal = server.post(CHAT, &request).refuses(400, "<<");
    let (_, rest) = refusal["message"].as_str().unwrap().split_once("<<").unwrap();
    serde_json::from_str(rest.rsplit_once(">>").unwrap().0).unwrap()
}

#[test]
fn a_reply_that_a_client_sends_back_reaches_the_template_without_its_nulls() {
    let (_desk, server) = showing("messages[0]");
    let reply = json!({
        "role": "assistant", "content": "No.", "refusal": null, "annotations": null, "audio": null,
        "function_call": null, "tool_calls": null, "reasoning": null,
    });
    assert_eq!(shown(&server, json!({"messages": [reply]})), json!({"role": "assistant", "content": "No."}));
    let refusal = json!({"role": "assistant", "content": null, "refusal": "Never."});
    assert_eq!(shown(&server, json!({"messages": [refusal]}))["content"], "Never.");
}

#[test]
fn every_kind_of_message_in_openais_api_is_taken() {
    let desk = Desk::with("llama");
    let server = Server::start(&desk, "model --strict");
    let parts = json!([{"type": "text", "text": "It", "prompt_cache_breakpoint": {"mode": "explicit"}}]);
    let function = json!({"name": "f", "arguments": "{}"});
    for message in [
        json!({"role": "developer", "content": parts, "name": "a"}),
        json!({"role": "system", "content": parts}),
        json!({"role": "user", "content": parts, "name": "a"}),
        json!({"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}], "annotations": []}),
        json!({"role": "assistant", "content": null, "refusal": "No."}),
        json!({"role": "assistant", "function_call": function}),
        json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}),
        json!({"role": "assistant", "tool_calls": [{"id": "1", "type": "custom", "custom": {"name": "f", "input": "x"}}]}),
        json!({"role": "tool", "content": parts, "tool_call_id": "1"}),
        json!({"role": "function", "content": "It", "name": "f"}),
        json!({"role": "function", "content": null, "name": "f"}),
    ] {
        let response = server.post(CHAT, &json!({"messages": [message, user("It")[0]], "max_tokens": 1}));
        assert_eq!(response.status, 200, "{message}");
    }
    let picture =
        json!([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]);
    assert_eq!(
        server.post(CHAT, &json!({"messages": picture})).refuses(400, "only text")["param"],
        "messages[0]"
    );
}

#[test]
fn an_effort_goes_to_the_variable_that_the_template_has() {
    let request = |effort| json!({"messages": user("It"), "reasoning_effort": effort});
    let (_desk, server) = showing("enable_thinking | default('unset')");
    assert_eq!(shown(&server, request(None)), "unset");
    assert_eq!(shown(&server, request(Some("none"))), false);
    let own = json!({"chat_template_kwargs": {"enable_thinking": true}});
    assert_eq!(shown(&server, with(&request(Some("none")), own)), true);
    server.post(CHAT, &request(Some("low"))).refuses(400, "not supported");
    let (_desk, server) = showing("reasoning_effort");
    assert_eq!(shown(&server, request(Some("low"))), "low");
}
