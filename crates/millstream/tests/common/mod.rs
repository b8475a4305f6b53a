//! Runs the built command in a folder of its own.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use safetensors::SafeTensors;
use serde_json::Value;

pub const ARCHITECTURES: [&str; 8] =
    ["llama", "qwen3", "gemma3", "qwen3_5", "qwen3_5_moe", "kimi_linear", "mamba2", "nemotron_h"];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(name)
}

pub fn floats(file: &[u8], name: &str) -> (Vec<usize>, Vec<f32>) {
    let tensors = SafeTensors::deserialize(file).unwrap();
    let tensor = tensors.tensor(name).unwrap();
    (
        tensor.shape().to_vec(),
        tensor.data().as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect(),
    )
}

/// A scratch folder with its own image cache. `model/` in it is a copy of a tiny checkpoint.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn with(model: &str) -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(desk.path("model")).unwrap();
        for entry in fixture("models").join(model).read_dir().unwrap().map(Result::unwrap) {
            desk.write(
                &format!("model/{}", entry.file_name().display()),
                std::fs::read(entry.path()).unwrap(),
            );
        }
        desk
    }

    /// Its cache shares Verilator's builds with every other test.
    pub fn sharing_builds(model: &str) -> Self {
        let (desk, builds) = (Self::with(model), Path::new(env!("CARGO_TARGET_TMPDIR")).join("rtl"));
        std::fs::create_dir_all(&builds).unwrap();
        std::fs::create_dir(desk.path("cache")).unwrap();
        std::os::unix::fs::symlink(builds, desk.path("cache/rtl")).unwrap();
        desk
    }

    /// Whether `cache list` knows the RTL's latest build by the name that it really has, and lists one of `top`.
    pub fn lists_its_build(&self, top: &str) -> bool {
        let paths = self.path("cache/rtl").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let builds = paths.filter(|path| path.extension().is_some_and(|extension| extension == "so"));
        let latest = builds.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
        let listing = self.json("cache list");
        let entries = listing["entries"].as_array().unwrap();
        entries.iter().any(|entry| latest.to_string_lossy().contains(entry["id"].as_str().unwrap()))
            && entries.iter().any(|entry| entry["about"] == top)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// The arguments are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millstream"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env("MILLSTREAM_SYSROOT", self.path("root"))
            .env("MILLSTREAM_CACHE", self.path("cache"));
        command
    }

    /// Runs a command that must succeed, with this input, and returns its stdout and stderr.
    pub fn talk(&self, arguments: &str, input: &str) -> (String, String) {
        let mut child = self
            .command(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{arguments}: {stderr}");
        (String::from_utf8(stdout).unwrap(), stderr)
    }

    pub fn text(&self, arguments: &str) -> String {
        self.talk(arguments, "").0
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"))).unwrap()
    }

    /// Runs a command that must fail with this code and name the cause, and returns its JSON, if any.
    #[track_caller]
    pub fn fails(&self, arguments: &str, code: i32, cause: &str) -> Value {
        let output = self.command(&format!("{arguments} --json")).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && message.contains(cause),
            "{arguments}: {}: {message}",
            output.status
        );
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    /// Runs a command that must exit with 2, print nothing on stdout, and name the cause.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, cause: &str) {
        // No test of a refusal may reach a hub.
        let output = self
            .command(arguments)
            .env("HF_HUB_OFFLINE", "1")
            .env("HF_HUB_CACHE", self.path("hub"))
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && output.stdout.is_empty() && message.contains(cause),
            "{arguments}: {}: {message}",
            output.status
        );
    }
}

/// Has the model write some text of its own.
pub fn write_text(desk: &Desk, name: &str, seed: u32, tokens: usize) {
    let reply = |part: usize| {
        let seed = 1000 * seed as usize + part;
        let command =
            format!("chat model --raw -p The --temperature 1 --max-tokens 1000 --threads 1 --seed {seed}");
        desk.json(&command)
    };
    let (mut text, mut written) = (String::new(), 0);
    for reply in (0..).map(reply) {
        text += reply["reply"].as_str().unwrap();
        written += reply["reply_ids"].as_array().unwrap().len();
        if written >= tokens {
            return desk.write(name, text);
        }
    }
}

pub fn kl(report: &Value) -> f64 {
    report["kl_mean"].as_f64().unwrap()
}

/// Runs a command that must succeed, and returns what it says on stderr.
pub fn notes(desk: &Desk, arguments: &str) -> String {
    desk.talk(arguments, "").1
}

/// Random choices among some words, from a fixed seed.
pub fn babble(words: &[&str], count: usize) -> String {
    let states = std::iter::successors(Some(1u64), |state| {
        Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1))
    });
    states.take(count).map(|state| words[(state >> 33) as usize % words.len()]).collect()
}

pub fn edit_json(desk: &Desk, name: &str, edit: impl FnOnce(&mut Value)) {
    let mut json = serde_json::from_slice(&desk.read(name)).unwrap();
    edit(&mut json);
    desk.write(name, json.to_string());
}
