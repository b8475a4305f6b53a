//! The rates and latencies that docs/rtl.md gives for `kv260`, which the cycle simulator follows.

use std::sync::Arc;

use millstream_isa::assembly::assemble;
use millstream_isa::{Device, Entry, Machine, encode_program};
use millstream_rtl::{FixedLatency, Rtl};

use crate::bench::options;

const IMAGE_BYTES: usize = 1 << 20;
const TO: &str = "dst=[0:512]";
const A: &str = "[0x10000:512]";
const B: &str = "[0x20000:512]";
const PRODUCT: &str = "dst=[0:4096] src=[0x10000:4096] step=[0x20000:4]";

/// What one more copy of `line` adds to a run of them.
fn cycles_each(machine: &Machine, line: &str) -> u64 {
    let hold = if line.starts_with("matmul") { "" } else { "sync wait=vector:0" };
    let [fewer, more] = [8, 16].map(|copies| {
        // The first instruction gives the prefetches of instructions and weights a start.
        let text = format!(
            "special.exp dst=[0] src=0.0 rows=1 cols=32768\n{hold}\n{}",
            format!("{line}\n").repeat(copies)
        );
        let program = assemble(&text).unwrap();
        let mut image = encode_program(&program);
        image.resize(IMAGE_BYTES, 0);
        let memory = Box::new(FixedLatency::new(machine));
        let mut rtl = Rtl::new(machine, Arc::new(image), 1 << 20, memory, &options(machine)).unwrap();
        rtl.run(Entry { address: 0, instructions: program.len() as u32 }, &[0; 8]).unwrap();
        rtl.counters().cycles
    });
    (more - fewer).div_ceil(8)
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn kv260_has_its_documented_rates() {
    let machine = Machine::preset("kv260").unwrap();
    let (one, many) = ("rows=1 cols=1", "rows=128 cols=128");
    let product = |form: &str, shape: &str| {
        format!("matmul.{form} {PRODUCT} weights=dram[0:16384] {shape} wait=vector:0")
    };
    let cases = [
        ("sync".to_owned(), 2),
        ("reg.mul dst=r9 a=r9 b=3".to_owned(), 3),
        ("read dst=r9 src=0".to_owned(), 7),
        ("loop index=r9 count=1 {\nsync\n}".to_owned(), 6),
        ("loop index=r9 count=11 {\nsync\n}".to_owned(), 46),
        (format!("copy {TO} src={A} {one}"), 9),
        (format!("binary.add {TO} a={A} b=1.0 {one}"), 12),
        (format!("reduce.sum {TO} a={A} b=1.0 {one}"), 21),
        (format!("special.recip {TO} src={A} {one}"), 18),
        (format!("special.exp {TO} src={A} {one}"), 20),
        (format!("special.log {TO} src={A} {one}"), 22),
        (format!("special.sigmoid {TO} src={A} {one}"), 25),
        (format!("binary.mul {TO} a={A} b={A} {many}"), 523),
        (format!("binary.mul {TO} a={A} b={B} {many}"), 1035),
        (format!("reduce.sum dst=[0:4] a={A} b=[0x20000] {many}"), 536),
        (format!("muladd {TO} a=col[0x30000:4] b=[0x20000] c={A} {many}"), 531),
        (format!("special.sigmoid {TO} src={A} {many}"), 4120),
        (format!("copy dst=[4:512] src={A} {many}"), 1032),
        (format!("topk {TO} src={A} count=1 rows=1 cols=128"), 35),
        (format!("topk {TO} src={A} count=1 rows=2 cols=128"), 65),
        ("find dst=0 src=[0x10000:4] rows=128".to_owned(), 137),
        (product("w8.plain", "rows=1 inputs=256 outputs=64"), 64),
        (product("w4.plain", "rows=2 inputs=256 outputs=64"), 64),
        (product("w5.plain", "rows=8 inputs=256 outputs=64"), 256),
        (product("w16.plain", "rows=1 inputs=256 outputs=32"), 64),
        (product("c8.transposed", "rows=2 inputs=256 outputs=64"), 64),
        (product("w8.plain", "rows=1 inputs=32 outputs=16") + ",matrix:0", 30),
        (format!("load {TO} src=dram[0:512] {one} wait=load:0"), 19),
        (format!("load {TO} src=dram[0:512] {many}"), 512),
        (format!("store dst=dram[0x100000:512] src={A} {one} wait=store:0"), 19),
        (format!("store dst=dram[0x100000:512] src={A} {many}"), 513),
        (format!("pack.w16 dst=dram[0x100000] src={A} scale={B} first=0 capacity=16 rows=1 cols=128"), 33),
    ];
    let measured = cases.clone().map(|(line, _)| (cycles_each(&machine, &line), line));
    assert_eq!(measured, cases.map(|(line, cycles)| (cycles, line)));
}
