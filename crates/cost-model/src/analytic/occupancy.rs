//! How long each kind of cost keeps its unit, the scratchpad's ports and the memory, if nothing else is running.

use millstream_isa::op::ScalarFn;
use millstream_isa::{Machine, Op};

use super::front::FRONT_STAGES;
use super::products::ProductOccupancy;
use crate::cost::{Cost, LINE, Runs, Steps, Stored, Walk, by_pieces, port_bytes, store_beat_bytes};
use crate::memory::Delays;

/// Added to a read of DRAM by the registers of the port.
pub(super) const PORT_STAGES: f64 = 3.0;

/// Bytes on their way to or from memory, as cycles of each thing that carries them.
#[derive(Clone, Copy, Default)]
pub(super) struct Transfer {
    /// The core's port and the links.
    pub(super) port: f64,
    pub(super) bus: f64,
    /// What the limit on reads in flight alone would allow.
    pub(super) windowed: f64,
    /// The scratchpad's port.
    pub(super) scratchpad: f64,
    /// From the end of those until the last byte is there.
    pub(super) latency: f64,
    pub(super) bursts: f64,
    /// Those of a load or a store, between the unit and the scratchpad.
    pub(super) beats: f64,
    /// What it takes to ask for them.
    pub(super) asking: f64,
    /// How far ahead of a request the memory can be booked by this transfer's own bursts.
    pub(super) lead: f64,
}

impl Transfer {
    pub(super) fn cycles(&self) -> f64 {
        self.port.max(self.bus).max(self.asking)
    }
}

pub(super) struct VectorOccupancy {
    /// From the first step to the last.
    pub(super) walk: f64,
    /// All else.
    pub(super) tail: f64,
    /// Cycles of all the scratchpad's ports.
    pub(super) reads: f64,
    pub(super) writes: f64,
}

pub(super) enum Occupancy {
    /// The cycles that it adds to the next issue.
    Sequencer(f64),
    Load(Transfer),
    Product(ProductOccupancy),
    Vector(VectorOccupancy),
    Store(Transfer),
}

/// A machine's rates, in cycles.
pub(super) struct Throughput<'a> {
    pub(super) machine: &'a Machine,
    pub(super) delays: Delays,
}

impl<'a> Throughput<'a> {
    pub(super) fn of(machine: &'a Machine) -> Self {
        Self { machine, delays: Delays::of(machine) }
    }

    pub(super) fn occupancy(&self, op: &Op, cost: &Cost) -> Occupancy {
        let latencies = &self.machine.core.latencies;
        match *cost {
            Cost::Sequencer => Occupancy::Sequencer(match op {
                // The next instruction resolves once this one has been checked and its word has come.
                Op::Read(_) => (latencies.check + latencies.read - 1) as f64,
                // Nothing is read past a loop until it is resolved.
                Op::Loop(_) => (FRONT_STAGES - 1) as f64,
                Op::Scalar(scalar) if scalar.function == ScalarFn::Mul => {
                    (latencies.scalar_multiply - 1) as f64
                }
                _ => 0.0,
            }),
            Cost::Load(runs) => {
                let beat = port_bytes(self.machine).min(self.machine.core.port.read_bytes_per_cycle);
                let beats = runs.total_runs() as f64 * runs.bytes.div_ceil(beat) as f64;
                let scratchpad = beats / self.machine.scratchpad_writes() as f64;
                Occupancy::Load(Transfer { scratchpad, beats, ..self.read(&runs, beat, u64::MAX) })
            }
            Cost::Matrix { fetch, product, fetch_waits } => {
                Occupancy::Product(self.product(&fetch, &product, fetch_waits))
            }
            Cost::Vector(steps) => Occupancy::Vector(self.vector(&steps)),
            Cost::Store(stored) => Occupancy::Store(self.store(&stored)),
        }
    }

    /// What a burst takes of the links, which bursts take in turn.
    fn on_links(&self, bytes: u64) -> f64 {
        let Delays { link_per_byte, link_gap, pair_per_byte, .. } = self.delays;
        let links = self.machine.platform.memory.links;
        let paired = self.delays.paired_links as f64 * bytes as f64 * pair_per_byte;
        (bytes as f64 * link_per_byte).max(link_gap).max(paired) / links as f64
    }

