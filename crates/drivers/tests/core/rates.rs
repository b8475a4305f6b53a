//! The cycle simulator against the core, an instruction at a time.

use std::sync::Arc;

use millstream_drivers::verilated::Rtl;
use millstream_isa::assembly::assemble;
use millstream_isa::{Device, DramLayout, Entry, Machine, encode_program};

use crate::bench::{options, predict, tiny};
use crate::latency::FixedLatency;

const IMAGE_BYTES: usize = 1 << 20;
const TO: &str = "dst=[0:512]";
const A: &str = "[0x10000:512]";
const B: &str = "[0x20000:512]";
const PRODUCT: &str = "dst=[0:4096] src=[0x10000:4096] step=[0x20000:4]";

/// The core's cycles and the simulator's, for three copies of `line`.
fn cycles(machine: &Machine, line: &str) -> [u64; 2] {
    // The first instruction lets the prefetches of instructions and weights run ahead.
    let text = format!("special.exp dst=[0] src=0.0 rows=1 cols=1024\n{}", format!("{line}\n").repeat(3));
    let program = assemble(&text).unwrap();
    let mut image = encode_program(&program);
    image.resize(IMAGE_BYTES, 0);
    let entry = Entry { address: 0, instructions: program.len() as u32 };
    let dram = DramLayout { read_only_bytes: IMAGE_BYTES as u64, total_bytes: 2 * IMAGE_BYTES as u64 };
    let memory = Box::new(FixedLatency::new(machine));
    let mut rtl = Rtl::new(machine, Arc::new(image), IMAGE_BYTES as u64, memory, &options(machine)).unwrap();
    rtl.run(entry, &[0; 8]).unwrap();
    [rtl.cycles(), predict(machine, &program, entry, dram)]
}

pub fn check_on(machine: &Machine) {
    let (one, many) = ("rows=1 cols=1", "rows=128 cols=128");
    let product = |form: &str, shape: &str| {
        format!("matmul.{form} {PRODUCT} weights=dram[0:16384] {shape} wait=vector:0")
    };
    let cases = [
        "sync".to_owned(),
        "reg.mul dst=r9 a=r9 b=3".to_owned(),
        "read dst=r9 src=0".to_owned(),
        "loop index=r9 count=1 {\nsync\n}".to_owned(),
        "loop index=r9 count=11 {\nsync\n}".to_owned(),
        format!("copy {TO} src={A} {one}"),
        format!("binary.add {TO} a={A} b=1.0 {one}"),
        format!("reduce.sum {TO} a={A} b=1.0 {one}"),
        format!("special.recip {TO} src={A} {one}"),
        format!("special.exp {TO} src={A} {one}"),
        format!("special.log {TO} src={A} {one}"),
        format!("special.sigmoid {TO} src={A} {one}"),
        format!("binary.mul {TO} a={A} b={A} {many}"),
        format!("binary.mul {TO} a={A} b={B} {many}"),
        format!("reduce.sum dst=[0:4] a={A} b=[0x20000] {many}"),
        format!("muladd {TO} a=col[0x30000:4] b=[0x20000] c={A} {many}"),
        format!("special.sigmoid {TO} src={A} {many}"),
        format!("copy dst=[4:512] src={A} {many}"),
        format!("topk {TO} src={A} count=1 rows=1 cols=128"),
        format!("topk {TO} src={A} count=1 rows=2 cols=128"),
        format!("topk {TO} src={A} count=5 rows=3 cols=37"),
        format!("reduce.sum dst=[0:4] a={A} b={B} rows=1 cols=1000"),
        "reduce.max dst=[0:4] a=[0x10000:2048] b=col[0x30000:4] rows=19 cols=300".to_owned(),
        format!("reduce.peak dst=[0:4] a={A} b=1.0 rows=200 cols=20"),
        format!(
            "reduce.sum dst=[0:4] a={A} b=1.0 {one}\nspecial.exp dst=[512] src={B} {one}\ncopy dst=[1024] src={B} {one}"
        ),
        format!("special.log {TO} src={A} rows=2 cols=100\nbinary.add dst=[0x30000:512] a={A} b=1.0 {many}"),
        format!("mask {TO} fill=0.0 last=3 width=40 repeat=2 rows=9 cols=100"),
        format!("convert.widen {TO} src=[0x10000] rows=9 cols=100"),
        "find dst=0 src=[0x10000:4] rows=128".to_owned(),
        product("w8.plain", "rows=1 inputs=256 outputs=64"),
        product("w4.plain", "rows=2 inputs=256 outputs=64"),
        product("w5.plain", "rows=8 inputs=256 outputs=64"),
        product("w16.plain", "rows=1 inputs=256 outputs=32"),
        product("w3.plain", "rows=1 inputs=256 outputs=64"),
        product("w2.plain", "rows=3 inputs=256 outputs=64"),
        product("mxfp4.plain", "rows=1 inputs=256 outputs=64"),
        product("t4.plain", "rows=1 inputs=256 outputs=64"),
        product("t2.plain", "rows=5 inputs=224 outputs=64"),
        product("c4.transposed", "rows=2 inputs=256 outputs=64"),
        product("c8.transposed", "rows=2 inputs=256 outputs=64"),
        product("w8.plain", "rows=1 inputs=32 outputs=16") + ",matrix:0",
        format!("load {TO} src=dram[0:512] {one} wait=load:0"),
        format!("load {TO} src=dram[0:512] {many}"),
        format!("store dst=dram[0x100000:512] src={A} {one} wait=store:0"),
        format!("store dst=dram[0x100000:512] src={A} {many}"),
        format!("pack.w16 dst=dram[0x100000] src={A} scale={B} first=0 capacity=16 rows=1 cols=128"),
        format!("pack.c8 dst=[0:2112] src={A} scale={B} first=15 capacity=32 rows=3 cols=100"),
        format!("pack.c4 dst=dram[0x100000:1088] src={A} scale={B} first=15 capacity=32 rows=3 cols=100"),
        format!("matmul.w6.plain {PRODUCT} weights=[0x30000:2048] rows=9 inputs=100 outputs=40"),
        format!("binary.add {TO} a={A} b=1.0 rows=0 cols=0"),
        format!("load {TO} src=dram[0:512] {one}\nload {TO} src=dram[0:512] rows=0 cols=0"),
        format!("store dst=dram[0x100000:512] src={A} {one}\nstore dst=dram[0x100000] src={A} rows=0 cols=0"),
        format!(
            "store dst=dram[0x100000:512] src={A} {one}\nstore dst=dram[0x100000] src={A} rows=0 cols=0\ncopy {TO} src={A} {many} wait=store:1"
        ),
        product("w8.plain", "rows=0 inputs=32 outputs=16"),
    ];
    let measured = cases.iter().map(|line| (cycles(machine, line), line));
    let wrong: Vec<_> = measured.filter(|([core, simulator], _)| core != simulator).collect();
    assert!(wrong.is_empty(), "the core's cycles, then the simulator's: {wrong:#?}");
}

#[test]
fn each_instruction_takes_exactly_the_simulators_cycles() {
    check_on(&tiny());
}
