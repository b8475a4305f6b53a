//! OpenAI's HTTP API over one model on one device.
//!
//! One thread speaks HTTP, a second checks and tokenizes requests, a third writes the log, and the caller's runs the
//! model. A request passes through `access`, `request`, `task`, `queue`, `worker` and `response`.

mod access;
mod connections;
mod conversation;
mod error;
mod log;
mod queue;
mod request;
mod response;
mod routes;
mod shutdown;
mod task;
mod unsupported;
mod values;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::runtime::{self, Handle};

use self::access::Access;
use self::log::Log;
use self::queue::Queue;
use self::routes::Service;
use self::shutdown::{Cause, Shutdown, Signals};
use self::task::Frontend;
use self::worker::Worker;
use crate::{Model, Observer, Result};

pub struct Settings {
    /// What requests may call the model. The first is the one that is listed.
    pub names: Vec<String>,
    pub api_key: Option<String>,
    /// Requests that may wait behind the one that runs.
    pub queue: usize,
    pub max_request_bytes: usize,
    /// For a request that names no limit.
    pub max_tokens: Option<usize>,
    pub speculate: bool,
    /// Whether an unknown field is refused.
    pub strict: bool,
}

/// A port, a log and the process's signals. They are taken before the model is loaded, which may be long.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    runtime: Handle,
    log: Arc<Log>,
    shutdown: Shutdown,
}

impl Server {
    /// From here on, SIGTERM and SIGINT end the process with code 0. The log goes to `console`.
    pub fn bind(address: SocketAddr, console: Arc<dyn Observer>) -> io::Result<Self> {
        // Tokenizing takes far more memory than its text, so one request does it at a time.
        let runtime = runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build()?;
        let (signals, listener) = runtime
            .block_on(async { io::Result::Ok((Signals::catch()?, TcpListener::bind(address).await?)) })?;
        let shutdown = Shutdown::default();
        let server = Self {
            address: listener.local_addr()?,
            listener,
            runtime: runtime.handle().clone(),
            log: Arc::new(Log::open(console, shutdown.clone())?),
            shutdown: shutdown.clone(),
        };
        let drive = move || runtime.block_on(shutdown.supervise(signals));
        std::thread::Builder::new().name("http".to_owned()).spawn(drive)?;
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Loads a model, and serves it until a signal comes or the model's file changes.
    ///
    /// `load` gets the observer that the model must have: it never blocks, and it cancels work at a signal.
    /// `announce` is called when requests can be answered.
    pub fn run(
        self,
        settings: Settings,
        load: impl FnOnce(Arc<dyn Observer>) -> Result<Model>,
        announce: impl FnOnce(&Model) -> Result,
    ) -> Result {
        let (log, shutdown) = (self.log.clone(), self.shutdown.clone());
        let result = load(log.clone()).and_then(|model| {
            log.flush();
            announce(&model)?;
            self.serve(model, settings)
        });
        // Whatever fails after a signal fails because of it.
        shutdown.begin(Cause::Failure);
        let is_signalled = matches!(shutdown.cause(), Some(Cause::Signal));
        if is_signalled {
            log.line("Stopped by a signal");
        }
        log.flush();
        if is_signalled { Ok(()) } else { result }
    }

    fn serve(self, model: Model, settings: Settings) -> Result {
        let (queue, jobs) = Queue::new(settings.queue);
        let service = Service {
            access: Access::new(settings.api_key.clone(), self.address.ip()),
            frontend: Frontend { prompter: model.prompter(), settings },
            queue,
            log: self.log.clone(),
            started: response::now(),
        };
        // The jobs end when the last connection has closed, and so has dropped the queue.
        self.runtime.spawn(connections::accept(
            self.listener,
            routes::router(Arc::new(service)),
            self.shutdown.clone(),
        ));
        Worker::new(model, &self.log, &self.shutdown).run(jobs)
    }
}
