//! Runs the requests' tasks on the model.

use std::ops::ControlFlow;

use serde_json::{Map, Value};

use super::error::ApiError;
use super::log::Log;
use super::queue::{Event, Job, Usage};
use super::shutdown::{Cause, Shutdown};
use crate::{Ending, Error, ErrorKind, Generation, Model, Observer, PreparedPrompt, Prompt, Reply, Result};

pub struct Worker<'a> {
    model: Model,
    /// Those of the request whose tokens the model holds.
    labels: Map<String, Value>,
    log: &'a Log,
    shutdown: &'a Shutdown,
    /// What has made the model useless.
    fatal: Option<Error>,
}

impl<'a> Worker<'a> {
    pub fn new(model: Model, log: &'a Log, shutdown: &'a Shutdown) -> Self {
        Self { model, labels: Map::new(), log, shutdown, fatal: None }
    }

    /// Works until there can be no more jobs. It fails if it had to stop the server.
    pub fn run(mut self, jobs: impl IntoIterator<Item = Job>) -> Result {
        for job in jobs {
            let result = match self.complete(&job) {
                Ok(Some(usage)) => Ok(usage),
                Ok(None) => Err(ApiError::shutting_down()),
                Err(error) => Err(self.fail(error)),
            };
            job.finish(result);
        }
        self.fatal.map_or(Ok(()), Err)
    }

    /// Gives `None` if the work was cut short.
    fn complete(&mut self, job: &Job) -> Result<Option<Usage>> {
        let task = &job.task;
        // What a prompt reuses shows in its usage and in its time, so it would tell one client of another's prompt.
        if task.labels != self.labels {
            self.model.forget();
            self.labels.clone_from(&task.labels);
        }
        let mut usage = Usage::default();
        for choice in 0..task.prompts.len() * task.samples {
            let prompt = &task.prompts[choice / task.samples];
            let sample = choice % task.samples;
            if job.is_abandoned() || self.log.is_cancelled() {
                return Ok(None);
            }
            let reply = self.write(job, choice, prompt, &task.generation(sample))?;
            self.record(&reply, job);
            if reply.ending == Ending::Cancelled {
                return Ok(None);
            }
            job.send(Event::Ended { choice, ending: reply.ending });
            // Further samples of a prompt do not count it again.
            if sample == 0 {
                usage.prompt += reply.prompt_ids.len();
                usage.cached += reply.reused;
            }
            usage.completion += reply.ids.len();
        }
        Ok(Some(usage))
    }

    fn write(
        &mut self,
        job: &Job,
        choice: usize,
        prompt: &PreparedPrompt,
        generation: &Generation,
    ) -> Result<Reply> {
        let mut began = Some(Event::Began { choice });
        let mut begin = || began.take().into_iter().for_each(|event| job.send(event));
        let result = self.model.stream(Prompt::Prepared(prompt), generation, |text| {
            if !text.is_empty() {
                begin();
                job.send(Event::Text { choice, text: text.to_owned() });
            }
            match job.is_abandoned() || self.log.is_cancelled() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        // A stream reports a device's fault as its last event. It never opens on a model that is gone.
        if !result.as_ref().is_err_and(is_fatal) {
            begin();
        }
        result
    }

    /// The log has counts, and none of the client's text.
    fn record(&self, reply: &Reply, job: &Job) {
        self.log.line(format_args!(
            "Read {} of {} tokens and wrote {} in {:.2} s{}",
            reply.prompt_ids.len() - reply.reused,
            reply.prompt_ids.len(),
            reply.ids.len(),
            (reply.prefill_time + reply.decode_time).as_secs_f64(),
            if job.is_abandoned() { "; the client left" } else { "" }
        ));
    }

    fn fail(&mut self, error: Error) -> ApiError {
        if error.kind() == ErrorKind::Cancelled {
            return ApiError::shutting_down();
        }
        let answer = ApiError::internal(&error);
        if is_fatal(&error) {
            self.shutdown.begin(Cause::Failure);
            self.fatal = Some(error);
        } else {
            self.log.line(format_args!("error: {error}"));
        }
        answer
    }
}

/// The model's file has changed under it, so no later reply could be trusted.
fn is_fatal(error: &Error) -> bool {
    error.kind() == ErrorKind::Io
}
