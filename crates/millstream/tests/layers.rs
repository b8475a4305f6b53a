//! Imports run one way, as the table in `docs/architecture.md` says, and only the front ends talk to a terminal.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{Desk, fixture};
use serde_json::Value;

type Imports = BTreeMap<String, BTreeSet<String>>;

/// What may print, and name flags.
const FRONT_ENDS: [&str; 6] = [
    "millstream/src/cli",
    "millstream/src/server",
    "millstream/src/flag_names.rs",
    "millstream/src/stderr.rs",
    "millstream/src/main.rs",
    "python",
];

fn cargo(arguments: &str) -> String {
    let output = Command::new(env!("CARGO")).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Each crate of the table, with all that it may import: `io`, its row's crates, and whatever those may.
fn allowed_imports() -> Imports {
    let page = std::fs::read_to_string(fixture("../docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Crate |")).skip(2);
    let mut allowed = Imports::new();
    for row in rows.take_while(|line| line.starts_with('|')) {
        let cells = Vec::from_iter(row.split('|').map(str::trim));
        let name = cells[1].trim_matches('`');
        let mut imports = BTreeSet::from(["io".to_owned()]);
        for import in cells[3].split(", ").filter(|import| !import.is_empty()) {
            let earlier = allowed
                .get(import)
                .unwrap_or_else(|| panic!("{name} imports {import}, which is not above it"));
            imports.extend(earlier.iter().cloned().chain([import.to_owned()]));
        }
        allowed.insert(name.to_owned(), imports);
    }
    allowed
}

fn actual_imports() -> Imports {
    let metadata: Value = serde_json::from_str(&cargo("metadata --no-deps --format-version 1")).unwrap();
    let short_name = |package: &Value| {
        let name = package["name"].as_str().unwrap();
        name.starts_with("millstream").then(|| name.trim_start_matches("millstream-").to_owned())
    };
    let mut imports = Imports::new();
    for package in metadata["packages"].as_array().unwrap() {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let built_with = dependencies.filter(|dependency| dependency["kind"] != "dev").filter_map(short_name);
        imports.extend(short_name(package).map(|name| (name, built_with.collect())));
    }
    imports
}

#[test]
fn no_crate_imports_against_the_table() {
    let (allowed, actual) = (allowed_imports(), actual_imports());
    assert_eq!(Vec::from_iter(allowed.keys()), Vec::from_iter(actual.keys()));
    for (name, imports) in &actual {
        assert!(imports.is_subset(&allowed[name]), "{name} imports {imports:?}, and may {:?}", allowed[name]);
    }
    for runs_images in ["runtime", "emulator", "drivers"] {
        assert!(!allowed[runs_images].contains("compiler") && !allowed[runs_images].contains("import"));
    }
    assert_eq!(Vec::from_iter(&actual["python"]), ["millstream"]);
}

#[test]
fn without_its_features_the_library_needs_no_command_line_server_or_hub_client() {
    let tree = "tree --locked --package millstream --edges normal --prefix none";
    let (full, bare) = (cargo(tree), cargo(&format!("{tree} --no-default-features")));
    for package in ["clap", "rustyline", "axum", "tokio", "ureq", "rustls"] {
        let has = |tree: &str| tree.lines().any(|line| line.split(' ').next() == Some(package));
        assert!(has(&full) && !has(&bare), "{package}");
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The lines of all crates' sources, without comments and unit tests, each with its file's path from `crates/`.
fn code() -> Vec<(PathBuf, String)> {
    let crates = fixture("../crates");
    let mut lines = Vec::new();
    for source in crates.read_dir().unwrap().flat_map(|entry| rust_files(&entry.unwrap().path().join("src")))
    {
        if source.to_string_lossy().ends_with("tests.rs") {
            continue;
        }
        let text = std::fs::read_to_string(&source).unwrap();
        let before_tests = text.split("#[test]").next().unwrap();
        let file = source.strip_prefix(&crates).unwrap();
        let statements = before_tests.lines().filter(|line| !line.trim_start().starts_with("//"));
        lines.extend(statements.map(|line| (file.to_owned(), line.to_owned())));
    }
    lines
}

/// Holds a kind of line to the front ends, where some must be found.
fn assert_only_in_front_ends(is_of_kind: impl Fn(&str) -> bool) {
    let found = code().into_iter().filter(|(_, line)| is_of_kind(line));
    let (proper, stray): (Vec<_>, Vec<_>) =
        found.partition(|(file, _)| FRONT_ENDS.iter().any(|front_end| file.starts_with(front_end)));
    assert!(!proper.is_empty() && stray.is_empty(), "{stray:#?}");
}

#[test]
fn no_library_crate_prints() {
    let ways = ["print!", "println!", "dbg!", "stdout()", "stderr()", "ProgressBar"];
    // Asking which file standard output is writes nothing to it.
    assert_only_in_front_ends(|line| {
        ways.iter().any(|way| line.contains(way)) && !line.contains("stdout().as_fd()")
    });
}

#[test]
fn no_library_crate_names_a_flag() {
    let completions = Desk::with("llama").text("completions fish");
    let names = completions.split(" -l ").skip(1).filter_map(|rest| rest.split_whitespace().next());
    let mentions = BTreeSet::from_iter(names.flat_map(|name| [format!(" --{name}"), format!("`--{name}")]));
    assert_only_in_front_ends(|line| mentions.iter().any(|mention| line.contains(mention)));
}

#[test]
fn the_command_line_and_the_server_name_no_inner_crate() {
    let inner = Vec::from_iter(
        actual_imports()["millstream"].iter().map(|name| format!("millstream_{}", name.replace('-', "_"))),
    );
    let is_front_end =
        |file: &Path| file.starts_with("millstream/src/cli") || file.starts_with("millstream/src/server");
    let (stray, proper): (Vec<_>, Vec<_>) = code()
        .into_iter()
        .filter(|(_, line)| inner.iter().any(|name| line.contains(name)))
        .partition(|(file, _)| is_front_end(file));
    assert!(!proper.is_empty() && stray.is_empty(), "{stray:#?}");
}
