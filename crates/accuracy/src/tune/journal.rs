//! Every measurement of a search, kept as it is made, so that an interrupted search resumes.

use std::cell::OnceCell;
use std::path::Path;

use millstream_io::files;
use millstream_quantize::{Fits, Precision};
use xxhash_rust::xxh3::xxh3_128;

use crate::candidate::{Recording, Rows};
use crate::measure::{check_repeats, compare};
use crate::measures::Comparison;
use crate::{Candidate, Corpus, Error, Result, Scores};

/// The result of `measure`, from the fits' folder if it has been made before.
pub(super) fn remembered(
    fits: &Fits,
    what: &str,
    corpus: &Corpus,
    measure: impl FnOnce() -> Result<Scores>,
) -> Result<Scores> {
    let key = format!("{what} {:?}", Vec::from_iter(corpus.sources.iter().map(|source| &source.windows)));
    let path = fits.folder().join(format!("{:032x}.run", xxh3_128(key.as_bytes())));
    let unreadable = |source| Error::Journal { path: path.clone(), source };
    let json = match files::read_entry(&path) {
        Some(json) => json,
        None => {
            let json = serde_json::to_vec(&measure()?).map_err(unreadable)?;
            files::write_entry(&path, &[&json]).map(|()| json)?
        }
    };
    // A fresh result is read back too, so that a resumed search sees the very same figures.
    serde_json::from_slice(&json).map_err(unreadable)
}

/// A text, and a model that many candidates are compared with on it. The model runs once, when it is first needed.
pub(super) struct Reference<'a> {
    pub(super) corpus: &'a Corpus,
    candidate: &'a Candidate,
    folder: &'a Path,
    recording: OnceCell<Recording>,
}

impl<'a> Reference<'a> {
    pub(super) fn new(candidate: &'a Candidate, corpus: &'a Corpus, fits: &'a Fits) -> Self {
        Self { corpus, candidate, folder: fits.folder(), recording: OnceCell::new() }
    }

    /// Names a comparison with this model in the journal.
    pub(super) fn key(&self, candidate: &Precision) -> String {
        format!("{candidate:?} against {}", self.candidate.image().manifest().precision)
    }

    pub(super) fn compare(&self, task: &str, candidate: &Candidate) -> Result<Comparison> {
        let recording = match self.recording.get() {
            Some(recording) => recording,
            None => {
                let recording = Recording::new(self.candidate, self.corpus, self.folder)?;
                self.recording.get_or_init(|| recording)
            }
        };
        compare(task, Rows::Recorded(recording), candidate, self.corpus)
    }

    /// Ends a stage: the model must still give the bits that it was compared by.
    pub(super) fn finish(self) -> Result {
        self.recording
            .get()
            .map_or(Ok(()), |rows| check_repeats(Rows::Recorded(rows), self.candidate, self.corpus))
    }
}
