//! The hub's client: brings a snapshot in the cache up to what the hub has.

mod client;
mod download;
mod gguf;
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

use super::cache::Condition;
use super::fetch::{Certainty, Job};
use super::files::{Presence, Want, gather, gather_parts};
use super::{Error, quant};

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
    let chosen = match &job.name.quant {
        Some(quant) => choose_parts(&client, job, quant),
        None => choose_commit(&client, job).map(|commit| (commit, Vec::new())),
    };
    let updated = chosen.and_then(|(commit, parts)| {
        let places = [job.cache.snapshot(&commit), job.cache.headers(&commit)];
        client.is_patient =
            !fallback.as_ref().is_some_and(|cached| places.iter().any(|place| cached.starts_with(place)));
        update(&client, job, &commit, &parts)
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

/// The same for a GGUF file, with the names of its parts.
fn choose_parts(client: &Client, job: &Job, quant: &str) -> Result<(String, Vec<String>), Error> {
    let at = |revision: &str| {
        let (commit, files) = gguf::list(client, &job.cache, revision)?;
        Ok((commit, quant::choose(&job.name.repo, &files, quant)?))
    };
    if job.name.revision.is_none()
        && let Some(commit) = job.cache.commit_of(job.name.revision())
    {
        match at(&commit) {
            Err(Error::Quant { .. } | Error::Revision { .. } | Error::NotFound { .. }) => {}
            outcome => return outcome,
        }
    }
    at(job.name.revision())
}

/// `parts` are those of a GGUF file, if one is meant.
fn update(client: &Client, job: &Job, commit: &str, parts: &[String]) -> Result<PathBuf, Error> {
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
    let obtain_header = |file: &str| match client.describe(commit, file)? {
        Answer::Found(remote) => gguf::install_header(client, cache, &remote).map(|()| Presence::Present),
        Answer::Absent { .. } => Ok(Presence::Absent),
    };
    let repo = &job.name.repo;
    let is_whole = parts.iter().all(|part| cache.condition(commit, part) == Condition::Sound);
    let place = match parts.first() {
        None => gather(&obtain, repo, &snapshot, job.want).map(|()| snapshot.clone()),
        Some(first) if job.want == Want::ConfigOnly && !is_whole => {
            gather_parts(&obtain_header, repo, parts).map(|()| cache.headers(commit).join(first))
        }
        Some(first) => gather_parts(&obtain, repo, parts).map(|()| snapshot.join(first)),
    }?;
    // A config alone must not take the branch from a whole checkpoint, which is all that works offline.
    if job.want == Want::Checkpoint || job.cached_for(Want::Checkpoint, Certainty::Usable).is_err() {
        cache.set_commit(job.name.revision(), commit)?;
    }
    Ok(place)
}

fn bad_reply(file: &str, problem: impl Into<String>) -> Error {
    Error::BadReply { file: file.to_owned(), problem: problem.into() }
}
