//! Goes one past each limit that `docs/limits.md` states, with little memory and time. The command must refuse, and
//! name that same limit.

mod common;

use std::fs::{self, File};
use std::os::unix::process::CommandExt;

use common::{Desk, fixture};
use serde_json::{Value, json};

const MEMORY_BYTES: u64 = 1 << 30;
const PROCESSOR_SECONDS: u64 = 30;

/// Makes an input of a size, and gives the command that reads it.
type Trial = fn(&Desk, u64) -> String;

/// The rows under a heading: what is limited, and the limit as it is written.
fn stated(heading: &str) -> Vec<(String, String)> {
    let page = fs::read_to_string(fixture("../docs/limits.md")).unwrap();
    let section = page.split("\n### ").find(|section| section.starts_with(heading)).unwrap();
    let rows =
        section.lines().filter_map(|line| line.strip_prefix("| ")?.strip_suffix(" |")?.split_once(" | "));
    rows.skip(2).map(|(input, limit)| (input.to_owned(), limit.replace(',', ""))).collect()
}

fn amount(limit: &str) -> u64 {
    let (number, unit) = limit.split_once(' ').unwrap_or((limit, ""));
    number.parse::<u64>().unwrap()
        << (10 * ["", "KiB", "MiB", "GiB"].iter().position(|&known| known == unit).unwrap())
}

#[track_caller]
fn refuses_under_caps(desk: &Desk, arguments: &str, limit: &str) {
    let mut command = desk.command(arguments);
    let set_caps = || {
        for (resource, most) in [(libc::RLIMIT_DATA, MEMORY_BYTES), (libc::RLIMIT_CPU, PROCESSOR_SECONDS)] {
            // SAFETY: the pointer is to a live `rlimit`.
            if unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) } != 0 {
                return Err(std::io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: between fork and exec, `set_caps` makes only system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(set_caps) };
    let output = command.env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", desk.path("hub")).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    let is_whole = |(at, _): (usize, &str)| {
        let is_digit = |character: char| character.is_ascii_digit();
        !message[..at].ends_with(is_digit) && !message[at + limit.len()..].starts_with(is_digit)
    };
    assert!(
        output.status.code() == Some(2) && message.match_indices(limit).any(is_whole),
        "{arguments:.200} should name {limit}: {}: {message:.500}",
        output.status
    );
}

fn go_past(heading: &str, trials: &[(&str, Trial)]) {
    let rows = stated(heading);
    let inputs: Vec<&str> = rows.iter().map(|(input, _)| input.as_str()).collect();
    assert_eq!(inputs, trials.iter().map(|(input, _)| *input).collect::<Vec<_>>());
    for ((_, limit), (_, trial)) in rows.iter().zip(trials) {
        let desk = Desk::with("llama");
        desk.write("sync.s", "sync");
        refuses_under_caps(&desk, &trial(&desk, amount(limit) + 1), limit);
    }
}

/// A file of zeros that takes no room.
fn sparse(desk: &Desk, name: &str, bytes: u64, command: &str) -> String {
    fs::create_dir_all(desk.path(name).parent().unwrap()).unwrap();
    File::create(desk.path(name)).unwrap().set_len(bytes).unwrap();
    command.to_owned()
}

/// A GGUF file that begins with its count of tensors, its count of keys and the length of its first name.
fn gguf(desk: &Desk, counts: [u64; 3]) -> String {
    desk.write(
        "big.gguf",
        [*b"GGUF\x03\0\0\0"].into_iter().chain(counts.map(u64::to_le_bytes)).flatten().collect::<Vec<_>>(),
    );
    "profile big.gguf".to_owned()
}

