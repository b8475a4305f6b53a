//! The default observer: a bar on a terminal, and a line every few seconds in a log.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use millstream_io::{Observer, Task};

/// Work shorter than this shows nothing.
const BAR_DELAY: Duration = Duration::from_millis(300);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Shows notes and progress on stderr, and never cancels. It is the observer unless another is given.
pub struct Stderr;

impl Observer for Stderr {
    fn note(&self, text: &str) {
        // Unlike `eprintln!`, this survives a closed stderr.
        let _ = writeln!(stderr(), "{}", printable(text));
    }

    fn start(&self, name: &str, total: u64) -> Option<Box<dyn Task>> {
        Some(Box::new(Meter { name: printable(name), total, shown: Instant::now(), bar: None }))
    }
}

/// Messages quote files that strangers wrote, whose control characters must not reach a terminal.
pub(crate) fn printable(text: &str) -> String {
    let moves_the_text = |character| matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || moves_the_text(character) {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

struct Meter {
    name: String,
    total: u64,
    shown: Instant,
    bar: Option<ProgressBar>,
}

impl Task for Meter {
    fn reach(&mut self, done: u64) {
        if let Some(bar) = &self.bar {
            bar.set_position(done);
        } else if self.shown.elapsed() >= BAR_DELAY && stderr().is_terminal() {
            let template = match self.total {
                0 => "{prefix}: {human_pos} so far",
                _ => "{prefix} {wide_bar} {percent}% {eta}",
            };
            let style = ProgressStyle::with_template(template).expect("both templates are sound");
            let bar = ProgressBar::new(self.total).with_prefix(self.name.clone()).with_style(style);
            self.bar = Some(bar.with_position(done).with_finish(ProgressFinish::AndClear));
        } else if self.shown.elapsed() >= LINE_INTERVAL {
            self.shown = Instant::now();
            Stderr.note(&match self.total {
                0 => format!("{}: {done} so far", self.name),
                total => format!("{}: {:.0}%", self.name, 100.0 * done as f64 / total as f64),
            });
        }
    }
}
