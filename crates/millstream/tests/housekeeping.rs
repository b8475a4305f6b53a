//! `cache` and `completions`.

mod common;

use common::Desk;
use serde_json::Value;

fn kinds(listing: &Value) -> Vec<&str> {
    let mut kinds = Vec::from_iter(
        listing["entries"].as_array().unwrap().iter().map(|entry| entry["kind"].as_str().unwrap()),
    );
    kinds.sort_unstable();
    kinds
}

#[test]
fn the_cache_is_listed_and_cleared_and_other_files_are_left_alone() {
    let desk = Desk::with("llama");
    assert_eq!(desk.json("cache list")["bytes"], 0);
    assert_eq!(desk.json("cache clear")["bytes"], 0);
    let reply = desk.json("chat model -p It --max-tokens 3 --precision w4 --context 99")["reply"].take();
    let image = desk.json("cache")["entries"][0].take();
    assert!(image["about"].as_str().unwrap().ends_with("model, w4, context 99"), "{image}");
    assert!(image["bytes"].as_u64().unwrap() > 100_000);

    desk.write("book.txt", "It was a dark night, and the hound was on the moor. ".repeat(200));
    desk.json("compile model --calibrate book.txt -o image");
    let key = "0123456789abcdef".repeat(2);
    std::fs::create_dir_all(desk.path(&format!("cache/rtl/ms_core-{key}.work-Xy34Zw"))).unwrap();
    desk.write(&format!("cache/rtl/ms_core-{key}.work-Xy34Zw/shim.cpp"), "left by a build that was killed");
    desk.write("cache/.millstream-Ab12Cd.partial", "left by a compile that was killed");
    let strangers = [
        &format!("{key}.image"),
        &format!("{key}.lock"),
        &format!("rtl/lib-{key}.so"),
        "millstream-mine.image",
    ]
    .map(|name| format!("cache/{name}"));
    strangers.iter().for_each(|name| desk.write(name, "not Millstream's"));
    assert_eq!(kinds(&desk.json("cache list")), ["fits", "image", "partial", "rtl"]);

    desk.refuses("cache clear fits nonsense", "`nonsense`");
    assert_eq!(desk.json(&format!("cache clear {}", image["id"].as_str().unwrap()))["bytes"], image["bytes"]);
    assert_eq!(kinds(&desk.json("cache clear FITS text")), ["fits"]);
    assert!(desk.text("cache clear").starts_with("2 entries, 64 B, removed from"));
    let left = |folder: &str| desk.path(folder).read_dir().unwrap().count();
    assert!(
        (left("cache"), left("cache/rtl")) == (4, 1) && strangers.iter().all(|name| desk.path(name).exists())
    );
    assert_eq!(desk.json("chat model -p It --max-tokens 3 --precision w4 --context 99")["reply"], reply);
}

#[test]
fn a_shell_completes_commands_flags_and_values() {
    let desk = Desk::with("llama");
    desk.write("completions.bash", desk.text("completions bash"));
    for (words, offered) in
        [("pro", "profile"), ("serve --api", "--api-key"), ("chat --device e", "emulator")]
    {
        let script = format!(
            "source completions.bash; COMP_WORDS=(millstream {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _millstream millstream ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        let output = std::process::Command::new("bash")
            .args(["-c", &script])
            .current_dir(desk.path(""))
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), offered);
    }
    for shell in ["zsh", "fish", "PowerShell", "elvish"] {
        assert!(desk.text(&format!("completions {shell}")).contains("max-request-bytes"), "{shell}");
    }
}
