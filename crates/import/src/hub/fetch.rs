//! Decides between the cache and the network.

use std::ffi::OsString;
use std::path::PathBuf;

use super::cache::{Condition, RepoCache};
use super::files::{Presence, Want, gather, gather_parts};
use super::name::HubName;
use super::variables::Variables;
use super::{Error, quant};

/// Fetches `owner/name` or `owner/name@revision` as the environment's `HF_*` variables direct, and
/// returns its snapshot folder. For `owner/name:QUANT`, that is the GGUF file, or its first part.
pub fn fetch(name: &str, want: Want) -> Result<PathBuf, Error> {
    Hub::from_variables(|variable| std::env::var_os(variable))?.fetch(name, want)
}

/// What [`fetch`] returns for a name, if the cache holds what is wanted. It never makes a request.
pub fn cached(name: &str, want: Want) -> Option<PathBuf> {
    let cache = Variables(&|variable| std::env::var_os(variable)).cache().ok()?;
    Job::new(cache, name, want).ok()?.cached(Certainty::Usable).ok()
}

/// A hub and its cache, for callers whose settings are not in the environment.
pub struct Hub {
    cache: PathBuf,
    /// The variable that forbids requests.
    offline: Option<&'static str>,
    #[cfg(feature = "hub")]
    settings: super::remote::Settings,
}

impl Hub {
    /// Reads the `HF_*` variables and `HOME` through `lookup`. Proxies and certificates still come
    /// from the environment.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, Error> {
        let variables = Variables(&lookup);
        Ok(Self {
            cache: variables.cache()?,
            offline: variables.offline(),
            #[cfg(feature = "hub")]
            settings: super::remote::Settings::read(&variables)?,
        })
    }

    /// As [`fetch`].
    pub fn fetch(&self, name: &str, want: Want) -> Result<PathBuf, Error> {
        let job = Job::new(self.cache.clone(), name, want)?;
        #[cfg(feature = "hub")]
        if self.offline.is_none() {
            return super::remote::fetch(&self.settings, &job);
        }
        job.cached(Certainty::Usable).map_err(|error| match (error, self.offline) {
            (Error::NotCached { repo, file, cache }, Some(variable)) if cfg!(feature = "hub") => {
                Error::Offline { variable, repo, file, cache }
            }
            (error, _) => error,
        })
    }
}

/// What is asked of a cached snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Certainty {
    /// Every file is sound or known to be absent, so the hub has nothing to add.
    #[cfg(feature = "hub")]
    Complete,
    /// It has what a model needs. Other files may be unaccounted for, as Python often leaves them.
    Usable,
}

/// One call of `fetch`.
pub(super) struct Job {
    pub name: HubName,
    pub cache: RepoCache,
    pub want: Want,
    root: PathBuf,
}

impl Job {
    fn new(root: PathBuf, name: &str, want: Want) -> Result<Self, Error> {
        let name = HubName::parse(name)?;
        Ok(Self { cache: RepoCache::new(&root, &name.repo), name, want, root })
    }

    pub fn cached(&self, certainty: Certainty) -> Result<PathBuf, Error> {
        self.cached_for(self.want, certainty)
    }

    pub fn cached_for(&self, want: Want, certainty: Certainty) -> Result<PathBuf, Error> {
        let not_cached = |file: &str| Error::NotCached {
            repo: self.name.repo.clone(),
            file: file.to_owned(),
            cache: self.root.clone(),
        };
        let commit = self.cache.commit_of(self.name.revision());
        let wanted = self.name.quant.as_deref().unwrap_or(millstream_io::names::CONFIG);
        let commit = commit.ok_or_else(|| not_cached(wanted))?;
        let is_lenient = certainty == Certainty::Usable;
        let look = |file: &str| match self.cache.condition(&commit, file) {
            Condition::Sound => Ok(Presence::Present),
            Condition::Absent => Ok(Presence::Absent),
            // Whoever reads the file will say what is wrong with it, if anything is.
            Condition::Doubtful if is_lenient => Ok(Presence::Present),
            Condition::Unknown if is_lenient => Ok(Presence::Unknown(not_cached(file))),
            Condition::Doubtful | Condition::Unknown | Condition::Damaged => Err(not_cached(file)),
        };
        let snapshot = self.cache.snapshot(&commit);
        let Some(quant) = &self.name.quant else {
            gather(&look, &self.name.repo, &snapshot, want)?;
            return Ok(snapshot);
        };
        // Without the hub's list, another of its files may be the better match.
        let parts = match self.cache.listing(&commit) {
            Some(files) => quant::choose(&self.name.repo, &files, quant)?,
            None if is_lenient => quant::choose(&self.name.repo, &self.cache.present(&commit), quant)
                .map_err(|_| not_cached(quant))?,
            None => return Err(not_cached(quant)),
        };
        let headers = self.cache.headers(&commit);
        match gather_parts(&look, &self.name.repo, &parts) {
            Err(_) if want == Want::ConfigOnly && parts.iter().all(|part| headers.join(part).is_file()) => {
                Ok(headers.join(&parts[0]))
            }
            whole => whole.map(|()| snapshot.join(&parts[0])),
        }
    }
}

#[cfg(not(feature = "hub"))]
#[test]
fn without_the_client_a_name_is_found_in_the_cache_or_refused() {
    let cache = tempfile::TempDir::new().unwrap();
    let hub = Hub::from_variables(|name| (name == "HF_HUB_CACHE").then(|| cache.path().into())).unwrap();
    let commit = "1".repeat(40);
    let name = format!("owner/model@{commit}");
    assert!(hub.fetch(&name, Want::ConfigOnly).unwrap_err().to_string().contains("`hub` feature"));
    let snapshot = cache.path().join("models--owner--model/snapshots").join(commit);
    std::fs::create_dir_all(&snapshot)
        .and_then(|()| std::fs::write(snapshot.join("config.json"), "{}"))
        .unwrap();
    assert_eq!(hub.fetch(&name, Want::ConfigOnly).unwrap(), snapshot);
}
