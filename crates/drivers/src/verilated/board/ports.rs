//! What answers the bridge's ports. Each keeps its own order and knows nothing of the others'.
//!
//! A read takes its bytes when it is accepted and a write lands when it is answered, which are the worst moments.

use std::collections::VecDeque;
use std::ops::Range;

use millstream_cost_model::Direction;

use super::ddr::Ddr;
use super::memory::PagedMemory;
use super::pins::{PORTS, PortInputs, PortOutputs, WORD_BYTES};
use crate::verilated::error::HardwareBug;
use crate::verilated::stalls::Stalls;

/// The bursts that a port accepts each way, as a board's latencies show, and the words of write data.
const COMMANDS: usize = 16;
const WORDS: usize = 128;
const DELAY_CYCLES: u64 = 5000;
const SLVERR: u8 = 2;
const DECERR: u8 = 3;

/// How a port can misbehave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// It answers a read with SLVERR and a write with DECERR.
    Refusal,
    /// It answers only after thousands of cycles.
    Delay,
    /// It does not answer.
    Silence,
    /// It breaks AXI's rules, with RLAST on every word.
    EarlyLast,
}

/// What the ports have carried.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Read bursts on each port.
    pub reads: [u64; PORTS],
    /// Write bursts on each port.
    pub writes: [u64; PORTS],
    /// Reads that ended before one that another port had accepted earlier.
    pub overtaking_reads: u64,
    /// Writes that did so.
    pub overtaking_writes: u64,
}

struct Burst {
    /// The cycle of its booking.
    cycle: u64,
    bytes: Range<usize>,
    /// Each with its strobes.
    words: VecDeque<([u8; WORD_BYTES], u16)>,
}

#[derive(Default)]
struct Port {
    reads: VecDeque<Burst>,
    /// Each with its physical address.
    write_addresses: VecDeque<(u64, Range<usize>)>,
    write_words: VecDeque<([u8; WORD_BYTES], u16)>,
    writes: VecDeque<Burst>,
}

#[derive(Clone, Copy)]
enum Channel {
    Ar,
    R,
    Aw,
    W,
    B,
}

pub(super) struct Ports {
    pub(super) memory: PagedMemory,
    pub(super) traffic: Traffic,
    /// With the address in the core's DRAM whose bursts meet it.
    pub(super) trouble: Option<(Trouble, u64)>,
    ports: [Port; PORTS],
    ddr: Box<dyn Ddr>,
    stalls: Option<Stalls<{ 5 * PORTS }>>,
    cycle: u64,
}

impl Ports {
    pub(super) fn new(ddr: Box<dyn Ddr>, memory: PagedMemory, stalls: Option<u64>) -> Self {
        Self {
            memory,
            traffic: Traffic::default(),
            trouble: None,
            ports: Default::default(),
            ddr,
            stalls: stalls.map(Stalls::new),
            cycle: 0,
        }
    }

    /// Answers what the bridge offers to the edge at `time`. The error is a burst that no page holds.
    pub(super) fn serve(
        &mut self,
        time: f64,
        offers: &[PortOutputs; PORTS],
    ) -> Result<[PortInputs; PORTS], HardwareBug> {
        let mut answers = [PortInputs::default(); PORTS];
        for (port, (offer, answer)) in offers.iter().zip(&mut answers).enumerate() {
            self.answer_read(port, time, answer);
            self.answer_write(port, time, answer);
            self.accept_read(port, time, offer, answer)?;
            self.accept_write(port, time, offer, answer)?;
        }
        self.cycle += 1;
        Ok(answers)
    }

    /// Others may now use the pages, so a burst that is under way or still to come is an error.
    pub(super) fn give_back_pages(&mut self) -> Result<(), HardwareBug> {
        self.memory.unmap();
        let is_writing = |port: &Port| !port.writes.is_empty() || !port.write_addresses.is_empty();
        if self.ports.iter().any(is_writing) { Err(HardwareBug::LateWrite) } else { Ok(()) }
    }

