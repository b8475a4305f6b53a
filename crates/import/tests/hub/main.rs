//! Fetching, against a mock hub.

mod gguf;
mod mishaps;
mod mock;

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use millstream_import::hub::{Error, Hub, Want};
use millstream_io::{Observer, Task, observe};
use mock::{COMMIT, Mock, sha256};
use tempfile::TempDir;

const NAME: &str = "owner/model";
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
const NEWER: &str = "2222222222222222222222222222222222222222";

fn weights() -> Vec<u8> {
    (0..300_000u32).map(|index| (index % 251) as u8).collect()
}

struct Setup {
    mock: Mock,
    home: TempDir,
}

impl Setup {
    fn new() -> Self {
        let mock = Mock::start(&[
            ("config.json", b"{}"),
            ("tokenizer.json", b"tokens"),
            ("chat_template.jinja", b"template"),
            ("pytorch_model.bin", b"unwanted"),
            (WEIGHTS, &weights()),
        ]);
        Self { mock, home: TempDir::new().unwrap() }
    }

    fn sharded(shards: [&str; 2]) -> Self {
        let setup = Self::new();
        let index = serde_json::json!({ "weight_map": { "a": shards[0], "b": shards[1], "c": shards[0] } });
        let mut state = setup.mock.state();
        state.files.retain(|name, _| name == "config.json");
        state.files.insert(INDEX.into(), index.to_string().into());
        for name in ["tiktoken.model", "1.safetensors", "sub/2.safetensors"] {
            state.files.insert(name.into(), name.into());
        }
        drop(state);
        setup
    }

    fn fetch_with(&self, name: &str, want: Want, variables: &[(&str, &str)]) -> Result<PathBuf, Error> {
        let defaults = [
            ("HF_HOME", self.home.path().to_str().unwrap()),
            ("HF_ENDPOINT", &self.mock.endpoint),
            ("HF_HUB_DISABLE_PROGRESS_BARS", "1"),
        ];
        let lookup = |name: &str| variables.iter().chain(&defaults).find(|v| v.0 == name).map(|v| v.1.into());
        Hub::from_variables(lookup)?.fetch(name, want)
    }

    fn fetch(&self) -> Result<PathBuf, Error> {
        self.fetch_with(NAME, Want::Checkpoint, &[])
    }

    fn path(&self, within_repo: &str) -> PathBuf {
        self.home.path().join("hub/models--owner--model").join(within_repo)
    }

    fn weights_blob(&self, suffix: &str) -> PathBuf {
        self.path(&format!("blobs/{}{suffix}", sha256(&weights())))
    }

    #[track_caller]
    fn assert_fetches_weights(&self) {
        assert!(fs::read(self.fetch().unwrap().join(WEIGHTS)).unwrap() == weights());
    }
}

