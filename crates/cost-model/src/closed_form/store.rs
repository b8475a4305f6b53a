//! The closed form of a `store` or a `pack`.

use super::throughput::Throughput;
use super::transfer::Transfer;
use crate::cost::{LINE, Stored, by_pieces, store_beat_bytes};

pub(super) fn store(throughput: &Throughput, stored: &Stored) -> Transfer {
    let machine = throughput.machine;
    let runs = &stored.runs;
    let latencies = &machine.core.latencies;
    let memory = &machine.core.port;
    let beat = store_beat_bytes(machine, runs.in_dram);
    if runs.total_bytes() == 0 {
        return Transfer { port: 1.0, latency: latencies.store() as f64, ..Transfer::default() };
    }
    let piece = stored.packed_piece_bytes(machine);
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
    let reads = piece.map_or(beats, |piece| (runs.count * (1 + (runs.bytes - LINE).div_ceil(piece))) as f64);
    let scratchpad = reads / machine.scratchpad_reads() as f64;
    let first = latencies.store() as f64 + 1.0;
    if !runs.in_dram {
        return Transfer {
            port: beats + 1.0,
            scratchpad,
            beats,
            latency: first - 1.0,
            ..Transfer::default()
        };
    }
    let bus_per_byte = throughput.delays.bus_per_byte[1];
    let round_trip = |bytes: u64| throughput.round_trip(1, bytes, bus_per_byte);
    let bursts = sum(&|_| 1.0);
    let window = memory.bursts_in_flight as f64;
    let fast = sum(&|bytes| throughput.on_links(bytes)).max(beats);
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
    Transfer {
        port,
        bus,
        scratchpad,
        latency,
        bursts,
        beats,
        lead,
        asking: beats,
        windowed: sum(&round_trip) / window,
    }
}
