//! The commands through the board's driver: on the Verilated board top, and on files that stand in for a kernel's.

mod common;

use common::{ARCHITECTURES, Desk, fixture};

const SIMULATED: &str = "--machine eager.toml --device board-rtl";

fn desk(model: &str) -> Desk {
    let desk = Desk::sharing_builds(model);
    desk.write("eager.toml", std::fs::read(fixture("machines/eager.toml")).unwrap());
    desk
}

#[test]
fn every_architecture_is_identical_under_unrelated_clocks_and_stalls() {
    let mut slowed = 0;
    for (seed, architecture) in ARCHITECTURES.into_iter().enumerate() {
        let flags =
            format!("{SIMULATED} --stalls {seed} --precision w4 --position 20 --prefill 0 --tokens 1");
        let result = desk(architecture).json(&format!("verify model {flags}"));
        assert_eq!(
            (&result["identical"], result["calls"].as_array().unwrap().len()),
            (&true.into(), 1),
            "{architecture}"
        );
        slowed += usize::from(result["device_cycles"].as_u64() > result["predicted_cycles"].as_u64());
    }
    // Mamba-2's vector work can hide the stalls.
    assert!(slowed >= ARCHITECTURES.len() - 1, "the stalls slowed only {slowed}");
    assert!(desk("llama").lists_its_build("ms_board"));
}

#[test]
fn chat_gives_the_emulators_reply() {
    let (desk, chat) = (desk("llama"), "chat model --raw -p ab --max-tokens 2 --precision w4");
    let reply = desk.json(&format!("{chat} {SIMULATED}"));
    assert_eq!(reply["reply_ids"].as_array().unwrap().len(), 2);
    assert_eq!(reply["reply_ids"], desk.json(chat)["reply_ids"]);
}

#[test]
fn profile_sets_the_boards_counters_beside_the_simulation() {
    let profile = desk("llama").json(&format!("profile model --position 1 --precision w4 {SIMULATED}"));
    let ([counters], simulated) = (&profile["board"]["calls"].as_array().unwrap()[..], &profile["cycles"])
    else {
        panic!("a step is one call: {profile}")
    };
    assert_eq!(counters["cycles"], profile["board"]["cycles"]);
    // A beat has one line or two.
    let (beats, bytes) =
        (counters["read_beats"].as_u64().unwrap(), profile["dram_read_bytes"].as_u64().unwrap());
    assert!((bytes / 128..bytes / 100).contains(&beats), "{beats} beats for {bytes} bytes");
    assert!(counters["cycles"].as_u64() > simulated.as_u64());
    let operators = profile["board"]["operators"].as_array().unwrap();
    let cycles = operators.iter().map(|operator| operator["cycles"].as_u64().unwrap());
    assert_eq!(Some(cycles.sum()), counters["cycles"].as_u64());
    assert!(operators[0]["name"] == "mlp.up" && operators.iter().all(|operator| operator["name"] != "other"));
}

#[test]
fn a_board_that_does_not_finish_is_not_identical() {
    let command = format!("verify model {SIMULATED} --timeout 1e-5");
    let result = desk("llama").fails(&command, 1, "had not ended after 10µs");
    assert_eq!((&result["identical"], &result["mismatch"]["program"]), (&false.into(), &"prefill".into()));
}

#[test]
fn every_command_opens_the_board_and_says_what_is_wrong_with_it() {
    let desk = Desk::with("llama");
    desk.write("ids.json", "[1, 2]");
    desk.write("nothing.s", "sync");
    let commands = [
        "verify model",
        "chat model -p a",
        "profile model",
        "bench model",
        "logits model --ids ids.json -o out",
        "exec nothing.s",
    ];
    let refused = |cause| commands.map(|command| desk.refuses(&format!("{command} --device board"), cause));
    refused("there is no board");
    for folder in ["root/sys/class/uio/uio2", "root/dev/hugepages"] {
        std::fs::create_dir_all(desk.path(folder)).unwrap();
    }
    desk.write("root/sys/class/uio/uio2/name", "millstream\n");
    desk.write("root/dev/uio2", [0; 1 << 16]);
    refused("does not hold Millstream");
}

