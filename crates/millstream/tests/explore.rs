//! `profile`, `sweep`, `compare` and `report`, as a user runs them.

mod common;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use common::{Desk, fixture};
use millstream::{Compare, Engine, ErrorKind, Observer, Options, Profiling, Reporting, Sweep, Work};
use serde_json::{Value, json};

const SPACE: &str = "--prefill 24 --vary vector.lanes=32,48,64,128 --vary memory.read_mb_per_s=3000,6000,12000 --vary precision=w8,W4";
const RESULTS: [&str; 3] = ["sweep.json", "sweep.csv", "report.html"];

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn results(desk: &Desk, folder: &str) -> [Vec<u8>; 3] {
    RESULTS.map(|name| desk.read(&format!("{folder}/{name}")))
}

#[test]
fn a_sweep_finds_its_front_and_keeps_the_reasons() {
    let desk = Desk::with("qwen3_5_moe");
    let sweep = desk.json(&format!("sweep model/config.json {SPACE} -o out"));
    let points = list(&sweep["points"]);
    assert!(points.len() == 24 && sweep["complete"] == true);
    for point in points {
        let cannot = point["settings"]["vector.lanes"] == 48;
        assert!(
            point["cycles"].is_null() == cannot
                && point["reason"].as_str().is_some_and(|why| why.contains("multiple of 32")) == cannot
        );
    }
    let flags = "--precision w4 --set vector.lanes=128 --set memory.read_mb_per_s=12000";
    assert_eq!(
        points[23]["settings"],
        json!({"vector.lanes": 128, "memory.read_mb_per_s": 12000, "precision": "w4"})
    );
    assert_eq!(
        points[23]["cycles"],
        desk.json(&format!("profile model {flags} --engine analytic"))["cycles"]
    );
    assert_eq!(
        points[23]["prefill_cycles"],
        desk.json(&format!("profile model {flags} --engine analytic --prefill 24"))["cycles"]
    );

    for (scenario, precision) in list(&sweep["scenarios"]).iter().zip(["w8", "w4"]) {
        let place =
            |point: &Value| Some((point["area"]["kv260s"].as_f64()?, point["prefill_cycles"].as_u64()?));
        let rivals: Vec<_> = points
            .iter()
            .filter(|point| point["settings"]["precision"] == precision)
            .filter_map(place)
            .collect();
        let mut unbeaten = rivals.clone();
        unbeaten.retain(|ours| {
            !rivals.iter().any(|other| other != ours && other.0 <= ours.0 && other.1 <= ours.1)
        });
        let front = list(&scenario["prefill"]["front"]);
        assert_eq!(
            Vec::from_iter(
                front.iter().filter_map(|point| place(&points[point["index"].as_u64()? as usize]))
            ),
            unbeaten
        );
        assert_eq!(scenario["prefill"]["best"], front[front.len() - 1]["index"]);
        for point in front {
            let error = point["cycles"].as_f64().unwrap() / point["simulated_cycles"].as_f64().unwrap() - 1.0;
            let lanes = &points[point["index"].as_u64().unwrap() as usize]["settings"]["vector.lanes"];
            assert!(error.abs() < 0.1 && (point["beyond_fit"] == true) == (lanes == 128), "{point}");
        }
        // Decode wants bandwidth and prefill wants lanes, to which more bandwidth adds less than the error.
        let steps = list(&scenario["steps"]);
        assert!(steps.len() == 4 && steps[3]["prefill"]["within_error"] == true);
        assert!(
            steps[0]["prefill"]["median"].as_f64() > Some(1.2)
                && steps[2]["decode"]["median"].as_f64() > Some(1.15)
        );
    }
    assert_eq!(String::from_utf8(desk.read("out/sweep.csv")).unwrap().lines().count(), 25);

    let simulated = desk.json("sweep model --vary context=17,300 --prefill 4 --engine cycle -o simulated");
    assert_eq!(
        simulated["points"][1]["cycles"],
        desk.json("profile model --context 300 --position 299")["cycles"]
    );
}