#[track_caller]
fn assert_says(result: Result<PathBuf, Error>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

/// Hears notes and progress, and cancels once so many bytes have come.
#[derive(Default)]
struct Watcher {
    notes: Mutex<Vec<String>>,
    bytes: Arc<AtomicU64>,
    cancels_at: Option<u64>,
}

struct Meter(Arc<AtomicU64>);

impl Observer for Watcher {
    fn note(&self, text: &str) {
        self.notes.lock().unwrap().push(text.to_owned());
    }

    fn start(&self, _name: &str, _total: u64) -> Option<Box<dyn Task>> {
        Some(Box::new(Meter(self.bytes.clone())))
    }

    fn is_cancelled(&self) -> bool {
        self.cancels_at.is_some_and(|limit| self.bytes.load(Relaxed) >= limit)
    }
}

impl Task for Meter {
    fn reach(&mut self, done: u64) {
        self.0.store(done, Relaxed);
    }
}

fn with_notes<T>(work: impl FnOnce() -> T) -> (T, String) {
    let watcher = Arc::new(Watcher::default());
    let result = observe(watcher.clone(), work);
    (result, watcher.notes.lock().unwrap().join("\n"))
}

fn listing(folder: PathBuf) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_checkpoint_lands_in_the_standard_layout_and_then_needs_no_request() {
    let setup = Setup::new();
    let snapshot = setup.fetch().unwrap();
    assert_eq!(snapshot, setup.path(&format!("snapshots/{COMMIT}")));
    assert_eq!(listing(snapshot.clone()), ["chat_template.jinja", "config.json", WEIGHTS, "tokenizer.json"]);
    assert_eq!(fs::read_to_string(setup.path("refs/main")).unwrap(), COMMIT);
    assert!(setup.path(&format!(".no_exist/{COMMIT}/generation_config.json")).is_file());
    #[cfg(unix)]
    assert_eq!(
        fs::read_link(snapshot.join(WEIGHTS)).unwrap(),
        PathBuf::from("../../blobs").join(sha256(&weights()))
    );

    setup.mock.state().seen.clear();
    setup.assert_fetches_weights();
    assert_eq!(setup.fetch_with(&format!("{NAME}@{COMMIT}"), Want::Checkpoint, &[]).unwrap(), snapshot);
    assert_eq!(setup.mock.state().seen.len(), 0);
}

#[test]
fn the_weights_belong_to_the_config_that_was_vetted() {
    let setup = Setup::new();
    let snapshot = setup.fetch_with(NAME, Want::ConfigOnly, &[]).unwrap();
    assert_eq!(listing(snapshot.clone()), ["config.json"]);
    setup.mock.state().commits.push(NEWER.into());
    assert_eq!(setup.fetch().unwrap(), snapshot);
}

#[test]
fn a_commit_that_the_hub_dropped_gives_way_to_the_branch() {
    let setup = Setup::new();
    setup.fetch_with(NAME, Want::ConfigOnly, &[]).unwrap();
    setup.mock.state().commits = vec![NEWER.into()];
    assert!(setup.fetch().unwrap().ends_with(NEWER));
    assert_eq!(fs::read_to_string(setup.path("refs/main")).unwrap(), NEWER);
}

#[test]
fn a_named_branch_follows_the_hub_and_a_bare_name_does_not() {
    let setup = Setup::new();
    let branch = |want, variables| setup.fetch_with("owner/model@main", want, variables).unwrap();
    setup.fetch().unwrap();
    setup.mock.state().commits.push(NEWER.into());
    assert!(setup.fetch().unwrap().ends_with(COMMIT));
    assert!(branch(Want::Checkpoint, &[("HF_HUB_OFFLINE", "1")]).ends_with(COMMIT));

    assert!(branch(Want::ConfigOnly, &[]).ends_with(NEWER));
    setup.mock.state().refusal = Some((429, "Busy"));
    let (snapshot, notes) = with_notes(|| branch(Want::Checkpoint, &[]));
    assert!(snapshot.ends_with(COMMIT) && notes.contains("unchecked"), "{notes}");

    setup.mock.state().refusal = None;
    assert!(branch(Want::Checkpoint, &[]).ends_with(NEWER));
    assert!(setup.fetch().unwrap().ends_with(NEWER));
    assert_eq!(setup.mock.storage_offsets(), [0]);
}

#[test]
fn the_whole_file_wins_over_a_cached_index() {
    let setup = Setup::sharded(["1.safetensors", "sub/2.safetensors"]);
    setup.fetch().unwrap();
    fs::remove_dir_all(setup.path(".no_exist")).unwrap();
    setup.mock.state().files.insert(WEIGHTS.into(), weights());
    setup.assert_fetches_weights();
}

#[test]
fn the_weights_that_a_config_names_are_fetched() {
    let setup = Setup::sharded(["1.safetensors", "3.safetensors"]);
    setup
        .mock
        .state()
        .files
        .insert("config.json".into(), r#"{"transformers_weights": "1.safetensors"}"#.into());
    assert_eq!(listing(setup.fetch().unwrap()), ["1.safetensors", "config.json", "tiktoken.model"]);
}

#[test]
fn a_download_is_watched_and_can_be_cancelled() {
    let setup = Setup::new();
    let shown = || setup.fetch_with(NAME, Want::Checkpoint, &[("HF_HUB_DISABLE_PROGRESS_BARS", "0")]);
    let watcher = Arc::new(Watcher { cancels_at: Some(1000), ..Watcher::default() });
    assert!(matches!(observe(watcher.clone(), shown), Err(Error::Cancelled(_))));
    assert!(watcher.notes.lock().unwrap().contains(&format!("Downloading {WEIGHTS} (300.00 kB)")));
    assert!(!setup.weights_blob("").exists());
    assert!(with_notes(shown).1.starts_with("Resuming"));
    setup.assert_fetches_weights();
}

#[test]
fn a_revision_may_hold_slashes() {
    let setup = Setup::new();
    setup.fetch_with("owner/model@refs/pr/1", Want::ConfigOnly, &[]).unwrap();
    assert_eq!(fs::read_to_string(setup.path("refs/refs/pr/1")).unwrap(), COMMIT);
}

#[test]
fn shards_and_tiktoken_are_fetched() {
    let snapshot = Setup::sharded(["1.safetensors", "sub/2.safetensors"]);
    let folder = snapshot.fetch().unwrap();
    for name in ["tiktoken.model", "1.safetensors", "sub/2.safetensors"] {
        assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), name);
    }
}

