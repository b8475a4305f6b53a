//! A file that holds one program, as `millstream asm` writes it. `docs/formats.md` has its layout.

use std::path::{Path, PathBuf};

use millstream_io::{ErrorKind, Failure, files};
use millstream_isa::assembly::MAX_INSTRUCTIONS;
use millstream_isa::{
    Fault, INSTRUCTION_BYTES, ISA_VERSION, Instruction, decode_program, encode_program, version_needed,
};
use xxhash_rust::xxh3::xxh3_64;

/// Every version starts with this, and then its number.
const MAGIC: &[u8; 8] = b"MILLPROG";
/// The version that this release writes.
const PROGRAM_VERSION: u32 = 1;
const MAX_FILE_BYTES: usize = (MAX_INSTRUCTIONS + 1) * INSTRUCTION_BYTES;

/// Why a program's file cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages are the documentation")]
pub enum ProgramError {
    #[error("{0}: the program is truncated or damaged: its checksum does not match; assemble it again")]
    Damaged(PathBuf),
    #[error(
        "{path}: the program's file has version {version}, and this release reads 1 to {PROGRAM_VERSION}; upgrade \
         Millstream, or assemble the program again"
    )]
    Version { path: PathBuf, version: u32 },
    #[error(
        "{path}: the program needs version {version} of the ISA, and this release has 1 to {ISA_VERSION}; upgrade Millstream"
    )]
    Isa { path: PathBuf, version: u32 },
    #[error("{path}: {source}; assemble the program again")]
    Encoding { path: PathBuf, source: Fault },
    #[error(transparent)]
    Io(#[from] millstream_io::Error),
}

impl Failure for ProgramError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Io(error) => error.kind(),
            _ => ErrorKind::Input,
        }
    }
}

/// What a file of any version holds.
struct Stored<'a> {
    /// The version of the ISA that the program needs.
    isa_version: u32,
    code: &'a [u8],
}

impl<'a> Stored<'a> {
    /// The magic, the version, the ISA's version, the code, and the XXH3-64 of all that. `None` if it is damaged.
    fn from_v1(file: &'a [u8]) -> Option<Self> {
        let (body, checksum) = file.split_last_chunk()?;
        let (isa_version, code) = body.get(MAGIC.len() + 4..)?.split_first_chunk()?;
        (xxh3_64(body).to_le_bytes() == *checksum)
            .then_some(Self { isa_version: u32::from_le_bytes(*isa_version), code })
    }

    fn to_v1(&self) -> Vec<u8> {
        let mut file = [&MAGIC[..], &1u32.to_le_bytes(), &self.isa_version.to_le_bytes(), self.code].concat();
        file.extend(xxh3_64(&file).to_le_bytes());
        file
    }
}

/// Whether a regular file claims to hold a program.
pub fn is_program_file(path: &Path) -> bool {
    files::starts_with(path, MAGIC)
}

/// Writes a program atomically.
pub fn write_program(path: &Path, program: &[Instruction]) -> Result<(), ProgramError> {
    let stored = Stored { isa_version: version_needed(program), code: &encode_program(program) };
    Ok(files::write(path, &stored.to_v1())?)
}

/// Reads a program, and checks its versions, its checksum and each instruction's encoding.
pub fn read_program(path: &Path) -> Result<Vec<Instruction>, ProgramError> {
    let program = parse_program(path, &files::read(path, MAX_FILE_BYTES as u64)?)?;
    program.ok_or_else(|| ProgramError::Damaged(path.to_owned()))
}

/// The same, for a file that has been read. `None` if it does not claim to hold a program.
pub fn parse_program(path: &Path, file: &[u8]) -> Result<Option<Vec<Instruction>>, ProgramError> {
    let Some(rest) = file.strip_prefix(MAGIC) else { return Ok(None) };
    files::check_size(path, file.len() as u64, MAX_FILE_BYTES as u64)?;
    let path = path.to_owned();
    let stored = match rest.first_chunk().map(|&version| u32::from_le_bytes(version)) {
        Some(1) => Stored::from_v1(file),
        Some(version) => return Err(ProgramError::Version { path, version }),
        None => None,
    };
    let Some(Stored { isa_version, code }) = stored else { return Err(ProgramError::Damaged(path)) };
    if !(1..=ISA_VERSION).contains(&isa_version) {
        return Err(ProgramError::Isa { path, version: isa_version });
    }
    decode_program(code).map(Some).map_err(|source| ProgramError::Encoding { path, source })
}

#[test]
fn a_file_opens_unless_it_is_damaged_or_of_a_later_version() {
    let program = millstream_isa::assembly::assemble("sync").unwrap();
    let file = |isa_version| Stored { isa_version, code: &encode_program(&program) }.to_v1();
    let parse = |file: &[u8]| parse_program(Path::new("program"), file);
    for version in 1..=ISA_VERSION {
        assert_eq!(parse(&file(version)).unwrap().as_ref(), Some(&program));
    }
    assert!(matches!(parse(&file(ISA_VERSION + 1)), Err(ProgramError::Isa { .. })));
    let mut later = file(1);
    later[MAGIC.len()] = 2;
    assert!(matches!(parse(&later), Err(ProgramError::Version { version: 2, .. })));
    for length in MAGIC.len()..later.len() {
        assert!(matches!(parse(&file(1)[..length]), Err(ProgramError::Damaged(_))), "{length}");
    }
}
