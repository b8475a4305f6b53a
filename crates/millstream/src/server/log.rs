//! The server's observer. It never blocks: a thread of its own writes, and lines that find no room are counted.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::shutdown::Shutdown;
use crate::{Observer, Task};

/// Entries that may wait for the writer.
const BACKLOG: usize = 4096;
/// A template's message may quote a whole request.
const LINE_BYTES: usize = 2048;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const FLUSH_TIME: Duration = Duration::from_secs(1);

enum Entry {
    Line(String),
    /// Work has begun. It has ended when its counter is gone.
    Progress {
        name: String,
        total: u64,
        done: Weak<AtomicU64>,
    },
    /// The writer drops this once all before it is written.
    Flush(mpsc::Sender<()>),
}

pub struct Log {
    entries: SyncSender<Entry>,
    lost: Arc<AtomicU64>,
    shutdown: Shutdown,
}

impl Log {
    /// Passes notes and progress on to `console`, and cancels work when the shutdown begins.
    pub fn open(console: Arc<dyn Observer>, shutdown: Shutdown) -> std::io::Result<Self> {
        let (entries, backlog) = mpsc::sync_channel(BACKLOG);
        let log = Self { entries, lost: Arc::default(), shutdown };
        let lost = log.lost.clone();
        std::thread::Builder::new()
            .name("log".to_owned())
            .spawn(move || write(&backlog, &lost, &*console))?;
        Ok(log)
    }

    pub fn line(&self, text: impl Display) {
        let line = super::error::clip(&text.to_string(), LINE_BYTES);
        if self.entries.try_send(Entry::Line(line)).is_err() {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Waits for what is logged so far to be written, but not for long.
    pub fn flush(&self) {
        let (marker, written) = mpsc::channel();
        if self.entries.try_send(Entry::Flush(marker)).is_ok() {
            let _ = written.recv_timeout(FLUSH_TIME);
        }
    }
}

impl Observer for Log {
    fn note(&self, text: &str) {
        self.line(text);
    }

    fn start(&self, name: &str, total: u64) -> Option<Box<dyn Task>> {
        let counter = Counter(Arc::default());
        let entry = Entry::Progress { name: name.to_owned(), total, done: Arc::downgrade(&counter.0) };
        self.entries.try_send(entry).ok()?;
        Some(Box::new(counter))
    }

    fn is_cancelled(&self) -> bool {
        self.shutdown.cause().is_some()
    }
}

struct Counter(Arc<AtomicU64>);

impl Task for Counter {
    fn reach(&mut self, done: u64) {
        self.0.store(done, Ordering::Relaxed);
    }
}

fn write(backlog: &Receiver<Entry>, lost: &AtomicU64, console: &dyn Observer) {
    let mut tasks: Vec<(Weak<AtomicU64>, Box<dyn Task>)> = Vec::new();
    loop {
        let entry = backlog.recv_timeout(if tasks.is_empty() { Duration::MAX } else { PROGRESS_INTERVAL });
        // First, so that the bar of finished work is gone before the next line.
        tasks.retain_mut(|(done, task)| {
            done.upgrade().inspect(|done| task.reach(done.load(Ordering::Relaxed))).is_some()
        });
        match entry {
            Ok(Entry::Line(line)) => console.note(&line),
            Ok(Entry::Progress { name, total, done }) => {
                tasks.extend(console.start(&name, total).map(|task| (done, task)));
            }
            Ok(Entry::Flush(marker)) => drop(marker),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if let lines @ 1.. = lost.swap(0, Ordering::Relaxed) {
            console.note(&format!("{lines} lines of the log were dropped, because it was not being read"));
        }
    }
}

#[test]
fn a_console_that_blocks_costs_lines_and_no_time() {
    struct Blocking(SyncSender<String>);

    impl Observer for Blocking {
        fn note(&self, text: &str) {
            self.0.send(text.to_owned()).unwrap();
        }
    }

    let (console, shown) = mpsc::sync_channel(0);
    let log = Log::open(Arc::new(Blocking(console)), Shutdown::default()).unwrap();
    (0..2 * BACKLOG).for_each(|_| log.note("line"));
    drop(log);
    let lines = |text: String| text.split_once(' ').map_or(1, |(lost, _)| lost.parse().unwrap());
    let counts: Vec<usize> = shown.iter().map(lines).collect();
    assert!(counts.len() <= BACKLOG + 3, "{}", counts.len());
    assert_eq!(counts.iter().sum::<usize>(), 2 * BACKLOG);
}
