//! What the host sees besides results: limits, counters and waveforms.

use std::sync::Arc;

use millstream_cost_model::FastMemory;
use millstream_drivers::verilated::{CoreOptions, RandomStalls, Rtl};
use millstream_isa::assembly::assemble;
use millstream_isa::{Device, DeviceError, Entry, Unit, encode_program};

use crate::bench::{cancelled_after, options, tiny};
use crate::latency::FixedLatency;

fn device(text: &str, options: &CoreOptions) -> (Rtl, Entry) {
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
    // Two slices of activations, a step, and three beats of the store. Six half-blocks take four reads each.
    assert_eq!((counters.scratchpad_reads, counters.scratchpad_writes, counters.draining), (6, 1, 16));
    assert_eq!((counters.stream_fills, counters.stream_reads, counters.executed), (26, 24, 2));
    assert_eq!((counters.vector_steps, counters.side_steps), (0, 0));
    assert_eq!(counters.busy.map(|cycles| cycles > 0), [false, true, false, true]);
    assert_eq!(2 * counters.cycles, rtl.cycles());
    // The store is the oldest for its own latency alone, since it starts when the product is complete.
    let &[product, store] = rtl.instruction_cycles() else { panic!("there are two instructions") };
    assert_eq!(product + store, counters.cycles);
    assert!((counters.busy[Unit::Store as usize]..counters.busy[Unit::Store as usize] + 3).contains(&store));
}

#[test]
fn the_core_counts_the_cycles_by_operator_that_its_trace_gives() {
    // Each finishes after some that are issued later, and before others. The last leaves the units idle for a while.
    let text = "special.exp dst=[0] src=0.0 rows=1 cols=100
                load dst=[1024] src=dram[0] rows=1 cols=16
                matmul.w8.plain dst=[2048:64] src=[3072:192] step=[5120:4] weights=dram[512] rows=9 inputs=96 outputs=16
                binary.add dst=[8192] a=0.0 b=1.0 rows=1 cols=1
                store dst=dram[2048] src=[0] rows=1 cols=500 wait=matrix:0
                reduce.sum dst=[8320] a=1.0 b=1.0 rows=1 cols=9000
                load dst=[1024] src=dram[0] rows=1 cols=16 wait=vector:0";
    let (mut rtl, entry) = device(text, &options(&tiny()));
    // The first instruction lies before the window, and the last one's operator has no counter.
    rtl.assign_operators(1, &[5, 63, 7, 5, 9, 200]);
    for _ in 0..2 {
        rtl.run(entry, &[0; 8]).unwrap();
        let mut expected = vec![0; 64];
        for (operator, cycles) in [0, 5, 63, 7, 5, 9, 0].into_iter().zip(rtl.instruction_cycles()) {
            expected[operator] += cycles;
        }
        assert_eq!(expected.iter().filter(|&&cycles| cycles > 40).count(), 4, "{expected:?}");
        assert_eq!(rtl.operator_cycles(), expected);
    }
    let counters = rtl.counters();
    assert_eq!((counters.vector_steps, counters.side_steps), (7 + 1 + 282, 100 + 4));
    // An instruction that lies a whole window further on is not taken for the one in its place.
    rtl.assign_operators(u32::MAX - 16_382, &[3; 16_384]);
    rtl.run(entry, &[0; 8]).unwrap();
    assert_eq!(rtl.operator_cycles()[0], rtl.counters().cycles);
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

/// Keeps every unit and both ports busy for `r1` turns. One turn leaves four products in DRAM.
const BUSY: &str = "
    loop index=r9 count=r1 {
      load dst=[0] src=dram[0x1000] rows=1 cols=512 wait=matrix:0,store:0
      store dst=dram[0x2000] src=[0] rows=1 cols=512 wait=load:0
      matmul.w8.plain dst=[4096] src=[0] step=[256] weights=dram[0x1000] rows=1 inputs=96 outputs=4 wait=load:0,vector:0
      binary.add dst=[8192] a=[4096] b=1.0 rows=1 cols=4 wait=matrix:0,store:1
      store dst=dram[0x2800] src=[8192] rows=1 cols=4 wait=vector:0
    }";

#[test]
fn after_a_limit_or_a_cancellation_the_core_is_reset_and_runs_the_next_program() {
    let mut code = encode_program(&assemble(BUSY).unwrap());
    let entry = Entry { address: 0, instructions: 6 };
    code.resize(0x1000, 0);
    code.extend([1.5f32.to_le_bytes(); 1024].concat());
    let open = |limit: u64| {
        let memory = Box::new(RandomStalls::new(Box::new(FastMemory::new(&tiny())), limit));
        let options = CoreOptions { cycle_limit: Some(limit), ..options(&tiny()) };
        Rtl::new(&tiny(), Arc::new(code.clone()), 0x1000, memory, &options).unwrap()
    };
    let one_turn = move |rtl: &mut Rtl| {
        let mut dram = vec![0; 0x1000];
        rtl.write(0x2000, &dram).unwrap();
        rtl.run(entry, &[1; 8]).unwrap();
        rtl.read(0x2000, &mut dram).unwrap();
        dram
    };
    let expected = one_turn(&mut open(u64::MAX));
    assert_ne!(expected[0x800..0x810], [0; 16]);
    // The limits fall in every part of a turn.
    for limit in (2000..2600).step_by(50) {
        let mut rtl = open(limit);
        let stopped = rtl.run(entry, &[1000; 8]);
        assert!(matches!(stopped, Err(DeviceError::CycleLimit { limit: named }) if named == limit));
        assert!(one_turn(&mut rtl) == expected, "after a limit of {limit}");
    }
    let mut rtl = open(u64::MAX);
    let stopped = cancelled_after(2, || rtl.run(entry, &[1_000_000; 8]));
    assert!(matches!(stopped, Err(DeviceError::Cancelled(_))));
    let moved = std::thread::spawn(move || one_turn(&mut rtl));
    assert!(moved.join().unwrap() == expected);
}