    /// From the request of a lone burst to its answer.
    fn round_trip(&self, way: usize, bytes: u64, bus_per_byte: f64) -> f64 {
        let links = self.machine.platform.memory.links;
        let alone = self.delays.link_per_byte.max(bus_per_byte);
        let paired = self.delays.paired_links as f64 / links as f64;
        let answer = |per_byte: f64| (self.delays.latency[way] + bytes as f64 * per_byte + 0.999).floor();
        (1.0 - paired) * answer(alone) + paired * answer(alone.max(self.delays.pair_per_byte))
    }

    /// From DRAM, in beats of so many bytes, and with room for so many bursts at the far end.
    pub(super) fn read(&self, runs: &Runs, beat: u64, room: u64) -> Transfer {
        let memory = &self.machine.core.port;
        let count = runs.total_runs() as f64;
        let all_links = self.machine.platform.memory.links;
        if runs.total_bytes() == 0 {
            return Transfer::default();
        }
        let bus_per_byte = self.delays.bus_per_byte[0] * runs.bus_share();
        let bursts = runs.bytes.div_ceil(memory.burst_bytes);
        let round_trip =
            |bytes: u64| self.round_trip(0, bytes, bus_per_byte) + (bytes.div_ceil(beat) - 1) as f64;
        let sum = |of: &dyn Fn(u64) -> f64| by_pieces(runs.bytes, memory.burst_bytes, of);
        // If the short burst at the end of each run keeps to some of the links, the others get only whole ones.
        let is_uneven = bursts > 1
            && (2..=all_links.min(bursts)).any(|divisor| all_links % divisor + bursts % divisor == 0);
        let whole = (bursts * memory.burst_bytes) as f64 * self.delays.link_per_byte / all_links as f64;
        let even = sum(&|bytes| self.on_links(bytes));
        // The window evens out a short transfer with its neighbours, whose bursts may fall the other way.
        let persistence =
            count * bursts as f64 / (count * bursts as f64 + memory.bursts_in_flight as f64 / 2.0);
        let links = even + if is_uneven { persistence * (whole - even).max(0.0) } else { 0.0 };
        let trips = sum(&round_trip);
        let first = runs.bytes.min(memory.burst_bytes);
        let port = sum(&|bytes| bytes.div_ceil(beat) as f64)
            .max(links)
            .max((trips + PORT_STAGES * bursts as f64) / room as f64);
        let bus = runs.bytes as f64 * bus_per_byte;
        let latency = round_trip(first) + PORT_STAGES - port.max(bus) * first as f64 / runs.bytes as f64;
        // Answers come in order, so the links that the window cannot reach wait for the slow pair.
        let unreached = all_links.saturating_sub(memory.bursts_in_flight) as f64;
        let lap = self.delays.paired_links as f64 * runs.bytes as f64 * self.delays.pair_per_byte
            + bursts as f64 * self.delays.latency[0]
            + unreached * bus.max(trips / memory.bursts_in_flight as f64);
        let windowed = (trips / memory.bursts_in_flight as f64)
            .max(if unreached > 0.0 && memory.bursts_in_flight > 2 { lap / all_links as f64 } else { 0.0 });
        Transfer {
            port: count * port,
            bus: count * bus,
            windowed: count * windowed,
            latency,
            bursts: count * bursts as f64,
            lead: (memory.bursts_in_flight as f64 * port.max(bus) / bursts as f64 - latency).max(0.0),
            ..Transfer::default()
        }
    }