#[test]
fn only_the_default_prompt_is_cut_and_settings_need_work_only_together() {
    let desk = Desk::with("llama");
    let sweep = desk.json("sweep model --context 32 --set vector.special_lanes=64 --vary vector.lanes=64 --vary prefill=8,99 -o given");
    assert!(
        sweep["points"][0]["prefill_tokens"] == 8
            && sweep["points"][1]["reason"].as_str().unwrap().contains("99 positions")
    );
    assert_eq!(desk.json("sweep model --context 32 -o default")["points"][0]["prefill_tokens"], 32);
}

#[test]
fn shards_and_resumed_runs_give_the_same_files() {
    let desk = Desk::with("llama");
    let sweep = |flags: &str| desk.json(&format!("sweep model {SPACE} {flags}"));
    sweep("-o whole");
    let parts = [1, 2, 3].map(|shard| sweep(&format!("-o shards --shard {shard}/3")));
    assert!(
        parts.iter().map(|part| list(&part["points"]).len()).eq([8, 16, 24]) && parts[1]["complete"] == false
    );
    assert!(results(&desk, "shards") == results(&desk, "whole"));

    // As if it had been killed in the middle of a line.
    let journal = desk.read("whole/journal-0-of-1.jsonl");
    desk.write("whole/journal-0-of-1.jsonl", &journal[..journal.len() / 2]);
    sweep("-o whole --threads 1");
    let resumed = desk.read("whole/journal-0-of-1.jsonl");
    assert!(results(&desk, "shards") == results(&desk, "whole") && resumed.len() == journal.len());

    desk.refuses(&format!("sweep model {SPACE} -o whole --position 3"), "differs in `position`");
    let config = desk.read("model/config.json");
    desk.write(
        "model/config.json",
        String::from_utf8_lossy(&config).replacen('{', "{\"sliding_window\": null,", 1),
    );
    desk.refuses(&format!("sweep model {SPACE} -o whole"), "differs in `configs`");
    desk.write("model/config.json", config);
    desk.write("whole/journal-0-of-1.jsonl", [&resumed[..], b"{\n"].concat());
    desk.refuses(&format!("sweep model {SPACE} -o whole"), "is damaged; delete that line");
}

#[test]
fn bad_sweeps_are_refused_at_once() {
    let (desk, many) =
        (Desk::with("llama"), Vec::from_iter((1..400).map(|value| value.to_string())).join(","));
    for (flags, cause) in [
        ("--vary vector.lanes", "KEY=V1,V2"),
        ("--vary lanes=32", "is no machine key"),
        ("--vary vector.lanes=32,wide", "`vector.lanes` is \"wide\""),
        ("--vary vector.lanes=32,0x20", "given twice"),
        ("--vary clock_mhz=1 --vary CLOCK_MHZ=2", "varied twice"),
        ("--vary clock_mhz+chunk=1+2+3", "one for each of the 2 keys"),
        ("--vary precision=w7", "neither a file nor a format"),
        ("--vary context=9 --vary position=3", "only one of them"),
        ("--shard 3/2", "I/N"),
        ("model", "given twice"),
        ("--set clock_mhz=5 --vary clock_mhz=1,2", "would do nothing"),
        ("--position 3 --vary context=9", "would do nothing"),
        ("--set vector.lanes=48", "multiple of 32"),
        (&format!("--vary clock_mhz={many} --vary position={many}"), "the limit is 100000"),
    ] {
        desk.refuses(&format!("sweep model -o out {flags}"), cause);
    }
    assert!(!desk.path("out").exists());
    desk.text("sweep model -o out --vary vector.lanes=48,80 --shard 1/2");
    desk.refuses("sweep model -o out --vary vector.lanes=48,80", "no point of the sweep can work");
    assert_eq!(String::from_utf8(desk.read("out/sweep.csv")).unwrap().matches("multiple of 32").count(), 2);
    desk.write("report.html", "mine");
    desk.refuses("sweep model -o .", "report.html: the sweep would replace this file");
}

