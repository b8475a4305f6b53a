//! The file that a waveform goes to.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use millstream_isa::DeviceError;

/// A request for a VCD of every signal. It needs a build of its own.
#[derive(Clone, Debug)]
pub struct Waveform {
    /// Appears when the device is dropped.
    pub path: PathBuf,
    /// Counted over all programs.
    pub cycles: Range<u64>,
}

/// Takes the waveform's name when it is dropped, so that a killed run or a full disk leaves an earlier waveform whole.
pub(crate) struct PartialFile {
    pub(crate) path: PathBuf,
    target: PathBuf,
    whole: bool,
}

fn cannot_write(target: &Path, cause: impl Display) -> DeviceError {
    DeviceError::Unavailable(format!("cannot write {}: {cause}", target.display()))
}

impl PartialFile {
    /// Verilator says nothing when it cannot open a file, so this one is made here.
    pub(crate) fn create(target: &Path) -> Result<Self, DeviceError> {
        if target.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(cannot_write(target, "it is not a plain file; name one for the waveform"));
        }
        let mut path = target.as_os_str().to_owned();
        path.push(".partial");
        std::fs::File::create(&path).map_err(|error| cannot_write(target, error))?;
        Ok(Self { path: path.into(), target: target.to_owned(), whole: false })
    }

    /// Takes the outcome of writing all that has been dumped.
    pub(crate) fn flushed(&mut self, outcome: std::io::Result<()>) -> Result<(), DeviceError> {
        self.whole = outcome.is_ok();
        outcome.map_err(|error| {
            cannot_write(&self.target, format_args!("{error}; free some space, or narrow --waveform-cycles"))
        })
    }
}

impl Drop for PartialFile {
    fn drop(&mut self) {
        // If the rename fails, the waveform keeps its other name.
        let _ = if self.whole {
            std::fs::rename(&self.path, &self.target)
        } else {
            std::fs::remove_file(&self.path)
        };
    }
}
