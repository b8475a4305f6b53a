//! The commands on the Verilated core, and the cycle simulator against it.

mod common;
#[path = "rtl/handwritten.rs"]
mod handwritten;

use common::{ARCHITECTURES, Desk, fixture};
use millstream::{Device, ErrorKind, Machine, Model, Options, Prompt};
use serde_json::Value;

const FORMATS: [&str; 5] = ["w8", "w4", "w16", "w6", "w5"];
/// docs/rtl.md states these limits.
const CALL_ERROR: f64 = 0.002;
const OPERATOR_ERROR: f64 = 0.02;

/// The core's cycles, and the simulator's error.
fn cycles(part: &Value) -> (f64, f64) {
    let [device, predicted] =
        ["device_cycles", "predicted_cycles"].map(|field| part[field].as_f64().unwrap());
    (device, (predicted / device - 1.0).abs())
}

/// Gives the simulator's worst errors: of a call, and of an operator that takes over 5% of the time.
fn verify(architecture: &str, flags: &str) -> [f64; 2] {
    let result = Desk::sharing_builds(architecture).json(&format!("verify model --device rtl {flags}"));
    assert_eq!(result["identical"], true);
    let parts = |name: &str| result[name].as_array().unwrap().iter().map(cycles).collect::<Vec<_>>();
    let (total, calls, mut operators) = (cycles(&result).0, parts("calls"), parts("operators"));
    assert_eq!(operators.iter().map(|(cycles, _)| cycles).sum::<f64>(), total);
    operators.retain(|&(cycles, _)| cycles > 0.05 * total);
    let worst =
        [calls, operators].map(|parts| parts.iter().map(|&(_, error)| error).reduce(f64::max).unwrap());
    println!(
        "{architecture} {flags}: {total} cycles; calls within {:.3}%, operators {:.3}%",
        100.0 * worst[0],
        100.0 * worst[1]
    );
    assert!(worst[0] <= CALL_ERROR && worst[1] <= OPERATOR_ERROR, "{architecture} {flags}: {result}");
    worst
}

#[test]
fn every_architecture_is_identical_and_takes_the_predicted_cycles() {
    for (architecture, format) in ARCHITECTURES.into_iter().zip(FORMATS.into_iter().cycle()) {
        verify(
            architecture,
            &format!("--machine tiny --precision {format} --position 20 --prefill 2 --tokens 1"),
        );
    }
}

#[test]
fn the_default_core_does_so_too() {
    for (architecture, format) in [("llama", "w8"), ("qwen3_5_moe", "w5")] {
        verify(architecture, &format!("--precision {format} --prefill 5 --tokens 1"));
    }
}

#[test]
fn a_model_that_spills_does_so_too() {
    let flags = "--machine tiny --set scratchpad.bytes=8192";
    let tiles = Desk::sharing_builds("qwen3").text(&format!("compile model {flags} --emit tiles"));
    assert!(tiles.split("program prefill").next().unwrap().contains("= spill"), "{tiles}");
    verify("qwen3", &format!("{flags} --position 3 --prefill 2 --tokens 1"));
}

#[test]
#[ignore = "runs for some minutes"]
fn on_kv260_every_architecture_does_so_in_every_format() {
    let works = ["--prefill 5", "--position 254 --prefill 3", "--prefill 9 --recurrence chunked"];
    let mut works = works.into_iter().cycle();
    for (architecture, format) in
        ARCHITECTURES.into_iter().flat_map(|architecture| FORMATS.map(|format| (architecture, format)))
    {
        verify(architecture, &format!("--precision {format} --tokens 1 {}", works.next().unwrap()));
    }
}

