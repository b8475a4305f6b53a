//! Seeded text that a model writes itself, for when the user gives none.

use std::ops::ControlFlow;
use std::path::Path;

use millstream_runtime::{Generation, files, generate};
use millstream_text::Sampling;
use xxhash_rust::xxh3::xxh3_64;

use crate::corpus::sha256;
use crate::subject::each_window;
use crate::{Corpus, Result, Subject};

/// Without the long tail, a small model's text stays text over a whole window.
const TOP_P: f32 = 0.95;

/// A model that writes windows of text.
pub(crate) struct Author<'a> {
    pub(crate) subject: Subject,
    /// The tokens that come before any text.
    pub(crate) opening: Vec<u32>,
    /// Keeps each window, since writing one takes far longer than scoring it.
    pub(crate) folder: &'a Path,
}

fn as_bytes(ids: &[u32]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_le_bytes()).collect()
}

impl Author<'_> {
    /// Each `purpose` has its own text for a seed.
    pub(crate) fn write(
        &self,
        purpose: &str,
        seed: u64,
        lengths: &[usize],
        first_scored: usize,
    ) -> Result<Corpus> {
        let precision = &self.subject.image.manifest().precision;
        let windows =
            each_window(&format!("Generating {purpose} text"), lengths.len(), |number, threads| {
                let seed = xxh3_64(format!("{purpose} {seed} {number}").as_bytes());
                let path = self.folder.join(format!("{precision}-{seed:016x}-{}", lengths[number]));
                if let Some(bytes) = files::read_entry(&path) {
                    return Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect());
                }
                let ids = self.window(seed, lengths[number], threads)?;
                files::write_entry(&path, &[&as_bytes(&ids)]).map(|()| ids)
            })?;
        let source = format!("{purpose} text that the {precision} model generated from seed {seed}");
        Ok(Corpus { sha256: sha256(&as_bytes(&windows.concat())), windows, first_scored, source })
    }

    /// A random first token spreads the windows over the subjects that the model knows.
    fn window(&self, seed: u64, length: usize, threads: usize) -> Result<Vec<u32>> {
        let mut ids = [&self.opening[..], &[(seed % self.subject.image.vocabulary() as u64) as u32]].concat();
        ids.truncate(length);
        let settings = Generation {
            sampling: Sampling { temperature: 1.0, top_k: 0, top_p: TOP_P, seed },
            max_tokens: length - ids.len(),
            stop_tokens: Vec::new(),
            speculate: false,
        };
        let mut session = self.subject.start(threads)?;
        session.feed(&ids)?;
        generate(&mut session, &settings, &mut |id| {
            ids.push(id);
            ControlFlow::Continue(())
        })?;
        Ok(ids)
    }
}
