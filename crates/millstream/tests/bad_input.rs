//! Bad input gets exit code 2 and a message that names the cause, and leaves nothing behind.

mod common;

use std::os::unix::fs::PermissionsExt;

use common::Desk;

fn edit(desk: &Desk, file: &str, from: &str, to: &str) {
    let text = String::from_utf8(desk.read(file)).unwrap();
    assert!(text.contains(from));
    desk.write(file, text.replace(from, to));
}

#[test]
fn broken_checkpoints() {
    const SHARD: &str = "model/model-00002-of-00003.safetensors";
    const CONFIG: &str = "model/config.json";
    type Damage = fn(&Desk);
    let damages: [(Damage, &str); 9] = [
        (|desk| desk.write(SHARD, &desk.read(SHARD)[..500_000]), "truncated"),
        (
            |desk| desk.write(SHARD, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
            "LFS",
        ),
        (|desk| std::fs::remove_file(desk.path(SHARD)).unwrap(), "model-00002-of-00003.safetensors"),
        (|desk| edit(desk, CONFIG, "\"num_experts\": 8", "\"num_experts\": 4"), "shape"),
        (
            |desk| edit(desk, CONFIG, "\"first_k_dense_replace\": 1", "\"first_k_dense_replace\": 2"),
            "is missing",
        ),
        (
            |desk| {
                desk.write(SHARD, [&desk.read(SHARD)[..desk.read(SHARD).len() - 2], &[0xc0, 0x7f]].concat())
            },
            "NaN",
        ),
        (
            |desk| {
                edit(
                    desk,
                    CONFIG,
                    "\"dtype\"",
                    "\"quantization_config\": {\"quant_method\": \"awq\"}, \"dtype\"",
                )
            },
            "no tensor is pre-quantized in that way",
        ),
        (|desk| edit(desk, CONFIG, "\"kimi_linear\"", "\"rwkv\""), "\"rwkv\", which is not supported"),
        (|desk| edit(desk, CONFIG, "\"hidden_size\": 128", "\"hidden_size\": 1e15"), "`hidden_size`"),
    ];
    for (damage, cause) in damages {
        let desk = Desk::with("kimi_linear");
        damage(&desk);
        desk.write("image", "older");
        desk.refuses("compile model -o image", cause);
        desk.refuses("chat model -p Hi", cause);
        assert_eq!(desk.read("image"), b"older");
        let cached = desk
            .path("cache")
            .read_dir()
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().metadata().unwrap().len());
        assert_eq!(cached.sum::<u64>(), 0, "{cause}");
    }
}

#[test]
fn damaged_images_and_programs() {
    let desk = Desk::with("llama");
    desk.write("program.s", "sync");
    desk.text("compile model -o image");
    desk.text("asm program.s -o program");
    for (file, commands) in
        [("image", ["chat bad -p Hi", "profile bad"]), ("program", ["exec bad", "disasm bad"])]
    {
        let mut bytes = desk.read(file);
        desk.write("bad", &bytes[..bytes.len() - 9]);
        desk.refuses(commands[0], "truncated");
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        desk.write("bad", bytes);
        desk.refuses(commands[1], "checksum");
    }
    desk.refuses("chat image -p Hi --precision w4", "compiled with --precision w8");
    desk.refuses("bench image --set scratchpad.bytes=65536", "`scratchpad.bytes` is 65536");
    desk.refuses("profile image --position 8192", "the context is 8192");
    desk.refuses("disasm program --program prefill", "one finished program");
}

