//! Compiled images and programs, as they are stored. `docs/formats.md` has their layouts.

mod demand;
mod embedding;
mod error;
mod image;
mod manifest;
mod program_file;
mod provenance;
mod summary;
mod write;

pub use demand::{Demand, HEAD_LABEL};
pub use embedding::{Element, Embedding};
pub use error::Error;
pub use image::{Description, Image};
pub use manifest::{
    Buffer, Call, MAX_CHUNK, MAX_CONTEXT, Manifest, Origin, ProgramInfo, ProgramKind, Recurrence, Routes,
    Section, Slot, Span,
};
pub use program_file::{is_program_file, read_program, write_program};
pub use provenance::{Calibration, Provenance};
pub use write::Writer;
