//! OpenAI's HTTP API over one model on one device.
//!
//! One thread speaks HTTP, a second checks and tokenizes requests, and the caller's runs the model. A request passes
//! through `intake`, `request`, `queue` and `response`.

mod connections;
mod error;
mod fields;
mod intake;
mod queue;
mod request;
mod response;
mod routes;
mod worker;

use std::net::TcpListener;
use std::sync::Arc;

use millstream_runtime::{Chat, Generation};

use self::intake::Intake;
use self::queue::Queue;
use self::request::Served;
use self::routes::Service;
use crate::{Error, Result};

pub struct Settings {
    /// What requests may call the model. The first is the one that is listed.
    pub names: Vec<String>,
    pub api_key: Option<String>,
    /// Requests that may wait behind the one that runs.
    pub queue: usize,
    pub max_request_bytes: usize,
    /// For whatever a request leaves open.
    pub defaults: Generation,
}

/// Serves until the process ends.
pub fn run(listener: TcpListener, mut chat: Chat, settings: Settings) -> Result {
    let failed = |cause: std::io::Error| Error::refusal(format!("cannot serve: {cause}"));
    let (queue, jobs) = Queue::new(settings.queue);
    let served = Served {
        names: settings.names,
        prompter: chat.prompter.clone(),
        defaults: settings.defaults,
        context: chat.session.context(),
        vocabulary: chat.session.image().vocabulary(),
    };
    let intake = Intake { api_key: settings.api_key, max_bytes: settings.max_request_bytes };
    let router = routes::router(Arc::new(Service { served, intake, queue, started: response::now() }));
    // Tokenizing takes far more memory than its text, so one request does it at a time.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(1)
        .build()
        .map_err(failed)?;
    let http = std::thread::Builder::new()
        .name("http".to_owned())
        .spawn(move || runtime.block_on(connections::accept(listener, router)));
    let http = http.map_err(failed)?;
    jobs.into_iter().for_each(|job| worker::run(&mut chat, job));
    http.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(failed)
}
