//! Compiled images and programs, as they are stored. `docs/formats.md` has their layouts.
//!
//! Only `schema` knows how a version of the image spells things. Everything else sees a [`Description`].

mod call;
mod demand;
mod description;
mod embedding;
mod error;
mod image;
mod layout;
mod manifest;
mod placement;
mod program_file;
mod provenance;
mod schema;
mod write;

pub use call::{Argument, Call, Slot};
pub use demand::{Demand, HEAD_LABEL};
pub use description::Description;
pub use embedding::{Element, Embedding};
pub use error::{Error, Flaw};
pub use image::Image;
pub use manifest::{
    Buffer, DEFAULT_CHUNK, MAX_CHUNK, MAX_CONTEXT, MAX_TILE, Manifest, Misfit, Needs, Origin, PrecisionMap,
    ProgramInfo, ProgramKind, Recurrence, Routes, Section, Span, Tiling, Widths,
};
pub use placement::Placement;
pub use program_file::{ProgramError, is_program_file, parse_program, read_program, write_program};
pub use provenance::{Calibration, Provenance};
pub use write::Writer;
