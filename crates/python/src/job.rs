//! A call of the library on a thread of its own.
//!
//! That thread never touches Python. The caller's waits without the GIL, and wakes to run signal handlers and callbacks.
//! So Ctrl-C is seen whichever threads do the work, and a callback's output goes to the notebook cell that made the call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use millstream::{Observer, Task};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::errors::{CancelledError, InternalError, exception};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// As much as the command line's main thread has.
const STACK_BYTES: usize = 8 << 20;

/// What a call returned. It becomes a Python object on the caller's thread.
type Answer = Box<dyn FnOnce(Python) -> PyResult<Py<PyAny>> + Send>;

enum Event {
    Note(String),
    Progress { name: String, done: u64, total: Option<u64> },
    Piece(String),
    End(PyResult<Answer>),
}

/// A panic cannot leave half made what this crate's small locks guard.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The work's side of a job.
pub struct Caller {
    events: Sender<Event>,
    is_cancelled: AtomicBool,
    is_queued: AtomicBool,
}

impl Caller {
    /// Hands over a piece of a reply.
    pub fn stream(&self, piece: &str) {
        self.send(Event::Piece(piece.to_owned()));
    }

    /// Waits for a turn at something that other jobs use. A caller who cancels meanwhile need not wait for them, so the
    /// work must look at [`Observer::is_cancelled`] before it goes on.
    pub fn queue<T>(&self, take_turn: impl FnOnce() -> T) -> T {
        self.is_queued.store(true, SeqCst);
        let turn = take_turn();
        self.is_queued.store(false, SeqCst);
        turn
    }

    fn send(&self, event: Event) {
        // A job that has been dropped has been cancelled, and nobody listens to it.
        let _ = self.events.send(event);
    }
}

impl Observer for Caller {
    fn note(&self, text: &str) {
        self.send(Event::Note(text.to_owned()));
    }

    fn start(&self, name: &str, total: u64) -> Option<Box<dyn Task>> {
        let total = (total > 0).then_some(total);
        let mut meter = Meter {
            events: self.events.clone(),
            name: name.to_owned(),
            done: 0,
            total,
            sent: Instant::now(),
        };
        meter.send();
        Some(Box::new(meter))
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(SeqCst)
    }
}

/// Its last event, and no other, has as many steps done as there are in all.
struct Meter {
    events: Sender<Event>,
    name: String,
    done: u64,
    total: Option<u64>,
    sent: Instant,
}

impl Meter {
    fn send(&mut self) {
        self.sent = Instant::now();
        let _ =
            self.events.send(Event::Progress { name: self.name.clone(), done: self.done, total: self.total });
    }
}

impl Task for Meter {
    fn reach(&mut self, done: u64) {
        self.done = done;
        if self.sent.elapsed() >= PROGRESS_INTERVAL && self.total.is_none_or(|total| done < total) {
            self.send();
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.total = Some(self.done);
        self.send();
    }
}

/// A call that is under way. Dropping it cancels the call.
#[pyclass(frozen, module = "millstream._native")]
pub struct Job {
    caller: Arc<Caller>,
    events: Mutex<Receiver<Event>>,
    has_ended: AtomicBool,
    ending: Mutex<Option<PyResult<Answer>>>,
}

impl Job {
    pub fn start<T>(work: impl FnOnce(Arc<Caller>) -> PyResult<T> + Send + 'static) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let (sender, events) = mpsc::channel();
        let caller = Arc::new(Caller { events: sender, is_cancelled: false.into(), is_queued: false.into() });
        let watching = caller.clone();
        std::thread::Builder::new().name("millstream".to_owned()).stack_size(STACK_BYTES).spawn(
            move || {
                let returned =
                    catch_unwind(AssertUnwindSafe(|| work(watching.clone()))).unwrap_or_else(|_| {
                        Err(InternalError::new_err(
                            "Millstream has a bug; please report what it wrote to stderr",
                        ))
                    });
                watching.send(Event::End(
                    returned.map(|value| Box::new(|py: Python| value.into_py_any(py)) as Answer),
                ));
            },
        )?;
        Ok(Self { caller, events: Mutex::new(events), has_ended: false.into(), ending: Mutex::new(None) })
    }

    /// Starts a call that takes options, with the job as their observer.
    pub fn call<T>(
        options: millstream::Options,
        work: impl FnOnce(&millstream::Options) -> millstream::Result<T> + Send + 'static,
    ) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Self::start(move |caller| work(&options.observer(caller)).map_err(exception))
    }

    /// Gives `None` if nothing happens for a moment. It keeps the ending.
    fn poll(&self, py: Python) -> PyResult<Option<Event>> {
        py.check_signals()?;
        match py.detach(|| lock(&self.events).recv_timeout(SIGNAL_INTERVAL)) {
            Ok(Event::End(ending)) => {
                *lock(&self.ending) = Some(ending);
                self.has_ended.store(true, SeqCst);
                Ok(None)
            }
            Ok(event) => Ok(Some(event)),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => Ok(None),
        }
    }
}

#[pymethods]
impl Job {
    /// Passes on notes and progress until there is a piece of a reply to give, or the call has ended.
    fn wait(
        &self,
        py: Python,
        on_note: &Bound<PyAny>,
        on_progress: &Bound<PyAny>,
    ) -> PyResult<Option<String>> {
        while !self.has_ended.load(SeqCst) {
            match self.poll(py)? {
                Some(Event::Note(text)) => drop(on_note.call1((text,))?),
                Some(Event::Progress { name, done, total }) => drop(on_progress.call1((name, done, total))?),
                Some(Event::Piece(piece)) => return Ok(Some(piece)),
                Some(Event::End(_)) | None => {}
            }
        }
        Ok(None)
    }

    /// Ends the call, and waits until it has tidied up. A signal ends the wait.
    fn cancel(&self, py: Python) -> PyResult<()> {
        self.caller.is_cancelled.store(true, SeqCst);
        while !self.has_ended.load(SeqCst) && !self.caller.is_queued.load(SeqCst) {
            self.poll(py)?;
        }
        Ok(())
    }

    /// Gives what the call returned, or raises its error. It is given once.
    fn result(&self, py: Python) -> PyResult<Py<PyAny>> {
        let ending = lock(&self.ending).take();
        let answer = ending.ok_or_else(cancelled)??;
        answer(py)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.caller.is_cancelled.store(true, SeqCst);
    }
}

pub fn cancelled() -> PyErr {
    CancelledError::new_err("the work was cancelled")
}
