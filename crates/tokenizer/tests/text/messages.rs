use millstream_tokenizer::{ChatTemplate, Error, Message, read_messages};
use tempfile::TempDir;

use crate::{assert_says, blobs, saved_forms};

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Message>, Error> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("chat.json");
    std::fs::write(&path, bytes).unwrap();
    read_messages(&path)
}

#[test]
fn every_way_to_save_a_conversation_reads_alike() {
    for json in [
        "[\n{\"role\": \"user\", \"content\": \"é 😀\"}\n]",
        r#"[{"content": "é 😀", "role": " User", "tool_calls": null}]"#,
        r#"[{"ROLE": "USER", "Content ": [{"Type": "Text", "Text": "é 😀"}]}]"#,
        r#"[{"role": "user", "content": [{"type": "text", "text": "é "}, {"type": "text", "text": "😀"}]}]"#,
    ] {
        for bytes in saved_forms(json) {
            let messages = read(bytes).unwrap();
            assert_eq!(
                Vec::from_iter(messages.iter().map(|one| (one.role(), one.text()))),
                [("user", "é 😀")]
            );
        }
    }
}

#[test]
fn other_fields_reach_the_template_in_order() {
    let messages =
        read(r#"[{"role": "assistant", "content": null, "tool_calls": [{"z": 1, "a": 2}]}]"#).unwrap();
    let template =
        ChatTemplate::new(&blobs(&[("chat_template.jinja", "{{ messages[0] | tojson }}")])).unwrap();
    let expected = r#"{"role": "assistant", "tool_calls": [{"z": 1, "a": 2}]}"#;
    assert_eq!(template.render(&messages, false).unwrap(), expected);
}

#[test]
fn a_field_that_the_template_never_reads_is_refused() {
    let messages =
        read(r#"[{"role": "user", "content": "", "name": "Ann", "parsed": null, "mood": "glad"}]"#).unwrap();
    let render =
        |source| ChatTemplate::new(&blobs(&[("chat_template.jinja", source)]))?.render(&messages, false);
    assert_eq!(render("{{ messages[0].mood }}").unwrap(), "glad");
    assert_says(render("{{ messages[0].content }}"), "the field \"mood\"");
}

#[test]
fn faults_name_the_file_and_the_entry() {
    for (entry, words) in [
        (r#""Hi""#, "must be an object"),
        (r#"{"content": "Hi"}"#, "needs a \"role\""),
        (r#"{"role": "user", "Role": "tool", "content": "Hi"}"#, "gives \"role\" twice"),
        (r#"{"role": "usr", "content": "Hi"}"#, "has the role \"usr\""),
        (r#"{"role": "user", "text": "Hi"}"#, "needs a \"content\""),
        (r#"{"role": "user", "content": 5}"#, "needs a \"content\""),
        (r#"{"role": "user", "content": [{"type": "image", "url": "a"}]}"#, "has a \"content\" part"),
    ] {
        let json = format!(r#"[{{"role": "system", "content": ""}}, {entry}]"#);
        assert_says(read(json), &format!("chat.json: message 2 {words}"));
    }
    assert_says(read("[]"), "chat.json: there is no list of messages");
    assert_says(read(r#"{"messages": [{"role": "user", "content": "Hi"}]}"#), "no list of messages");
    assert_says(read("[\n{,"), "line 2");
    assert_says(read("[".repeat(100_000)), "not valid JSON");
    assert_says(read(b"[\n\"caf\xe9\"]"), "line 2 is not UTF-8");
    assert_says(read(vec![b' '; 9 << 20]), "limit of 8 MiB");
    assert_says(read_messages(&TempDir::new().unwrap().path().join("gone.json")), "cannot read");
}
