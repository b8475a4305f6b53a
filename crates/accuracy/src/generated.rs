//! Seeded text that a model writes itself, where there is none or too little.

use std::path::Path;

use millstream_io::{check_cancelled, files};
use millstream_runtime::{Sampler, Sampling};
use xxhash_rust::xxh3::xxh3_64;

use crate::candidate::each_window;
use crate::corpus::as_bytes;
use crate::{Candidate, Result, health};

/// Without the long tail, a small model's text stays text over a whole window.
const TOP_P: f32 = 0.95;

/// A model that writes windows of text.
pub(crate) struct Generator<'a> {
    pub(crate) candidate: Candidate,
    /// The tokens that come before any text.
    pub(crate) opening: Vec<u32>,
    /// Tokens that would end a given start's text before its window does.
    pub(crate) stop_tokens: Vec<u32>,
    /// Keeps each window, since writing one takes far longer than scoring it.
    pub(crate) folder: &'a Path,
}

impl Generator<'_> {
    /// Windows of these `lengths`, each of which continues its start if there is one. Each `purpose` has its own text for
    /// a seed.
    pub(crate) fn write(
        &self,
        purpose: &str,
        seed: u64,
        starts: &[Vec<u32>],
        lengths: &[usize],
    ) -> Result<Vec<Vec<u32>>> {
        let precision = &self.candidate.image.manifest().precision;
        each_window(&format!("Generating {purpose} text"), lengths.len(), |number, threads| {
            let start = starts.get(number).map(Vec::as_slice);
            if let Some(whole) = start.filter(|start| start.len() == lengths[number]) {
                return Ok(whole.to_vec());
            }
            let seed = xxh3_64(format!("{purpose} {seed} {number}").as_bytes())
                ^ start.map_or(0, |start| xxh3_64(&as_bytes(start)));
            let path = self.folder.join(format!("{precision}-{seed:016x}-{}", lengths[number]));
            if let Some(bytes) = files::read_entry(&path) {
                return Ok(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect());
            }
            let ids = self.window(start, seed, lengths[number], threads)?;
            files::write_entry(&path, &[&as_bytes(&ids)])?;
            Ok(ids)
        })
    }

    /// Without a start, a random first token spreads the windows over the subjects that the model knows.
    fn window(&self, start: Option<&[u32]>, seed: u64, length: usize, threads: usize) -> Result<Vec<u32>> {
        let random = [(seed % self.candidate.image.vocabulary() as u64) as u32];
        let mut ids = start.map_or_else(|| [&self.opening, &random[..]].concat(), <[_]>::to_vec);
        ids.truncate(length);
        let mut sampler =
            Sampler::new(Sampling { temperature: 1.0, top_p: TOP_P, seed, ..Sampling::default() })?;
        let mut session = self.candidate.start(threads)?;
        while ids.len() < length {
            check_cancelled()?;
            session.feed(&ids[session.tokens().len()..])?;
            let mut logits = session.logits(0)?.to_vec();
            health::device_ran(&logits, &ids)?;
            for &id in self.stop_tokens.iter().filter(|_| start.is_some()) {
                logits.get_mut(id as usize).into_iter().for_each(|logit| *logit = f32::MIN);
            }
            ids.push(sampler.sample(&logits)?);
        }
        Ok(ids)
    }
}
