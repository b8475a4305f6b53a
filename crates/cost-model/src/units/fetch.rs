//! The fetch of weights. It runs ahead of the matrix unit for as long as the stream buffer has room.

use super::queue::{Queue, Status, misrouted};
use super::{Alarm, Beat, Client, Core, Cursor, Float, Mark, ReadPort, claim};
use crate::cost::Cost;
use crate::{Component, Wait};

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Fetch {
    current: Option<Cursor>,
    /// Each pass takes a cycle to set up.
    within_pass: bool,
    from_dram: bool,
    /// Bytes that SRAM's own port is due to bring.
    pinned: Float,
}

impl Fetch {
    /// It is busy in the cycles in which weights move.
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue,
        port: &mut ReadPort,
        beat: Option<Beat>,
    ) -> Status {
        let status = self.ask(core, queue, port);
        let Some(beat) = beat else { return status };
        core.stream.fill(core.now + core.latencies.fill(), beat.bytes, beat.ends_burst);
        core.sleepers.wake(Component::Fetch);
        Ok(())
    }

    #[inline]
    fn ask(&mut self, core: &mut Core, queue: &mut Queue, port: &mut ReadPort) -> Status {
        let settled = core.stream.bursts_on_the_way == 0;
        let cursor = match &mut self.current {
            Some(cursor) => cursor,
            empty => {
                let cost = queue.start(core.now, core.semaphores).map_err(|wait| {
                    core.sleep(Component::Fetch, queue.alarm(core.now).or_stream(!settled));
                    if !settled && wait == Wait::Idle { Wait::Memory } else { wait }
                })?;
                let Cost::Matrix { fetch: runs, product, .. } = cost else { misrouted() };
                core.stream.fetches_ahead += 1;
                core.sleepers.stream_changed();
                if runs.total_bytes() == 0 {
                    core.mark(Mark::Pass(Component::Fetch));
                    return Err(Wait::Idle);
                }
                core.mark(Mark::Start(Component::Fetch));
                core.stream.expect(product, runs.total_bytes());
                empty.insert(Cursor::new(runs))
            }
        };
        let in_dram = cursor.runs.in_dram;
        let on_stream = Alarm::NONE.or_stream(true);
        if !self.within_pass {
            // Weights enter the buffer in order, so one memory must finish before the other starts.
            if settled || self.from_dram == in_dram {
                self.within_pass = true;
                self.from_dram = in_dram;
            } else {
                core.sleep(Component::Fetch, on_stream);
            }
            return Err(Wait::Memory);
        }
        let (address, bytes) = cursor.piece(core.machine);
        if !core.stream.has_room() {
            core.sleep(Component::Fetch, on_stream);
            return Err(Wait::StreamBuffer);
        }
        let beside = cursor.runs.beside_port(core.machine);
        let Float(pinned) = &mut self.pinned;
        if beside > 0.0 && *pinned + beside * bytes as f64 >= bytes as f64 {
            *pinned -= bytes as f64;
            core.stream.fill(core.now + core.latencies.scratchpad, bytes, true);
        } else if in_dram {
            if !port.is_open() {
                core.sleep(Component::Fetch, on_stream.or_port(true));
                return Err(Wait::Memory);
            }
            let load = cursor.runs.bus_share() / (1.0 - beside).max(f64::EPSILON);
            port.request(Client::Fetch, (address, bytes), load);
        } else if claim(&mut core.reads) {
            core.stream.fill(core.now + core.latencies.scratchpad, bytes, true);
        } else {
            return Err(Wait::ScratchpadPort);
        }
        *pinned = (*pinned + beside * bytes as f64).max(0.0);
        core.stream.reserve(bytes);
        cursor.advance(bytes);
        self.within_pass = !cursor.is_between_passes();
        if cursor.bytes_left == 0 {
            self.current = None;
            core.mark(Mark::End(Component::Fetch));
        }
        if in_dram { Err(Wait::Memory) } else { Ok(()) }
    }
}
