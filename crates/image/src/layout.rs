//! The frame that every version of the image shares: a header, a description, sections and a checksum.

use std::ops::Range;

use millstream_isa::ISA_VERSION;
use xxhash_rust::xxh3::xxh3_128;

use crate::{Description, Flaw, schema};

pub(crate) const MAGIC: &[u8; 8] = b"MILLSTRM";
pub(crate) const CHECKSUM_BYTES: usize = 16;
const HEADER_BYTES: usize = 32;
/// DRAM starts on a page of the file, so that its lines are aligned in a mapping.
const PAGE_BYTES: usize = 4096;

/// Everything before the first section, and the length of the whole file.
pub(crate) fn opening(description: &Description) -> (Vec<u8>, u64) {
    let json = schema::write(description);
    let padded = (HEADER_BYTES + json.len()).next_multiple_of(PAGE_BYTES);
    let file_bytes = (padded + CHECKSUM_BYTES) as u64 + description.section_lengths().sum::<u64>();
    let mut opening = MAGIC.to_vec();
    opening.extend(schema::VERSION.to_le_bytes());
    opening.extend(description.isa_version.to_le_bytes());
    opening.extend(file_bytes.to_le_bytes());
    opening.extend((json.len() as u64).to_le_bytes());
    opening.extend(json);
    opening.resize(padded, 0);
    (opening, file_bytes)
}

/// Checks a whole file, and returns its description and where each section is.
pub(crate) fn parse(file: &[u8]) -> Result<(Description, Vec<Range<usize>>), Flaw> {
    if !file.starts_with(MAGIC) {
        return Err(Flaw::NotAnImage);
    }
    if file.len() < HEADER_BYTES + CHECKSUM_BYTES {
        return Err(Flaw::Truncated { bytes: file.len() });
    }
    let number =
        |at: Range<usize>| file[at].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let version = number(8..12) as u32;
    let isa_version = number(12..16) as u32;
    for (what, found, newest) in
        [("format", version, schema::VERSION), ("instruction set", isa_version, ISA_VERSION)]
    {
        if !(1..=newest).contains(&found) {
            return Err(Flaw::Version { what, found, newest });
        }
    }
    if number(16..24) != file.len() as u64 {
        return Err(Flaw::Length { found: file.len(), stated: number(16..24) });
    }
    let (body, checksum) = file.split_at(file.len() - CHECKSUM_BYTES);
    if xxh3_128(body).to_le_bytes() != checksum {
        return Err(Flaw::Checksum);
    }

    let json = body[HEADER_BYTES..].get(..number(24..32) as usize).unwrap_or_default();
    let description = schema::read(version, isa_version, json)?;
    let mut end = (HEADER_BYTES + json.len()).next_multiple_of(PAGE_BYTES);
    let mut sections = Vec::new();
    for length in description.section_lengths() {
        // A sum that saturates matches no file's length.
        let start = end;
        end = end.saturating_add(length as usize);
        sections.push(start..end);
    }
    if end != body.len() || !description.is_consistent() {
        return Err(Flaw::Contradiction);
    }
    Ok((description, sections))
}