#[test]
fn a_comparison_shows_its_evidence_or_gives_no_verdict() {
    let desk = Desk::with("qwen3_5");
    let wider = desk.json("compare model --prefill 32 --set vector.special_lanes=16");
    let cycles = |flags: &str| desk.json(&format!("profile model --prefill 32 {flags}"))["cycles"].clone();
    assert_eq!(
        [&wider["a"]["cycles"], &wider["b"]["cycles"]],
        [&cycles(""), &cycles("--set vector.special_lanes=16")]
    );
    assert!(
        wider["speedup"].as_f64() > Some(1.0) && wider["speedup"].as_f64() < wider["most_speedup"].as_f64()
    );
    assert!(
        wider["fired"] == true
            && list(&wider["evidence"]).iter().any(|change| change["counter"] == "steps of the lanes")
    );
    assert!(list(&wider["outputs"]).iter().all(|output| output["identical"] == true));

    let chunked = desk.json("compare model --prefill 32 --set recurrence=chunked --set precision=w6");
    assert!(chunked["outputs"][1]["agrees"] == true && chunked["outputs"][1]["identical"] == false);
    assert!(
        desk.json("compare model/config.json --both bus.cores=2 --set sram.bytes=1e5")["outputs"].is_null()
    );

    let sram = desk.json("compare model/config.json --set sram.bytes=1e5");
    assert!(sram["governed_share"].as_f64() < Some(0.1), "{sram}");
    desk.json("compare model/config.json --both host.task_ns=1 --set host.task_ns=10");

    let idle = desk.fails(
        "compare model --set matrix.keep_weights=on --set vector.lanes=64",
        3,
        "matrix.keep_weights=1 changed no counter",
    );
    assert_eq!(idle["fired"], false);
    desk.refuses("compare model --set position=3", "changes the work");
    desk.refuses("compare model --set vector.lanes=48", "multiple of 32");
    desk.refuses("profile model --engine analytic --trace t.json", "the cycle simulator's");
}

#[test]
fn every_headline_says_what_it_assumes() {
    let desk = Desk::with("llama");
    let stated = |json: &Value| {
        json!(["position", "precision", "machine", "rtl_builds", "clock_supported"].map(|field| &json[field]))
    };
    assert_eq!(stated(&desk.json("profile model")), json!([16, "w8", "kv260", true, true]));
    let fast = desk.json("profile model --set clock_mhz=200");
    assert_eq!(stated(&fast), json!([16, "w8", "kv260-fast", true, true]));
    let flags = "--position 40 --precision w4 --set vector.lanes=256";
    for command in ["profile model", "report model -o page.html"] {
        let expected = json!([40, "w4", "kv260 with vector.lanes=256", false, true]);
        assert_eq!(stated(&desk.json(&format!("{command} {flags}"))), expected);
    }
    let compared = desk.json(&format!("compare model/config.json {flags} --set clock_mhz=300"));
    assert_eq!(stated(&compared), json!([40, "w4", "kv260", true, true]));
    assert!(compared["b"]["rtl_builds"] == false && compared["b"]["clock_supported"] == false);

    let page = String::from_utf8(desk.read("page.html")).unwrap();
    let commands = [
        "profile model",
        "report model -o page.html",
        "compare model/config.json",
        "sweep model -o out --prefill 8",
    ];
    for text in commands.map(|command| desk.text(&format!("{command} {flags}"))).into_iter().chain([page]) {
        assert!(
            ["position 40", "w4 precision", "kv260", "does not build"].iter().all(|part| text.contains(part)),
            "{text}"
        );
    }
    desk.write("mine.toml", "base = 'edge'\nclock_mhz = 2000");
    let text = desk.text("profile model --machine mine.toml");
    assert!(
        text.contains("mine.toml (edge with clock_mhz=2000)") && text.contains("above edge's 1000 MHz"),
        "{text}"
    );
}

#[test]
fn a_clock_above_the_presets_wins_nothing() {
    let desk = Desk::with("llama");
    let sweep = |flags: &str| desk.json(&format!("sweep model --prefill 8 {flags}"));
    let mixed = sweep("--vary clock_mhz=50,100,5000 -o mixed");
    assert!(list(&mixed["points"]).iter().map(|point| &point["clock_supported"]).eq(&[true, true, false]));
    for phase in ["decode", "prefill"] {
        let ranking = &mixed["scenarios"][0][phase];
        assert!(ranking["best"] == 1 && list(&ranking["front"]).len() == 1, "{ranking}");
    }
    assert!(sweep("--vary clock_mhz=300,5000 -o above")["scenarios"][0]["decode"]["best"].is_null());
    assert_eq!(
        sweep("--machine edge --vary clock_mhz=100,1000,1001 -o edge")["scenarios"][0]["decode"]["best"],
        1
    );
    // A clock that all points share favours none.
    let shared = sweep("--set clock_mhz=300 --vary vector.lanes=32,64 -o shared");
    assert!(shared["clock_supported"] == false && shared["scenarios"][0]["prefill"]["best"] == 1);
}