#[test]
fn files() {
    go_past(
        "Files",
        &[
            ("A machine file", |desk, size| sparse(desk, "big", size, "compile model --machine big")),
            ("A precision map", |desk, size| sparse(desk, "big", size, "compile model --precision big")),
            ("A contract", |desk, size| sparse(desk, "big", size, "eval model --contract big")),
            ("A file of messages", |desk, size| sparse(desk, "big", size, "chat model --messages big")),
            ("A file of ids", |desk, size| sparse(desk, "big", size, "logits model --ids big -o out")),
            ("Text to score or to calibrate on", |desk, size| {
                sparse(desk, "big", size, "eval model --text big")
            }),
            ("Assembly", |desk, size| sparse(desk, "big", size, "asm big -o out")),
            ("`exec --input` as JSON", |desk, size| {
                sparse(desk, "big.json", size, "exec sync.s --input big.json")
            }),
            ("`exec --input` as bytes", |desk, size| sparse(desk, "big", size, "exec sync.s --input big")),
            ("A sweep's journal", |desk, size| {
                sparse(desk, "out/journal-0-of-1.jsonl", size, "sweep model -o out")
            }),
            ("`config.json`", |desk, size| sparse(desk, "model/config.json", size, "compile model")),
            ("A checkpoint's other small files", |desk, size| {
                sparse(desk, "model/generation_config.json", size, "chat model -p Hi")
            }),
            ("A vocabulary", |desk, size| sparse(desk, "model/tokenizer.json", size, "chat model -p Hi")),
            ("An index of shards", |desk, size| {
                fs::remove_file(desk.path("model/model.safetensors")).unwrap();
                sparse(desk, "model/model.safetensors.index.json", size, "compile model")
            }),
            ("Safetensors headers, all shards together", |desk, size| {
                desk.write("model/model.safetensors", size.to_le_bytes());
                "compile model".to_owned()
            }),
            ("GGUF headers, all parts together", |desk, size| gguf(desk, [0, 1, size])),
        ],
    );
}

#[test]
fn a_device_without_end_is_read_only_to_the_limit() {
    let (desk, limits) = (Desk::with("llama"), stated("Files"));
    desk.write("sync.s", "sync");
    for (input, command) in [
        ("A machine file", "compile model --machine"),
        ("A precision map", "compile model --precision"),
        ("A contract", "eval model --contract"),
        ("A file of messages", "chat model --messages"),
        ("A file of ids", "logits model -o out --ids"),
        ("Text to score or to calibrate on", "compile model -o out --calibrate"),
        ("Assembly", "exec"),
        ("`exec --input` as bytes", "exec sync.s --input"),
    ] {
        let (_, limit) = limits.iter().find(|(stated, _)| stated == input).unwrap();
        refuses_under_caps(&desk, &format!("{command} /dev/zero"), limit);
    }
}

#[test]
fn a_pipe_serves_for_a_flags_file_but_not_for_a_checkpoints() {
    let desk = Desk::with("llama");
    let (report, _) = desk.talk("compile model --precision /dev/stdin --json", "weights = 'w4'");
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap(), desk.json("compile model --precision w4"));
    for name in ["tokenizer.json", "model.safetensors", "config.json"] {
        let path = desk.path("model").join(name);
        fs::remove_file(&path).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
        desk.refuses("chat model -p Hi", &format!("{name}: is not a regular file"));
    }
}

/// A bare config, whose other fields take their defaults.
fn shape(desk: &Desk, architecture: &str, mut fields: Value) -> String {
    fields["model_type"] = architecture.into();
    desk.write("shape.json", fields.to_string());
    "compile shape.json".to_owned()
}

#[test]
fn models() {
    go_past(
        "Models",
        &[
            ("Layers", |desk, size| shape(desk, "llama", json!({"num_hidden_layers": size}))),
            ("Tokens in the vocabulary", |desk, size| shape(desk, "llama", json!({"vocab_size": size}))),
            ("Hidden size, MLP width, or heads × head width", |desk, size| {
                shape(desk, "llama", json!({"intermediate_size": size}))
            }),
            ("Heads", |desk, size| shape(desk, "llama", json!({"num_attention_heads": size}))),
            ("Head width, state size or latent rank", |desk, size| {
                shape(desk, "llama", json!({"head_dim": size}))
            }),
            ("Convolution taps", |desk, size| shape(desk, "mamba2", json!({"conv_kernel": size}))),
            ("Experts in a layer", |desk, size| {
                shape(desk, "qwen3_5_moe_text", json!({"num_experts": size}))
            }),
            ("Layers × experts, or layers × MLA heads", |desk, size| {
                shape(
                    desk,
                    "qwen3_5_moe_text",
                    json!({"num_hidden_layers": 64, "num_experts": size.div_ceil(64)}),
                )
            }),
            ("KV heads, in all layers together", |desk, size| {
                shape(desk, "llama", json!({"num_hidden_layers": size.div_ceil(32)}))
            }),
            ("The context or window that a config states", |desk, size| {
                shape(desk, "llama", json!({"max_position_embeddings": size}))
            }),
            ("Parameters", |desk, size| {
                let (width, layers) = (1 << 16, size.div_ceil(3 << 32));
                shape(
                    desk,
                    "llama",
                    json!({"hidden_size": width, "intermediate_size": width, "num_hidden_layers": layers}),
                )
            }),
            ("Shards of a model", |desk, size| {
                let commit = "0".repeat(40);
                let snapshot = desk.path("hub/models--owner--name/snapshots").join(&commit);
                let shards: Value =
                    (0..size).map(|shard| (format!("{shard}"), format!("{shard}.safetensors"))).collect();
                desk.write("model/model.safetensors.index.json", json!({"weight_map": shards}).to_string());
                fs::remove_file(desk.path("model/model.safetensors")).unwrap();
                fs::create_dir_all(&snapshot)
                    .and_then(|()| fs::rename(desk.path("model"), &snapshot))
                    .unwrap();
                format!("chat owner/name@{commit} -p Hi")
            }),
            ("Keys in a GGUF file, or tensors in all its parts", |desk, size| gguf(desk, [size, 0, 0])),
            ("Groups in a compressed-tensors config", |desk, size| {
                let groups: Value = (0..size).map(|group| (group.to_string(), json!({}))).collect();
                let settings = json!({"quant_method": "compressed-tensors", "config_groups": groups});
                desk.write("model/config.json", json!({"quantization_config": settings}).to_string());
                "compile model".to_owned()
            }),
        ],
    );
}

