//! Text, cut into windows of tokens.

use std::path::Path;

use millstream_io::{files, limits};

use crate::encoder::pieces;
use crate::{Encoder, Error, Result, records};

/// Calibration takes at most so many windows of a text.
const CALIBRATION_WINDOWS: usize = 64;
/// Of a longer text, only what the windows need is tokenized.
const WHOLE_TEXT_BYTES: usize = 4 << 20;

/// How much text is scored. The second half of each window is, and the last window may be cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    /// Tokens in a window.
    pub length: usize,
    /// Positions to score in all.
    pub positions: usize,
    /// Whether they follow each other from a file's start, and are not spread over it.
    pub from_start: bool,
}

impl Windows {
    /// The usual length.
    pub const LENGTH: usize = 512;

    /// Refuses a context that cannot hold one.
    pub fn check_context(self, context: usize) -> Result {
        if self.length > context {
            return Err(Error::WindowBeyondContext { window: self.length, context });
        }
        Ok(())
    }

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
    /// `None` for generated text.
    pub file: Option<Coverage>,
}

/// The file that some windows were taken from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub(crate) tokens: usize,
    /// Whether `tokens` is scaled up from the parts that were tokenized.
    pub(crate) is_estimate: bool,
    pub(crate) from_start: bool,
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn as_bytes(ids: &[u32]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_le_bytes()).collect()
}

/// A file's tokens, or as many of them as its windows need.
struct Text<'a> {
    path: &'a Path,
    encoder: &'a Encoder,
    sha256: String,
    tokens: Vec<u32>,
    coverage: Coverage,
}

impl<'a> Text<'a> {
    /// For windows of these `lengths`.
    fn read(path: &'a Path, encoder: &'a Encoder, lengths: &[usize], from_start: bool) -> Result<Self> {
        let mut text = files::read_text(path, limits::TEXT_BYTES)?;
        files::refuse_lfs_pointer(path, text.as_bytes())?;
        let sha256 = sha256(text.as_bytes());
        if records::is_json(path, &text) {
            text = records::join(path, &text, encoder)?;
        }
        let bodies = Vec::from_iter(lengths.iter().map(|&length| encoder.body(length)));
        let excerpts = match (text.len() > WHOLE_TEXT_BYTES, from_start) {
            (false, _) => None,
            (true, false) => excerpts(&text, encoder, &bodies)?,
            (true, true) => excerpts(&text, encoder, &[bodies.iter().sum()])?,
        };
        let (tokens, estimate) = match excerpts {
            Some((tokens, estimate)) => (tokens, Some(estimate)),
            None => (without_opening(encoder, encoder.encode(&text)?), None),
        };
        let coverage = Coverage {
            tokens: estimate.unwrap_or(tokens.len()),
            is_estimate: estimate.is_some(),
            from_start,
        };
        Ok(Self { path, encoder, sha256, tokens, coverage })
    }

    /// The tokens that windows of these lengths take.
    fn needed(&self, lengths: &[usize]) -> usize {
        lengths.iter().map(|&length| self.encoder.body(length)).sum()
    }

    /// Windows with equal gaps between them, from the text's start to its end; or without gaps, from its start.
    fn cut(self, lengths: &[usize], first_scored: usize) -> Corpus {
        let unused = if self.coverage.from_start { 0 } else { self.tokens.len() - self.needed(lengths) };
        let gaps = (lengths.len() - 1).max(1);
        let window = |(number, &length): (usize, &usize)| {
            let start = number * self.encoder.body(lengths[0]) + number * unused / gaps;
            self.encoder.window(&self.tokens[start..], length)
        };
        Corpus {
            windows: lengths.iter().enumerate().map(window).collect(),
            first_scored,
            source: self.path.display().to_string(),
            sha256: self.sha256,
            file: Some(self.coverage),
        }
    }
}

/// A rendered conversation brings its own BOS, and the first window must not have two.
fn without_opening(encoder: &Encoder, mut tokens: Vec<u32>) -> Vec<u32> {
    if tokens.starts_with(&encoder.opening) {
        tokens.drain(..encoder.opening.len());
    }
    tokens
}

/// The `wanted` first tokens of each of as many equal pieces of a text, and an estimate of all of its tokens. `None` if
/// a piece has too few.
fn excerpts(text: &str, encoder: &Encoder, wanted: &[usize]) -> Result<Option<(Vec<u32>, usize)>> {
    let mut excerpts = Vec::new();
    let mut estimate = 0;
    for (piece, &wanted) in pieces(text, wanted.len()).into_iter().zip(wanted) {
        let (tokens, bytes) = encoder.encode_start(piece, wanted)?;
        estimate += tokens.len() * piece.len() / bytes.max(1);
        match without_opening(encoder, tokens).get(..wanted) {
            Some(tokens) => excerpts.extend(tokens),
            None => return Ok(None),
        }
    }
    Ok(Some((excerpts, estimate)))
}

impl Corpus {
    /// Windows of a file, to score.
    pub fn read(path: &Path, encoder: &Encoder, windows: Windows) -> Result<Self> {
        let lengths = windows.lengths();
        let text = Text::read(path, encoder, &lengths, windows.from_start)?;
        let needed = text.needed(&lengths);
        if text.tokens.len() < needed {
            return Err(Error::TooShortToScore {
                path: path.to_owned(),
                tokens: text.tokens.len(),
                positions: windows.positions,
                window: windows.length,
                needed,
            });
        }
        Ok(text.cut(&lengths, windows.first_scored()))
    }

    /// Windows of `length` tokens that are spread over a file, to calibrate on.
    pub fn sample(path: &Path, encoder: &Encoder, length: usize) -> Result<Self> {
        let lengths = [length; CALIBRATION_WINDOWS];
        let text = Text::read(path, encoder, &lengths, false)?;
        let body = encoder.body(length).max(1);
        match CALIBRATION_WINDOWS.min(text.tokens.len() / body) {
            0 => Err(Error::TooShortToCalibrate {
                path: path.to_owned(),
                tokens: text.tokens.len(),
                least: body,
                most: CALIBRATION_WINDOWS * body,
            }),
            count => Ok(text.cut(&lengths[..count], 0)),
        }
    }

    /// How many positions are scored.
    pub fn positions(&self) -> usize {
        self.windows.iter().map(|window| window.len() - self.first_scored).sum()
    }
}
