//! `compile`, `tune` and `sweep`, when they are killed or cannot write.
#![cfg(unix)]

mod common;

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use common::Desk;

const KILLS: usize = 6;
/// A kill that comes too late proves nothing, so it is tried again, this often at most.
const TRIES: usize = 30;
/// The unit of `ulimit -f`.
const BLOCK_BYTES: usize = 512;
const SIGKILL: i32 = 9;

type Files = BTreeMap<PathBuf, Vec<u8>>;

fn random(seed: impl Hash, below: usize) -> usize {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() as usize % below
}

/// Seeded words, in which no passage recurs.
fn write_text(desk: &Desk, name: &str, words: usize) {
    let known = Vec::from_iter("the of a and she was little door said it to in very down. her".split(' '));
    desk.write(name, Vec::from_iter((0..words).map(|at| known[random((name, at), known.len())])).join(" "));
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// The command, unable to write a file of more than so many blocks.
fn limited(command: &Command, blocks: usize) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("ulimit -f {blocks} && exec \"$@\""), "sh"])
        .arg(command.get_program())
        .args(command.get_args())
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(command.get_current_dir().unwrap());
    shell
}

/// A command that replaces what is in `out`.
struct Trial<'a> {
    desk: &'a Desk,
    arguments: &'a str,
    earlier: Files,
    /// The results of an undisturbed run, and the steps that it takes.
    wanted: Files,
    all_steps: usize,
}

impl<'a> Trial<'a> {
    fn new(desk: &'a Desk, arguments: &'a str) -> Self {
        let mut trial = Self { desk, arguments, earlier: Files::new(), wanted: Files::new(), all_steps: 0 };
        trial.earlier = trial.read(|_| true);
        trial.start_afresh();
        desk.text(arguments);
        (trial.wanted, trial.all_steps) = (trial.results(), trial.steps());
        trial.start_afresh();
        assert!(trial.all_steps > 2 * KILLS && trial.results().keys().eq(trial.wanted.keys()));
        trial
    }

    fn read(&self, is_wanted: impl Fn(&Path) -> bool) -> Files {
        let paths = files_under(&self.desk.path("out")).into_iter().filter(|path| is_wanted(path));
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// The journal that the command itself appends to.
    fn is_own_journal(&self, path: &Path) -> bool {
        has_extension(path, "jsonl") && !self.earlier.contains_key(path)
    }

    fn results(&self) -> Files {
        self.read(|path| !has_extension(path, "partial") && !self.is_own_journal(path))
    }

    fn own_journals(&self) -> Vec<u8> {
        self.read(|path| self.is_own_journal(path)).into_values().flatten().collect()
    }

    /// How much work is on the disk: entries of the cache, and lines of the journal.
    fn steps(&self) -> usize {
        let cached = files_under(&self.desk.path("cache"));
        cached.iter().filter(|path| !has_extension(path, "partial")).count()
            + self.own_journals().iter().filter(|&&byte| byte == b'\n').count()
    }

    fn has_partials(&self) -> bool {
        files_under(&self.desk.path("")).iter().any(|path| has_extension(path, "partial"))
    }

    fn restore_results(&self) {
        self.earlier.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    }

    fn start_afresh(&self) {
        for folder in ["out", "cache"].map(|name| self.desk.path(name)) {
            let _ = fs::remove_dir_all(&folder);
            fs::create_dir(folder).unwrap();
        }
        self.restore_results();
    }

    /// Kills a run once so many steps are on the disk, and one at least is its own. Returns whether that was in time.
    fn try_to_kill(&self, steps: usize) -> bool {
        let (steps, mut command) = (steps.max(self.steps() + 1), self.desk.command(self.arguments));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while self.steps() < steps && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(2));
        }
        child.kill().unwrap();
        let (status, results) = (child.wait().unwrap(), self.results());
        assert!(status.success() || status.signal() == Some(SIGKILL), "{status} after a kill");
        let is_whole = |(path, bytes): (&PathBuf, &Vec<u8>)| {
            [&self.earlier, &self.wanted].iter().any(|files| files[path] == *bytes)
        };
        assert!(results.keys().eq(self.earlier.keys()) && results.iter().all(is_whole), "step {steps}");
        !status.success() && results == self.earlier
    }

    /// Each run goes on from what the one before has left, and is killed in the next part of the work.
    fn kill_at_seeded_moments(&self) {
        let part = self.all_steps / KILLS;
        for kill in 0..KILLS {
            let steps = kill * part + random(kill, part);
            let in_time = |tries: usize| {
                if tries > 0 {
                    self.start_afresh();
                }
                self.try_to_kill(steps)
            };
            assert!((0..TRIES).any(in_time), "no kill at step {steps} of {} came in time", self.all_steps);
        }
    }

    /// Limits files to these shares of the largest result.
    fn run_out_of_room(&self, shares: &[f64]) {
        let largest = self.wanted.values().map(Vec::len).max().unwrap();
        for blocks in shares.iter().map(|share| (share * (largest - 1) as f64) as usize / BLOCK_BYTES) {
            let failed = limited(&self.desk.command(self.arguments), blocks).output().unwrap();
            let message = String::from_utf8_lossy(&failed.stderr);
            assert!(
                failed.status.code() == Some(2) && message.contains("too large"),
                "{blocks} blocks: {message}"
            );
            assert!(self.results() == self.earlier && !self.has_partials(), "{blocks} blocks");
        }
    }

    fn finish(&self) {
        self.desk.text(self.arguments);
        assert!(self.results() == self.wanted && !self.has_partials());
    }

    fn run(&self) {
        self.run_out_of_room(&[0.0, 0.02]);
        self.kill_at_seeded_moments();
        self.finish();
        // All the work is kept now, so these runs get as far as their results.
        self.restore_results();
        self.run_out_of_room(&[0.0, 0.1, 0.5, 1.0]);
        self.finish();
    }
}

