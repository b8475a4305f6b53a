//! Programs written by hand: reading them in either form, and the DRAM that they run in.

use std::path::Path;

use millstream_image::{is_program_file, read_program};
use millstream_io::files;
use millstream_io::limits::TEXT_BYTES;
use millstream_isa::access::Limits;
use millstream_isa::assembly::{MAX_INSTRUCTIONS, assemble};
use millstream_isa::{DramLayout, INSTRUCTION_BYTES, Instruction, Machine};

use crate::{Error, Result};

/// The program lies at address 0, and DRAM is writable from here.
pub const WRITABLE_START: u64 = 0x100_0000;
/// How much is writable, unless the machine has less.
pub const WRITABLE_BYTES: u64 = 1 << 28;
const _: () = assert!(MAX_INSTRUCTIONS * INSTRUCTION_BYTES <= WRITABLE_START as usize);

/// Reads assembly, or a file that `asm` wrote.
pub fn read(path: &Path) -> Result<Vec<Instruction>> {
    let program = if is_program_file(path) {
        read_program(path)?
    } else {
        assemble(&files::read_text(path, TEXT_BYTES)?).map_err(|error| Error::file(path, error))?
    };
    if program.is_empty() {
        return Err(Error::file(path, "there are no instructions; docs/isa.md has an example"));
    }
    Ok(program)
}

/// The memories that such a program has.
pub fn limits(machine: &Machine) -> Limits {
    let total_bytes = machine.platform.memory.bytes.clamp(WRITABLE_START, WRITABLE_START + WRITABLE_BYTES);
    Limits {
        scratchpad_bytes: machine.core.scratchpad.bytes,
        dram: DramLayout { read_only_bytes: WRITABLE_START, total_bytes },
    }
}