#[test]
#[ignore = "builds a core of each width"]
fn at_every_width_so_does_every_architecture_and_format_and_an_image_of_version_1() {
    let formats = FORMATS.into_iter().chain(["t4", "w3", "t2", "w2", "mxfp4"]);
    for lanes in [8, 16, 32, 64, 128] {
        let flags = format!("--machine tiny --set vector.lanes={lanes} --position 20 --prefill 2 --tokens 1");
        for (format, architecture) in formats.clone().zip(ARCHITECTURES.into_iter().cycle()) {
            verify(architecture, &format!("--precision {format} {flags}"));
        }
        let desk = Desk::sharing_builds("llama");
        desk.write("hybrid.image", std::fs::read(fixture("stored/v1/hybrid.image")).unwrap());
        assert_eq!(desk.json(&format!("verify hybrid.image {flags}"))["identical"], true);
    }
}

#[test]
fn chat_and_logits_give_the_emulators_results_under_stalls() {
    let desk = Desk::sharing_builds("llama");
    let chat = "chat model --machine tiny --raw -p a --max-tokens 2";
    let reply = desk.json(&format!("{chat} --device rtl --stalls 1"));
    assert_eq!(reply["reply_ids"].as_array().unwrap().len(), 2);
    assert_eq!(reply["reply_ids"], desk.json(chat)["reply_ids"]);

    desk.write("ids.json", "[5, 6]");
    desk.text("logits model --machine tiny --ids ids.json -o emulator");
    desk.text("logits model --machine tiny --ids ids.json -o core --device rtl --stalls 2");
    assert!(desk.read("core") == desk.read("emulator"));
}

#[test]
fn verify_follows_the_greedy_reply_and_stalls_cost_cycles() {
    let desk = Desk::sharing_builds("llama");
    let chat = desk.json("chat model --machine tiny --raw -p abc --temperature 0 --max-tokens 2");
    let [prompt, reply] = ["prompt_ids", "reply_ids"].map(|field| chat[field].as_array().unwrap().clone());
    desk.write("ids.json", chat["prompt_ids"].to_string());
    let flags = format!("--ids ids.json --position {} --prefill 0 --tokens 1", prompt.len());
    let result = desk.json(&format!("verify model --machine tiny --stalls 3 {flags}"));
    assert_eq!(result["ids"], Value::from([prompt, reply].concat()));
    assert!(result["device_cycles"].as_f64().unwrap() > 1.05 * result["predicted_cycles"].as_f64().unwrap());
}

const DOUBLE: &str = "
    load dst=[0] src=dram[0x1000000] rows=1 cols=2
    binary.mul dst=[0] a=[0] b=2.0 rows=1 cols=2 wait=load:0
    store dst=dram[0x1000000] src=[0] rows=1 cols=2 wait=vector:0";
const EXEC: &str = "exec double.s --machine tiny --device rtl --input in.json --show 0x1000000:2";

fn doubling() -> Desk {
    let desk = Desk::sharing_builds("llama");
    desk.write("double.s", DOUBLE);
    desk.write("in.json", "[1.5, -4]");
    desk
}

