//! Every measurement of a search, kept as it is made, so that an interrupted search resumes.

use std::cell::OnceCell;

use millstream_io::files;
use millstream_quantize::Fits;
use xxhash_rust::xxh3::xxh3_128;

use crate::candidate::{Recording, Rows};
use crate::measure::{check_repeats, compare};
use crate::measures::Comparison;
use crate::{Candidate, Corpus, Error, Evaluator, Result, Scores, Windows};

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

/// A text that many candidates are compared on. The baseline runs once, when it is first needed, and is not kept in memory.
pub(super) struct Reference<'a> {
    evaluator: &'a Evaluator,
    windows: Windows,
    corpus: &'a Corpus,
    fits: &'a Fits,
    recording: OnceCell<Recording>,
}

impl<'a> Reference<'a> {
    pub(super) fn new(
        evaluator: &'a Evaluator,
        windows: Windows,
        corpus: &'a Corpus,
        fits: &'a Fits,
    ) -> Self {
        Self { evaluator, windows, corpus, fits, recording: OnceCell::new() }
    }

    /// The `candidate` is made only once the baseline has gone.
    pub(super) fn compare(
        &self,
        task: &str,
        candidate: impl FnOnce() -> Result<Candidate>,
    ) -> Result<Comparison> {
        let recording = match self.recording.get() {
            Some(recording) => recording,
            None => {
                let recording =
                    Recording::new(&self.evaluator.baseline(self.windows)?, self.corpus, self.fits.folder())?;
                self.recording.get_or_init(|| recording)
            }
        };
        compare(task, Rows::Recorded(recording), &candidate()?, self.corpus)
    }

    /// Ends a stage: the baseline must still give the bits that it was compared by.
    pub(super) fn finish(self) -> Result {
        let Some(rows) = self.recording.get() else { return Ok(()) };
        check_repeats(Rows::Recorded(rows), &self.evaluator.baseline(self.windows)?, self.corpus)
    }
}
