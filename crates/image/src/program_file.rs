//! A file that holds one program, as `millstream asm` writes it. `docs/formats.md` has its layout.

use std::path::Path;

use millstream_io::files;
use millstream_isa::assembly::MAX_INSTRUCTIONS;
use millstream_isa::{INSTRUCTION_BYTES, ISA_VERSION, Instruction, decode_program, encode_program};
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;
use crate::error::Result;

/// The version of the file format that this release writes.
const PROGRAM_VERSION: u32 = 1;

const MAGIC: &[u8; 8] = b"MILLPROG";

fn header() -> Vec<u8> {
    [&MAGIC[..], &PROGRAM_VERSION.to_le_bytes(), &ISA_VERSION.to_le_bytes()].concat()
}

/// Whether a file claims to hold a program.
pub fn is_program_file(path: &Path) -> bool {
    files::starts_with(path, MAGIC)
}

/// Writes a program atomically.
pub fn write_program(path: &Path, program: &[Instruction]) -> Result {
    let mut bytes = [header(), encode_program(program)].concat();
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    Ok(files::write(path, &bytes)?)
}

/// Reads a program, and checks its versions, its checksum and each instruction's encoding.
pub fn read_program(path: &Path) -> Result<Vec<Instruction>> {
    let damaged =
        |problem: &dyn std::fmt::Display| Error::file(path, format!("{problem}; assemble the program again"));
    let bytes =
        files::read(path, (header().len() + MAX_INSTRUCTIONS * INSTRUCTION_BYTES + size_of::<u64>()) as u64)?;
    let body = bytes.split_last_chunk().filter(|(body, checksum)| xxh3_64(body).to_le_bytes() == **checksum);
    let (body, _) =
        body.ok_or_else(|| damaged(&"the program is truncated or damaged: its checksum does not match"))?;
    let code = body
        .strip_prefix(&header()[..])
        .ok_or_else(|| damaged(&"the program is for another version of Millstream"))?;
    decode_program(code).map_err(|fault| damaged(&fault))
}
