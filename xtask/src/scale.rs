//! Holds the time and the memory of ten times the input to the growth of the work itself.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::iter::once;
use std::path::{Path, PathBuf};
use std::process::Command;

use millstream_tokenizer::{TextFiles, Tokenizer};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::shell::{Millstream, Result, json, number, root, work_folder};
use crate::usage::{Usage, measure};

const FACTOR: usize = 10;
/// Noise, and the processor's caches, which the larger input outgrows.
const ALLOWANCE: f64 = 1.5;
/// Tiny checkpoints, which hide little of the host's work. The second has no attention, so its work is linear.
const ATTENTIVE: &str = "qwen3";
const RECURRENT: &str = "mamba2";
/// Room for the longest input, and the same at both sizes.
const CONTEXT: &str = "32768";
const MESSAGE_WORDS: usize = 8;

/// A command with its input, and the work that it has to do, in any unit.
struct Job {
    command: Command,
    work: f64,
    refusal: Option<&'static str>,
    /// The run that counts is a second one, which finds the first one's files.
    resumes: bool,
}

struct Case {
    name: &'static str,
    /// The smaller size, and what it counts.
    size: (usize, &'static str),
    work: &'static str,
    job: fn(&Bench, usize) -> Result<Job>,
}

#[rustfmt::skip]
const CASES: [Case; 13] = [
    Case { name: "`chat`", size: (1000, "tokens"), work: "FLOPs", job: |bench, size| bench.prompt(ATTENTIVE, size) },
    Case { name: "`chat`, no attention", size: (1000, "tokens"), work: "FLOPs", job: |bench, size| bench.prompt(RECURRENT, size) },
    Case { name: "`chat`, template and tokenizer alone", size: (4000, "messages"), work: "messages", job: Bench::many_messages },
    Case { name: "The same with one word", size: (300_000, "letters"), work: "letters", job: Bench::one_word },
    Case { name: "`logits`", size: (1000, "tokens"), work: "FLOPs", job: Bench::logits },
    Case { name: "`eval --text`", size: (1024, "positions"), work: "windows", job: Bench::eval },
    Case { name: "`eval`, generating windows of 2", size: (400, "positions"), work: "windows", job: Bench::eval_generated },
    Case { name: "`compile --calibrate`", size: (6 * 512, "tokens"), work: "windows", job: Bench::calibrate },
    Case { name: "`profile --prefill`", size: (200, "tokens"), work: "cycles", job: Bench::simulate },
    Case { name: "The same, `--engine analytic`", size: (3000, "tokens"), work: "tokens", job: Bench::estimate },
    Case { name: "`sweep` of machines", size: (900, "points"), work: "points", job: Bench::sweep_machines },
    Case { name: "The same, resumed", size: (900, "points"), work: "points", job: |bench, size| Ok(Job { resumes: true, ..bench.sweep_machines(size)? }) },
    Case { name: "`sweep` of positions, all rechecked", size: (40, "points"), work: "points", job: Bench::sweep_positions },
];

fn checkpoint(family: &str) -> PathBuf {
    root().join("tests/models").join(family)
}

fn list(values: impl Iterator<Item = usize>) -> String {
    Vec::from_iter(values.map(|value| value.to_string())).join(",")
}

impl Job {
    fn new(mut command: Command, flags: &[&str], work: f64) -> Self {
        command.args(flags);
        Self { command, work, refusal: None, resumes: false }
    }
}

/// Makes the jobs, and their inputs in `folder`.
struct Bench {
    millstream: Millstream,
    folder: PathBuf,
    /// The tiny checkpoints share it.
    tokenizer: Tokenizer,
    words: Vec<String>,
}

impl Bench {
    fn command(&self, subcommand: &str, family: &str) -> Command {
        let mut command = self.millstream.command(subcommand, checkpoint(family));
        command
            .args(["--threads", "1"])
            .current_dir(&self.folder)
            .env("MILLSTREAM_CACHE", self.folder.join("cache"));
        command
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        std::iter::repeat_with(move || self.words[rng.random_range(..self.words.len())].as_str())
    }

