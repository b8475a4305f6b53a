//! Seeded text that a model writes itself, for when the user gives none.

use std::path::Path;

use millstream_io::{check_cancelled, files};
use millstream_runtime::{Sampler, Sampling};
use millstream_tokenizer::Tokenizer;
use xxhash_rust::xxh3::xxh3_64;

use crate::candidate::each_window;
use crate::corpus::{as_bytes, sha256};
use crate::{Candidate, Corpus, Result, Source, Window, health};

/// Without the long tail, a small model's text stays text over a whole window.
const TOP_P: f32 = 0.95;
/// The first words of many kinds of text, one to a line. Left to itself, a chat model writes little but chat.
const OPENINGS: &str = include_str!("openings.txt");
/// Short passages of further kinds and languages.
const GENERAL: &str = include_str!("general.txt");

/// A model that writes windows of text.
pub(crate) struct Generator<'a> {
    pub(crate) candidate: Candidate,
    /// The tokens that come before any text.
    pub(crate) opening: Vec<u32>,
    /// The last windows each continue one of these.
    pub(crate) themes: Vec<Vec<u32>>,
    /// Tokens that would end a theme before its window does.
    pub(crate) stop_tokens: Vec<u32>,
    /// Keeps each window, since writing one takes far longer than scoring it.
    pub(crate) folder: &'a Path,
}

fn openings() -> impl Iterator<Item = String> {
    OPENINGS.lines().map(|line| line.replace("\\n", "\n"))
}

/// The tokens of each of our openings.
pub(crate) fn themes(tokenizer: &Tokenizer) -> Result<Vec<Vec<u32>>> {
    openings().map(|opening| Ok(tokenizer.encode(&opening, false)?)).collect()
}

/// Text of many kinds, which calibration adds to whatever it is given.
pub(crate) fn general_text() -> String {
    Vec::from_iter(openings().chain([GENERAL.to_owned()])).join("\n\n")
}

impl Generator<'_> {
    /// Each `purpose` has its own text for a seed.
    pub(crate) fn write(
        &self,
        purpose: &str,
        seed: u64,
        lengths: &[usize],
        first_scored: usize,
    ) -> Result<Corpus> {
        let precision = &self.candidate.image.manifest().precision;
        let windows =
            each_window(&format!("Generating {purpose} text"), lengths.len(), |number, threads| {
                let theme = self.themes.get(lengths.len() - 1 - number).map(Vec::as_slice);
                let seed = xxh3_64(format!("{purpose} {seed} {number}").as_bytes())
                    ^ theme.map_or(0, |theme| xxh3_64(&as_bytes(theme)));
                let path = self.folder.join(format!("{precision}-{seed:016x}-{}", lengths[number]));
                if let Some(bytes) = files::read_entry(&path) {
                    return Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect());
                }
                let ids = self.window(theme, seed, lengths[number], threads)?;
                files::write_entry(&path, &[&as_bytes(&ids)])?;
                Ok(ids)
            })?;
        let name = format!("{purpose} text that the {precision} model generated from seed {seed}");
        let sha256 = sha256(&as_bytes(&windows.concat()));
        let windows = windows.into_iter().map(|ids| Window::scored_from(first_scored, ids)).collect();
        Ok(Source { name, sha256, windows, coverage: None }.into())
    }

    /// Without a theme, a random first token spreads the windows over the subjects that the model knows.
    fn window(&self, theme: Option<&[u32]>, seed: u64, length: usize, threads: usize) -> Result<Vec<u32>> {
        let random = [(seed % self.candidate.image.vocabulary() as u64) as u32];
        let mut ids = [&self.opening, theme.unwrap_or(&random)].concat();
        ids.truncate(length);
        let mut sampler =
            Sampler::new(Sampling { temperature: 1.0, top_p: TOP_P, seed, ..Sampling::default() })?;
        let mut session = self.candidate.start(threads)?;
        while ids.len() < length {
            check_cancelled()?;
            session.feed(&ids[session.tokens().len()..])?;
            let mut logits = session.logits(0)?.to_vec();
            health::device_ran(&logits, &ids)?;
            for &id in self.stop_tokens.iter().filter(|_| theme.is_some()) {
                logits.get_mut(id as usize).into_iter().for_each(|logit| *logit = f32::MIN);
            }
            ids.push(sampler.sample(&logits)?);
        }
        Ok(ids)
    }
}
