//! The load unit. It asks for one instruction's bursts while an earlier one's are still arriving.

use std::collections::VecDeque;

use millstream_isa::Unit;

use super::{Beat, Client, Core, Cursor, ReadPort, claim};
use crate::cost::Runs;
use crate::queue::{Queue, Status};
use crate::{Component, Wait};

#[derive(Default)]
pub(crate) struct Load {
    asking: Option<Cursor>,
    /// Started instructions, oldest first, with the bytes that have yet to arrive.
    arriving: VecDeque<Cursor>,
}

impl Load {
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue<Runs>,
        port: &mut ReadPort,
        beat: Option<Beat>,
    ) -> Status {
        if let Some(cursor) = &mut self.asking {
            let piece = cursor.piece(core.machine);
            if cursor.bytes_left > 0 && port.request(Client::Load, piece, 1.0) {
                cursor.advance(piece.1);
                self.asking.take_if(|cursor| cursor.bytes_left == 0);
            }
        } else {
            match queue.start(core.now, &core.semaphores) {
                Ok(work) => self.arriving.push_back(*self.asking.insert(Cursor::new(work, core.now))),
                Err(wait) if self.arriving.is_empty() => return Err(wait),
                Err(_) => {}
            }
        }
        let Some(oldest) = self.arriving.front_mut() else { return Err(Wait::Idle) };
        if let Some(beat) = beat {
            oldest.bytes_left -= beat.bytes;
            claim(&mut core.writes);
        } else if oldest.bytes_left > 0 {
            return Err(Wait::Memory);
        } else {
            // An empty instruction holds the unit until those before it are complete.
            self.asking = None;
        }
        if oldest.bytes_left == 0 {
            core.record(Component::Unit(Unit::Load), oldest.index, oldest.start);
            core.complete(Unit::Load);
            self.arriving.pop_front();
        }
        Ok(())
    }
}
