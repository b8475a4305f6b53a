//! The matrix of machines other than `tiny`. Each needs a build of its own, so the largest are left to `cargo xtask rtl shapes`.

use millstream_drivers::verilated::{Sources, lint};
use millstream_isa::Machine;

use crate::bench::tiny;
use crate::{corners, models, programs, rates};

fn preset(name: &str) -> Machine {
    Machine::preset(name).unwrap()
}

/// The fewest lanes, and ports of one line. Every pipeline that can be is deeper than by default.
fn narrow_and_deep() -> Machine {
    let mut machine = tiny().with_settings(&["vector.lanes=8"]).unwrap();
    for (name, _, cycles) in machine.core.latencies.fields() {
        *cycles += u64::from(name != "start");
    }
    machine
}

/// The most lanes, with a port for each operand.
fn wide() -> Machine {
    tiny().with_settings(&["vector.lanes=128", "vector.special_lanes=4", "scratchpad.read_ports=3"]).unwrap()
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
        "vector.lanes=16",
        "vector.special_lanes=2",
        "scratchpad.read_ports=2",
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

fn check_lint(sources: Result<Sources, millstream_isa::DeviceError>, top: &str) {
    let folder = tempfile::tempdir().unwrap();
    lint(&sources.unwrap(), top, folder.path()).unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn every_shape_is_free_of_lint() {
    let short = uneven().with_settings(&["sequencer.address_bits=31"]).unwrap();
    for machine in [preset("kv260-small"), short] {
        check_lint(Sources::for_board(&machine), Sources::BOARD_TOP);
    }
    for machine in [tiny(), uneven(), narrow_and_deep(), wide(), preset("ecp5"), preset("edge")] {
        check_lint(Sources::for_machine(&machine), Sources::TOP);
    }
}

fn check_programs_on(machine: &Machine) {
    corners::check_on(machine);
    programs::check_on(machine);
    rates::check_on(machine);
}

fn check_on(machine: &Machine) {
    check_programs_on(machine);
    models::check_on(machine);
}

#[test]
fn kv260_gives_the_emulators_bytes_in_the_simulators_cycles() {
    check_on(&preset("kv260"));
}

#[test]
fn so_do_8_lanes_with_deeper_pipelines() {
    check_programs_on(&narrow_and_deep());
}

#[test]
fn so_do_128_lanes() {
    check_programs_on(&wide());
}

#[test]
fn so_does_an_uneven_machine() {
    check_programs_on(&uneven());
}

#[test]
#[ignore = "runs for some minutes"]
fn those_three_run_every_tiny_model() {
    [narrow_and_deep(), wide(), uneven()].iter().for_each(models::check_on);
}

#[test]
#[ignore = "builds another core"]
fn so_does_kv260_small() {
    check_on(&preset("kv260-small"));
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn so_does_edge() {
    check_on(&preset("edge"));
}

#[test]
#[ignore = "builds another core"]
fn ecp5_runs_every_tiny_model() {
    models::check_on(&preset("ecp5"));
}
