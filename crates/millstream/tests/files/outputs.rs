//! Outputs that are no regular files, and what reaches the terminal.

use std::fs::File;

use crate::common::{Desk, floats};

#[test]
fn standard_output_gets_the_file_and_nothing_else() {
    let desk = Desk::with("llama");
    desk.write("ids.json", "[5, 6]");
    desk.json("logits model --ids ids.json -o plain");
    for name in ["/dev/stdout", "/dev/fd/1"] {
        let piped = desk.command(&format!("logits model --ids ids.json -o {name}")).output().unwrap();
        assert!(piped.stdout == desk.read("plain"), "{name}");
        assert!(String::from_utf8_lossy(&piped.stderr).contains("Wrote 2"));
    }
    assert_eq!(floats(&desk.read("plain"), "logits").0[0], 2);
    desk.refuses("logits model --ids ids.json -o /dev/stdout --json", "drop --json");

    desk.write("log", "earlier\n");
    let log = File::options().append(true).open(desk.path("log")).unwrap();
    assert!(
        desk.command("logits model --ids ids.json -o /dev/stdout")
            .stdout(log)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(desk.read("log") == [&b"earlier\n"[..], &desk.read("plain")].concat());
}

#[test]
fn a_limit_on_file_size_is_named() {
    let desk = Desk::with("llama");
    let mut limited = std::process::Command::new("sh");
    limited.args([
        "-c",
        r#"ulimit -f 16; exec "$0" compile model -o image"#,
        env!("CARGO_BIN_EXE_millstream"),
    ]);
    let output =
        limited.current_dir(desk.path("")).env("MILLSTREAM_CACHE", desk.path("cache")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("ulimit -f") && !desk.path("image").exists());
}

#[test]
fn a_checkpoints_control_characters_are_escaped() {
    let desk = Desk::with("llama");
    desk.write("model/config.json", r#"{"model_type": "a\u001b[2Jb\nerror: c\u009b\u202e"}"#);
    desk.refuses("compile model", r"a\u{1b}[2Jb\nerror: c\u{9b}\u{202e}");
}