fn template(desk: &Desk, source: String) -> String {
    desk.write("model/chat_template.jinja", source);
    "chat model -p Hi --context 64 --threads 1".to_owned()
}

#[test]
fn chat_templates() {
    go_past(
        "Chat templates",
        &[
            ("A template's source", |desk, size| template(desk, "a".repeat(size as usize))),
            ("Words and symbols in one chain of operators", |desk, size| {
                template(desk, format!("{{{{ 1{} }}}}", " + 1".repeat(size as usize / 2)))
            }),
            ("Steps to render", |desk, size| {
                let each = format!("{{% for _ in range({}) %}}", size.isqrt() + 1);
                template(desk, each.repeat(2) + &"{% endfor %}".repeat(2))
            }),
            ("The prompt, or any value on the way to it", |desk, size| {
                template(desk, format!("{{{{ messages[0].content[0] * {size} }}}}"))
            }),
            ("Levels of lists and maps in a value", |desk, size| {
                template(desk, "{% set a = [a] %}".repeat(size as usize + 1))
            }),
        ],
    );
}

fn map(desk: &Desk, rules: String) -> String {
    desk.write("map.toml", format!("rule = [{rules}]"));
    shape(desk, "llama", json!({})) + " --precision map.toml"
}

#[test]
fn maps_programs_and_flags() {
    go_past(
        "Maps, programs and flags",
        &[
            ("Rules in a precision map", |desk, size| {
                map(desk, "{layers = 0, format = 'w4'},".repeat(size as usize))
            }),
            ("Bytes in a rule's `tensor`", |desk, size| {
                map(desk, format!("{{tensor = '{}', format = 'w4'}}", "*".repeat(size as usize)))
            }),
            ("Bands that `tokens` cut the head into", |desk, size| {
                let runs: Vec<_> =
                    (1..size).step_by(2).map(|band| format!("{}-{}", 32 * band, 32 * band + 31)).collect();
                map(desk, format!("{{tokens = {runs:?}, format = 'w4'}}"))
            }),
            ("Instructions for `asm` or `exec`", |desk, size| {
                desk.write("long.s", "sync\n".repeat(size as usize));
                "asm long.s -o out".to_owned()
            }),
            ("`--arg`, times given", |_, size| "exec sync.s".to_owned() + &" --arg 0".repeat(size as usize)),
            ("The count of `--show`", |_, size| format!("exec sync.s --show 0x1000000:{size}")),
            ("`--context`, if the model allows it", |desk, size| {
                format!("{} --context {size}", shape(desk, "mamba2", json!({})))
            }),
            ("`--window`, if the model allows it", |desk, size| {
                let config = String::from_utf8(desk.read("model/config.json")).unwrap();
                desk.write("model/config.json", config.replace("8192", &size.to_string()));
                format!("eval model --window {size}")
            }),
            ("`--positions`", |_, size| format!("eval model --positions {size}")),
            ("`--threads`", |_, size| format!("chat model -p Hi --threads {size}")),
            ("Points in a sweep", |_, size| {
                let values =
                    (1..=size.isqrt() + 1).map(|value| value.to_string()).collect::<Vec<_>>().join(",");
                format!("sweep model -o out --vary clock_mhz={values} --vary host.task_ns={values}")
            }),
        ],
    );
}