#[test]
fn what_a_board_would_ignore_is_refused() {
    let desk = Desk::with("llama");
    for (arguments, cause) in [
        ("verify model --timeout 5", "--timeout applies only with --device board or board-rtl"),
        ("chat model -p a --timeout 5", "--timeout applies only"),
        ("verify model --device board --timeout 0", "positive number of seconds"),
        ("verify model --device board --timeout nan", "positive number of seconds"),
        ("verify model --device board --stalls 1", "--stalls applies only with --device rtl or board-rtl"),
        ("verify model --device board-rtl --waveform top.vcd", "--waveform applies only with --device rtl"),
        ("verify model --device board-rtl --set sequencer.address_bits=40", "must be at most 32"),
        ("chat model -p a --device board --kernels scalar", "--kernels is the emulator's"),
        ("bench model --device board-rtl", "only the simulation"),
    ] {
        desk.refuses(arguments, cause);
    }
}

#[test]
fn with_rows_dealt_over_hpc0_a_model_is_identical_on_banked_memory_and_its_matrices_start_on_rows() {
    let (desk, dealt) = (desk("qwen3_5"), "--precision w4 --set memory.deal_rows=1 --set memory.use_hpc=1");
    let result =
        desk.json(&format!("verify model {SIMULATED} {dealt} --memory banked-ddr4 --prefill 2 --tokens 1"));
    let [device, predicted] =
        ["device_cycles", "predicted_cycles"].map(|field| result[field].as_f64().unwrap());
    assert!(result["identical"] == true && (device / predicted - 1.0).abs() < 0.1, "{result}");

    let starts = |flags: &str| {
        let listing = desk.text(&format!("disasm model {flags}"));
        let addresses =
            listing.split("weights=dram[").skip(1).filter_map(|rest| rest.split_once(':')?.0.parse().ok());
        Vec::from_iter(addresses)
    };
    let on_rows = |starts: Vec<u64>| starts.iter().filter(|start| start.is_multiple_of(8192)).count();
    assert!(on_rows(starts(dealt)) >= 20 + on_rows(starts("--precision w4")));
}

#[test]
fn the_check_writes_a_machine_that_predicts_the_board_and_a_report() {
    let desk = desk("llama");
    let changed = "--set memory.read_mb_per_s=3000 --set memory.read_latency_ns=400";
    let checked = desk.json(&format!("board check {SIMULATED} {changed}"));
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(desk.path("board-check.json")).unwrap()).unwrap();
    assert!(checked == report && report["passed"] == true && report["version"] == 1, "{report}");
    assert_eq!(report["measurements"]["memory"].as_array().unwrap().len(), 4);

    let step = "profile model --position 1 --changes 0";
    let measured = desk.json(&format!("{step} {SIMULATED} {changed}"))["board"]["cycles"].as_f64().unwrap();
    let error = |machine| {
        desk.json(&format!("{step} --machine {machine}"))["cycles"].as_f64().unwrap() / measured - 1.0
    };
    let (fitted, unfitted) = (error("board.toml"), error("eager.toml"));
    assert!(fitted.abs() < 0.03 && unfitted < -0.06, "{fitted}, {unfitted}");
}

#[test]
fn a_check_that_fails_names_the_remedy_and_still_leaves_its_report() {
    let desk = Desk::with("llama");
    std::fs::create_dir_all(desk.path("root/proc/sys/kernel")).unwrap();
    desk.write("root/proc/sys/kernel/osrelease", "5.15.0-xilinx\n");
    let report = desk.fails("board check", 2, "sudo ./setup.sh");
    assert!(report["passed"] == false && report["system"]["kernel"] == "5.15.0-xilinx", "{report}");
    assert!(desk.path("board-check.json").exists() && !desk.path("board.toml").exists());
    desk.refuses("board stop", "there is no board");
    desk.refuses("board check --machine tiny", "a real board describes itself");
    desk.refuses("board check --device board-rtl --memory banked-hbm2", "a KV260 has DDR4");
}

#[test]
fn the_kit_gets_a_machines_sources_and_clocks() {
    let desk = Desk::with("llama");
    desk.json("board sources --machine kv260-small --out rtl");
    let read = |path: &str| std::fs::read_to_string(desk.path(&format!("rtl/{path}"))).unwrap();
    assert_eq!(read("clocks.txt"), "200 250\n");
    assert!(read("files.f").lines().any(|path| read(path).contains("module ms_board")));
}
