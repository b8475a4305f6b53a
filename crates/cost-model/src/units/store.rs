//! The store unit. It reads the scratchpad a few pieces ahead, and sends a beat each cycle. An instruction is
//! complete when its last burst has been answered.

use std::collections::VecDeque;
use std::ops::Range;

use millstream_isa::{Machine, Unit};

use super::{Core, Cursor, claim};
use crate::cost::{LINE, Stored, store_beat_bytes};
use crate::queue::{Queue, Status};
use crate::{Component, MemoryPort, Wait};

/// Pieces that the unit can hold.
const PIECES: usize = 8;

/// What one read of the scratchpad becomes.
struct Piece {
    from: u64,
    in_dram: bool,
    /// The bytes that are cut into bursts, and those of them that it has yet to send.
    whole: Range<u64>,
    left: Range<u64>,
    /// The index and the start of an instruction that ends with it.
    ends: Option<(usize, u64)>,
}

#[derive(Default)]
pub(crate) struct Store {
    /// With the bytes of a block, for a `pack`.
    reading: Option<(Cursor, Option<u64>)>,
    pieces: VecDeque<Piece>,
    /// Whether each unanswered burst ends an instruction.
    bursts: VecDeque<bool>,
    /// The memory answered the oldest in the last cycle.
    answered: bool,
    /// The end of the last instruction in the trace.
    traced: u64,
}

/// The burst that holds `address`.
fn burst_at(machine: &Machine, whole: &Range<u64>, address: u64) -> Range<u64> {
    let start = address - ((address - whole.start) & (machine.core.port.burst_bytes - 1));
    start..whole.end.min(start + machine.core.port.burst_bytes)
}

impl Store {
    #[inline]
    pub(crate) fn step(
        &mut self,
        core: &mut Core,
        queue: &mut Queue<Stored>,
        memory: &mut impl MemoryPort,
    ) -> Status {
        let (room, settled) = (self.pieces.len() < PIECES, self.bursts.is_empty());
        if self.answered && self.bursts.pop_front() == Some(true) {
            core.complete(Unit::Store);
        }
        self.answered = !self.bursts.is_empty() && memory.write_answered(core.now);
        let sent = self.send(core, memory, settled);
        match (sent, self.read(core, queue, room)) {
            (Some(status), _) => status,
            (None, Err(Wait::Idle)) if !self.pieces.is_empty() => Ok(()),
            (None, Err(Wait::Idle)) if !settled => Err(Wait::Memory),
            (None, status) => status,
        }
    }

    #[inline]
    fn read(&mut self, core: &mut Core, queue: &mut Queue<Stored>, room: bool) -> Status {
        let starts = self.reading.is_none();
        let (cursor, block_bytes) = match &mut self.reading {
            Some(reading) => reading,
            empty => {
                let (index, Stored { runs, block_bytes }) = queue.start(core.now, &core.semaphores)?;
                empty.insert((Cursor::new((index, runs), core.now), block_bytes))
            }
        };
        let (machine, runs, mut parts) = (core.machine, cursor.runs, (0..0, 0..0));
        if !room || starts && cursor.bytes_left > 0 {
            return Ok(());
        }
        if cursor.bytes_left > 0 {
            if !claim(&mut core.reads) {
                return Err(Wait::ScratchpadPort);
            }
            let (address, beat) = (cursor.piece(machine).0, store_beat_bytes(machine, runs.in_dram));
            let row = address - cursor.offset..address - cursor.offset + runs.bytes;
            // A `pack` reads its row's scale, and then whole blocks.
            let end = match *block_bytes {
                None => burst_at(machine, &row, address).end.min(address + beat),
                Some(_) if cursor.offset == 0 => address + LINE,
                Some(block) => row.end.min(address + block * (beat / block).max(1)),
            };
            parts = (if block_bytes.is_some() { address..end } else { row }, address..end);
            cursor.advance(end - address);
        }
        let ends = (cursor.bytes_left == 0).then_some((cursor.index, cursor.start));
        let (whole, left) = parts;
        self.pieces.push_back(Piece {
            from: core.now + core.latencies.store,
            in_dram: runs.in_dram,
            whole,
            left,
            ends,
        });
        self.reading.take_if(|_| ends.is_some());
        Ok(())
    }

    /// `None` if there is nothing to send.
    #[inline]
    fn send(&mut self, core: &mut Core, memory: &mut impl MemoryPort, settled: bool) -> Option<Status> {
        let piece = self.pieces.front_mut().filter(|piece| piece.from <= core.now)?;
        let mut end = piece.left.end.min(piece.left.start + store_beat_bytes(core.machine, piece.in_dram));
        let to_dram = piece.in_dram && !piece.left.is_empty();
        if to_dram {
            let burst = burst_at(core.machine, &piece.whole, piece.left.start);
            end = end.min(burst.end);
            if end == burst.end {
                if !memory.write(core.now, burst.start, burst.end - burst.start) {
                    return Some(Err(Wait::Memory));
                }
                self.bursts.push_back(end == piece.left.end && piece.ends.is_some());
            }
        } else if !settled {
            // What stays on chip completes at once, so it waits for the answers to earlier instructions.
            return Some(Err(Wait::Memory));
        } else if !piece.left.is_empty() && !claim(&mut core.writes) {
            return Some(Err(Wait::ScratchpadPort));
        }
        piece.left.start = end;
        if piece.left.is_empty() {
            if let Some((index, start)) = piece.ends {
                core.record(Component::Unit(Unit::Store), index, start.max(self.traced));
                self.traced = core.now + 1;
                if !to_dram {
                    core.complete(Unit::Store);
                }
            }
            self.pieces.pop_front();
        }
        Some(Ok(()))
    }
}
