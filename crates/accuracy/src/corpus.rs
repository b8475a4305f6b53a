//! Text, cut into windows of tokens.

use std::collections::HashSet;
use std::path::Path;

use millstream_io::{files, limits};
use millstream_tokenizer::Tokenizer;

use crate::{Error, Result};

/// Texts overlap if they share a run of this many tokens.
const SHARED_RUN: usize = 64;
/// Cutting a text short may change its last few tokens.
const SPARE_TOKENS: usize = 64;
/// Calibration takes at most so many windows of a text, spread over at most `CALIBRATION_REACH` of them.
const CALIBRATION_WINDOWS: usize = 64;
const CALIBRATION_REACH: usize = 1024;

/// How much text is scored. The second half of each window is, and the last window may be cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    /// Tokens in a window.
    pub length: usize,
    /// Positions to score in all.
    pub positions: usize,
}

impl Windows {
    /// The usual length.
    pub const LENGTH: usize = 512;

    pub(crate) fn first_scored(self) -> usize {
        self.length / 2
    }

    pub(crate) fn lengths(self) -> Vec<usize> {
        let scored = self.length - self.first_scored();
        (0..self.positions)
            .step_by(scored)
            .map(|done| self.first_scored() + scored.min(self.positions - done))
            .collect()
    }
}

/// Windows of tokens, each of which is run from an empty state.
#[derive(Clone, Debug)]
pub struct Corpus {
    /// The tokens.
    pub windows: Vec<Vec<u32>>,
    /// Each window is scored from this position on.
    pub first_scored: usize,
    /// The file, or how the text was generated.
    pub source: String,
    /// Of a file's text with plain line ends, or of generated ids as little-endian words.
    pub sha256: String,
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The tokens, such as BOS, that the tokenizer puts before any text.
pub(crate) fn opening(tokenizer: &Tokenizer) -> Result<Vec<u32>> {
    let (bare, mut dressed) = (tokenizer.encode("a", false)?, tokenizer.encode("a", true)?);
    dressed.truncate(dressed.iter().position(|id| bare.first() == Some(id)).unwrap_or(0));
    Ok(dressed)
}

/// The start of a file, as tokens.
struct Text<'a> {
    path: &'a Path,
    sha256: String,
    opening: Vec<u32>,
    tokens: Vec<u32>,
}

impl<'a> Text<'a> {
    /// Tokenizes little more than is `wanted`, however long the file is.
    fn read(path: &'a Path, tokenizer: &Tokenizer, wanted: usize) -> Result<Self> {
        let (text, mut end) = (files::read_text(path, limits::TEXT_BYTES)?, 5 * wanted);
        let tokens = loop {
            end = (end..text.len()).find(|&end| text.is_char_boundary(end)).unwrap_or(text.len());
            let tokens = tokenizer.encode(&text[..end], false)?;
            if end == text.len() || tokens.len() >= wanted + SPARE_TOKENS {
                break tokens;
            }
            end *= 2;
        };
        Ok(Self { path, sha256: sha256(text.as_bytes()), opening: opening(tokenizer)?, tokens })
    }

    /// How many of the text's tokens a window takes.
    fn body(&self, length: usize) -> usize {
        length.saturating_sub(self.opening.len())
    }

    /// Windows of these lengths, `stride` tokens apart.
    fn cut(self, lengths: &[usize], stride: usize, first_scored: usize) -> Corpus {
        let window = |(number, &length): (usize, &usize)| {
            self.opening.iter().chain(&self.tokens[number * stride..]).copied().take(length).collect()
        };
        let windows = lengths.iter().enumerate().map(window).collect();
        Corpus { windows, first_scored, source: self.path.display().to_string(), sha256: self.sha256 }
    }

    fn too_short(&self, need: String) -> Error {
        Error::file(self.path, format!("the text has {} tokens, but {need}", self.tokens.len()))
    }
}

impl Corpus {
    /// Consecutive windows from the start of a file.
    pub fn read(path: &Path, tokenizer: &Tokenizer, windows: Windows) -> Result<Self> {
        let lengths = windows.lengths();
        let text = Text::read(path, tokenizer, lengths.iter().sum())?;
        let needed: usize = lengths.iter().map(|&length| text.body(length)).sum();
        if text.tokens.len() < needed {
            return Err(text.too_short(format!(
                "scoring {} positions in the second halves of windows of {} needs {needed}; give a longer text or lower --positions",
                windows.positions, windows.length
            )));
        }
        let stride = text.body(windows.length);
        Ok(text.cut(&lengths, stride, windows.first_scored()))
    }

    /// Windows of `length` tokens that are spread over a file, to calibrate on.
    pub fn sample(path: &Path, tokenizer: &Tokenizer, length: usize) -> Result<Self> {
        let text = Text::read(path, tokenizer, CALIBRATION_REACH * length)?;
        let (available, body) = (text.tokens.len().min(CALIBRATION_REACH * length), text.body(length).max(1));
        match CALIBRATION_WINDOWS.min(available / body) {
            0 => Err(text.too_short(format!(
                "calibration needs at least {body}, and uses up to {}; give a longer text",
                CALIBRATION_WINDOWS * body
            ))),
            count => Ok(text.cut(&vec![length; count], available / count, 0)),
        }
    }

    /// How many positions are scored.
    pub fn positions(&self) -> usize {
        self.windows.iter().map(|window| window.len() - self.first_scored).sum()
    }

    /// Whether two texts share a passage.
    pub fn overlaps(&self, other: &Self) -> bool {
        // A rule of dashes or a run of spaces is no passage.
        let is_varied = |run: &&[u32]| run.iter().collect::<HashSet<_>>().len() > SHARED_RUN / 4;
        let ours: HashSet<&[u32]> =
            self.windows.iter().flat_map(|window| window.windows(SHARED_RUN)).collect();
        let mut shared = other
            .windows
            .iter()
            .flat_map(|window| window.windows(SHARED_RUN))
            .filter(|run| ours.contains(run));
        self.sha256 == other.sha256 || shared.any(|run| is_varied(&run))
    }
}
