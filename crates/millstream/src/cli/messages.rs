//! Everything that the command line writes to stderr passes through here.

use crate::cli::terminal::is_within_line;
use crate::flag_names::with_flags;
use crate::{Observer, Stderr, Task};

/// Tells the user something in one line.
pub fn note(text: impl std::fmt::Display) {
    Console.note(&text.to_string());
}

/// The library's observer, with options called by their flags.
pub struct Console;

impl Observer for Console {
    fn note(&self, text: &str) {
        Stderr.note(&with_flags(text));
    }

    fn start(&self, name: &str, total: u64) -> Option<Box<dyn Task>> {
        // A reply that is being printed is its own progress, and a bar would wipe its line.
        if is_within_line() { None } else { Stderr.start(name, total) }
    }
}
