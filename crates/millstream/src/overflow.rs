//! Traces logits that cannot be right to the operator and the position that overflow first.

use std::sync::Arc;

use millstream_drivers::overflow::{Overflow, OverflowFinder};
use millstream_emulator::{EmulatorOptions, Engine};
use millstream_image::{Image, Origin};
use millstream_io::{ErrorKind, Failure, Progress};
use millstream_isa::DeviceError;
use millstream_runtime::{Error, Inspector, Session};

#[derive(Debug, thiserror::Error)]
#[error(
    "the model's activations overflow, first in {origin} at position {position}, so its logits mean nothing; check the checkpoint's weights there"
)]
struct Found {
    origin: Origin,
    position: usize,
}

impl Failure for Found {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Untrusted
    }
}

/// Runs a session's tokens again on the emulator, whose bits every device gives.
pub fn inspector(emulator: EmulatorOptions) -> Inspector {
    Box::new(move |suspect| match find(suspect, emulator) {
        Ok(None) => Ok(()),
        Ok(Some(found)) => Err(Box::new(found)),
        Err(error) => Err(Box::new(error)),
    })
}

fn find(suspect: &Session, emulator: EmulatorOptions) -> Result<Option<Found>, Error> {
    let tokens = suspect.tokens();
    let replay = |chunks: &mut dyn Iterator<Item = &[u32]>| {
        first_overflow(suspect.image(), suspect.is_drafting(), emulator, chunks, tokens.len())
    };
    let Some(in_chunk) = replay(&mut tokens.chunks(suspect.chunk()))? else { return Ok(None) };
    // Only a call of one token tells the position.
    let (sound, rest) = tokens.split_at(in_chunk.position);
    Ok(replay(&mut sound.chunks(suspect.chunk()).chain(rest.chunks(1)))?.or(Some(in_chunk)))
}

/// The position that it gives is that of a chunk's first token.
fn first_overflow(
    image: &Arc<Image>,
    is_drafting: bool,
    emulator: EmulatorOptions,
    chunks: &mut dyn Iterator<Item = &[u32]>,
    tokens: usize,
) -> Result<Option<Found>, Error> {
    let device = OverflowFinder::new(image.clone(), Engine::new(emulator)?)?;
    let mut session = Session::new(image.clone(), Box::new(device));
    if is_drafting {
        session.enable_drafting();
    }
    let mut progress = Progress::new("Looking for an overflow", tokens as u64);
    let mut chunks = chunks.peekable();
    while let Some(chunk) = chunks.next() {
        let position = session.tokens().len();
        let next = chunks.peek().map_or(0, |following| following[0]);
        match session.score(chunk).and_then(|()| session.draft(next, chunk.len())) {
            Ok(_) => progress.advance(chunk.len() as u64),
            Err(error) => {
                return origin_of(&error).map(|origin| Some(Found { origin, position })).ok_or(error);
            }
        }
    }
    Ok(None)
}

fn origin_of(error: &Error) -> Option<Origin> {
    let Error::Device(DeviceError::Specific(failure)) = error else { return None };
    let overflow: &Overflow = (&**failure as &dyn std::error::Error).downcast_ref()?;
    Some(overflow.origin.clone())
}