#[test]
fn a_model_that_never_fits_fails_the_sweep() {
    let desk = Desk::with("llama");
    desk.write("large.json", std::fs::read(fixture("shapes/qwen3-0.6b.json")).unwrap());
    let command = "sweep model large.json --prefill 8 --vary memory.bytes=1e8,2e8 -o out";
    let sweep = desk.fails(command, 2, "no point of the sweep can work for large.json");
    assert!(sweep["complete"] == false && list(&sweep["scenarios"]).len() == 1);
    assert!(sweep["never_works"][0]["reason"].as_str().unwrap().contains("`memory.bytes`"));
    assert_eq!(serde_json::from_slice::<Value>(&desk.read("out/sweep.json")).unwrap(), sweep);
}

#[test]
fn counts_beyond_64_bits_give_no_result() {
    let desk = Desk::with("llama");
    desk.write("kimi.json", std::fs::read(fixture("shapes/kimi-linear-48b.json")).unwrap());
    let slow = "kimi.json --machine hbm --engine analytic --set clock_mhz=10000 --set memory.read_mb_per_s=1 --prefill 70000";
    for command in ["profile", "report -o page.html"] {
        desk.fails(&format!("{command} {slow} --set bus.cores=1024"), 3, "does not fit in 64 bits");
    }
    let sweep =
        desk.fails(&format!("sweep {slow} --vary bus.cores=1,1024 -o out"), 3, "does not fit in 64 bits");
    assert!(sweep["points"][0]["prefill_cycles"].is_u64() && sweep["points"][1]["prefill_cycles"].is_null());
    assert_eq!(sweep["complete"], false);
}

#[test]
fn results_of_other_code_are_timed_again() {
    let desk = Desk::with("llama");
    let command = "sweep model --prefill 8 --vary vector.lanes=32,64,128 -o out";
    let fresh = desk.json(command);
    let rewrite = |from: &str, to: &str, change: &dyn Fn(&mut Value)| {
        let journal = String::from_utf8(desk.read(&format!("out/journal-{from}.jsonl"))).unwrap();
        let edited = journal.lines().map(|line| {
            let mut line = serde_json::from_str(line).unwrap();
            change(&mut line);
            format!("{line}\n")
        });
        desk.write(&format!("out/journal-{to}.jsonl"), String::from_iter(edited));
    };
    let falsify = |line: &mut Value, stamp: &Value| {
        for (kind, count) in [("point", "cycles"), ("recheck", "simulated_cycles")] {
            if let Some(result) = line.get_mut(kind) {
                (result[count], result["stamp"]) = (json!(7), stamp.clone());
            }
        }
    };
    // In this shard's own journal, and in one that another left.
    for shard in ["0-of-1", "1-of-2"] {
        rewrite("0-of-1", shard, &|line| falsify(line, &json!("of other code")));
    }
    let (again, notes) = desk.talk(&format!("{command} --json"), "");
    assert!(serde_json::from_str::<Value>(&again).unwrap() == fresh && notes.contains("3 points"), "{notes}");

    // A result of this code is taken as it is, even from a journal that was written before a key was added.
    rewrite("0-of-1", "0-of-1", &|line| match line.get_mut("sweep") {
        Some(sweep) => drop(sweep["machine"].as_object_mut().unwrap().remove("bus.cores").unwrap()),
        None => falsify(line, &fresh["stamp"]),
    });
    assert_eq!(desk.json(command)["points"][0]["cycles"], 7);
}

#[test]
fn no_file_of_the_users_is_replaced() {
    let desk = Desk::with("llama");
    let command = "sweep model --prefill 8 -o out";
    desk.text(command);
    for name in RESULTS.map(|name| format!("out/{name}")) {
        desk.write(&name, "mine");
        desk.refuses(command, &format!("{name}: the sweep would replace this file"));
        assert_eq!(desk.read(&name), b"mine");
        std::fs::remove_file(desk.path(&name)).unwrap();
    }
    desk.refuses("report model -o model/config.json", "inputs");
    desk.refuses("profile model/config.json --trace model/config.json", "inputs");
}

