//! Every way in which a run can fail. The driver must name each, and the next run must succeed.

use std::sync::Arc;
use std::time::Duration;

use millstream_drivers::kv260::registers::*;
use millstream_drivers::kv260::{Board, PAGE_BYTES, Platform};
use millstream_drivers::verilated::{SimulatedBoard, Trouble};
use millstream_isa::assembly::assemble;
use millstream_isa::{Device, DeviceError, Entry, FaultCode, Machine, encode_program};

use super::{Bench, SEEDS, Top, eager};
use crate::bench::{Hardware, Test, WRITABLE, cancelled_after};

/// In the middle of what the program reads, and of what it writes.
const READ: u64 = PAGE_BYTES as u64 + 0x1240;
const WRITTEN: u64 = 2 * PAGE_BYTES as u64 + 0x1240;

/// Reads and writes at once, so that a failure finds bursts under way on every channel.
fn copying(machine: &Machine, seed: u64) -> Test<Top> {
    let [from, to] = [1, 2].map(|page| page * PAGE_BYTES - 0x1040);
    let text = format!(
        "load dst=[0x4000] src=dram[{from}] rows=1 cols=4096
         store dst=dram[{}] src=[0x10000] rows=1 cols=4096
         load dst=[0x8000] src=dram[{WRITABLE}] rows=1 cols=8192
         store dst=dram[{to}] src=[0x4000] rows=1 cols=4096",
        WRITABLE + 0x8000
    );
    let mut test = Test::open(machine, &text, &[], 2 * PAGE_BYTES, seed);
    test.pair.write(from as u64, &(0..4096u32).flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    test
}

#[track_caller]
fn fails(test: &mut Test<Top>, cause: &str) {
    let message = test.pair.rtl.run(test.entry, &[0; 8]).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

fn recovers(test: &mut Test<Top>) {
    test.pair.rtl.platform().set_trouble(None);
    test.pair.rtl.timeout = Duration::from_millis(20);
    test.run(&[0; 8], |_| "the run after a failure".to_owned());
}

fn check_bus_errors(machine: &Machine) {
    for seed in SEEDS {
        let test = &mut copying(machine, seed);
        test.pair.rtl.platform().set_trouble(Some((Trouble::Refusal, READ)));
        fails(test, "a read with SLVERR");
        // The store that waits for the refused data never ran.
        let mut word = [1; 4];
        test.pair.rtl.read(WRITTEN, &mut word).unwrap();
        assert_eq!(word, [0; 4]);
        test.pair.rtl.platform().set_trouble(Some((Trouble::Refusal, WRITTEN)));
        // The block's number, 0x4012, has the base-4 digits 2, 0, 1 and 0.
        fails(test, "error 2: port HP3 answered a write with DECERR");
        recovers(test);
    }
}

fn check_unmapped_pages(machine: &Machine) {
    for (seed, page, cause) in [
        (0, 1, "error 3: a read of DRAM address 0x200000 met an unmapped page"),
        (2, 2, "error 4: a write of DRAM address 0x400000 met an unmapped page"),
    ] {
        let test = &mut copying(machine, seed);
        test.pair.rtl.platform().write_register(REGISTER_PAGES + 4 * page, 0).unwrap();
        (0..2).for_each(|_| fails(test, cause));
        test.pair.rtl.run(Entry { instructions: 0, ..test.entry }, &[0; 8]).unwrap();
    }
}

fn check_timeouts(machine: &Machine) {
    for seed in SEEDS {
        let test = &mut copying(machine, seed);
        for nanoseconds in [1, 700, 1900] {
            test.pair.rtl.timeout = Duration::from_nanos(nanoseconds);
            fails(test, "had not ended after");
        }
        recovers(test);
    }
}

pub fn check_on(machine: &Machine) {
    check_bus_errors(machine);
    check_unmapped_pages(machine);
    check_timeouts(machine);
}

#[test]
fn a_bus_error_stops_the_core_with_its_port_and_response() {
    check_bus_errors(&eager());
}

#[test]
fn an_unmapped_page_stops_the_core_with_its_address() {
    check_unmapped_pages(&eager());
}

#[test]
fn a_program_that_outlasts_its_time_is_abandoned_between_bursts() {
    check_timeouts(&eager());
}

#[test]
fn an_endless_program_is_cancelled_and_the_next_one_runs() {
    let (mut board, entry) = board("loop index=r9 count=r1 {\nloop index=r10 count=r1 {\nsync\n}\n}");
    board.timeout = Duration::MAX;
    let stopped = cancelled_after(3, || board.run(entry, &[1_000_000; 8]));
    assert!(matches!(stopped, Err(DeviceError::Cancelled(_))));
    board.run(entry, &[3; 8]).unwrap();
    // Thirteen instructions, and the latency of their fetch.
    assert!((13..200).contains(&board.counters().unwrap().cycles));
}

#[test]
fn a_port_that_never_answers_holds_up_the_reset_until_it_does() {
    for address in [READ, WRITTEN] {
        let test = &mut copying(&eager(), 1);
        test.pair.rtl.platform().set_trouble(Some((Trouble::Silence, address)));
        test.pair.rtl.timeout = Duration::from_micros(50);
        fails(test, "does not finish its reset");
        recovers(test);
    }
}

#[test]
fn what_piles_up_behind_a_late_port_reaches_the_core_whole() {
    // Rows of three lines give the most beats for their time in the gatherer, so it outruns the core.
    let text = format!(
        "load dst=[0:192] src=dram[{WRITABLE}:256] rows=200 cols=48
         store dst=dram[{}] src=[0] rows=1 cols=9600",
        WRITABLE + 0x10000
    );
    let test: &mut Test<Top> = &mut Test::open(&eager(), &text, &[], 0x20000, SEEDS[0]);
    test.pair.write(WRITABLE as u64, &(0..0x4000u32).flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    test.pair.rtl.platform().set_trouble(Some((Trouble::Delay, WRITABLE as u64)));
    test.run(&[0; 8], |_| "the rows that were held up".to_owned());
}

#[test]
fn a_port_that_breaks_axis_rules_trips_an_assertion() {
    let test = &mut copying(&eager(), 1);
    test.pair.rtl.platform().set_trouble(Some((Trouble::EarlyLast, READ)));
    fails(test, "an assertion failed");
}

#[test]
fn a_failed_assertion_is_described_on_stderr_alone() {
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    let output = tests.arg("a_port_that_breaks_axis_rules_trips_an_assertion").output().unwrap();
    let [results, errors] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(errors.contains("ms_port_rules.sv") || errors.contains("ms_burst_rules.sv"), "{errors}");
    assert!(!results.contains("%Error"), "{results}");
}

fn board(text: &str) -> (Top, Entry) {
    let program = assemble(text).unwrap();
    let board = Top::open(&eager(), Arc::new(encode_program(&program)), 4096, 1);
    (board, Entry { address: 0, instructions: program.len() as u32 })
}

#[test]
fn all_of_every_argument_arrives_and_a_fault_gives_its_instruction() {
    let text: String = (1..=8).map(|register| format!("bound reg=r{register} most={register}\n")).collect();
    let (mut board, entry) = board(&text);
    let sound = [1, 2, 3, 4, 5, 6, 7, 8];
    for (index, excess) in (0..8).flat_map(|index| [(index, 1), (index, 1 << 32)]) {
        let mut arguments = sound;
        arguments[index] += excess;
        let Err(DeviceError::Fault(fault)) = board.run(entry, &arguments) else {
            panic!("there is no fault")
        };
        assert_eq!((fault.code, fault.index), (FaultCode::OutOfBound, index));
        board.run(entry, &sound).unwrap();
    }
}

#[test]
fn the_host_keeps_to_its_part_and_a_partial_line_keeps_what_the_core_wrote() {
    let (mut board, entry) =
        board("copy dst=[0] src=1.0 rows=1 cols=2\nstore dst=dram[128] src=[0] rows=1 cols=2 wait=vector:0");
    assert!(matches!(board.write(127, &[0]), Err(DeviceError::Range { part: "writable", .. })));
    assert!(matches!(board.read(128, &mut [0; 4097]), Err(DeviceError::Range { part: "writable", .. })));
    let too_long = Entry { instructions: 3, ..entry };
    assert!(matches!(board.run(too_long, &[0; 8]), Err(DeviceError::Range { part: "read-only", .. })));
    board.run(entry, &[0; 8]).unwrap();
    board.write(132, &2f32.to_le_bytes()).unwrap();
    let mut words = [0; 8];
    board.read(128, &mut words).unwrap();
    assert_eq!(words.as_chunks().0, [1f32, 2.0].map(f32::to_le_bytes));
    let counters = board.counters().unwrap();
    assert_eq!((counters.issued, counters.read_beats, counters.write_beats), (2, 1, 1));
}

#[test]
fn the_interrupt_follows_done_and_a_run_cannot_be_disturbed() {
    let (mut board, entry) = board("loop index=r9 count=200 {\nsync\n}\nbound reg=r1 most=0");
    board.run(entry, &[0; 8]).unwrap();
    let (top, long) = (board.platform(), Duration::from_micros(100));
    top.write_register(REGISTER_COMMAND, COMMAND_START).unwrap();
    // Either of these would make the next run fail.
    top.write_register(REGISTER_ARGUMENTS, 1).unwrap();
    top.write_register(REGISTER_PAGES, 0).unwrap();
    assert_eq!(top.read_register(REGISTER_STATUS).unwrap(), STATUS_BUSY);
    assert!((Duration::from_micros(4)..long).contains(&top.await_interrupt(long).unwrap()));
    top.write_register(REGISTER_INTERRUPT_ENABLE, 0).unwrap();
    top.write_register(REGISTER_COMMAND, COMMAND_START).unwrap();
    assert!(top.await_interrupt(long).unwrap() >= long);
    let status =
        [REGISTER_STATUS, REGISTER_FAULT, REGISTER_ERROR].map(|offset| top.read_register(offset).unwrap());
    assert_eq!(status, [STATUS_DONE, 0, 0]);
}

#[test]
fn an_image_for_another_machine_is_refused() {
    let other = eager().with_settings(&["memory.burst_bytes=128", "clock_mhz=50"]).unwrap();
    let top = Box::new(<SimulatedBoard as Bench>::new(&eager(), 1));
    let message = Board::new(top, &other, &[], 64).err().unwrap().to_string();
    assert!(
        message.contains(": `memory.burst_bytes` is 256 on the board and 128 in the image. "),
        "{message}"
    );
}
