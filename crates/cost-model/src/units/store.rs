//! The store unit. It reads the scratchpad a few pieces ahead, and sends a beat each cycle. An instruction is
//! complete when its last burst has been answered.

use std::collections::VecDeque;
use std::ops::Range;

use millstream_isa::machine::sizes::STORE_PIECES;
use millstream_isa::{Machine, Unit};

use super::queue::{Queue, Status, misrouted};
use super::{Core, Cursor, Mark, claim, rebase};
use crate::cost::{Cost, LINE, store_beat_bytes};
use crate::{Component, MemoryPort, Wait};

/// What one read of the scratchpad becomes.
#[derive(Clone, PartialEq, Hash)]
struct Piece {
    from: u64,
    in_dram: bool,
    /// The bytes that are cut into bursts, and those of them that it has yet to send.
    whole: Range<u64>,
    left: Range<u64>,
    ends_instruction: bool,
}

#[derive(Clone, Default, PartialEq, Hash)]
pub(crate) struct Store {
    /// With the bytes of a piece, for a `pack`.
    reading: Option<(Cursor, Option<u64>)>,
    pieces: VecDeque<Piece>,
    /// Whether each unanswered burst ends an instruction.
    bursts: VecDeque<bool>,
    /// The memory answered the oldest in the last cycle.
    answered: bool,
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
        queue: &mut Queue,
        memory: &mut impl MemoryPort,
    ) -> Status {
        let room = (self.pieces.len() as u64) < STORE_PIECES;
        let settled = self.bursts.is_empty();
        let was_answered = self.answered;
        if was_answered && self.bursts.pop_front() == Some(true) {
            core.complete(Unit::Store);
        }
        self.answered = !self.bursts.is_empty() && memory.write_answered(core.now);
        let is_reader_held = self.reading.is_some() && !room;
        let sent = self.send(core, memory, settled);
        let read = self.read(core, queue, room);

        let is_reader_waiting = is_reader_held || read.is_err_and(|wait| wait != Wait::ScratchpadPort);
        let is_sender_waiting = matches!(sent, None | Some(Err(Wait::Memory)));
        if is_reader_waiting && is_sender_waiting && !was_answered && !self.answered {
            let mut alarm = queue.alarm(core.now);
            if let Some(piece) = self.pieces.front() {
                alarm = alarm.or_at(piece.from, core.now);
            }
            if !settled || sent.is_some() {
                alarm = alarm.or_at(memory.next_write_change(core.now + 1), core.now);
            }
            core.sleep(Component::STORE, alarm);
        }
        match (sent, read) {
            (Some(status), _) => status,
            (None, Err(Wait::Idle)) if !self.pieces.is_empty() => Ok(()),
            (None, Err(Wait::Idle)) if !settled => Err(Wait::Memory),
            (None, status) => status,
        }
    }

    pub(super) fn rebase(&mut self, now: u64) {
        self.pieces.iter_mut().for_each(|piece| rebase(&mut piece.from, now));
    }

    #[inline]
    fn read(&mut self, core: &mut Core, queue: &mut Queue, room: bool) -> Status {
        let starts = self.reading.is_none();
        let (cursor, packed_piece) = match &mut self.reading {
            Some(reading) => reading,
            empty => {
                let Cost::Store(stored) = queue.start(core.now, core.semaphores)? else { misrouted() };
                core.mark(Mark::Start(Component::STORE));
                empty.insert((Cursor::new(stored.runs), stored.packed_piece_bytes(core.machine)))
            }
        };
        if !room || starts && cursor.bytes_left > 0 {
            return Ok(());
        }
        let machine = core.machine;
        let runs = cursor.runs;
        let (mut whole, mut left) = (0..0, 0..0);
        if cursor.bytes_left > 0 {
            if !claim(&mut core.reads) {
                return Err(Wait::ScratchpadPort);
            }
            let (address, _) = cursor.piece(machine);
            let beat = store_beat_bytes(machine, runs.in_dram);
            let row = address - cursor.offset..address - cursor.offset + runs.bytes;
            let end = match *packed_piece {
                None => burst_at(machine, &row, address).end.min(address + beat),
                Some(_) if cursor.offset == 0 => address + LINE,
                Some(piece) => row.end.min(address + piece),
            };
            left = address..end;
            whole = if packed_piece.is_some() { left.clone() } else { row };
            cursor.advance(end - address);
        }
        let ends_instruction = cursor.bytes_left == 0;
        let from = core.now + core.latencies.store();
        self.pieces.push_back(Piece { from, in_dram: runs.in_dram, whole, left, ends_instruction });
        self.reading.take_if(|_| ends_instruction);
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
                self.bursts.push_back(end == piece.left.end && piece.ends_instruction);
            }
        } else if !settled {
            // What stays on chip completes at once, so it waits for the answers to earlier instructions.
            return Some(Err(Wait::Memory));
        } else if !piece.left.is_empty() && !claim(&mut core.writes) {
            return Some(Err(Wait::ScratchpadPort));
        }
        piece.left.start = end;
        if piece.left.is_empty() {
            if piece.ends_instruction {
                core.mark(Mark::End(Component::STORE));
                if !to_dram {
                    core.complete(Unit::Store);
                }
            }
            self.pieces.pop_front();
        }
        Some(Ok(()))
    }
}
