//! Programs that are written by hand, and the memories that they run in.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use millstream_compiler::RaceError;
use millstream_image::{Origin, Section, is_program_file, parse_program};
use millstream_io::limits::TEXT_BYTES;
use millstream_io::{ErrorKind, Failure, files};
use millstream_isa::access::Limits;
use millstream_isa::assembly::{MAX_INSTRUCTIONS, assemble_with_lines, disassemble};
use millstream_isa::{DramLayout, INSTRUCTION_BYTES, Instruction, Machine, version_needed};

use crate::{Error, Result};

/// The program lies at address 0, and DRAM is writable from here.
pub(super) const WRITABLE_START: u64 = 0x100_0000;
/// How much is writable, unless the machine has less.
pub(super) const WRITABLE_BYTES: u64 = 1 << 28;
const _: () = assert!(MAX_INSTRUCTIONS * INSTRUCTION_BYTES <= WRITABLE_START as usize);

/// The most instructions that a profile lists one by one.
const MOST_NAMED: usize = 256;

/// The memories that such a program has.
pub(super) fn limits(machine: &Machine) -> Limits {
    let total_bytes = machine.platform.memory.bytes.clamp(WRITABLE_START, WRITABLE_START + WRITABLE_BYTES);
    Limits {
        scratchpad_bytes: machine.core.scratchpad.bytes,
        dram: DramLayout { read_only_bytes: WRITABLE_START, total_bytes },
    }
}

/// Instructions of the ISA. It is parsed from assembly, and prints as assembly.
///
/// ```
/// let program: millstream::Program = "BOUND reg = r1 most = 8  # the rows".parse()?;
/// assert_eq!(program.to_string(), "bound reg=r1 most=8\n");
/// # Ok::<(), millstream::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) code: Vec<Instruction>,
    /// The file that it was read from.
    pub(super) path: Option<PathBuf>,
    /// The assembly that it was parsed from, and each instruction's line in that.
    text: Option<(String, Vec<usize>)>,
    /// The operators of a model's program.
    sections: Vec<Section>,
}

/// A failure at a place in a program.
#[derive(Debug, thiserror::Error)]
#[error("{place}{source}{aside}")]
struct Located<E: Failure> {
    place: String,
    source: E,
    aside: String,
}

impl<E: Failure> Failure for Located<E> {
    fn kind(&self) -> ErrorKind {
        self.source.kind()
    }
}

fn prefix(path: Option<&Path>) -> String {
    path.map_or_else(String::new, |path| format!("{}: ", path.display()))
}

impl Program {
    /// Reads assembly, or a file that [`assemble`](crate::assemble) wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = files::read(path, TEXT_BYTES)?;
        match parse_program(path, &bytes)? {
            Some(code) => Self { path: Some(path.to_owned()), ..Self::of(code, Vec::new()) }.unless_empty(),
            None => Self::assembled(files::decode_text(path, &bytes)?.into_owned(), Some(path)),
        }
    }

    /// How many instructions it has.
    pub fn instructions(&self) -> usize {
        self.code.len()
    }

    /// The earliest version of the ISA that has all of them.
    pub fn isa_version(&self) -> u32 {
        version_needed(&self.code)
    }

    /// Whether a file is one that [`assemble`](crate::assemble) wrote, or is named as assembly is.
    pub(super) fn is_at(path: &Path) -> bool {
        let is_assembly =
            |extension: &OsStr| ["s", "asm"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        is_program_file(path) || path.extension().is_some_and(is_assembly)
    }

    /// A name for each instruction in a profile: its line and its mnemonic, or in a long program the mnemonic alone.
    pub(super) fn named_instructions(&self) -> Vec<Section> {
        let section = |(start, instruction): (usize, &Instruction)| {
            let mnemonic = instruction.op.mnemonic();
            let label = match &self.text {
                _ if self.code.len() > MOST_NAMED => mnemonic.to_string(),
                Some((_, lines)) => format!("line {}: {mnemonic}", lines[start]),
                None => format!("{start}: {mnemonic}"),
            };
            Section { start, origin: Origin { label, layer: None } }
        };
        self.code.iter().enumerate().map(section).collect()
    }

    pub(super) fn of(code: Vec<Instruction>, sections: Vec<Section>) -> Self {
        Self { code, path: None, text: None, sections }
    }

    fn assembled(text: String, path: Option<&Path>) -> Result<Self> {
        let (code, lines) = assemble_with_lines(&text).map_err(|source| Located {
            place: prefix(path),
            source,
            aside: String::new(),
        })?;
        Self { code, path: path.map(Path::to_owned), text: Some((text, lines)), sections: Vec::new() }
            .unless_empty()
    }

    fn unless_empty(self) -> Result<Self> {
        if self.code.is_empty() {
            let file = prefix(self.path.as_deref());
            return Err(Error::refusal(format!(
                "{file}there are no instructions; docs/isa.md has an example"
            )));
        }
        Ok(self)
    }

    /// An instruction as it was written, with its line if it has one.
    fn quote(&self, index: usize) -> Option<String> {
        let Some((text, lines)) = &self.text else { return Some(format!("`{}`", self.code.get(index)?)) };
        let line = *lines.get(index)?;
        let written = text.lines().nth(line - 1)?.split('#').next()?;
        Some(format!("line {line}, `{:.200}`", Vec::from_iter(written.split_whitespace()).join(" ")))
    }

    /// Adds the file to a failure, the instruction that it is about, and another that it mentions.
    pub(super) fn locate(&self, source: impl Failure, index: Option<usize>, other: Option<usize>) -> Error {
        let quoted = index.and_then(|index| self.quote(index)).map_or_else(String::new, |quote| quote + ": ");
        let aside = other.and_then(|other| Some(format!(". Instruction {other} is {}", self.quote(other)?)));
        Located { place: prefix(self.path.as_deref()) + &quoted, source, aside: aside.unwrap_or_default() }
            .into()
    }

    pub(super) fn refused(&self, refusal: RaceError) -> Error {
        let (index, other) = refusal.instructions();
        self.locate(refusal, Some(index), other)
    }
}

impl FromStr for Program {
    type Err = Error;

    fn from_str(assembly: &str) -> Result<Self> {
        Self::assembled(assembly.to_owned(), None)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut sections = self.sections.iter().peekable();
        out.write_str(&disassemble(&self.code, |index| {
            let section = sections.next_if(|section| section.start == index)?;
            Some(format!("{index}: {}", section.origin))
        }))
    }
}
