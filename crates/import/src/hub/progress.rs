//! Progress on stderr: a bar on a terminal, and plain lines in a log.

use std::fmt;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const LINE_INTERVAL: Duration = Duration::from_secs(5);
const BAR: &str = "{wide_bar} {decimal_bytes}/{decimal_total_bytes} {decimal_bytes_per_sec} {eta}";

/// Unlike `eprintln!`, survives a closed stderr.
pub(crate) fn note(line: fmt::Arguments) {
    let _ = writeln!(stderr(), "{line}");
}

pub(crate) enum Progress {
    Silent,
    Bar(ProgressBar),
    Lines { last_line: Instant },
}

impl Progress {
    pub fn start(name: &str, done: u64, size: Option<u64>, quiet: bool) -> Self {
        if quiet {
            return Self::Silent;
        }
        let verb = if done == 0 { "Downloading" } else { "Resuming" };
        match size {
            Some(size) => note(format_args!("{verb} {name} ({})", DecimalBytes(size))),
            None => note(format_args!("{verb} {name}")),
        }
        if !stderr().is_terminal() {
            return Self::Lines { last_line: Instant::now() };
        }
        let style = ProgressStyle::with_template(BAR).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(size, ProgressDrawTarget::stderr());
        Self::Bar(bar.with_style(style).with_position(done).with_finish(ProgressFinish::AndClear))
    }

    pub fn advance_to(&mut self, done: u64) {
        match self {
            Self::Bar(bar) => bar.set_position(done),
            Self::Lines { last_line } if last_line.elapsed() >= LINE_INTERVAL => {
                *last_line = Instant::now();
                note(format_args!("  {} so far", DecimalBytes(done)));
            }
            Self::Lines { .. } | Self::Silent => {}
        }
    }
}
