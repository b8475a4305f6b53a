//! The file that a waveform goes to.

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

/// Takes the waveform's name when it is dropped, so that a killed run leaves an earlier waveform whole.
pub(crate) struct PartialFile {
    pub(crate) path: PathBuf,
    target: PathBuf,
}

impl PartialFile {
    /// Verilator says nothing when it cannot open a file, so this one is made here.
    pub(crate) fn create(target: &Path) -> Result<Self, DeviceError> {
        let refuse = |cause: &dyn std::fmt::Display| {
            DeviceError::Unavailable(format!("cannot write {}: {cause}", target.display()))
        };
        if target.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(refuse(&"it is not a plain file; name one for the waveform"));
        }
        let mut path = target.as_os_str().to_owned();
        path.push(".partial");
        std::fs::File::create(&path).map_err(|error| refuse(&error))?;
        Ok(Self { path: path.into(), target: target.to_owned() })
    }
}

impl Drop for PartialFile {
    fn drop(&mut self) {
        let written = self.path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        // On a failure the waveform keeps its other name.
        let _ = if written {
            std::fs::rename(&self.path, &self.target)
        } else {
            std::fs::remove_file(&self.path)
        };
    }
}