#[test]
fn a_bad_index_is_refused() {
    assert_says(Setup::sharded(["1.safetensors", "3.safetensors"]).fetch(), "3.safetensors, which the hub");
    for shard in ["../x.safetensors", "/x.safetensors", "x.bin"] {
        assert_says(Setup::sharded(["1.safetensors", shard]).fetch(), "not a safetensors file");
    }
    let setup = Setup::sharded(["", ""]);
    setup.mock.state().files.insert(INDEX.into(), "{}".into());
    assert_says(setup.fetch(), "weight_map");
}

#[test]
fn the_token_goes_to_the_hub_alone() {
    for (variables, token) in [(&[][..], "from_file"), (&[("HF_TOKEN", "from_variable")], "from_variable")] {
        let setup = Setup::new();
        fs::write(setup.home.path().join("token"), "from_file\r\n").unwrap();
        setup.fetch_with(NAME, Want::Checkpoint, variables).unwrap();
        assert_eq!(setup.mock.storage_offsets(), [0]);
        for seen in &setup.mock.state().seen {
            assert_eq!(seen.token.as_deref(), (!seen.at_storage).then_some(token), "{seen:?}");
        }
    }
}

#[test]
fn an_interrupted_download_is_invisible_and_resumes() {
    for ignores_ranges in [false, true] {
        let setup = Setup::new();
        setup.mock.state().cut_at = Some(100_000);
        assert!(matches!(setup.fetch(), Err(Error::Unreachable { .. })));
        assert!(!setup.weights_blob("").exists());
        assert!(!setup.path(&format!("snapshots/{COMMIT}/{WEIGHTS}")).is_symlink());

        let mut state = setup.mock.state();
        (state.cut_at, state.ignores_ranges, state.seen) = (None, ignores_ranges, Vec::new());
        drop(state);
        setup.assert_fetches_weights();
        assert_eq!(setup.mock.storage_offsets(), [100_000]);
    }
}

#[test]
fn a_connection_that_keeps_dropping_still_finishes() {
    let setup = Setup::new();
    setup.mock.state().cut_after = Some(70_000);
    setup.assert_fetches_weights();
    assert_eq!(setup.mock.storage_offsets(), [0, 70_000, 140_000, 210_000, 280_000]);
}