    fn tokens(&self, count: usize) -> Result<Vec<u32>> {
        let (mut ids, mut words) = (Vec::new(), self.words());
        while ids.len() < count {
            ids.extend(self.tokenizer.encode(&format!(" {}", words.next().unwrap_or_default()), false)?);
        }
        ids.truncate(count);
        Ok(ids)
    }

    fn text(&self, tokens: usize) -> Result<String> {
        Ok(self.tokenizer.decode(&self.tokens(tokens)?, false))
    }

    /// In pieces, since the peak memory that is reported for a child is at least that of this process.
    fn write(&self, name: &'static str, pieces: impl IntoIterator<Item = String>) -> Result<&'static str> {
        let mut file = BufWriter::new(File::create(self.folder.join(name))?);
        pieces.into_iter().try_for_each(|piece| file.write_all(piece.as_bytes()))?;
        Ok(file.flush().map(|()| name)?)
    }

    fn profile(&self, family: &str, tokens: usize, engine: &str) -> Command {
        let mut profile = self.command("profile", family);
        profile.args([
            "--context",
            CONTEXT,
            "--engine",
            engine,
            "--changes",
            "0",
            "--prefill",
            &tokens.to_string(),
        ]);
        profile
    }

    fn estimated(&self, family: &str, tokens: usize, field: &str) -> Result<f64> {
        number(&json(&mut self.profile(family, tokens, "analytic"))?, field)
    }

    fn prompt(&self, family: &str, tokens: usize) -> Result<Job> {
        let flags = ["--context", CONTEXT, "--max-tokens", "1", "-p", &self.text(tokens)?];
        Ok(Job::new(self.command("chat", family), &flags, self.estimated(family, tokens, "flops")?))
    }

    /// A conversation that the context cannot hold is rendered and tokenized, and never run. The pieces are JSON, from
    /// the first message's first letter to the last one's last.
    fn overlong(&self, pieces: impl Iterator<Item = String>, work: usize) -> Result<Job> {
        let [start, end] = [r#"[{"role": "user", "content": ""#, r#""}]"#].map(str::to_owned);
        let file = self.write("messages.json", once(start).chain(pieces).chain([end]))?;
        // With a much shorter context, `chat` would refuse after reading only the start.
        let context = (self.folder.join(file).metadata()?.len() / 8).to_string();
        let job = Job::new(
            self.command("chat", RECURRENT),
            &["--messages", file, "--context", &context],
            work as f64,
        );
        Ok(Job { refusal: Some("context"), ..job })
    }

    fn many_messages(&self, count: usize) -> Result<Job> {
        let mut words = self.words();
        let message = |role| {
            let content = Vec::from_iter(words.by_ref().take(MESSAGE_WORDS)).join(" ");
            format!(r#""}}, {{"role": "{role}", "content": "{content}"#)
        };
        self.overlong(["assistant", "user"].into_iter().cycle().take(count).map(message), count)
    }

    fn one_word(&self, letters: usize) -> Result<Job> {
        self.overlong(self.words().flat_map(str::chars).take(letters).map(String::from), letters)
    }

    fn logits(&self, tokens: usize) -> Result<Job> {
        let ids = self.write("ids.json", [Value::from(self.tokens(tokens)?).to_string()])?;
        let flags = ["--context", CONTEXT, "--ids", ids, "-o", "logits"];
        Ok(Job::new(self.command("logits", ATTENTIVE), &flags, self.estimated(ATTENTIVE, tokens, "flops")?))
    }

    fn eval(&self, positions: usize) -> Result<Job> {
        let flags = [
            "--positions",
            &positions.to_string(),
            "--text",
            self.write("text", [self.text(2 * positions)?])?,
        ];
        Ok(Job::new(self.command("eval", ATTENTIVE), &flags, positions as f64))
    }

    /// Each window is an entry of the cache.
    fn eval_generated(&self, positions: usize) -> Result<Job> {
        let flags = ["--positions", &positions.to_string(), "--window", "2"];
        Ok(Job::new(self.command("eval", ATTENTIVE), &flags, positions as f64))
    }

    fn calibrate(&self, tokens: usize) -> Result<Job> {
        let flags =
            ["--precision", "w4", "-o", "image", "--calibrate", self.write("text", [self.text(tokens)?])?];
        Ok(Job::new(self.command("compile", ATTENTIVE), &flags, tokens as f64))
    }

    fn simulate(&self, tokens: usize) -> Result<Job> {
        Ok(Job::new(
            self.profile(ATTENTIVE, tokens, "cycle"),
            &[],
            self.estimated(ATTENTIVE, tokens, "cycles")?,
        ))
    }

    fn estimate(&self, tokens: usize) -> Result<Job> {
        Ok(Job::new(self.profile(ATTENTIVE, tokens, "analytic"), &[], tokens as f64))
    }

    fn sweep(&self, flags: &[&str], points: usize) -> Result<Job> {
        let flags = [flags, &["--prefill", "2", "-o", "sweep"]].concat();
        Ok(Job::new(self.command("sweep", ATTENTIVE), &flags, points as f64))
    }

    fn sweep_machines(&self, points: usize) -> Result<Job> {
        let lanes = [32, 64, 128];
        let rates = format!("memory.read_mb_per_s={}", list((3000..).take(points / lanes.len())));
        self.sweep(
            &["--vary", &format!("vector.lanes={}", list(lanes.into_iter())), "--vary", &rates],
            points,
        )
    }

    /// Each point is compiled by itself, and is a front of its own.
    fn sweep_positions(&self, points: usize) -> Result<Job> {
        self.sweep(&["--vary", &format!("position={}", list(0..points))], points)
    }

    /// Runs a case from an empty cache, and returns its work too.
    fn measure(&self, case: &Case, size: usize) -> Result<(Usage, f64)> {
        empty(&self.folder)?;
        let Job { mut command, work, refusal, resumes } = (case.job)(self, size)?;
        if resumes {
            measure(&mut command, refusal)?;
        }
        Ok((measure(&mut command, refusal)?, work))
    }
}

fn empty(folder: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(folder).and_then(|()| fs::create_dir(folder))
}

pub fn run(rounds: u8) -> Result {
    let prose = fs::read_to_string(root().join("LICENSE"))?;
    let words = prose.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let bench = Bench {
        millstream: Millstream::build()?,
        folder: work_folder("scale")?,
        tokenizer: Tokenizer::new(&TextFiles::read(&checkpoint(ATTENTIVE))?)?,
        words: words.map(str::to_owned).collect(),
    };
    println!("| Command | At 1× | Work | Processor seconds | Peak MB |\n| --- | --- | --- | --- | --- |");
    let mut excessive = Vec::new();
    for case in &CASES {
        let (size, unit) = case.size;
        let [mut work, mut seconds, mut peak] = [[f64::INFINITY; 2]; 3];
        // The sizes take turns, and noise only ever adds.
        for (side, size) in (0..rounds).flat_map(|_| [(0, size), (1, FACTOR * size)]) {
            let (usage, amount) = bench.measure(case, size)?;
            work[side] = amount;
            seconds[side] = seconds[side].min(usage.processor_seconds);
            peak[side] = peak[side].min(usage.peak_mb);
        }
        let [work, time, memory] = [work, seconds, peak].map(|[small, large]| large / small);
        println!(
            "| {} | {size} {unit} | {work:.1}× the {} | {:.2} to {:.2}: {time:.1}× | {:.0} to {:.0}: {memory:.1}× |",
            case.name, case.work, seconds[0], seconds[1], peak[0], peak[1]
        );
        // No work needs more than linear memory.
        if time > ALLOWANCE * work || memory > ALLOWANCE * FACTOR as f64 {
            excessive.push(format!("{} ({size} {unit})", case.name));
        }
    }
    empty(&bench.folder)?;
    if excessive.is_empty() {
        Ok(())
    } else {
        Err(format!("the cost outgrows the work in {}", excessive.join("; ")).into())
    }
}
