//! Ends the server, on a signal or after a failure, within a bounded time.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

/// Work that has not noticed the shutdown by now is blocked. Docker waits twice as long before it kills.
const GRACE: Duration = Duration::from_secs(5);

/// Why the server stops, as its exit code.
#[derive(Clone, Copy)]
pub enum Cause {
    Signal = 0,
    Failure = 2,
}

/// A switch that every thread can see. It is thrown once.
#[derive(Clone, Default)]
pub struct Shutdown(watch::Sender<Option<Cause>>);

impl Shutdown {
    /// The first cause stands.
    pub fn begin(&self, cause: Cause) {
        self.0.send_modify(|first| *first = first.or(Some(cause)));
    }

    pub fn cause(&self) -> Option<Cause> {
        *self.0.borrow()
    }

    /// Does `work`, but drops it if the shutdown begins first.
    pub async fn unless_begun<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut changes = self.0.subscribe();
        match select(pin!(changes.wait_for(Option::is_some)), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((result, _)) => Some(result),
        }
    }

    /// Begins the shutdown at the first signal. If the process is still there after the grace, or at one more signal,
    /// this ends it: a read from the network or a write to stderr may block for ever.
    pub async fn supervise(self, mut signals: Signals) {
        self.unless_begun(signals.next()).await;
        self.begin(Cause::Signal);
        let _ = tokio::time::timeout(GRACE, signals.next()).await;
        let code = self.cause().unwrap_or(Cause::Signal) as i32;
        // SAFETY: `_exit` has no preconditions. Unlike `exit`, it runs no destructors under the threads that still work.
        unsafe { libc::_exit(code) }
    }
}

/// SIGTERM and SIGINT. A container's first process gets neither unless it handles them.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    /// Installs the handlers, on the current runtime.
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        select(pin!(self.terminate.recv()), pin!(self.interrupt.recv())).await;
    }
}
