//! The cache: its keys, its budget, its privacy, and `millstream cache`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use crate::common::Desk;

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

fn images(desk: &Desk) -> Vec<PathBuf> {
    let paths = desk.path("cache").read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|suffix| suffix == "image")).collect()
}

fn score(desk: &Desk, flags: &str) -> usize {
    desk.write("ids.json", "[5, 6]");
    desk.json(&format!("logits model --ids ids.json -o logits {flags}"));
    images(desk).len()
}

#[test]
fn an_image_is_keyed_by_what_shapes_it_and_nothing_else() {
    let desk = Desk::with("llama");
    std::thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(|| desk.json("chat model -p It --max-tokens 1"))))
    });
    let [entry] = &images(&desk)[..] else { panic!("three processes made more than one image") };
    let (written, bytes) = (entry.metadata().unwrap().modified().unwrap(), std::fs::read(entry).unwrap());
    for same in ["--context 8Ki", "--set memory.bytes=1073741824"] {
        assert_eq!(score(&desk, same), 1, "{same}");
    }
    assert_eq!(entry.metadata().unwrap().modified().unwrap(), written);

    std::fs::write(entry, &bytes[..1000]).unwrap();
    assert_eq!((score(&desk, ""), std::fs::read(entry).unwrap() == bytes), (1, true));

    for (other, count) in ["--precision w4", "--context 1e2", "--set vector.lanes=64"].into_iter().zip(2..) {
        assert_eq!(score(&desk, other), count, "{other}");
    }
    for (file, count) in ["model.safetensors", "config.json", "tokenizer.json"].into_iter().zip(5..) {
        let name = format!("model/{file}");
        desk.write(&name, desk.read(&name));
        assert_eq!(score(&desk, ""), count, "{file}");
    }
}

#[test]
fn the_entry_that_was_used_longest_ago_makes_room() {
    let desk = Desk::with("llama");
    for context in [100, 101, 100] {
        score(&desk, &format!("--context {context}"));
    }
    let budget = desk.json("cache list")["bytes"].as_u64().unwrap() * 5 / 4;
    let run = |budget: String| {
        let mut command = desk.command("logits model --ids ids.json -o logits --context 102");
        command.env("MILLSTREAM_CACHE_BYTES", budget).output().unwrap()
    };
    assert!(run(format!("{}KiB", budget >> 10)).status.success());
    let listing = desk.text("cache list");
    assert_eq!(
        ["context 100", "context 101", "context 102"].map(|about| listing.contains(about)),
        [true, false, true]
    );
    assert!(String::from_utf8_lossy(&run("lots".to_owned()).stderr).contains("MILLSTREAM_CACHE_BYTES"));
}

#[test]
fn clearing_leaves_what_is_in_use() {
    let desk = Desk::with("llama");
    let options = millstream::Options::new().cache(desk.path("cache")).context(64);
    let mut model = millstream::Model::load(desk.path("model"), &options).unwrap();
    // As a compile that is writing, and a calibration that is running, hold them.
    let workspace = format!("cache/millstream-{}", "5".repeat(32));
    std::fs::create_dir(desk.path(&format!("{workspace}.fits"))).unwrap();
    let held = ["cache/.millstream-Ab12Cd.partial", &format!("{workspace}.lock")].map(|name| {
        let file = std::fs::File::create(desk.path(name)).unwrap();
        file.lock_shared().unwrap();
        file
    });
    assert!(desk.talk("cache clear", "").1.contains("is in use"));
    assert_eq!(kinds(&desk.json("cache list")), ["fits", "image", "partial"]);
    model.logits(millstream::Prompt::Ids(&[5, 6])).unwrap();

    drop((model, held));
    // A process that another test is starting has a copy of each lock for a moment.
    assert!(
        (0..50).any(|_| desk.json("cache clear").is_object() && kinds(&desk.json("cache list")).is_empty())
    );
}

/// Runs `cache clear` whenever a part of the work begins.
struct Clearing(Desk);

impl millstream::Observer for Clearing {
    fn start(&self, _name: &str, _total: u64) -> Option<Box<dyn millstream::Task>> {
        self.0.json("cache clear");
        None
    }
}

#[test]
fn clearing_during_a_calibration_and_its_evaluation_changes_no_figure() {
    let clearing = std::sync::Arc::new(Clearing(Desk::with("llama")));
    let desk = &clearing.0;
    desk.write("text", Vec::from_iter((0..2000).map(|number| (number * 7919 % 10007).to_string())).join(" "));
    let scoring = millstream::Scoring::new().positions(32).window(16);
    let request = millstream::Eval::new().calibrate(desk.path("text")).scoring(scoring);
    let options = millstream::Options::new().cache(desk.path("cache")).precision(millstream::Precision::W4);
    let kl_mean = |options| millstream::eval(desk.path("model"), &request, &options).unwrap().kl_mean();
    assert_eq!(kl_mean(options.clone().observer(clearing.clone())), kl_mean(options));
}

#[test]
fn nobody_else_can_read_what_is_cached() {
    let desk = Desk::with("llama");
    score(&desk, "");
    desk.write("book.txt", "It was a dark night, and the hound was on the moor. ".repeat(200));
    desk.json("compile model --calibrate book.txt -o image");
    let entries = Vec::from_iter(desk.path("cache").read_dir().unwrap().map(Result::unwrap));
    assert!(entries.len() >= 5);
    for entry in entries {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
}
