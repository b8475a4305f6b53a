//! Bad input gets exit code 2 and a message that names the cause, and leaves nothing behind.

mod common;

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
            "pre-quantized",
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
    desk.refuses("bench image --set vector.lanes=64", "another --machine or --set");
    desk.refuses("profile image --position 8192", "the context is 8192");
    desk.refuses("disasm program --program prefill", "one finished program");
}

#[test]
fn bad_names_flags_and_files() {
    let desk = Desk::with("llama");
    desk.write("lanes.toml", "[vector]\nlames = 64");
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
        ("compile model --precision w3", "w16, w8, w6, w5, w4"),
        ("compile model --machine zcu102", "kv260, tiny, edge, hbm"),
        ("compile model --machine lanes.toml", "lanes.toml: `vector.lames`"),
        ("compile model --set vector.lanes=0", "`vector.lanes` is 0"),
        ("compile model --set memory.bytes=1e6", "bytes of DRAM"),
        ("compile model -o no/such/image", "cannot write no/such/image"),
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