    fn is_open(&mut self, port: usize, channel: Channel) -> bool {
        self.stalls.as_mut().is_none_or(|stalls| stalls.is_open(5 * port + channel as usize, self.cycle))
    }

    /// A delay is a silence for as long as it lasts.
    fn trouble_of(&self, burst: &Burst) -> Option<Trouble> {
        match self.trouble.filter(|&(_, address)| burst.bytes.contains(&(address as usize)))?.0 {
            Trouble::Delay => (self.cycle < burst.cycle + DELAY_CYCLES).then_some(Trouble::Silence),
            trouble => Some(trouble),
        }
    }

    fn accept_read(
        &mut self,
        port: usize,
        time: f64,
        offer: &PortOutputs,
        answer: &mut PortInputs,
    ) -> Result<(), HardwareBug> {
        answer.ar_ready = self.ports[port].reads.len() < COMMANDS && self.is_open(port, Channel::Ar);
        if offer.ar_valid && answer.ar_ready {
            let words = usize::from(offer.ar_length) + 1;
            let bytes = self.memory.find(offer.ar_address, words * WORD_BYTES)?;
            self.ddr.begin(port, Direction::Read, time, offer.ar_address, words);
            let words = self.memory.ddr[bytes.clone()].as_chunks().0.iter().map(|&word| (word, 0)).collect();
            self.ports[port].reads.push_back(Burst { cycle: self.cycle, bytes, words });
            self.traffic.reads[port] += 1;
        }
        Ok(())
    }

    fn answer_read(&mut self, port: usize, time: f64, answer: &mut PortInputs) {
        let Some(burst) = self.ports[port].reads.front() else { return };
        let (trouble, cycle, left) = (self.trouble_of(burst), burst.cycle, burst.words.len());
        let due = self.ddr.is_due(port, Direction::Read, time, left);
        if !due || trouble == Some(Trouble::Silence) || !self.is_open(port, Channel::R) {
            return;
        }
        let reads = &mut self.ports[port].reads;
        (answer.r_valid, answer.r_data) = (true, reads[0].words.pop_front().unwrap_or_default().0);
        answer.r_last = left == 1 || trouble == Some(Trouble::EarlyLast);
        answer.r_response = if trouble == Some(Trouble::Refusal) { SLVERR } else { 0 };
        if left == 1 {
            reads.pop_front();
            self.ddr.end(port, Direction::Read);
            let mut oldest = self.ports.iter().filter_map(|port| port.reads.front());
            self.traffic.overtaking_reads += u64::from(oldest.any(|other| other.cycle < cycle));
        }
    }

    fn accept_write(
        &mut self,
        port: usize,
        time: f64,
        offer: &PortOutputs,
        answer: &mut PortInputs,
    ) -> Result<(), HardwareBug> {
        let open = [Channel::Aw, Channel::W].map(|channel| self.is_open(port, channel));
        let Port { write_addresses, write_words, writes, .. } = &mut self.ports[port];
        // AXI lets a port wait for either channel before it takes the other. Under stalls, two of them do.
        let [wants_data, wants_address] = [1, 2].map(|fussy| self.stalls.is_some() && port == fussy);
        answer.aw_ready = open[0]
            && write_addresses.len() + writes.len() < COMMANDS
            && (!wants_data || offer.w_valid || !write_words.is_empty());
        answer.w_ready =
            open[1] && write_words.len() < WORDS && !(wants_address && write_addresses.is_empty());
        if offer.aw_valid && answer.aw_ready {
            let bytes = (usize::from(offer.aw_length) + 1) * WORD_BYTES;
            write_addresses.push_back((offer.aw_address, self.memory.find(offer.aw_address, bytes)?));
        }
        if offer.w_valid && answer.w_ready {
            write_words.push_back((offer.w_data, offer.w_strobes));
        }
        if write_addresses.front().is_some_and(|(_, bytes)| bytes.len() <= write_words.len() * WORD_BYTES) {
            let (address, bytes) = write_addresses.pop_front().unwrap_or_default();
            let words: VecDeque<_> = write_words.drain(..bytes.len() / WORD_BYTES).collect();
            self.ddr.begin(port, Direction::Write, time, address, words.len());
            writes.push_back(Burst { cycle: self.cycle, bytes, words });
            self.traffic.writes[port] += 1;
        }
        Ok(())
    }

