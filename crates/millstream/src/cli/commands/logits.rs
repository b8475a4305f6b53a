//! `millstream logits`

use std::io::{BufWriter, Seek, Write};
use std::path::PathBuf;

use clap::Args;
use millstream_io::{Progress, files};
use millstream_runtime::Session;
use serde_json::{Map, Value, json};

use crate::cli::flags::RunFlags;
use crate::cli::ids::Ids;
use crate::cli::output::Output;
use crate::{Error, Result};

#[derive(Args)]
pub struct Logits {
    /// A hub name, a checkpoint's folder or an image
    model: PathBuf,
    /// A JSON array of token ids
    #[arg(long, value_name = "FILE.json")]
    ids: PathBuf,
    /// Receives f32 `logits` [positions, vocabulary], and `mtp_logits` if the model has a draft network
    #[arg(short, long, value_name = "OUT.safetensors")]
    out: PathBuf,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

impl Logits {
    pub fn run(&self) -> Result {
        let file = Ids::read(&self.ids)?;
        let (ids, mut session) = (&file.ids, self.run.session(&self.model, file.ids.len())?);
        session.check_room(ids.len())?;
        file.check(&session)?;
        let width = session.image().manifest().logits.width;
        let mut tensors = vec![("logits", ids.len())];
        if session.enable_drafting() && ids.len() > 1 {
            tensors.push(("mtp_logits", ids.len() - 1));
        }
        files::write_with(&self.out, |out| {
            out.write_all(&safetensors_header(&tensors, width)).map_err(Error::io("write", &self.out))?;
            self.write_rows(&mut session, ids, tensors.len() > 1, out)
        })?;
        let json = json!({"positions": ids.len(), "vocabulary": width, "chunk": session.chunk(), "path": self.out.to_string_lossy()});
        self.output
            .report(&json, format_args!("Wrote {} × {width} logits to {}", ids.len(), self.out.display()))
    }

    /// Rows go out as they are computed, so memory does not grow with the text.
    fn write_rows(
        &self,
        session: &mut Session,
        ids: &[u32],
        with_drafts: bool,
        out: &mut dyn Write,
    ) -> Result {
        let failed = Error::io("write", &self.out);
        let copy_rows = |session: &mut Session, rows: usize, out: &mut dyn Write| {
            (0..rows).try_for_each(|row| {
                let bytes: Vec<u8> = session.logits(row)?.iter().flat_map(|x| x.to_le_bytes()).collect();
                out.write_all(&bytes).map_err(&failed)
            })
        };
        let mut drafts =
            with_drafts.then(|| tempfile::tempfile().map(BufWriter::new)).transpose().map_err(&failed)?;
        let mut progress = Progress::new("Computing logits", ids.len() as u64);
        for chunk in ids.chunks(session.chunk()) {
            session.score(chunk)?;
            copy_rows(session, chunk.len(), out)?;
            if let Some(drafts) = &mut drafts {
                // The last position has no following token, so it gets a stand-in and its row is dropped.
                let next = ids.get(session.tokens().len());
                session.draft(next.copied().unwrap_or(0), chunk.len())?;
                copy_rows(session, chunk.len() - usize::from(next.is_none()), drafts)?;
            }
            progress.advance(chunk.len() as u64);
        }
        if let Some(mut drafts) = drafts {
            drafts.rewind().and_then(|()| std::io::copy(drafts.get_mut(), out)).map_err(&failed)?;
        }
        Ok(())
    }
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