    fn store(&self, &Stored { runs, block_bytes }: &Stored) -> Transfer {
        let latencies = &self.machine.core.latencies;
        let memory = &self.machine.core.port;
        let beat = store_beat_bytes(self.machine, runs.in_dram);
        if runs.total_bytes() == 0 {
            return Transfer { port: 1.0, latency: latencies.store as f64, ..Transfer::default() };
        }
        // A `pack` sends a row's scale, and then whole blocks, each piece in bursts of its own.
        let piece = block_bytes.map(|block| block * (beat / block).max(1));
        let sum = |cycles: &dyn Fn(u64) -> f64| {
            let whole = |bytes| {
                if runs.in_dram || piece.is_none() {
                    by_pieces(bytes, memory.burst_bytes, cycles)
                } else {
                    cycles(bytes)
                }
            };
            runs.count as f64
                * piece.map_or_else(
                    || whole(runs.bytes),
                    |piece| whole(LINE) + by_pieces(runs.bytes - LINE, piece, whole),
                )
        };
        let beats = sum(&|bytes| bytes.div_ceil(beat) as f64);
        let reads =
            piece.map_or(beats, |piece| (runs.count * (1 + (runs.bytes - LINE).div_ceil(piece))) as f64);
        let scratchpad = reads / self.machine.scratchpad_reads() as f64;
        let first = latencies.store as f64 + 1.0;
        if !runs.in_dram {
            return Transfer {
                port: beats + 1.0,
                scratchpad,
                beats,
                latency: first - 1.0,
                ..Transfer::default()
            };
        }
        let bus_per_byte = self.delays.bus_per_byte[1];
        let round_trip = |bytes: u64| self.round_trip(1, bytes, bus_per_byte);
        let bursts = sum(&|_| 1.0);
        let window = memory.bursts_in_flight as f64;
        let fast = sum(&|bytes| self.on_links(bytes)).max(beats);
        let bus = runs.total_bytes() as f64 * bus_per_byte;
        let each = fast.max(bus) / bursts;
        // Each full window of bursts waits for its answers.
        let full = ((bursts - 1.0) / window).floor();
        let port = fast.max(if full > 0.0 {
            full * sum(&round_trip) / bursts + (bursts - full * window) * each
        } else {
            0.0
        });
        let latency = first + round_trip((runs.total_bytes() as f64 / bursts) as u64) + beats / bursts - each;
        let lead = (window * port.max(bus) / bursts - latency).max(0.0);
        Transfer { port, bus, scratchpad, latency, bursts, beats, lead, asking: beats, windowed: 0.0 }
    }

    fn vector(&self, steps: &Steps) -> VectorOccupancy {
        if steps.elements == 0 {
            return VectorOccupancy { walk: 0.0, tail: 1.0, reads: 0.0, writes: 0.0 };
        }
        let latencies = &self.machine.core.latencies;
        let ports = self.machine.scratchpad_reads();
        let width = port_bytes(self.machine) as f64;
        let rows = steps.rows as f64;
        let row_steps = steps.row_steps as f64;
        let step = |reads: u64, last: bool| {
            (reads.div_ceil(ports).max(1) - 1 + steps.cycles[usize::from(last)]) as f64
        };
        let pass = |reads: u64, columns: u64| {
            let cycles = (row_steps - 1.0) * step(reads, false) + step(reads, true);
            cycles + step(reads + columns, false) - step(reads, false)
        };
        // A column is read again once its word has left the width of the last read.
        let columns = || steps.columns.iter().flatten();
        let fresh: f64 = columns().map(|&(_, stride)| (stride as f64 / width).min(1.0)).sum();
        let (fewer, more) = (pass(steps.streamed, fresh as u64), pass(steps.streamed, fresh as u64 + 1));
        let first = pass(steps.streamed + steps.broadcast, columns().count() as u64);
        let later = fewer + fresh.fract() * (more - fewer);
        let reads = row_steps * (rows * steps.streamed as f64 + steps.broadcast as f64)
            + columns().count() as f64
            + (rows - 1.0) * fresh;
        let (walk, passes, writes) = match steps.walk {
            Walk::Map => (first + (rows - 1.0) * later, 1.0, rows * row_steps),
            Walk::List => (first + (rows - 1.0) * later + 1.0, 1.0, rows + 1.0),
            Walk::Reduce => (first + (rows - 1.0) * later.max(latencies.halving as f64), 1.0, rows),
            Walk::Rank(marks) => {
                let passes = marks as f64 + 1.0;
                let between = (latencies.arithmetic - 1) as f64;
                let row = passes * first + (marks * latencies.reduce) as f64 + between;
                (rows * row - between, passes, rows * row_steps)
            }
        };
        VectorOccupancy {
            walk,
            tail: (steps.latency + latencies.queue + 2) as f64,
            reads: passes * reads / ports as f64,
            writes: writes / self.machine.scratchpad_writes() as f64,
        }
    }
}
