//! Machines other than `tiny`. Each needs a build of its own, so by default only `kv260` is simulated.

use millstream_drivers::verilated::{Sources, lint};
use millstream_isa::Machine;

use crate::bench::tiny;
use crate::{corners, models, programs, rates};

fn kv260() -> Machine {
    Machine::preset("kv260").unwrap()
}

/// Nothing in it is a power of two that need not be, and its ports differ in width.
fn uneven() -> Machine {
    let settings = [
        "sequencer.queue_instructions=3",
        "sequencer.loop_buffer_instructions=150",
        "sequencer.address_bits=40",
        "matrix.weights_per_cycle=64",
        "matrix.rows_per_cycle=4",
        "matrix.accumulator_rows=7",
        "matrix.output_lanes=2",
        "vector.special_lanes=2",
        "scratchpad.bytes=393216",
        "stream_buffer.bytes=6400",
        "stream_buffer.read_bytes_per_cycle=128",
        "memory.read_bytes_per_cycle=128",
        "memory.burst_bytes=1024",
        "memory.bursts_in_flight=3",
        "memory.read_latency_ns=1",
        "memory.write_latency_ns=1",
    ];
    tiny().with_settings(&settings).unwrap()
}

#[test]
fn every_shape_is_free_of_lint() {
    let narrow = uneven().with_settings(&["sequencer.address_bits=31"]).unwrap();
    let boards = [tiny(), kv260(), narrow].map(|machine| (Sources::for_board(&machine), Sources::BOARD_TOP));
    for (sources, top) in boards.into_iter().chain([(Sources::for_machine(&uneven()), Sources::TOP)]) {
        let folder = tempfile::tempdir().unwrap();
        lint(&sources.unwrap(), top, folder.path()).unwrap_or_else(|error| panic!("{error}"));
    }
}

fn check_on(machine: &Machine) {
    corners::check_on(machine);
    programs::check_on(machine);
    models::check_on(machine);
    rates::check_on(machine);
}

#[test]
fn kv260_gives_the_emulators_bytes_in_the_simulators_cycles() {
    check_on(&kv260());
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn an_uneven_machine_does_so_too() {
    check_on(&uneven());
}
