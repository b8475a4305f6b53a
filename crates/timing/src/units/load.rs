//! The load unit. It asks for one instruction's bursts while an earlier one's are still arriving.

use std::collections::VecDeque;

use millstream_isa::{MemoryPort, Unit};

use super::{Client, Core, Cursor, ReadPort, claim};
use crate::cost::Runs;
use crate::queue::{Queue, Status};
use crate::{Lane, Wait, latency};

#[derive(Default)]
pub(crate) struct Load {
    asking: Option<Cursor>,
    /// Started instructions, oldest first, with the bytes that have yet to arrive.
    arriving: VecDeque<Cursor>,
}

impl Load {
    /// `beat` is the number of bytes that arrive for this unit in this cycle.
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue<Runs>,
        port: &mut ReadPort,
        memory: &mut impl MemoryPort,
        beat: u64,
    ) -> Status {
        let mut status = Err(Wait::Memory);
        if self.asking.is_none() {
            match queue.start(core.now, &core.semaphores) {
                Ok(work) => {
                    let cursor = Cursor::new(work, core.now);
                    self.arriving.push_back(cursor);
                    self.asking = Some(cursor).filter(|cursor| cursor.bytes_left > 0);
                }
                Err(wait) if self.arriving.is_empty() => return Err(wait),
                Err(_) => {}
            }
        }
        if let Some(cursor) = &mut self.asking {
            let piece = cursor.piece(core.machine);
            if port.request(memory, core.now, Client::Load, piece) {
                cursor.advance(piece.1);
            }
            self.asking.take_if(|cursor| cursor.bytes_left == 0);
        }
        if let Some(oldest) =
            self.arriving.iter_mut().find(|cursor| cursor.bytes_left > 0).filter(|_| beat > 0)
        {
            oldest.bytes_left -= beat;
            claim(&mut core.writes);
            status = Ok(());
        }
        while let Some(&oldest) = self.arriving.front().filter(|cursor| cursor.bytes_left == 0) {
            self.arriving.pop_front();
            core.record(Lane::Unit(Unit::Load), oldest.index, oldest.start);
            core.complete_in(Unit::Load, latency::LOAD);
        }
        status
    }
}
