//! What several targets share. A target fails by panicking, by taking too long, or by taking too much memory.

use std::path::Path;

use millstream_graph::{Model, Weights};
use millstream_import::Checkpoint;
use millstream_isa::assembly::{assemble, disassemble};
use millstream_isa::{Instruction, decode_program, encode_program};

/// A program must survive the trips through bytes and through text.
pub fn check_round_trips(program: &[Instruction]) {
    assert_eq!(decode_program(&encode_program(program)).as_deref(), Ok(program));
    assert_eq!(assemble(&disassemble(program, |_| None)).as_deref(), Ok(program));
}

/// A checkpoint that gives a model must have all its weights, and may refuse only those that are not finite.
pub fn read_every_weight(checkpoint: &Checkpoint, model: &Model) {
    for param in model.params() {
        match checkpoint.read(param) {
            Ok(values) => assert!(values.iter().all(|value| value.is_finite())),
            Err(error) => assert!(error.to_string().contains(" at element "), "{error}"),
        }
        checkpoint.release(param);
    }
}

/// The text that a file of these bytes is read as, if any.
pub fn text(bytes: &[u8]) -> Option<String> {
    millstream_io::files::decode_text(Path::new("input"), bytes).ok().map(String::from)
}

/// Gives `read` a file that holds these bytes.
pub fn as_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read(file.path())
}