#[test]
fn a_chunk_that_is_lowered_or_rounded_is_noted() {
    let desk = Desk::with("qwen3_5");
    let notes = |command: &str| {
        desk.talk(&format!("{command} model/config.json --prefill 300 --engine analytic"), "").1
    };
    for command in ["profile", "report -o page.html", "sweep --recheck-cycles 0 -o lowered"] {
        assert!(
            notes(&format!("{command} --machine hbm --chunk 20000"))
                .contains("chunks of 8192 tokens, not 20000")
        );
    }
    assert!(
        notes("sweep --recheck-cycles 0 -o rounded --machine hbm --recurrence chunked --chunk 168")
            .contains("128 tokens, not 168")
    );
    assert!(!notes("profile --machine hbm --chunk 100").contains("chunks of"));
    assert_eq!(
        desk.json("profile model --machine hbm --prefill 300 --chunk 100 --engine analytic")["chunk"],
        100
    );
}

#[test]
fn a_remedy_for_too_many_positions_works() {
    let desk = Desk::with("llama");
    desk.refuses("profile model --context 32 --position 40", "raise --context");
    desk.refuses("profile model --position 2e6", "a cache has at most");
    desk.text("compile model --context 32 -o image");
    for command in ["profile", "report -o page.html", "compare --set clock_mhz=50"] {
        desk.refuses(&format!("{command} image --position 40"), "or give the checkpoint");
    }
}

#[test]
fn the_library_gives_what_the_commands_print() {
    let desk = Desk::with("qwen3_5_moe");
    let (config, options) = (desk.path("model/config.json"), Options::new().set("scratchpad.bytes=2MiB"));
    let command = |name: &str, flags: &str| {
        desk.text(&format!("{name} {} {flags} --json", config.display())).trim_end().to_owned()
    };
    let flags = "--speculate --position 9 --seed 3 --engine analytic --set scratchpad.bytes=2097152";
    let round = Work::speculation(9).seed(3);
    let profile =
        millstream::profile(&config, Profiling::new(round).engine(Engine::Analytic), &options).unwrap();
    assert_eq!(json!(profile).to_string(), command("profile", flags));

    let page = millstream::report(&config, Reporting::new(round).engine(Engine::Analytic), &options).unwrap();
    command("report", &format!("{flags} -o page.html"));
    assert!(page.html().as_bytes() == desk.read("page.html") && page.profile().cycles == profile.cycles);

    let comparison =
        millstream::compare(&config, &Compare::default().set("vector.lanes=64"), &Options::new()).unwrap();
    assert_eq!(json!(comparison).to_string(), command("compare", "--set vector.lanes=64"));

    let lanes = Sweep::new(desk.path("ours")).vary("vector.lanes=32,64").prefill(8);
    let found = millstream::sweep(&[&config], &lanes, &Options::new()).unwrap();
    assert_eq!(json!(found).to_string(), command("sweep", "--vary vector.lanes=32,64 --prefill 8 -o theirs"));
}

#[test]
fn cancelled_work_ends_and_a_cancelled_sweep_resumes() {
    /// Cancels once it has been asked so many times.
    struct Impatient(AtomicUsize);

    impl Observer for Impatient {
        fn is_cancelled(&self) -> bool {
            self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_err()
        }
    }

    let desk = Desk::with("llama");
    let config = desk.path("model/config.json");
    let after = |questions: usize| Options::new().threads(1).observer(Arc::new(Impatient(questions.into())));
    // One call of billions of cycles.
    let slow = after(3).set("clock_mhz=10000").set("memory.read_mb_per_s=1");
    assert_eq!(
        millstream::profile(&config, Work::decode(0), &slow).unwrap_err().kind(),
        ErrorKind::Cancelled
    );

    let request =
        Sweep::new(desk.path("out")).vary("memory.read_mb_per_s=1e3,2e3,3e3,4e3,5e3,6e3,7e3,8e3").prefill(8);
    assert_eq!(millstream::sweep(&[&config], &request, &after(24)).unwrap_err().kind(), ErrorKind::Cancelled);
    let kept = String::from_utf8(desk.read("out/journal-0-of-1.jsonl")).unwrap().matches("\"point\"").count();
    assert!((1..8).contains(&kept), "{kept}");
    let resumed = millstream::sweep(&[&config], &request, &Options::new()).unwrap();
    assert!(resumed.is_complete() && resumed.working_points() == 8);
}

