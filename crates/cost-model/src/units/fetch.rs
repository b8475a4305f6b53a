//! The fetch of weights. It runs ahead of the matrix unit for as long as the stream buffer has room.

use super::{Beat, Client, Core, Cursor, ReadPort, claim};
use crate::cost::{Product, Runs};
use crate::queue::{Queue, Status};
use crate::{Component, Wait};

#[derive(Default)]
pub(crate) struct Fetch {
    current: Option<Cursor>,
    /// Each pass takes a cycle to set up.
    within_pass: bool,
    from_dram: bool,
    /// Bytes that SRAM's own port is due to bring.
    pinned: f64,
}

impl Fetch {
    /// It is busy in the cycles in which weights move.
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue<(Runs, Product)>,
        port: &mut ReadPort,
        beat: Option<Beat>,
    ) -> Status {
        let status = self.ask(core, queue, port);
        let Some(beat) = beat else { return status };
        core.stream.fill(core.now + 1, beat.bytes, beat.ends_burst);
        Ok(())
    }

    #[inline]
    fn ask(&mut self, core: &mut Core, queue: &mut Queue<(Runs, Product)>, port: &mut ReadPort) -> Status {
        let settled = core.stream.bursts_on_the_way == 0;
        let cursor = match &mut self.current {
            Some(cursor) => cursor,
            empty => {
                let (index, (runs, product)) = queue
                    .start(core.now, &core.semaphores)
                    .map_err(|wait| if !settled && wait == Wait::Idle { Wait::Memory } else { wait })?;
                core.fetched += 1;
                if runs.total_bytes() == 0 {
                    return Err(Wait::Idle);
                }
                core.stream.expect(product, runs.total_bytes());
                empty.insert(Cursor::new((index, runs), core.now))
            }
        };
        let in_dram = cursor.runs.in_dram;
        if !self.within_pass {
            // Weights enter the buffer in order, so one memory must finish before the other starts.
            if settled || self.from_dram == in_dram {
                (self.within_pass, self.from_dram) = (true, in_dram);
            }
            return Err(Wait::Memory);
        }
        let piece = cursor.piece(core.machine);
        if !core.stream.has_room(piece.1) {
            return Err(Wait::StreamBuffer);
        }
        let (beside, bytes) = (cursor.runs.beside_port(core.machine), piece.1 as f64);
        if beside > 0.0 && self.pinned + beside * bytes >= bytes {
            self.pinned -= bytes;
            core.stream.fill(core.now + core.latencies.read, piece.1, true);
        } else if in_dram {
            if !port.request(Client::Fetch, piece, cursor.runs.bus_share() / (1.0 - beside).max(f64::EPSILON))
            {
                return Err(Wait::Memory);
            }
        } else if claim(&mut core.reads) {
            core.stream.fill(core.now + core.latencies.read, piece.1, true);
        } else {
            return Err(Wait::ScratchpadPort);
        }
        self.pinned = (self.pinned + beside * bytes).max(0.0);
        core.stream.reserve(piece.1);
        cursor.advance(piece.1);
        self.within_pass = !cursor.is_between_passes();
        if let Some(done) = self.current.take_if(|cursor| cursor.bytes_left == 0) {
            core.record(Component::Fetch, done.index, done.start);
        }
        if in_dram { Err(Wait::Memory) } else { Ok(()) }
    }
}
