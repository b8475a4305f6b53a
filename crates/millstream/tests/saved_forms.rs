//! Every kind of input file gives the same result in each form that Windows and its editors save.

mod common;

use common::Desk;

fn forms(plain: &str) -> [Vec<u8>; 2] {
    let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    [marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes()]
}

#[test]
fn marks_utf16_and_crlf_change_no_result() {
    let desk = Desk::with("kimi_linear");
    let program = "load dst=[0] src=dram[0x1000000] rows=1 cols=32\nstore dst=dram[0x1000080] src=[0] rows=1 cols=32 wait=load";
    let written = [
        ("machine.toml", "base = 'edge'\n[vector]\nlanes = 128\n"),
        ("map.toml", "weights = 'w6'\n[[rule]]\nfamily = 'head'\nformat = 'w4'\n"),
        ("contract.toml", "base = 'compact-v1'\nkl_mean = 0.5\n"),
        ("messages.json", "[\n{\"role\": \"user\", \"content\": \"Café?\"}\n]\n"),
        ("ids.json", "[1,\n2]\n"),
        ("text.txt", &"One line,\nand a café.\n".repeat(9)),
        ("program.s", program),
    ];
    let copied = ["config", "generation_config", "tokenizer", "tokenizer_config", "model.safetensors.index"]
        .map(|name| format!("model/{name}.json"))
        .map(|name| (String::from_utf8(desk.read(&name)).unwrap(), name));
    let files: Vec<_> =
        written.into_iter().chain(copied.iter().map(|(text, name)| (&name[..], &text[..]))).collect();
    let results = || {
        let flags = "model --machine machine.toml --precision map.toml --context 64 --threads 1";
        let chat = desk.json(&format!("chat {flags} --messages messages.json --max-tokens 4"));
        desk.text(&format!("logits {flags} --ids ids.json -o logits"));
        // So few positions get no verdict, but the contract has been read by then.
        desk.fails("eval model --positions 8 --contract contract.toml", 3, "positions");
        let eval = desk.json("eval model --text text.txt --window 16 --positions 8 --threads 1");
        let exec = desk.json("exec program.s --input ids.json --show 0x1000080:2");
        assert_eq!(exec["shown"][0]["values"], serde_json::json!([1.0, 2.0]));
        let figures =
            [&chat["prompt_ids"], &chat["reply_ids"], &chat["modelled"], &eval["kl_mean"]].map(Clone::clone);
        assert!(figures.iter().all(|figure| !figure.is_null()));
        (figures, desk.read("logits"))
    };
    files.iter().for_each(|(name, text)| desk.write(name, text));
    let plain = results();
    for form in 0..forms("").len() {
        files.iter().for_each(|(name, text)| desk.write(name, &forms(text)[form]));
        assert!(results() == plain, "form {form}");
    }
}

#[test]
fn settings_on_the_command_line_may_be_spelt_freely() {
    let desk = Desk::with("llama");
    let cycles = |folder: &str, flags: [&str; 4]| {
        let command = format!("sweep model -o {folder} --prefill 1 --recheck-cycles 0 --json");
        let output = desk.command(&command).args(flags).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["points"].take()
    };
    let plain = cycles("plain", ["--vary", "clock_mhz=100,1000", "--set", "vector.row_packing=0"]);
    assert_eq!(plain[1]["settings"]["clock_mhz"], 1000);
    assert_eq!(
        cycles("odd", ["--vary", " Clock-MHz = 0x64 , 1E3 ", "--set", "Vector.Row packing = Off "]),
        plain
    );
    desk.refuses("sweep model -o out --vary clock_mhz=1,024", "commas part values");
}

#[test]
fn a_sweep_resumes_on_a_config_that_was_saved_again() {
    let desk = Desk::with("llama");
    let sweep = |shard| {
        desk.json(&format!("sweep model --vary clock_mhz=50,100 --prefill 1 -o out --shard {shard}/2"))
    };
    sweep(1);
    desk.write("model/config.json", &forms(str::from_utf8(&desk.read("model/config.json")).unwrap())[0]);
    assert_eq!(sweep(2)["complete"], true);
}

#[test]
fn a_switch_that_is_0_is_off() {
    let desk = Desk::with("llama");
    let config = String::from_utf8(desk.read("model/config.json")).unwrap();
    let off = "\"rope_interleaved\": false";
    let set = |digit| desk.write("model/config.json", config.replace(off, &off.replace("false", digit)));
    set("0");
    desk.text("compile model");
    set("1");
    desk.refuses("compile model", "`rope_interleaved`");
}

#[test]
fn piped_text_may_have_a_mark_and_commands_in_any_case() {
    let desk = Desk::with("llama");
    let replies = |input| desk.talk("chat model --max-tokens 4 --system -terse --temperature 1", input);
    let (plain, marked) = (replies("Hi\n/exit\n"), replies("\u{feff}Hi\r\n/EXIT\r\nUnread\r\n"));
    let first_count = |notes: &str| {
        notes.split("[emulator").nth(1).unwrap().split_whitespace().find_map(|word| word.parse::<u32>().ok())
    };
    assert_eq!((&plain.0, first_count(&plain.1).unwrap()), (&marked.0, first_count(&marked.1).unwrap()));
}
