//! Progress on stderr: a bar on a terminal, and a line every few seconds in a log.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Work shorter than this shows nothing.
const BAR_DELAY: Duration = Duration::from_millis(300);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Writes a line to stderr. Unlike `eprintln!`, it survives a closed one.
pub fn note(line: impl Display) {
    let _ = writeln!(stderr(), "{line}");
}

/// The progress of one piece of work.
pub struct Progress {
    task: String,
    total: u64,
    done: u64,
    shown: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    /// Starts work of `total` steps. Work without a name, which is part of some larger work, shows nothing.
    pub fn new(task: &str, total: u64) -> Self {
        Self { task: task.to_owned(), total, done: 0, shown: Instant::now(), bar: None }
    }

    /// Notes that more steps are done.
    pub fn advance(&mut self, steps: u64) {
        self.done += steps;
        if self.task.is_empty() {
            return;
        }
        if let Some(bar) = &self.bar {
            bar.set_position(self.done);
        } else if self.shown.elapsed() >= BAR_DELAY && stderr().is_terminal() {
            let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent}% {eta}");
            let bar = ProgressBar::new(self.total)
                .with_prefix(self.task.clone())
                .with_finish(ProgressFinish::AndClear);
            self.bar = Some(bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())));
        } else if self.shown.elapsed() >= LINE_INTERVAL {
            self.shown = Instant::now();
            note(format_args!("{}: {:.0}%", self.task, 100.0 * self.done as f64 / self.total as f64));
        }
    }
}
