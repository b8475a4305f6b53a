//! What answers the core's memory ports: the bytes are here, and the timing is a [`MemoryPort`]'s.
//!
//! A read takes its bytes when it is accepted and a write lands when it is answered. Those are the worst
//! moments that a real memory could choose, so a wait that ends too early gives wrong bytes.

use std::collections::VecDeque;
use std::ops::Range;

use memmap2::MmapMut;
use millstream_cost_model::MemoryPort;
use millstream_isa::operand::Space;
use millstream_isa::{DeviceError, DramLayout, LINE_BYTES, Machine, ReadOnlyDram};

use crate::verilated::error::HardwareBug;
use crate::verilated::pins::{BEAT_BYTES, Inputs, Outputs};
use crate::verilated::trace::Write;
use crate::zeros::zeros;

const LINE: u64 = LINE_BYTES as u64;

struct ReadBeat {
    data: [u8; BEAT_BYTES],
    last: bool,
}

pub(crate) struct Dram {
    pub(crate) read_only: ReadOnlyDram,
    pub(crate) writable: MmapMut,
    /// The beats of the burst that has just been answered.
    pub(crate) answered: Vec<Write>,
    timing: Box<dyn MemoryPort + Send>,
    read_beat_bytes: usize,
    write_beat_bytes: u64,
    burst_bytes: u64,
    reads: VecDeque<ReadBeat>,
    /// Each with whether it ends its burst.
    writes: VecDeque<(Write, bool)>,
    /// Bytes of the write burst that is arriving.
    arrived: u64,
    unanswered_writes: usize,
}

impl Dram {
    pub(crate) fn new(
        machine: &Machine,
        read_only: ReadOnlyDram,
        writable_bytes: u64,
        timing: Box<dyn MemoryPort + Send>,
    ) -> Result<Self, DeviceError> {
        DramLayout::within(machine, (*read_only).as_ref().len() as u64, writable_bytes)?;
        Ok(Self {
            read_only,
            writable: zeros(writable_bytes)?,
            answered: Vec::new(),
            timing,
            read_beat_bytes: machine.core.port.read_bytes_per_cycle as usize,
            write_beat_bytes: machine.core.port.write_bytes_per_cycle,
            burst_bytes: machine.core.port.burst_bytes,
            reads: VecDeque::new(),
            writes: VecDeque::new(),
            arrived: 0,
            unanswered_writes: 0,
        })
    }

    pub(crate) fn layout(&self) -> DramLayout {
        let read_only_bytes = (*self.read_only).as_ref().len() as u64;
        DramLayout { read_only_bytes, total_bytes: read_only_bytes + self.writable.len() as u64 }
    }

    pub(crate) fn writable(&mut self, address: u64, bytes: usize) -> Result<&mut [u8], DeviceError> {
        let start = address.checked_sub(self.layout().read_only_bytes);
        let found = start.and_then(|start| self.writable.get_mut(start as usize..)?.get_mut(..bytes));
        found.ok_or(DeviceError::Range { address, bytes: bytes as u64, part: "writable" })
    }

    /// Answers what the core offers in this cycle. The error is a rule of the port that the core has broken.
    #[inline]
    pub(crate) fn serve(
        &mut self,
        cycle: u64,
        core: &Outputs,
        answers: &mut Inputs,
    ) -> Result<(), HardwareBug> {
        answers.read_data_valid = !self.reads.is_empty() && self.timing.read_ready(cycle);
        if answers.read_data_valid
            && let Some(beat) = self.reads.pop_front()
        {
            answers.read_data = beat.data;
            if beat.last {
                self.timing.finish_read();
            }
        }
        answers.write_answered = self.unanswered_writes > 0 && self.timing.write_answered(cycle);
        if answers.write_answered {
            self.land_write()?;
        }
        answers.read_ready = core.read_valid != 0 && self.offer_read(cycle, core)?;
        answers.write_ready = core.write_valid != 0 && self.offer_write(cycle, core)?;
        Ok(())
    }

    /// Forgets the bursts under way, as for a core that is reset. Gives the cycle by which the memory is idle again.
    pub(crate) fn abandon_bursts(&mut self, mut cycle: u64, answers: &mut Inputs) -> u64 {
        let mut unanswered_reads = self.reads.drain(..).filter(|beat| beat.last).count();
        while unanswered_reads + self.unanswered_writes > 0 {
            if unanswered_reads > 0 && self.timing.read_ready(cycle) {
                self.timing.finish_read();
                unanswered_reads -= 1;
            }
            if self.unanswered_writes > 0 && self.timing.write_answered(cycle) {
                self.unanswered_writes -= 1;
            }
            cycle += 1;
        }
        self.writes.clear();
        self.answered.clear();
        self.arrived = 0;
        (answers.read_ready, answers.read_data_valid) = (false, false);
        (answers.write_ready, answers.write_answered) = (false, false);
        cycle
    }

    fn burst(&self, line: u64, lines: u8) -> Result<Range<u64>, HardwareBug> {
        let (address, bytes) = (line * LINE, u64::from(lines) * LINE);
        if bytes == 0
            || bytes > self.burst_bytes
            || address + bytes > self.layout().total_bytes.next_multiple_of(LINE)
        {
            return Err(HardwareBug::BadBurst { address, bytes });
        }
        Ok(address..address + bytes)
    }

    fn offer_read(&mut self, cycle: u64, core: &Outputs) -> Result<bool, HardwareBug> {
        let Range { start, end } = self.burst(core.read_line, core.read_lines)?;
        if !self.timing.read(cycle, start, end - start) {
            return Ok(false);
        }
        let read_only = (*self.read_only).as_ref();
        for address in (start as usize..end as usize).step_by(self.read_beat_bytes) {
            let rest = address
                .checked_sub(read_only.len())
                .map_or_else(|| &read_only[address..], |at| &self.writable[at..]);
            let left = end as usize - address;
            let bytes = left.min(self.read_beat_bytes).min(rest.len());
            let mut data = [0xa5; BEAT_BYTES];
            data[..bytes].copy_from_slice(&rest[..bytes]);
            self.reads.push_back(ReadBeat { data, last: left <= self.read_beat_bytes });
        }
        Ok(true)
    }

    fn offer_write(&mut self, cycle: u64, core: &Outputs) -> Result<bool, HardwareBug> {
        let Range { start, end } = self.burst(core.write_line, core.write_lines)?;
        let (address, last) = (start + self.arrived, core.write_last != 0);
        let strobes = u128::from_le_bytes(core.write_strobes);
        let write = Write { space: Space::Dram, address, strobes, data: core.write_data };
        if last != (address + self.write_beat_bytes >= end) || address + write.reach() as u64 > end {
            return Err(HardwareBug::BadBeats(start));
        }
        if last && !self.timing.write(cycle, start, end - start) {
            return Ok(false);
        }
        self.writes.push_back((write, last));
        self.arrived = if last { 0 } else { self.arrived + self.write_beat_bytes };
        self.unanswered_writes += usize::from(last);
        Ok(true)
    }

    fn land_write(&mut self) -> Result<(), HardwareBug> {
        self.unanswered_writes -= 1;
        while let Some((write, last)) = self.writes.pop_front() {
            write.apply(
                self.writable(write.address, write.reach())
                    .map_err(|_| HardwareBug::StrayWrite(write.address))?,
            );
            self.answered.push(write);
            if last {
                break;
            }
        }
        Ok(())
    }
}
