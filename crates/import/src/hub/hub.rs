//! Decides between the cache and the network.

use std::ffi::OsString;
use std::path::PathBuf;

use millstream_io::names::{CONFIG, OPTIONAL};

use crate::hub::Error;
use crate::hub::cache::RepoCache;
use crate::hub::checkpoint::{Source, Want, gather};
use crate::hub::client::Client;
use crate::hub::download::download;
use crate::hub::name::HubName;
use crate::hub::progress::note;
use crate::hub::settings::Settings;

/// Fetches `owner/name` or `owner/name@revision` as the environment's `HF_*` variables direct, and
/// returns its snapshot folder.
pub fn fetch(name: &str, want: Want) -> Result<PathBuf, Error> {
    Hub::from_variables(|variable| std::env::var_os(variable))?.fetch(name, want)
}

/// A hub and its cache, for callers whose settings are not in the environment.
pub struct Hub {
    settings: Settings,
}

impl Hub {
    /// Reads the `HF_*` variables and `HOME` through `lookup`. Proxies and certificates still come
    /// from the environment.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, Error> {
        Ok(Self { settings: Settings::read(&lookup)? })
    }

    /// As [`fetch`].
    pub fn fetch(&self, name: &str, want: Want) -> Result<PathBuf, Error> {
        let name = HubName::parse(name)?;
        let cache = RepoCache::new(&self.settings.cache, &name.repo);
        let job = Job { settings: &self.settings, name, cache, want };
        if self.settings.offline {
            return job.cached(Completeness::Required);
        }
        if let Ok(snapshot) = job.cached(Completeness::Full) {
            return Ok(snapshot);
        }
        let client = Client::new(&self.settings, &job.name.repo);
        match job.choose_commit(&client) {
            Ok(commit) => job.download(&client, &commit),
            Err(error) => {
                let Ok(snapshot) = job.cached(Completeness::Required) else { return Err(error) };
                note(format_args!("Using the cached {} unchecked: {error}", job.name.repo));
                Ok(snapshot)
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Completeness {
    /// Every file is present or known to be absent.
    Full,
    /// Optional files may be unaccounted for, as Python often leaves them.
    Required,
}

/// One call of `fetch`.
struct Job<'a> {
    settings: &'a Settings,
    name: HubName,
    cache: RepoCache,
    want: Want,
}

impl Job<'_> {
    fn cached(&self, completeness: Completeness) -> Result<PathBuf, Error> {
        let commit = self.cache.commit_of(&self.name.revision).ok_or_else(|| self.not_cached(CONFIG))?;
        self.gather(&commit, &|file| match completeness {
            Completeness::Required if OPTIONAL.contains(&file) => Ok(false),
            _ => Err(self.not_cached(file)),
        })
    }

    fn not_cached(&self, file: &str) -> Error {
        let cache = self.settings.cache.clone();
        Error::Offline { repo: self.name.repo.clone(), missing: file.to_owned(), cache }
    }

    /// Stays at the cached commit while the hub has it: the caller may have vetted that config, and
    /// an interrupted download belongs to it.
    fn choose_commit(&self, client: &Client) -> Result<String, Error> {
        let HubName { repo, revision } = &self.name;
        if let Some(commit) = self.cache.commit_of(revision).filter(|commit| commit != revision) {
            match client.describe(&commit, CONFIG) {
                Ok(Some(_)) => return Ok(commit),
                Ok(None) | Err(Error::Revision { .. } | Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let config = client.describe(revision, CONFIG)?;
        Ok(config.ok_or_else(|| Error::NoConfig { repo: repo.clone() })?.commit)
    }

    fn download(&self, client: &Client, commit: &str) -> Result<PathBuf, Error> {
        self.gather(commit, &|file| {
            let Some(remote) = client.describe(commit, file)? else {
                self.cache.remember_absent(commit, file);
                return Ok(false);
            };
            download(client, &self.cache, &remote, self.settings.quiet)?;
            Ok(true)
        })
        .and_then(|snapshot| self.cache.set_commit(&self.name.revision, commit).map(|()| snapshot))
    }

    fn gather(&self, commit: &str, on_miss: OnMiss) -> Result<PathBuf, Error> {
        let folder = self.cache.snapshot(commit);
        gather(&Snapshot { cache: &self.cache, commit, on_miss }, &self.name.repo, &folder, self.want)?;
        Ok(folder)
    }
}

/// Answers [`Source::obtain`] for a file that the cache knows nothing about.
type OnMiss<'a> = &'a dyn Fn(&str) -> Result<bool, Error>;

struct Snapshot<'a> {
    cache: &'a RepoCache,
    commit: &'a str,
    on_miss: OnMiss<'a>,
}

impl Source for Snapshot<'_> {
    fn has(&self, file: &str) -> bool {
        self.cache.has(self.commit, file)
    }

    fn obtain(&self, file: &str) -> Result<bool, Error> {
        if self.has(file) {
            Ok(true)
        } else if self.cache.is_known_absent(self.commit, file) {
            Ok(false)
        } else {
            (self.on_miss)(file)
        }
    }
}
