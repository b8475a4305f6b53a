//! The fetch of weights. It runs ahead of the matrix unit for as long as the stream buffer has room.

use millstream_isa::MemoryPort;

use super::{Client, Core, Cursor, ReadPort, claim};
use crate::cost::Runs;
use crate::queue::{Queue, Status};
use crate::{Lane, Wait};

#[derive(Default)]
pub(crate) struct Fetch {
    current: Option<Cursor>,
}

impl Fetch {
    /// Returns `Ok` for a cycle in which it moves weights itself; beats from DRAM are the caller's to count.
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue<Runs>,
        port: &mut ReadPort,
        memory: &mut impl MemoryPort,
    ) -> Status {
        let cursor = match &mut self.current {
            Some(cursor) => cursor,
            empty => {
                let in_flight = core.arrived < core.reserved;
                let work = queue
                    .start(core.now, &core.semaphores)
                    .map_err(|wait| if in_flight && wait == Wait::Idle { Wait::Memory } else { wait })?;
                empty.insert(Cursor::new(work, core.now))
            }
        };
        let mut status = Err(Wait::Memory);
        if cursor.bytes_left > 0 {
            // The buffer takes at most a burst at once, from the scratchpad too.
            let (address, bytes) = cursor.piece(core.machine);
            let piece = (address, bytes.min(core.machine.memory.burst_bytes));
            if core.reserved + piece.1 > core.released + core.machine.stream_buffer.bytes {
                return Err(Wait::StreamBuffer);
            }
            if cursor.runs.in_dram {
                if !port.request(memory, core.now, Client::Fetch, piece) {
                    return status;
                }
            } else {
                // Weights enter the buffer in order, so those from DRAM must all be there first.
                if core.arrived < core.reserved {
                    return status;
                }
                if !claim(&mut core.reads) {
                    return Err(Wait::ScratchpadPort);
                }
                core.arrived += piece.1;
                status = Ok(());
            }
            core.reserved += piece.1;
            cursor.advance(piece.1);
        }
        if let Some(done) = self.current.take_if(|cursor| cursor.bytes_left == 0) {
            core.record(Lane::Fetch, done.index, done.start);
        }
        status
    }
}