/// What a script that is added to a page finds once headless Chromium has laid it out.
fn in_browser(desk: &Desk, page: &str) -> Value {
    const PROBE: &str = "<script>
        const box = element => element.getBoundingClientRect();
        const inside = (text, svg) => box(text).left >= box(svg).left - 1 && box(text).right <= box(svg).right + 1
            && box(text).top >= box(svg).top - 1 && box(text).bottom <= box(svg).bottom + 1;
        document.body.innerText = JSON.stringify({
            title: document.querySelector('h1').textContent,
            scripts: document.scripts.length,
            fetched: performance.getEntriesByType('resource').length,
            charts: [...document.querySelectorAll('figure')].map(figure => ({
                title: figure.querySelector('h3').textContent,
                width: box(figure.querySelector('svg')).width,
                shapes: figure.querySelectorAll('rect, circle').length,
                cut: [...figure.querySelectorAll('text')].filter(text => text.textContent.trim() && !inside(text, figure.querySelector('svg'))).map(text => text.textContent),
            })),
        }).replace(/[<>&]/g, found => '\\\\u00' + found.charCodeAt(0).toString(16));</script>";
    let html = String::from_utf8(desk.read(page)).unwrap();
    assert!(html.contains("default-src 'none'"));
    desk.write(
        "probed.html",
        html.replace("default-src 'none'", "default-src *; script-src 'unsafe-inline'") + PROBE,
    );
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout.trim_ascii() == b"0");
    let output = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args(
            quiet
                .split(' ')
                .chain(is_root.then_some("--no-sandbox"))
                .chain(["--window-size=1200,900", "--dump-dom"]),
        )
        .arg(format!("--user-data-dir={}", desk.path("browser").display()))
        .arg(desk.path("probed.html"))
        .output()
        .expect("this test needs `chromium` on the PATH, or its path in CHROMIUM");
    let dom = String::from_utf8(output.stdout).unwrap();
    serde_json::from_str(
        dom.split_once("<body>").and_then(|(_, body)| body.split_once("</body>")).expect(&dom).0,
    )
    .expect(&dom)
}

#[test]
fn every_page_draws_its_charts_in_a_browser_and_names_stay_text() {
    const NAME: &str = "=<script>alert(1)&lt;";
    let desk = Desk::with("kimi_linear");
    std::fs::rename(desk.path("model"), desk.path(NAME)).unwrap();
    desk.text(&format!("report {NAME} -o step.html"));
    desk.text(&format!(
        "sweep {NAME} --prefill 8 --vary memory.read_mb_per_s=4000,8000 --vary vector.lanes=32,64 -o out"
    ));
    desk.text(&format!("tune {NAME} --bits 6 --window 64 -o image"));
    assert!(String::from_utf8(desk.read("out/sweep.csv")).unwrap().contains(&format!("\n0,'{NAME},")));

    let step = ["Cycles by operator", "Roofline", "Timeline", "Byte ledger", "Resources"];
    let swept =
        ["Pareto front of decode", "Pareto front of prefill", "Heat map of decode", "Heat map of prefill"];
    for (page, title, first) in [
        ("step.html", format!("{NAME} on kv260"), &[][..]),
        ("out/report.html", format!("Design space of {NAME} on kv260"), &swept),
        ("image.html", format!("{NAME} on kv260"), &["Depth curves"]),
    ] {
        let seen = in_browser(&desk, page);
        assert!(seen["title"] == title && seen["scripts"] == 1 && seen["fetched"] == 0, "{seen}");
        assert!(
            list(&seen["charts"]).iter().map(|chart| &chart["title"]).eq(first.iter().chain(&step)),
            "{seen}"
        );
        for chart in list(&seen["charts"]) {
            assert!(
                chart["width"].as_f64() > Some(400.0)
                    && chart["shapes"].as_u64() >= Some(4)
                    && chart["cut"] == json!([]),
                "{page}: {chart}"
            );
        }
    }
}