#[test]
fn a_damaged_leftover_is_downloaded_again() {
    for length in [10, weights().len(), weights().len() + 1] {
        let setup = Setup::new();
        fs::create_dir_all(setup.path("blobs")).unwrap();
        fs::write(setup.weights_blob(".incomplete"), vec![0xff; length]).unwrap();
        setup.assert_fetches_weights();
    }
}

#[test]
fn wrong_bytes_never_enter_the_cache() {
    let length = weights().len();
    for (served, words) in [(length, "SHA-256"), (length + 1, "longer than")] {
        let setup = Setup::new();
        setup.mock.state().substitute = Some(vec![7; served]);
        assert_says(setup.fetch(), words);
        assert!(!setup.weights_blob("").exists() && !setup.weights_blob(".incomplete").exists());
    }
}

#[test]
fn a_deleted_blob_is_fetched_again() {
    let setup = Setup::new();
    setup.fetch().unwrap();
    fs::remove_file(setup.weights_blob("")).unwrap();
    setup.assert_fetches_weights();
}

#[test]
fn simultaneous_fetches_download_once() {
    let setup = Setup::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| setup.assert_fetches_weights());
        }
    });
    assert_eq!(setup.mock.storage_offsets(), [0]);
}

#[test]
fn a_snapshot_without_absence_markers_serves_when_the_hub_cannot() {
    let setup = Setup::new();
    let snapshot = setup.fetch().unwrap();
    fs::remove_dir_all(setup.path(".no_exist")).unwrap();
    setup.mock.state().seen.clear();
    let offline = || setup.fetch_with(NAME, Want::Checkpoint, &[("HF_HUB_OFFLINE", "True")]);
    assert_eq!(offline().unwrap(), snapshot);
    assert_eq!(setup.mock.state().seen.len(), 0);

    setup.mock.state().refusal = Some((503, "Busy"));
    assert_eq!(setup.fetch().unwrap(), snapshot);

    fs::remove_file(snapshot.join(WEIGHTS)).unwrap();
    assert_says(setup.fetch(), "503");
    assert_says(offline(), "model.safetensors of owner/model is not in");
}

#[test]
fn each_refusal_names_its_remedy() {
    let setup = Setup::new();
    let config = |name, variables| setup.fetch_with(name, Want::ConfigOnly, variables);
    assert_says(config("model", &[]), "owner/name");
    assert_says(config("owner/modle", &[]), "check the spelling");
    assert_says(config("owner/model@v9", &[]), "no revision v9");
    assert_says(config(NAME, &[("HF_HUB_OFFLINE", "1")]), "HF_HUB_OFFLINE is set");
    setup.mock.state().refusal = Some((401, "GatedRepo"));
    assert_says(setup.fetch(), "accept its terms");
    assert_eq!(listing(setup.home.path().to_owned()), [""; 0]);

    for (removed, words) in [(WEIGHTS, "safetensors weights"), ("config.json", "has no config.json")] {
        let setup = Setup::new();
        setup.mock.state().files.remove(removed);
        assert_says(setup.fetch(), words);
    }
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let variables = [("HF_ENDPOINT", endpoint.as_str()), ("HF_HUB_ETAG_TIMEOUT", "0.05")];
    assert_says(Setup::new().fetch_with(NAME, Want::ConfigOnly, &variables), "check the network");
}

#[test]
fn replies_that_no_hub_gives_are_refused() {
    let commit = format!("x-repo-commit: {COMMIT}\r\n");
    for (headers, words) in [
        ("etag: a\r\n".to_owned(), "X-Repo-Commit"),
        ("x-repo-commit: ../up\r\netag: a\r\n".to_owned(), "X-Repo-Commit"),
        (format!("{commit}etag: ../up\r\n"), "ETag"),
        (format!("{commit}etag: a\r\ncontent-length: 99999999999\r\n"), "longer than"),
        ("location: config.json\r\ncontent-length: 0\r\n".to_owned(), "redirects"),
    ] {
        let setup = Setup::new();
        setup.mock.state().headers = Some(headers);
        assert_says(setup.fetch(), words);
    }
}
