//! Progress, notes and cancellation. No crate below the facade writes to the terminal: it tells the observer of the
//! thread that it runs on. Work that starts a thread hands its observer on.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Arc;

use crate::{ErrorKind, Failure};

/// Watches a call, and may cancel it. Its methods are called from any thread that does the work.
pub trait Observer: Send + Sync {
    /// Something that the user should know, such as a default that was changed to make a model fit.
    fn note(&self, _text: &str) {}

    /// Work of `total` steps begins, such as "Compiling"; 0 if the number is not known. It ends when the result is dropped.
    fn start(&self, _name: &str, _total: u64) -> Option<Box<dyn Task>> {
        None
    }

    /// Whether the call should end now, with an error. It is asked many times a second.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Follows one piece of work for an [`Observer`].
pub trait Task: Send {
    /// So many steps are done in all.
    fn reach(&mut self, done: u64);
}

/// Hears nothing, and never cancels.
pub struct Silent;

impl Observer for Silent {}

thread_local! {
    static CURRENT: RefCell<Arc<dyn Observer>> = RefCell::new(Arc::new(Silent));
}

/// The observer of this thread.
pub fn observer() -> Arc<dyn Observer> {
    CURRENT.with_borrow(Arc::clone)
}

/// Gives a new thread an observer for the rest of its life.
pub fn adopt_observer(observer: Arc<dyn Observer>) {
    CURRENT.set(observer);
}

/// Does some work under an observer.
pub fn observe<T>(observer: Arc<dyn Observer>, work: impl FnOnce() -> T) -> T {
    struct Restore(Arc<dyn Observer>);

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(Arc::clone(&self.0));
        }
    }

    let _restore = Restore(CURRENT.replace(observer));
    work()
}

/// Tells the observer something that the user should know. It names options as a [`Failure`] does.
pub fn note(text: impl Display) {
    observer().note(&text.to_string());
}

/// The observer asked for the work to end.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the work was cancelled")]
pub struct Cancelled;

impl Failure for Cancelled {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Cancelled
    }
}

/// Long work calls this at least every fraction of a second.
pub fn check_cancelled() -> Result<(), Cancelled> {
    if observer().is_cancelled() { Err(Cancelled) } else { Ok(()) }
}

/// The progress of one piece of work.
pub struct Progress {
    task: Option<Box<dyn Task>>,
    done: u64,
}

impl Progress {
    /// Starts work of `total` steps. Work without a name, which is part of some larger work, shows nothing.
    pub fn new(name: &str, total: u64) -> Self {
        Self { task: if name.is_empty() { None } else { observer().start(name, total) }, done: 0 }
    }

    /// Notes that more steps are done.
    pub fn advance(&mut self, steps: u64) {
        self.done += steps;
        if let Some(task) = &mut self.task {
            task.reach(self.done);
        }
    }
}
