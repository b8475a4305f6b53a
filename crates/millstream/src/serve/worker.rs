//! Runs a request's task on the model.

use std::ops::ControlFlow;

use millstream_io::note;
use millstream_runtime::{Chat, Ending};

use super::error::Refusal;
use super::queue::{Event, Job, Usage};

/// The log has a line for each choice, with counts and none of the client's text.
pub fn run(chat: &mut Chat, job: Job) {
    let (task, events) = (&job.task, &job.events);
    let choices =
        task.prompts.iter().flat_map(|prompt| (0..task.samples).map(move |sample| (prompt, sample)));
    for (choice, (prompt, sample)) in choices.enumerate() {
        if events.send(Event::Began { choice }).is_err() {
            return;
        }
        let mut settings = task.settings.clone();
        settings.sampling.seed = settings.sampling.seed.wrapping_add(sample as u64);
        let stream = &mut |text: &str| {
            if !text.is_empty() {
                let _ = events.send(Event::Text { choice, text: text.to_owned() });
            }
            if events.is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let reply = match chat.independent_reply(prompt, &settings, stream) {
            Ok(reply) => reply,
            Err(error) => {
                note(format_args!("error: {error}"));
                return drop(events.send(Event::Failed(Refusal::failure(error))));
            }
        };
        note(format_args!(
            "Read {} of {} tokens and wrote {} in {:.2} s{}",
            reply.prefilled,
            prompt.ids.len(),
            reply.ids.len(),
            (reply.prefill_time + reply.decode_time).as_secs_f64(),
            if reply.ending == Ending::Cancelled { "; the client left" } else { "" }
        ));
        // Further samples of a prompt do not count it again.
        let counted = if sample == 0 { prompt.ids.len() } else { 0 };
        let usage = Usage {
            prompt: counted,
            cached: counted.saturating_sub(reply.prefilled),
            completion: reply.ids.len(),
        };
        let _ = events.send(Event::Ended { choice, ending: reply.ending, usage });
    }
}
