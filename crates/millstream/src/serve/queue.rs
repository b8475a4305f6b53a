//! Hands tasks to the model one at a time, in order. A request whose client leaves gives up its place at once.

use std::sync::{Arc, mpsc};

use axum::http::StatusCode;
use millstream_runtime::{Ending, Generation, Prompt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{Refusal, Result};

/// So many samples of each prompt. Each is a choice, and they are numbered in that order.
pub struct Task {
    pub prompts: Vec<Prompt>,
    pub samples: usize,
    pub settings: Generation,
}

/// What the model tells a request.
pub enum Event {
    Began { choice: usize },
    Text { choice: usize, text: String },
    Ended { choice: usize, ending: Ending, usage: Usage },
    Failed(Refusal),
}

/// Tokens.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub prompt: usize,
    /// Those of the prompt that an earlier request had computed.
    pub cached: usize,
    pub completion: usize,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.prompt += other.prompt;
        self.cached += other.cached;
        self.completion += other.completion;
    }
}

/// The right to be read, to wait and to run.
pub type Place = OwnedSemaphorePermit;

pub struct Job {
    /// Dropped first, so that a client which has its whole answer finds room for its next request.
    _held: (Place, OwnedSemaphorePermit),
    pub task: Task,
    /// The context bounds what a slow reader can leave here. It closes when the client leaves.
    pub events: UnboundedSender<Event>,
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
        let [places, turn] = [length + 1, 1].map(|permits| Arc::new(Semaphore::new(permits)));
        (Self { length, places, turn, jobs }, receiver)
    }

    pub fn enter(&self) -> Result<Place> {
        self.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the queue is full at {} requests; try again shortly", self.length);
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message)
        })
    }

    /// Dropping the receiver withdraws the task, or stops it.
    pub fn submit(&self, place: Place, task: Task) -> UnboundedReceiver<Event> {
        let ((events, receiver), turn, jobs) = (unbounded_channel(), self.turn.clone(), self.jobs.clone());
        tokio::spawn(async move {
            tokio::select! {
                Ok(turn) = turn.acquire_owned() => drop(jobs.send(Job { _held: (place, turn), task, events })),
                () = events.closed() => {}
            }
        });
        receiver
    }
}
