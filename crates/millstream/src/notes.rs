//! Keeps one call from telling its observer the same thing twice.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use millstream_io::{Observer, Task};

/// A call may open one checkpoint several times, and each opening has the same notes.
pub struct WithoutRepeats {
    observer: Arc<dyn Observer>,
    told: Mutex<HashSet<String>>,
}

impl WithoutRepeats {
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self { observer, told: Mutex::default() }
    }
}

impl Observer for WithoutRepeats {
    fn note(&self, text: &str) {
        let is_new = self.told.lock().unwrap_or_else(PoisonError::into_inner).insert(text.to_owned());
        if is_new {
            self.observer.note(text);
        }
    }

    fn start(&self, name: &str, total: u64) -> Option<Box<dyn Task>> {
        self.observer.start(name, total)
    }

    fn is_cancelled(&self) -> bool {
        self.observer.is_cancelled()
    }
}