#[test]
fn bad_names_flags_and_files() {
    let desk = Desk::with("llama");
    desk.write("lanes.toml", "[vector]\nlames = 64");
    desk.write("late.toml", "[[rule]]\nlayers = 99\nformat = 'w4'");
    desk.write("typo.s", "sync\nlaod");
    for (name, contents) in [
        ("empty", "[]"),
        ("negative", "[1, -2]"),
        ("large", "[1, 512]"),
        ("words", "{\"ids\": [1]}"),
        ("three", "[1, 2, 3]"),
    ] {
        desk.write(&format!("{name}.json"), contents);
    }
    for (arguments, cause) in [
        ("chat no/such/folder -p Hi", "no such file or folder"),
        ("chat owner/name -p Hi", "HF_HUB_OFFLINE"),
        ("chat model/config.json -p Hi", "a config has no weights"),
        ("chat model/model.safetensors -p Hi", "no Millstream image"),
        ("chat model --json", "needs -p or --messages"),
        ("chat model -p Hi --temperature -1", "temperature"),
        ("chat model -p Hi --context 4", "the context is full"),
        ("chat model -p Hi --context 8193", "from 1 to 8192"),
        ("chat model -p Hi --threads 0", "--threads"),
        ("chat model -p Hi --temprature 1", "--temprature"),
        ("chat model --messages empty.json", "empty.json"),
        ("compile model --precision w7", "w16, w8, w6, w5, t4, w4, mxfp4, w3, t2, w2"),
        ("compile model --machine zcu102", "kv260, kv260-fast, kv260-small, ecp5, tiny, edge, hbm"),
        ("compile model --machine lanes.toml", "lanes.toml: `vector.lames`"),
        ("compile model --set vector.lanes=0", "`vector.lanes` is 0"),
        ("compile model --set memory.bytes=1e6", "bytes of DRAM"),
        ("compile model -o no/such/image", "cannot write no/such/image: there is no folder no/such"),
        ("compile model --precision late.toml", "late.toml: rule 1"),
        ("profile model --set vector.lanes=64 --set Vector.Lanes=128", "`vector.lanes` is given twice"),
        ("sweep model -o out --precision w4 --set precision=w8", "--set and --precision both give"),
        ("sweep model -o out --chunk 4 --set chunk=8", "--set and --chunk both give"),
        ("compare model --precision w4 --both precision=w6 --set clock_mhz=50", "--both and --precision"),
        ("eval model --context 64", "lower --window"),
        ("serve model --device rtl --waveform out", "--waveform"),
        ("logits model -o out --ids empty.json", "empty"),
        ("logits model -o out --ids negative.json", "entry 1 is -2"),
        ("logits model -o out --ids large.json", "entry 1 is 512"),
        ("logits model -o out --ids words.json", "JSON array"),
        ("logits model -o out --ids three.json --context 2", "3 positions are needed"),
        ("profile model --ids three.json", "there are 3 ids"),
        ("disasm model --program draft", "no draft program"),
        ("asm typo.s -o out", "typo.s: line 2"),
    ] {
        desk.refuses(arguments, cause);
    }
    assert!(!desk.path("out").exists());
    desk.write(
        "model/chat_template.jinja",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    );
    desk.refuses("chat model -p Hi", "chat_template.jinja");
}

#[test]
fn an_image_is_not_taken_for_a_checkpoint_that_has_changed_since() {
    let desk = Desk::with("llama");
    desk.write("book.txt", "It was a dark night, and the hound was on the moor. ".repeat(9));
    desk.text("compile model --context 64 -o image");
    let (eval, compare) = (
        "eval image --text book.txt --window 16 --positions 8",
        "compare image --set matrix.rows_per_cycle=1 --prefill 4",
    );
    edit(&desk, "model/config.json", "\"rope_theta\"", "\"_name_or_path\": \"here\",\r\n\"Rope Theta\"");
    desk.text(eval);
    desk.text(compare);

    let config = desk.read("model/config.json");
    edit(&desk, "model/config.json", "\"Rope Theta\": ", "\"Rope Theta\": 1");
    for command in [eval, compare, "sweep image -o out"] {
        desk.refuses(command, "image: its checkpoint had another config.json");
    }
    desk.refuses(&format!("{eval} --baseline model"), "was not compiled from");

    desk.write("model/config.json", config);
    let mut weights = desk.read("model/model.safetensors");
    let late = weights.len() - 4096;
    weights[late] ^= 1;
    desk.write("model/model.safetensors", weights);
    desk.refuses(eval, "was not compiled from");
    std::fs::rename(desk.path("model"), desk.path("moved")).unwrap();
    desk.refuses(compare, "image: its checkpoint is no longer at");
}

#[test]
fn only_a_session_can_keep_to_less_than_an_images_context() {
    let desk = Desk::with("llama");
    desk.text("compile model --context 64 -o image");
    assert_eq!(desk.json("chat image --raw -p ! --context 5")["ending"], "context_full");
    for command in
        ["compile image -o out --context 32", "profile image --context 32", "chat image -p ! --context 65"]
    {
        desk.refuses(command, "compiled with --context 64");
    }
}

#[test]
fn no_input_is_overwritten_and_a_replaced_file_keeps_its_mode_and_its_link() {
    let desk = Desk::with("llama");
    desk.write("mine", "base = 'edge'");
    desk.write("map", "weights = 'w4'");
    desk.write("strict", "base = 'strict-v1'");
    std::fs::create_dir(desk.path("shapes")).unwrap();
    desk.write("shapes/config.json", desk.read("model/config.json"));
    for command in [
        "report model --machine mine -o mine",
        "compile model --precision map -o map",
        "tune model --contract strict -o strict",
        "report shapes -o shapes/config.json",
    ] {
        desk.refuses(command, "one of the command's inputs");
    }
    std::os::unix::fs::symlink("target", desk.path("w4")).unwrap();
    desk.text("compile model --precision w4 -o w4");
    std::fs::set_permissions(desk.path("target"), PermissionsExt::from_mode(0o400)).unwrap();
    desk.text("compile model --precision w4 -o w4");
    assert!(desk.path("w4").is_symlink());
    assert_eq!(desk.path("target").metadata().unwrap().permissions().mode() & 0o777, 0o400);
}
