//! Hands tasks to the model one at a time, in order. A request whose client leaves gives up its place at once.

use std::pin::pin;
use std::sync::{Arc, mpsc};

use axum::http::StatusCode;
use futures_util::future::{Either, select};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{ApiError, Result};
use super::task::Task;
use crate::Ending;

/// What the model tells a request.
pub enum Event {
    Began {
        choice: usize,
    },
    Text {
        choice: usize,
        text: String,
    },
    Ended {
        choice: usize,
        ending: Ending,
    },
    /// The last event.
    Finished(Result<Usage>),
}

/// Tokens.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub prompt: usize,
    /// Those of the prompts that had been computed before.
    pub cached: usize,
    pub completion: usize,
}

/// The right to be read, to wait and to run.
pub type Place = OwnedSemaphorePermit;

/// A task whose turn has come.
pub struct Job {
    pub task: Task,
    events: UnboundedSender<Event>,
    place: Place,
    turn: OwnedSemaphorePermit,
}

impl Job {
    /// It never waits, so a slow reader holds up no one else.
    pub fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Whether the client has left.
    pub fn is_abandoned(&self) -> bool {
        self.events.is_closed()
    }

    /// Frees the place first, so that a client which has its whole answer finds room for its next request.
    pub fn finish(self, result: Result<Usage>) {
        drop((self.place, self.turn));
        let _ = self.events.send(Event::Finished(result));
    }
}

/// A request's end of its job. Dropping it withdraws the task, or stops it.
pub struct Ticket {
    events: UnboundedReceiver<Event>,
    /// Whether another request was running when this one came.
    pub is_queued: bool,
}

impl Ticket {
    pub async fn next(&mut self) -> Event {
        self.events.recv().await.unwrap_or_else(|| Event::Finished(Err(ApiError::shutting_down())))
    }
}

pub struct Queue {
    length: usize,
    places: Arc<Semaphore>,
    /// Tokio's semaphores are fair, so those who wait for this one are the queue.
    turn: Arc<Semaphore>,
    jobs: mpsc::Sender<Job>,
}

impl Queue {
    /// `length` requests may wait behind the one that runs.
    pub fn new(length: usize) -> (Self, mpsc::Receiver<Job>) {
        let (jobs, receiver) = mpsc::channel();
        let places = Arc::new(Semaphore::new(length + 1));
        (Self { length, places, turn: Arc::new(Semaphore::new(1)), jobs }, receiver)
    }

    pub fn enter(&self) -> Result<Place> {
        self.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the queue is full at {} requests; try again shortly", self.length);
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
        })
    }

    pub fn submit(&self, place: Place, task: Task) -> Ticket {
        let (events, receiver) = unbounded_channel();
        let ticket = Ticket { events: receiver, is_queued: self.turn.available_permits() == 0 };
        let turn = self.turn.clone().acquire_owned();
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            let turn = match select(pin!(turn), pin!(events.closed())).await {
                Either::Left((Ok(turn), _)) => turn,
                _ => return,
            };
            let _ = jobs.send(Job { task, events, place, turn });
        });
        ticket
    }
}
