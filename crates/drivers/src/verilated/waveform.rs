//! The file that a waveform goes to.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use millstream_io::files::Replacement;
use millstream_io::note;
use millstream_isa::DeviceError;

use crate::verilated::error::SimulationError;

/// A request for a VCD of every signal. It needs a build of its own.
#[derive(Clone, Debug)]
pub struct Waveform {
    /// A file appears when the device is dropped. A stream is written as programs run.
    pub path: PathBuf,
    /// Counted over all programs.
    pub cycles: Range<u64>,
}

/// Takes the waveform's name when it is dropped, so that a killed run or a full disk leaves an earlier waveform whole.
pub(crate) struct WaveformFile {
    path: PathBuf,
    /// `None` only while it is dropped.
    contents: Option<Replacement>,
    is_whole: bool,
}

impl WaveformFile {
    pub(crate) fn create(path: &Path) -> Result<Self, DeviceError> {
        let contents = Replacement::begin(path).map_err(DeviceError::specific)?;
        Ok(Self { path: path.to_owned(), contents: Some(contents), is_whole: false })
    }

    pub(crate) fn file(&self) -> Option<&File> {
        self.contents.as_ref().map(Replacement::file)
    }

    /// Takes the outcome of writing all that has been dumped.
    pub(crate) fn flushed(&mut self, outcome: std::io::Result<()>) -> Result<(), DeviceError> {
        self.is_whole = outcome.is_ok();
        Ok(outcome.map_err(|source| SimulationError::Waveform { path: self.path.clone(), source })?)
    }
}

impl Drop for WaveformFile {
    fn drop(&mut self) {
        if let Some(contents) = self.contents.take().filter(|_| self.is_whole)
            && let Err(error) = contents.sync().and_then(|()| contents.commit())
        {
            note(format_args!("The waveform is lost: {error}"));
        }
    }
}
