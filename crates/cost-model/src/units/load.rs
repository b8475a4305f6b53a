//! The load unit. It asks for one instruction's bursts while an earlier one's are still arriving.

use std::collections::VecDeque;

use millstream_isa::Unit;

use super::queue::{Queue, Status, misrouted};
use super::{Alarm, Beat, Client, Core, Cursor, Mark, ReadPort, claim};
use crate::cost::Cost;
use crate::{Component, Wait};

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Load {
    asking: Option<Cursor>,
    /// For each started instruction, oldest first, the bytes that have yet to arrive.
    arriving: VecDeque<u64>,
}

impl Load {
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue,
        port: &mut ReadPort,
        beat: Option<Beat>,
    ) -> Status {
        // What could let it ask for more, if it cannot now.
        let mut alarm = None;
        if let Some(cursor) = &mut self.asking {
            let (address, bytes) = cursor.piece(core.machine);
            if cursor.bytes_left > 0 && port.request(Client::Load, (address, bytes), 1.0) {
                cursor.advance(bytes);
                self.asking.take_if(|cursor| cursor.bytes_left == 0);
            } else {
                alarm = Some(Alarm::NONE.or_port(cursor.bytes_left > 0));
            }
        } else {
            match queue.start(core.now, core.semaphores) {
                Ok(cost) => {
                    let Cost::Load(runs) = cost else { misrouted() };
                    core.mark(Mark::Start(Component::LOAD));
                    self.asking = Some(Cursor::new(runs));
                    self.arriving.push_back(runs.total_bytes());
                }
                Err(wait) if self.arriving.is_empty() => {
                    core.sleep(Component::LOAD, queue.alarm(core.now));
                    return Err(wait);
                }
                Err(_) => alarm = Some(queue.alarm(core.now)),
            }
        }
        let Some(bytes_left) = self.arriving.front_mut() else { return Err(Wait::Idle) };
        if let Some(beat) = beat {
            *bytes_left -= beat.bytes;
            claim(&mut core.writes);
        } else if *bytes_left > 0 {
            if let Some(alarm) = alarm {
                core.sleep(Component::LOAD, alarm);
            }
            return Err(Wait::Memory);
        } else {
            // An empty instruction holds the unit until those before it are complete.
            self.asking = None;
        }
        if *bytes_left == 0 {
            core.mark(Mark::End(Component::LOAD));
            core.complete(Unit::Load);
            self.arriving.pop_front();
        }
        Ok(())
    }
}
