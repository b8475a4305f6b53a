//! The store unit: a beat each cycle, gathered into bursts. An instruction is complete when its last is answered.

use std::collections::VecDeque;

use millstream_isa::{MemoryPort, Unit};

use super::{Core, Cursor, claim};
use crate::cost::{Runs, port_bytes};
use crate::queue::{Queue, Status};
use crate::{Lane, Wait, latency};

struct Running {
    cursor: Cursor,
    reads_per_run: u64,
    /// Of the present run.
    reads_left: u64,
    /// Bytes of the present burst that have been sent.
    sent: u64,
}

#[derive(Default)]
pub(crate) struct Store {
    running: Option<Running>,
    offered: u64,
    answered: u64,
    /// For each instruction that has been sent, the count of answers that completes it.
    awaiting: VecDeque<u64>,
}

impl Store {
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue<(Runs, u64)>,
        memory: &mut impl MemoryPort,
    ) -> Status {
        if self.answered < self.offered && memory.write_answered(core.now) {
            self.answered += 1;
        }
        let status = self.send(core, queue, memory);
        while self.awaiting.front().is_some_and(|&needed| needed <= self.answered) {
            self.awaiting.pop_front();
            core.complete_in(Unit::Store, latency::STORE);
        }
        status
    }

    #[inline]
    fn send(
        &mut self,
        core: &mut Core,
        queue: &mut Queue<(Runs, u64)>,
        memory: &mut impl MemoryPort,
    ) -> Status {
        let Running { cursor, reads_per_run, reads_left, sent } = match &mut self.running {
            Some(running) => running,
            empty => {
                let unanswered = !self.awaiting.is_empty();
                let (index, (runs, reads)) = queue
                    .start(core.now, &core.semaphores)
                    .map_err(|wait| if unanswered && wait == Wait::Idle { Wait::Memory } else { wait })?;
                empty.insert(Running {
                    cursor: Cursor::new((index, runs), core.now),
                    reads_per_run: reads,
                    reads_left: reads,
                    sent: 0,
                })
            }
        };
        if cursor.bytes_left > 0 {
            let (in_dram, access) = (cursor.runs.in_dram, port_bytes(core.machine));
            let width = if in_dram { access.min(core.machine.memory.write_bytes_per_cycle) } else { access };
            let (address, bytes) = cursor.piece(core.machine);
            if *sent < bytes {
                if !in_dram && core.writes == 0 || *reads_left > 0 && !claim(&mut core.reads) {
                    return Err(Wait::ScratchpadPort);
                }
                *reads_left = reads_left.saturating_sub(1);
                // A run's last beat cannot leave before all of the run has been read.
                if *reads_left > 0 && cursor.offset + *sent + width.min(bytes) >= cursor.runs.bytes {
                    return Ok(());
                }
                core.writes -= u64::from(!in_dram);
                *sent += width;
            }
            if *sent >= bytes {
                if in_dram && !memory.write(core.now, address, bytes) {
                    return Err(Wait::Memory);
                }
                self.offered += u64::from(in_dram);
                *sent = 0;
                cursor.advance(bytes);
                if cursor.offset == 0 {
                    *reads_left = *reads_per_run;
                }
            }
        }
        if cursor.bytes_left == 0 {
            core.record(Lane::Unit(Unit::Store), cursor.index, cursor.start);
            self.awaiting.push_back(self.offered);
            self.running = None;
        }
        Ok(())
    }
}
