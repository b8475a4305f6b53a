//! A hub on 127.0.0.1. Like the real one, it serves weights by a redirect to another origin.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use ring::digest::{Digest, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::json;

pub const COMMIT: &str = "1111111111111111111111111111111111111111";

#[derive(Clone, Debug)]
pub struct Seen {
    pub at_storage: bool,
    pub is_get: bool,
    pub path: String,
    pub token: Option<String>,
    pub offset: usize,
    /// The byte after a range that has an end.
    pub end: Option<usize>,
}

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    /// Oldest first; `main` is the last.
    pub commits: Vec<String>,
    /// A status and an error code that answer everything.
    pub refusal: Option<(u16, &'static str)>,
    /// A status and headers each, for the next requests whose path ends so. Status 0 hangs up.
    pub mishaps: Vec<(&'static str, u16, &'static str)>,
    /// Headers that the hub leaves out.
    pub omits: Vec<&'static str>,
    /// Replaces the hub's headers for files that exist.
    pub headers: Option<String>,
    /// Storage hangs up at this position of a file.
    pub cut_at: Option<usize>,
    /// Storage hangs up after this many bytes of a reply.
    pub cut_after: Option<usize>,
    /// Storage serves this in place of the weights.
    pub substitute: Option<Vec<u8>>,
    pub ignores_ranges: bool,
    pub seen: Vec<Seen>,
}

pub struct Mock {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start(files: &[(&str, &[u8])]) -> Self {
        let files = files.iter().map(|(name, bytes)| (name.to_string(), bytes.to_vec())).collect();
        let state = Arc::new(Mutex::new(State { files, commits: vec![COMMIT.into()], ..State::default() }));
        let storage = listen(state.clone(), None);
        Self { endpoint: listen(state.clone(), Some(storage)), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The offset of each download of weights so far.
    pub fn storage_offsets(&self) -> Vec<usize> {
        self.state().seen.iter().filter(|seen| seen.at_storage).map(|seen| seen.offset).collect()
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(digest(&SHA256, bytes))
}

fn git_id(bytes: &[u8]) -> String {
    hex(digest(&SHA1_FOR_LEGACY_USE_ONLY, &[format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat()))
}

fn hex(hash: Digest) -> String {
    hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Serves the hub if given its storage's URL, and else the storage.
fn listen(state: Arc<Mutex<State>>, storage: Option<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let seen = read_request(&stream, storage.is_none());
            let mut state = state.lock().unwrap();
            state.seen.push(seen.clone());
            let mishap = state.mishaps.iter().position(|(ending, ..)| seen.path.ends_with(ending));
            let (status, headers, body) = match (mishap.map(|index| state.mishaps.remove(index)), &storage) {
                (Some((_, 0, _)), _) => continue,
                (Some((_, status, headers)), _) => {
                    (status, format!("{headers}content-length: 0\r\n"), Vec::new())
                }
                (None, Some(storage)) => answer_as_hub(&state, &seen, storage),
                (None, None) => answer_as_storage(&state, &seen),
            };
            let is_kept = |line: &&str| !state.omits.iter().any(|name| line.starts_with(name));
            let headers: String = headers.split_inclusive('\n').filter(is_kept).collect();
            drop(state);
            let mut reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n").into_bytes();
            reply.extend(if seen.is_get { body } else { Vec::new() });
            // The client may hang up on a reply that it refuses.
            let _ = stream.write_all(&reply);
        }
    });
    url
}

fn read_request(stream: &TcpStream, at_storage: bool) -> Seen {
    let lines: Vec<_> =
        BufReader::new(stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
    let after = |prefix| lines.iter().find_map(|line| line.strip_prefix(prefix));
    let (first, last) = after("range: bytes=").map_or(("0", ""), |range| range.split_once('-').unwrap());
    Seen {
        at_storage,
        is_get: lines[0].starts_with("GET"),
        path: lines[0].split(' ').nth(1).unwrap().to_owned(),
        token: after("authorization: Bearer ").map(str::to_owned),
        offset: first.parse().unwrap(),
        end: last.parse().ok().map(|last: usize| last + 1),
    }
}

type Reply = (u16, String, Vec<u8>);

fn answer_as_hub(state: &State, seen: &Seen, storage: &str) -> Reply {
    let empty = |status, headers: String| (status, headers + "content-length: 0\r\n", Vec::new());
    let refuse = |status, code| empty(status, format!("x-error-code: {code}\r\nretry-after: 0\r\n"));
    if let Some((status, code)) = state.refusal {
        return refuse(status, code);
    }
    let moved = seen.path.strip_prefix("/moved");
    let listed = seen.path.strip_prefix("/api/models/owner/model/revision/");
    let Some(rest) = listed.or(moved.unwrap_or(&seen.path).strip_prefix("/owner/model/resolve/")) else {
        return refuse(401, "RepoNotFound");
    };
    let (revision, name) = rest.split_once('/').unwrap_or((rest, ""));
    let commit = match revision {
        "main" | "refs%2Fpr%2F1" => state.commits.last(),
        _ => state.commits.iter().find(|commit| *commit == revision),
    };
    let Some(commit) = commit else { return refuse(404, "RevisionNotFound") };
    if listed.is_some() {
        let siblings = Vec::from_iter(state.files.keys().map(|name| json!({"rfilename": name})));
        let listing = json!({"sha": commit, "siblings": siblings}).to_string();
        return (200, format!("content-length: {}\r\n", listing.len()), listing.into());
    }
    let Some(bytes) = state.files.get(name) else {
        return empty(404, format!("x-error-code: EntryNotFound\r\nx-repo-commit: {commit}\r\n"));
    };
    let (hash, size) = (sha256(bytes), bytes.len());
    if let Some(headers) = &state.headers {
        (if headers.contains("location") { 302 } else { 200 }, headers.clone(), Vec::new())
    } else if name.ends_with(".safetensors") || name.ends_with(".gguf") {
        let linked = format!("x-linked-etag: \"{hash}\"\r\nx-linked-size: {size}\r\n");
        empty(302, format!("x-repo-commit: {commit}\r\n{linked}location: {storage}/{name}\r\n"))
    } else if moved.is_none() {
        empty(307, format!("x-repo-commit: {commit}\r\nlocation: /moved{}\r\n", seen.path))
    } else {
        (200, format!("etag: W/\"{}\"\r\ncontent-length: {size}\r\n", git_id(bytes)), bytes.clone())
    }
}

fn answer_as_storage(state: &State, seen: &Seen) -> Reply {
    // Its addresses are signed for one method.
    if !seen.is_get {
        return (403, String::new(), Vec::new());
    }
    let bytes = state.substitute.as_ref().unwrap_or(&state.files[&seen.path[1..]]);
    let (size, honours_range) =
        (bytes.len(), !state.ignores_ranges && (seen.offset > 0 || seen.end.is_some()));
    let (start, end) =
        if honours_range { (seen.offset, seen.end.unwrap_or(size).min(size)) } else { (0, size) };
    let cut = state.cut_at.or(state.cut_after.map(|count| start + count)).unwrap_or(end).min(end);
    let headers =
        format!("content-length: {}\r\ncontent-range: bytes {start}-{}/{size}\r\n", end - start, end - 1);
    (if honours_range { 206 } else { 200 }, headers, bytes[start..cut].to_vec())
}
