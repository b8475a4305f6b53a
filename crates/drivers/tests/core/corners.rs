//! Shapes and orders that random programs seldom reach.

use std::fmt::Write;

use millstream_isa::Machine;
use millstream_isa::random::{Data, Generator};

use crate::bench::{PROGRAM, Test, WRITABLE, tiny};

/// Each case's results lie in this much of the scratchpad, and its operands after that.
const RESULT_BYTES: usize = 0x8000;

/// Runs each case on fresh data, and compares its results.
fn check(machine: &Machine, data: Data, cases: &[impl AsRef<str>]) {
    let mut image = vec![0; PROGRAM];
    Generator::new(0).fill(&mut image, data);
    let mut text = String::new();
    for (index, case) in cases.iter().enumerate() {
        let (case, log, words) = (case.as_ref(), WRITABLE + index * RESULT_BYTES, RESULT_BYTES / 4);
        writeln!(text, "load dst=[0] src=dram[0] rows=1 cols={}\n{case}", 3 * words).unwrap();
        writeln!(text, "store dst=dram[{log}] src=[0] rows=1 cols={words}").unwrap();
    }
    for seed in 0..2 {
        let mut test = Test::new(machine, &text, &image, cases.len() * RESULT_BYTES, seed);
        test.run(&[0; 8], |address| cases[(address - WRITABLE) / RESULT_BYTES].as_ref().to_owned());
    }
}

fn vector_shapes(machine: &Machine) {
    let broadcasts = [1024, 1025, 2000]
        .map(|cols| format!("muladd dst=[0:8192] a=[0x8000] b=[0x10000] c=[0x8000] rows=3 cols={cols}"));
    check(machine, Data::Moderate, &broadcasts);
    let cases = [
        "muladd dst=[0:256] a=col[0x8004:12] b=[0x10000:256] c=col[0x8004:12] rows=70 cols=40",
        "reduce.sum dst=[4:4] a=[0x8000:128] b=[0x8000:128] rows=200 cols=17",
        "reduce.step dst=[4:4] a=[0x8000:128] b=1.0 rows=200 cols=1",
        "copy dst=[64:8256] src=[0x8040] rows=3 cols=1000",
        "copy dst=[64:8256] src=[0x8004] rows=3 cols=100",
        "copy dst=[60:8196] src=[0x8004] rows=3 cols=1000",
        "topk dst=[0:512] src=[0x8000:512] count=50 rows=8 cols=100",
        "mask dst=[0:256] fill=-1.0 last=2147483647 width=2147483640 repeat=1 rows=70 cols=64",
        "mask dst=[0:256] fill=-1.0 last=-2147483648 width=4294967295 repeat=1 rows=3 cols=64",
    ];
    [Data::Moderate, Data::Edges, Data::Bits].into_iter().for_each(|data| check(machine, data, &cases));
}

fn units_in_each_others_way(machine: &Machine) {
    let product = "src=[0x8000:64] step=[0x10000:4]";
    let cases = [
        // Short sums finish faster than they drain, while a load takes the write port.
        format!(
            "sync wait=load:0
             load dst=[0x20000] src=dram[0] rows=1 cols=30000
             matmul.w4.plain dst=[0:1024] {product} weights=dram[0:384] rows=30 inputs=7 outputs=250"
        ),
        format!("matmul.c8.transposed dst=[0:1024] {product} weights=dram[0] rows=30 inputs=7 outputs=250"),
        // Weights from the scratchpad would overtake those from DRAM.
        format!(
            "matmul.w8.plain dst=[0] {product} weights=dram[0] rows=1 inputs=32 outputs=16 fetch=load:0
             matmul.w8.plain dst=[64] {product} weights=[0x11000] rows=1 inputs=32 outputs=16"
        ),
        // What finishes at once must not complete before what was issued earlier.
        "load dst=[0x20000] src=dram[0x1000] rows=1 cols=32
         load dst=[0] src=dram[0] rows=0 cols=0
         copy dst=[0] src=[0x20000] rows=1 cols=32"
            .to_owned(),
        format!(
            "store dst=dram[{0}] src=[0x8000] rows=1 cols=16
             store dst=dram[{0}] src=[0] rows=0 cols=0
             load dst=[0] src=dram[{0}] rows=1 cols=16",
            WRITABLE + 4 * RESULT_BYTES
        ),
        // The stream buffer stays full while the lines of `w5` and `w6` arrive out of place.
        format!(
            "matmul.w6.plain dst=[0:1024] {product} weights=dram[0:8192] rows=4 inputs=300 outputs=200
             matmul.w5.plain dst=[4096:1024] {product} weights=dram[0:8192] rows=4 inputs=300 outputs=200"
        ),
    ];
    check(machine, Data::Moderate, &cases);
}

pub fn check_on(machine: &Machine) {
    vector_shapes(machine);
    units_in_each_others_way(machine);
}

#[test]
fn rare_shapes_and_orders_give_the_emulators_bytes() {
    check_on(&tiny());
}
