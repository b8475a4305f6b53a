//! The hub's client: brings a snapshot in the cache up to what the hub has.

mod client;
mod download;
mod limits;
mod patience;
mod settings;
mod store;

use std::path::PathBuf;

use client::{Answer, Client};
pub(super) use download::contradicts_its_etag;
use millstream_io::names::CONFIG;
use millstream_io::note;
pub(super) use settings::Settings;

use super::Error;
use super::cache::Condition;
use super::fetch::{Certainty, Job};
use super::files::{Presence, Want, gather};

pub(super) fn fetch(settings: &Settings, job: &Job) -> Result<PathBuf, Error> {
    if !job.name.names_a_branch()
        && let Ok(snapshot) = job.cached(Certainty::Complete)
    {
        return Ok(snapshot);
    }
    let fallback = job.cached(Certainty::Usable).ok();
    let mut client = Client::new(settings, &job.name.repo);
    // Nobody should wait for a busy hub to hear that the cache was right.
    client.is_patient = fallback.is_none();
    let updated = choose_commit(&client, job).and_then(|commit| {
        client.is_patient = fallback != Some(job.cache.snapshot(&commit));
        update(&client, job, &commit)
    });
    match (updated, fallback) {
        (Err(error @ Error::Revision { .. }), _) if job.name.names_a_branch() => Err(error),
        (Err(error), Some(snapshot)) if !matches!(error, Error::Cancelled(_)) => {
            note(format_args!("Using the cached {} unchecked: {error}", job.name.repo));
            Ok(snapshot)
        }
        (result, _) => result,
    }
}

/// A bare name stays at the cached commit while the hub has it: the caller may have vetted that config, and an
/// interrupted download belongs to it.
fn choose_commit(client: &Client, job: &Job) -> Result<String, Error> {
    let revision = job.name.revision();
    if job.name.revision.is_none()
        && let Some(commit) = job.cache.commit_of(revision)
    {
        match client.describe(&commit, CONFIG) {
            Ok(Answer::Found(_)) => return Ok(commit),
            Ok(Answer::Absent { .. }) | Err(Error::Revision { .. } | Error::NotFound { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    match client.describe(revision, CONFIG)? {
        Answer::Found(config) => Ok(config.commit),
        Answer::Absent { .. } => Err(Error::NoConfig { repo: job.name.repo.clone() }),
    }
}

fn update(client: &Client, job: &Job, commit: &str) -> Result<PathBuf, Error> {
    let cache = &job.cache;
    let obtain = |file: &str| match cache.condition(commit, file) {
        Condition::Sound => Ok(Presence::Present),
        Condition::Absent => Ok(Presence::Absent),
        Condition::Doubtful | Condition::Damaged | Condition::Unknown => match client
            .describe(commit, file)?
        {
            Answer::Found(remote) => download::install(client, cache, &remote).map(|()| Presence::Present),
            Answer::Absent { is_certain } => {
                if is_certain {
                    cache.remember_absent(commit, file);
                }
                Ok(Presence::Absent)
            }
        },
    };
    let snapshot = cache.snapshot(commit);
    gather(&obtain, &job.name.repo, &snapshot, job.want)?;
    // A config alone must not take the branch from a whole checkpoint, which is all that works offline.
    if job.want == Want::Checkpoint || job.cached_for(Want::Checkpoint, Certainty::Usable).is_err() {
        cache.set_commit(job.name.revision(), commit)?;
    }
    Ok(snapshot)
}

fn bad_reply(file: &str, problem: impl Into<String>) -> Error {
    Error::BadReply { file: file.to_owned(), problem: problem.into() }
}
