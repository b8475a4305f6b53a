//! The logits of a sequence, as a safetensors file.

use std::fmt;
use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use millstream_io::{Progress, files};
use millstream_runtime::Session;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Options, TokenIds, lossy_path};
use crate::{Error, Result};

/// What [`write_logits`] wrote. It prints as `millstream logits` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WrittenLogits {
    /// The rows of `logits`.
    pub positions: usize,
    /// Its columns.
    pub vocabulary: usize,
    /// The most tokens that went to the device at once.
    pub chunk: usize,
    /// The file.
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
}

impl fmt::Display for WrittenLogits {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Wrote {} × {} logits to {}", self.positions, self.vocabulary, self.path.display())
    }
}

/// Writes f32 `logits` as [positions, vocabulary], and `mtp_logits` if the model has a draft network. Rows go out as they
/// are computed, so unlike [`Model::logits`](super::Model::logits) it takes no more memory for a longer text.
pub fn write_logits(
    model: impl AsRef<Path>,
    ids: impl Into<TokenIds>,
    out: impl AsRef<Path>,
    options: &Options,
) -> Result<WrittenLogits> {
    let (model, path) = (model.as_ref(), out.as_ref());
    let given = ids.into();
    options.run(|| {
        given.check_not_empty()?;
        options.check_outputs(&[path], &Vec::from_iter(given.file().into_iter().chain([model])))?;
        files::check_folder(path)?;
        let mut session = options.recipe.session(model, given.len(), &options.devices)?;
        session.check_room(given.len())?;
        let vocabulary = session.image().vocabulary();
        let ids = given.within(vocabulary)?;

        let mut tensors = vec![("logits", ids.len())];
        let mut drafts = None;
        if ids.len() > 1 && session.enable_drafting() {
            tensors.push(("mtp_logits", ids.len() - 1));
            drafts = Some(Spool::for_output(path)?);
        }
        files::write_with(path, |out| {
            out.write_all(&safetensors_header(&tensors, vocabulary)).map_err(Error::io("write", path))?;
            write_rows(&mut session, ids, out, path, drafts.as_mut())?;
            drafts.take().map_or(Ok(()), |drafts| drafts.copy_to(out, path))
        })?;
        Ok(WrittenLogits { positions: ids.len(), vocabulary, chunk: session.chunk(), path: path.to_owned() })
    })
}

/// Holds the second tensor's rows until the first is whole.
struct Spool {
    file: BufWriter<File>,
    /// What errors call it.
    name: PathBuf,
}

impl Spool {
    /// It lies beside the output, which needs that room anyway. Only a stream's needs the temporary folder.
    fn for_output(output: &Path) -> Result<Self> {
        let (folder, name) = if files::is_stream(output) {
            let folder = std::env::temp_dir();
            let name = format!("a temporary file in {} (TMPDIR)", folder.display());
            (folder, name.into())
        } else {
            let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty());
            (folder.unwrap_or(Path::new(".")).to_owned(), output.to_owned())
        };
        let file = tempfile::tempfile_in(folder).map_err(Error::io("write", &name))?;
        Ok(Self { file: BufWriter::new(file), name })
    }

    fn copy_to(mut self, out: &mut dyn Write, path: &Path) -> Result {
        self.file.rewind().map_err(Error::io("write", &self.name))?;
        std::io::copy(self.file.get_mut(), out).map(drop).map_err(Error::io("write", path))
    }
}

fn write_rows(
    session: &mut Session,
    ids: &[u32],
    out: &mut dyn Write,
    path: &Path,
    mut drafts: Option<&mut Spool>,
) -> Result {
    let mut progress = Progress::new("Computing logits", ids.len() as u64);
    for chunk in ids.chunks(session.chunk()) {
        session.score(chunk)?;
        copy_rows(session, chunk.len(), out, path)?;
        if let Some(Spool { file, name }) = &mut drafts {
            // The last position has no following token, so it gets a stand-in and its row is dropped.
            let next = ids.get(session.tokens().len());
            session.draft(next.copied().unwrap_or(0), chunk.len())?;
            copy_rows(session, chunk.len() - usize::from(next.is_none()), file, name)?;
        }
        progress.advance(chunk.len() as u64);
    }
    Ok(())
}

fn copy_rows(session: &mut Session, rows: usize, out: &mut dyn Write, path: &Path) -> Result {
    for row in 0..rows {
        let words = Vec::from_iter(session.logits(row)?.iter().map(|logit| logit.to_le_bytes()));
        out.write_all(words.as_flattened()).map_err(Error::io("write", path))?;
    }
    Ok(())
}

/// The start of a file whose f32 tensors, with these names and rows, follow in this order.
fn safetensors_header(tensors: &[(&str, usize)], width: usize) -> Vec<u8> {
    let (mut entries, mut start) = (Map::new(), 0);
    for &(name, rows) in tensors {
        let end = start + 4 * rows as u64 * width as u64;
        entries.insert(
            name.to_owned(),
            json!({"dtype": "F32", "shape": [rows, width], "data_offsets": [start, end]}),
        );
        start = end;
    }
    let mut text = Value::Object(entries).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes()[..], &text].concat()
}
