//! What the host sees besides results: limits, counters and waveforms.

use std::sync::Arc;

use millstream_drivers::verilated::{Options, Rtl};
use millstream_isa::assembly::assemble;
use millstream_isa::{Device, DeviceError, Entry, Unit, encode_program};

use crate::bench::{options, tiny};
use crate::latency::FixedLatency;

fn device(text: &str, options: &Options) -> (Rtl, Entry) {
    let program = assemble(text).unwrap();
    let (image, memory) = (Arc::new(encode_program(&program)), Box::new(FixedLatency::new(&tiny())));
    let rtl = Rtl::new(&tiny(), image, 4096, memory, options).unwrap_or_else(|error| panic!("{error}"));
    (rtl, Entry { address: 0, instructions: program.len() as u32 })
}

#[test]
fn the_counters_describe_the_last_program() {
    let text = "matmul.w8.plain dst=[0] src=[1024] step=[2048] weights=dram[128] rows=1 inputs=96 outputs=16
                store dst=dram[2048] src=[0] rows=1 cols=33 wait=matrix:0";
    let (mut rtl, entry) = device(text, &options(&tiny()));
    (0..2).for_each(|_| rtl.run(entry, &[0; 8]).unwrap());
    let counters = *rtl.counters();
    // Two instructions, two lines of scales and three blocks of eight lines; 1,536 weights at 32 a cycle.
    assert_eq!(
        (counters.issued, counters.read_beats, counters.write_beats, counters.multiplying),
        (2, 28, 3, 48)
    );
    assert_eq!(counters.busy.map(|cycles| cycles > 0), [false, true, false, true]);
    assert_eq!(2 * counters.cycles, rtl.cycles());
    // The store is the oldest for its own latency alone, since it starts when the product is complete.
    let &[product, store] = rtl.instruction_cycles() else { panic!("there are two instructions") };
    assert_eq!(product + store, counters.cycles);
    assert!((counters.busy[Unit::Store as usize]..counters.busy[Unit::Store as usize] + 3).contains(&store));
}

#[test]
fn the_host_cannot_reach_outside_its_parts_of_dram() {
    let (mut rtl, entry) = device("sync", &options(&tiny()));
    assert!(matches!(rtl.write(0, &[0]), Err(DeviceError::Range { part: "writable", .. })));
    assert!(matches!(rtl.read(64, &mut [0; 4097]), Err(DeviceError::Range { part: "writable", .. })));
    let too_long = Entry { instructions: 2, ..entry };
    assert!(matches!(rtl.run(too_long, &[0; 8]), Err(DeviceError::Range { part: "read-only", .. })));
    rtl.run(Entry { instructions: 0, ..entry }, &[0; 8]).unwrap();
}

#[test]
fn a_program_that_outlasts_the_limit_is_an_error() {
    let limited = Options { cycle_limit: Some(100), ..options(&tiny()) };
    let (mut rtl, entry) = device("loop index=r9 count=1000 {\nsync\n}", &limited);
    assert!(rtl.run(entry, &[0; 8]).unwrap_err().to_string().contains("limit of 100 cycles"));
    assert!(rtl.run(entry, &[0; 8]).unwrap_err().to_string().contains("never ended"));
}
