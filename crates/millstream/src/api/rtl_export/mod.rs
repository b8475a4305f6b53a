//! One machine's RTL, ready for another design.

mod built_in;
mod model;

use std::fmt;
use std::path::PathBuf;

use indicatif::DecimalBytes;
use millstream_drivers::verilated::export::{self, Vectors};
use millstream_isa::{Machine, ReadOnlyDram};
use serde::Serialize;

use super::rtl_folder::Folder;
use crate::{Device, Error, Options, Result};

/// Where [`export_rtl`] writes, and what its testbench runs.
#[derive(Clone, Debug)]
#[must_use]
pub struct ExportRtl {
    out: PathBuf,
    model: Option<PathBuf>,
}

impl ExportRtl {
    /// Writes to this folder, where it replaces nothing but an earlier export's unchanged files.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self { out: out.into(), model: None }
    }

    /// Takes the vectors from a short prompt and a decode step of this model, in place of a built-in program.
    pub fn model(self, model: impl Into<PathBuf>) -> Self {
        Self { model: Some(model.into()), ..self }
    }
}

/// Some calls on the emulator.
struct Recording {
    machine: Machine,
    read_only: ReadOnlyDram,
    vectors: Vectors,
}

/// A machine's RTL that has been written. It prints as `millstream rtl export` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExportedRtl {
    /// Where it is.
    #[serde(serialize_with = "super::lossy_path")]
    pub folder: PathBuf,
    /// The module to instantiate.
    pub top: &'static str,
    /// The paths of its files, within the folder.
    pub files: Vec<String>,
    /// In all of them.
    pub bytes: u64,
    /// The programs that the testbench runs.
    pub calls: usize,
    /// What it compares after each: all of writable DRAM.
    pub compared_bytes: u64,
}

impl fmt::Display for ExportedRtl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (bytes, files, folder) = (DecimalBytes(self.bytes), self.files.len(), self.folder.display());
        write!(
            out,
            "Wrote {bytes} in {files} files to {folder}. The top is {}; `make` there tests it",
            self.top
        )
    }
}

/// Writes the SystemVerilog of the options' machine, or of an image's, with an AXI4 top, the files that a flow needs,
/// and a testbench that holds it to the emulator's bytes.
pub fn export_rtl(request: &ExportRtl, options: &Options) -> Result<ExportedRtl> {
    options.run(|| {
        if options.devices.kind() != Device::Emulator {
            return Err(Error::refusal("the vectors come from the emulator; drop the `device` option"));
        }
        options.devices.check()?;
        let folder = Folder::open(&request.out)?;
        let Recording { machine, read_only, vectors } = match &request.model {
            Some(model) => model::record(model, options)?,
            None => built_in::record(options)?,
        };
        let files = export::files(&machine, &vectors, (*read_only).as_ref())?;
        folder.write(&files)?;
        Ok(ExportedRtl {
            folder: request.out.clone(),
            top: export::TOP,
            bytes: files.iter().map(|(_, text)| text.len() as u64).sum(),
            files: files.into_iter().map(|(path, _)| path).collect(),
            calls: vectors.calls(),
            compared_bytes: vectors.compared_bytes(),
        })
    })
}
