//! Keeps a call from writing over one of its own inputs.

use std::path::{Path, PathBuf};

use millstream_import::{Checkpoint, is_gguf};
use millstream_io::files;
use millstream_tokenizer::TextFiles;

use crate::{Error, Result};

/// The file that a value was read from, if any. Values are equal wherever they came from.
#[derive(Clone, Debug, Default, Eq)]
pub struct ReadFrom(pub Option<PathBuf>);

impl PartialEq for ReadFrom {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A file itself, or the files of a checkpoint.
fn files_of(input: &Path) -> Vec<PathBuf> {
    if !input.is_dir() && !is_gguf(input) {
        return vec![input.to_owned()];
    }
    let weights = Checkpoint::open(input).map_or(Vec::new(), |checkpoint| checkpoint.files().to_vec());
    [weights, TextFiles::paths(input), vec![input.to_owned(), input.join(millstream_io::names::CONFIG)]]
        .concat()
}

/// Refuses an output that is among the inputs. Those may be files, checkpoints' folders, or names of neither.
pub fn check<'a>(outputs: &[&Path], inputs: impl Iterator<Item = &'a Path>) -> Result {
    let existing = Vec::from_iter(outputs.iter().filter(|output| output.is_file()));
    if existing.is_empty() {
        return Ok(());
    }
    let inputs = Vec::from_iter(inputs.flat_map(files_of));
    match existing.into_iter().find(|output| inputs.iter().any(|input| files::is_same_file(input, output))) {
        Some(output) => {
            Err(Error::file(output, "this is one of the command's inputs; write to another file"))
        }
        None => Ok(()),
    }
}
