//! The things that can be profiled, as the calls that a host would make.

use millstream_image::{Call, Manifest, ProgramKind, Slot};

/// The position of a decode step, unless another is asked for.
pub const DEFAULT_POSITION: usize = 16;

/// What to time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// One token at this position.
    Decode(usize),
    /// A prompt, with logits for its last token only.
    Prefill {
        /// Of its first token. Those before it are in the cache.
        position: usize,
        /// Its length.
        tokens: usize,
        /// The most tokens in a call.
        chunk: usize,
    },
    /// A round of speculation at this position: one draft, on the device if the model has a network for it, and a
    /// pass that verifies it along with the real token. The last round is taken to have hit, which costs more.
    Round(usize),
}

impl Work {
    /// A prompt from position 0, in chunks as long as the programs take.
    pub const fn prefill(tokens: usize) -> Self {
        Self::prefill_in_chunks(tokens, usize::MAX)
    }

    /// The same in chunks of at most so many tokens.
    pub const fn prefill_in_chunks(tokens: usize, chunk: usize) -> Self {
        Self::Prefill { position: 0, tokens, chunk }
    }

    /// One past the last position that it touches.
    pub fn positions(self) -> usize {
        match self {
            Self::Decode(position) => position.saturating_add(1),
            Self::Prefill { position, tokens, .. } => position.saturating_add(tokens),
            Self::Round(position) => position.saturating_add(2),
        }
    }

    /// The position of its first token.
    pub fn first_position(self) -> usize {
        match self {
            Self::Decode(position) | Self::Round(position) | Self::Prefill { position, .. } => position,
        }
    }

    /// For a prompt, the most tokens in each call.
    pub(crate) fn chunk(self, manifest: &Manifest) -> Option<usize> {
        match self {
            Self::Prefill { tokens, chunk, .. } => {
                Some(match manifest.next_chunk(tokens.min(chunk).max(1)) {
                    (ProgramKind::Prompt, _) => manifest.next_chunk(chunk).1,
                    _ => chunk.clamp(1, manifest.prefill_rows()),
                })
            }
            Self::Decode(_) | Self::Round(_) => None,
        }
    }

    /// The programs that it may run.
    pub fn programs(self) -> &'static [ProgramKind] {
        match self {
            Self::Decode(_) => &[ProgramKind::Decode],
            Self::Prefill { .. } => &[ProgramKind::Prompt, ProgramKind::Prefill, ProgramKind::Decode],
            Self::Round(_) => &[ProgramKind::Draft, ProgramKind::Verify, ProgramKind::Decode],
        }
    }

    pub(crate) fn calls(self, manifest: &Manifest) -> Vec<(ProgramKind, Call)> {
        let call = |position, rows, logit_rows| Call {
            position,
            rows,
            logit_rows,
            from: Slot::working(0),
            to: Slot::working(0),
        };
        match self {
            Self::Decode(position) => vec![(ProgramKind::Decode, call(position, 1, 1))],
            Self::Prefill { position, tokens, chunk } => {
                let mut calls = Vec::new();
                let mut first = 0;
                while first < tokens {
                    let (kind, rows) = manifest.next_chunk((tokens - first).min(chunk.max(1)));
                    calls.push((kind, call(position + first, rows, usize::from(first + rows == tokens))));
                    first += rows;
                }
                calls
            }
            Self::Round(position) => {
                let drafted = position.min(2);
                let draft = manifest.program(ProgramKind::Draft).filter(|_| drafted > 0);
                let draft = draft.map(|_| (ProgramKind::Draft, call(position - drafted, drafted, 1)));
                draft.into_iter().chain([(ProgramKind::Verify, call(position, 2, 2))]).collect()
            }
        }
    }
}

impl std::fmt::Display for Work {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Decode(position) => write!(out, "A decode step at position {position}"),
            Self::Prefill { position: 0, tokens, .. } => {
                write!(out, "A prompt of {tokens} tokens from position 0")
            }
            Self::Prefill { position, tokens, .. } => {
                write!(out, "A prompt of {tokens} tokens after {position} cached ones")
            }
            Self::Round(position) => write!(out, "A round of speculation at position {position}"),
        }
    }
}
