//! The shape in which messages reach a template.

use millstream_tokenizer::{ChatTemplate, Error, Message};
use serde_json::{Value, json};

use crate::{assert_says, blobs};

fn render(each: &str, messages: Value) -> Result<String, Error> {
    let source = format!("{{% for m in messages %}}{each}{{% endfor %}}");
    ChatTemplate::new(&blobs(&[("chat_template.jinja", &source)]))?
        .render(&Message::list_from_json(messages)?, true)
}

#[test]
fn null_fields_are_dropped() {
    let turn = json!([{"role": "assistant", "content": "Yes", "tool_calls": null, "parsed": null}]);
    assert_eq!(render("{{ m | list }}", turn).unwrap(), "['role', 'content']");
    let refusal = json!([{"role": "assistant", "content": null, "refusal": "No"}]);
    assert_eq!(render("{{ m.content }}", refusal).unwrap(), "No");
}

#[test]
fn reasoning_reaches_a_template_under_the_name_that_it_reads() {
    for given in ["reasoning", "thinking", "reasoning_content"] {
        let turn = json!([{"role": "assistant", "content": "Yes", given: "Hm"}]);
        for read in ["{{ m.reasoning_content }}", "{{ m['thinking'] }}"] {
            assert_eq!(render(read, turn.clone()).unwrap(), "Hm");
        }
        let prose = "Show your reasoning and thinking{# reasoning_content #}{{ 'no reasoning here' }}";
        assert_says(render(prose, turn), "which the chat template never reads");
    }
}

#[test]
fn content_has_the_form_that_the_template_takes() {
    let parts = json!([{"type": "text", "text": "a", "lang": "cs"}, {"type": "text", "text": "b"}]);
    let looping = "{% for part in m.content %}{{ part.lang }}<{{ part.text }}>{% endfor %}";
    let either =
        format!("{{% if m.content is string %}}{{{{ m.content }}}}{{% else %}}{looping}{{% endif %}}");
    let only_users =
        format!("{{% if m.role == 'user' %}}{looping}{{% else %}}{{{{ m.content + '' }}}}{{% endif %}}");
    for (each, content, expected) in [
        (looping, parts.clone(), "cs<a><b>cs<a><b>"),
        (looping, json!("t"), "<t><t>"),
        ("{% for part in m.content %}{{ part.text | tojson }}{% endfor %}", parts.clone(), r#""a""b""a""b""#),
        ("{% for part in m.content %}[{{ part[part.type] }}]{% endfor %}", parts.clone(), "[a][b][a][b]"),
        ("{% for part in m.content %}[{{ part.text[:1] }}]{% endfor %}", parts.clone(), "[a][b][a][b]"),
        (&either.replace("part.text", "part.text | tojson"), parts.clone(), r#"cs<"a"><"b">cs<"a"><"b">"#),
        ("{% set text = m.content %}{{ text[:1] }}", json!("tu"), "tt"),
        (&either, parts.clone(), "cs<a><b>cs<a><b>"),
        (&either, json!("t"), "tt"),
        (&only_users, parts.clone(), "cs<a><b>ab"),
        ("{{ m.content | trim }}", parts.clone(), "abab"),
        ("{% set text = m.content %}{{ text }}", parts.clone(), "abab"),
        ("{% set text = m.content %}{{ text | tojson }}", json!("t"), r#""t""t""#),
    ] {
        let messages =
            json!([{"role": "user", "content": content}, {"role": "assistant", "content": content}]);
        assert_eq!(render(each, messages).unwrap(), expected, "{each}");
    }
}

#[test]
fn tool_calls_have_the_form_that_the_template_takes() {
    let call = |arguments: &str| {
        let calls = json!([{"type": "function", "function": {"name": "f", "arguments": arguments}}]);
        json!([{"role": "assistant", "content": null, "tool_calls": calls}])
    };
    for (each, expected) in [
        ("{{ m.tool_calls[0].function.arguments | tojson }}", r#"{"z": 1e-05, "a": 2}"#),
        ("{{ m.tool_calls[0].function.arguments.z }} {{ 'content' in m }}", "1e-05 False"),
        ("{{ m.content + m.tool_calls[0].function.arguments }}", r#"{"z":0.00001,"a":2}"#),
        ("{{ m.content.strip() if m.content is not none else m.tool_calls | length }}", "1"),
    ] {
        assert_eq!(render(each, call(r#"{"z":0.00001,"a":2}"#)).unwrap(), expected);
    }
    assert_eq!(render("{{ m.tool_calls[0].function.arguments }}", call("")).unwrap(), "{}");
    assert_says(render("", call("{")), "message 1 has a tool call whose \"arguments\" are not valid JSON");
    let none = json!([{"role": "assistant", "content": "Yes", "tool_calls": []}]);
    assert_eq!(render("{{ m.tool_calls[0].id if 'tool_calls' in m else m.content }}", none).unwrap(), "Yes");
}