#[test]
fn exec_runs_a_program_on_the_core() {
    let desk = doubling();
    assert!(desk.text(EXEC).ends_with("[3.0, -8.0]\n"));
    assert!(desk.lists_its_build("ms_core"));
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn a_waveform_holds_the_cycles_that_were_asked_for() {
    let desk = doubling();
    desk.text(&format!("{EXEC} --waveform core.vcd --waveform-cycles 10..30"));
    let waveform = String::from_utf8(desk.read("core.vcd")).unwrap();
    assert!(waveform.contains("u_sequencer"));
    assert_eq!(waveform.lines().filter(|line| line.starts_with('#')).count(), 2 * 20);
    assert!(desk.lists_its_build("ms_core-traced"));
}

/// Runs a `verify` that must fail, and gives its `mismatch` and its message.
fn mismatch(desk: &Desk, flags: &str) -> (Value, String) {
    let output = desk.command(&format!("verify model --machine tiny --json {flags}")).output().unwrap();
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &result["identical"]), (Some(1), &false.into()));
    (result["mismatch"].clone(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn after_a_prompt_that_passes_the_limit_a_model_answers_the_next_rightly() {
    let desk = Desk::sharing_builds("qwen3_5");
    let options = Options::new().machine(Machine::preset("tiny").unwrap()).cache(desk.path("cache"));
    let load = |options: &Options| Model::load(desk.path("model"), options).unwrap();
    let expected = load(&options).logits(Prompt::Ids(&[5])).unwrap();
    let step =
        desk.json("verify model --machine tiny --prefill 0 --tokens 1")["device_cycles"].as_u64().unwrap();
    for device in [Device::Emulator, Device::Rtl] {
        let mut model = load(&options.clone().device(device).cycle_limit(step + step / 10));
        let failure = model.logits(Prompt::Ids(&Vec::from_iter(1..40))).unwrap_err();
        assert!(failure.kind() == ErrorKind::Device && failure.to_string().contains("limit of"), "{failure}");
        assert!(model.logits(Prompt::Ids(&[5])).unwrap() == expected, "{device:?}");
    }
}

#[test]
fn a_core_that_does_not_finish_is_not_identical() {
    let (mismatch, message) = mismatch(&Desk::sharing_builds("llama"), "--cycle-limit 500");
    assert_eq!(mismatch["program"], "prefill");
    assert!(message.contains(mismatch["instruction"].as_str().unwrap()) && message.contains("limit of 500"));
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn a_bug_in_the_core_is_traced_to_its_instruction_and_byte() {
    let (desk, sources) = (Desk::sharing_builds("llama"), fixture("../rtl"));
    for path in std::fs::read_to_string(sources.join("files.f")).unwrap().lines() {
        let copy = format!("rtl/{path}");
        std::fs::create_dir_all(desk.path(&copy).parent().unwrap()).unwrap();
        // A product's results lose their last bit.
        let text = std::fs::read_to_string(sources.join(path)).unwrap();
        desk.write(
            &copy,
            text.replace("<= results[out%OutputLanes]", "<= results[out%OutputLanes] & ~32'd1"),
        );
    }
    let (mismatch, message) = mismatch(&desk, "--rtl-sources rtl");
    let [found, expected] = ["found", "expected"].map(|field| mismatch["byte"][field].as_u64().unwrap());
    assert!(
        mismatch["instruction"].as_str().unwrap().starts_with("matmul") && found + 1 == expected,
        "{message}"
    );
    assert!(message.contains("of layer 0") && message.contains("of the scratchpad"), "{message}");
}

#[test]
fn what_cannot_run_is_refused() {
    let desk = Desk::with("llama");
    desk.write("ids.json", "[1, 2, 3]");
    for (arguments, cause) in [
        ("verify model --device emulator", "give --device rtl"),
        ("verify model --prefill 0 --tokens 0", "nothing would run"),
        ("verify model --ids ids.json --prefill 4", "4 are to be read"),
        ("verify model --ids ids.json --prefill 1 --tokens 1", "only 2 are to be run"),
        ("verify model --set vector.lanes=256", "`vector.lanes` is 256"),
        ("verify model --context 2", "raise --context"),
        ("verify model --position 18446744073709551615", "at most 8192"),
        ("verify model --rtl-sources nowhere", "give a copy of the folder `rtl`"),
        ("verify model --waveform nowhere/core.vcd", "cannot write nowhere/core.vcd"),
        ("verify model --waveform core.vcd --waveform-cycles 9..9", "two rising numbers"),
        ("chat model -p a --stalls 1", "--stalls applies only with --device rtl"),
        ("chat model -p a --device rtl --kernels scalar", "--kernels is the emulator's"),
        ("bench model --device rtl", "use `verify`"),
        ("profile model --device rtl", "use `verify`"),
    ] {
        desk.refuses(arguments, cause);
    }
    let output = desk.command("verify model").env("PATH", "").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains("apt-get install verilator"), "{message}");
}
