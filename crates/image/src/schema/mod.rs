//! The JSON that describes an image, in each version that has been released.
//!
//! A released version's types never change. Each old version converts to the next, and only the newest to a
//! [`Description`]. Within a version, a reader passes over fields, machine keys and entry points that it does not know,
//! so a writer may add any that an older reader can do without.

mod current;
mod v1;
mod v2;

use crate::{Description, Flaw};

/// The version that this release writes.
pub(crate) const VERSION: u32 = 2;

/// `version` is from 1 to [`VERSION`].
pub(crate) fn read(version: u32, isa_version: u32, json: &[u8]) -> Result<Description, Flaw> {
    let stored: v2::Image = match version {
        1 => serde_json::from_slice::<v1::Image>(json)?.into(),
        _ => serde_json::from_slice(json)?,
    };
    current::describe(stored, isa_version)
}

pub(crate) fn write(description: &Description) -> Vec<u8> {
    serde_json::to_vec(&current::store(description)).expect("every key of the schema is a string")
}