    fn answer_write(&mut self, port: usize, time: f64, answer: &mut PortInputs) {
        let Some(burst) = self.ports[port].writes.front() else { return };
        let (trouble, due) =
            (self.trouble_of(burst), self.ddr.is_due(port, Direction::Write, time, burst.words.len()));
        if !due || trouble == Some(Trouble::Silence) || !self.is_open(port, Channel::B) {
            return;
        }
        let Some(Burst { cycle, bytes, words, .. }) = self.ports[port].writes.pop_front() else { return };
        answer.b_valid = true;
        self.ddr.end(port, Direction::Write);
        if trouble == Some(Trouble::Refusal) {
            answer.b_response = DECERR;
            return;
        }
        for (target, (word, strobes)) in self.memory.ddr[bytes].chunks_mut(WORD_BYTES).zip(words) {
            (0..WORD_BYTES)
                .filter(|byte| strobes >> byte & 1 != 0)
                .for_each(|byte| target[byte] = word[byte]);
        }
        let mut oldest = self.ports.iter().filter_map(|port| port.writes.front());
        self.traffic.overtaking_writes += u64::from(oldest.any(|other| other.cycle < cycle));
    }
}

#[cfg(test)]
mod tests {
    use millstream_isa::Machine;

    use super::*;
    use crate::verilated::board::ddr;

    const CYCLES: u64 = 400_000;
    const HP_PERIOD: u64 = 4000;

    /// Reads 256 bytes whenever `wants` says so of a port and a cycle. Gives GB/s, and each read's nanoseconds to its
    /// first word.
    fn measure(wants: impl Fn(usize, u64) -> bool) -> (f64, Vec<f64>) {
        let (memory, pages) = PagedMemory::new(1, 0).unwrap();
        let mut ports = Ports::new(ddr::new(&Machine::preset("kv260").unwrap(), None).unwrap(), memory, None);
        let (mut asked, mut words, mut latencies) =
            (<[VecDeque<u64>; PORTS]>::default(), [0; PORTS], Vec::new());
        for cycle in 0..CYCLES {
            let offer = |port| PortOutputs {
                ar_valid: wants(port, cycle),
                ar_address: pages[0],
                ar_length: 15,
                ..Default::default()
            };
            let answers = ports.serve((cycle * HP_PERIOD) as f64, &std::array::from_fn(offer)).unwrap();
            for (port, answer) in answers.iter().enumerate() {
                asked[port].extend((answer.ar_ready && wants(port, cycle)).then_some(cycle));
                if answer.r_valid && words[port] % 16 == 0 {
                    latencies.push(((cycle - asked[port].pop_front().unwrap()) * HP_PERIOD) as f64 / 1e3);
                }
                words[port] += usize::from(answer.r_valid);
            }
        }
        ((words.iter().sum::<usize>() * WORD_BYTES) as f64 * 1e3 / (CYCLES * HP_PERIOD) as f64, latencies)
    }

    #[test]
    fn the_ports_have_the_rates_and_latencies_of_a_board() {
        let rate = |ports: &[usize]| measure(|port, _| ports.contains(&port)).0;
        let latencies = measure(|port, cycle| port == 0 && cycle % 151 == 0).1;
        let mean = latencies.iter().sum::<f64>() / latencies.len() as f64;
        for (figure, found, board, tolerance) in [
            ("GB/s on one port", rate(&[0]), 3.97, 0.02),
            ("GB/s on four", rate(&[0, 1, 2, 3]), 12.51, 0.002),
            ("ns on average", mean, 145.0, 0.02),
            ("ns at worst", latencies.iter().copied().fold(0.0, f64::max), 580.0, 0.02),
        ] {
            println!("{found:.2} {figure}, and {board} on a board");
            assert!((found / board - 1.0).abs() <= tolerance, "{found} {figure}");
        }
    }
}