fn desk_with_an_image() -> Desk {
    let desk = Desk::with("llama");
    write_text(&desk, "calibration.txt", 600);
    fs::create_dir(desk.path("out")).unwrap();
    desk.text("compile model -o out/image");
    desk
}

#[test]
fn compile_survives_kills_and_full_disks() {
    let arguments = "compile model --precision w4 --calibrate calibration.txt --calibration-windows 1 -o out/image --threads 1";
    Trial::new(&desk_with_an_image(), arguments).run();
}

#[test]
fn tune_survives_kills_and_full_disks() {
    let desk = desk_with_an_image();
    ["selection.txt", "held-out.txt"].into_iter().for_each(|name| write_text(&desk, name, 9000));
    let texts = "--calibrate calibration.txt --calibration-windows 1 --selection selection.txt --held-out held-out.txt";
    // It replaces only a map and a page that it wrote itself.
    desk.text(&format!("tune model --bits 12 --window 64 {texts} -o out/image"));
    Trial::new(&desk, &format!("tune model --bits 6 --window 64 {texts} -o out/image --threads 1")).run();
}

#[test]
fn sweep_survives_kills_and_full_disks() {
    let desk = Desk::with("llama");
    let axes =
        "--vary vector.lanes=32,64,128 --vary memory.read_mb_per_s=3e3,6e3,9e3,12e3 --vary precision=w8,w4";
    let shard =
        |number: usize| format!("sweep model --prefill 8 {axes} -o out --shard {number}/2 --threads 2");
    desk.text(&shard(1));
    Trial::new(&desk, &shard(2)).run();
}

#[test]
fn full_output_streams_are_an_error_that_costs_no_result() {
    let desk = desk_with_an_image();
    let image = desk.read("out/image");
    let full = fs::File::options().create(true).append(true).open(desk.path("log")).unwrap();
    full.set_len(4 * image.len() as u64).unwrap();
    let mut command = limited(&desk.command("compile model -o other"), 2 * image.len() / BLOCK_BYTES);
    let output = command.stdout(full.try_clone().unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write standard output"));
    assert!(output.status.code() == Some(2) && desk.read("other") == image);
    assert_eq!(command.stderr(full).status().unwrap().code(), Some(2));
}
