//! The race checker on programs that are small enough to judge by eye.

use millstream_compiler::{RaceError, check_races, place_waits};
use millstream_isa::access::Limits;
use millstream_isa::assembly::assemble;
use millstream_isa::{DramLayout, FaultCode, Machine};

const LIMITS: Limits =
    Limits { scratchpad_bytes: 1 << 20, dram: DramLayout { read_only_bytes: 4096, total_bytes: 1 << 20 } };

/// Short for instructions on 32 floats: `load X`, `store X`, `fill X`, `add X Y` and `product X Y W`.
fn expand(line: &str) -> String {
    let shape = "rows=1 cols=32";
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["LOAD", dst, ref rest @ ..] => format!("load dst=[{dst}] src=dram[0] {shape} {}", rest.join(" ")),
        ["STORE", src, ref rest @ ..] => {
            format!("store dst=dram[8192] src=[{src}] {shape} {}", rest.join(" "))
        }
        ["FILL", dst, ref rest @ ..] => format!("copy dst=[{dst}] src=0.0 {shape} {}", rest.join(" ")),
        ["ADD", dst, src, ref rest @ ..] => {
            format!("binary.add dst=[{dst}] a=[{src}] b=1.0 {shape} {}", rest.join(" "))
        }
        ["PRODUCT", dst, weights, ref rest @ ..] => {
            format!(
                "matmul.w16.plain dst=[{dst}] src=[65536] step=[65536] weights={weights} rows=1 inputs=32 outputs=16 {}",
                rest.join(" ")
            )
        }
        _ => line.to_owned(),
    }
}

fn program(text: &str) -> Vec<millstream_isa::Instruction> {
    assemble(&text.split(';').map(|line| expand(line) + "\n").collect::<String>()).unwrap()
}

fn check(text: &str) -> Result<(), RaceError> {
    check_races(&program(text), &Machine::preset("tiny").unwrap(), &LIMITS)
}

/// The race in a program, as its two instructions and the remedy.
fn race(text: &str) -> Option<(usize, usize, String)> {
    match check(text) {
        Ok(()) => None,
        Err(RaceError::Race(race)) => Some((race.earlier.index, race.later.index, race.remedy.to_string())),
        Err(other) => panic!("{text}: {other}"),
    }
}

#[test]
fn races_are_found_and_named() {
    for (text, earlier, later, remedy) in [
        ("LOAD 0; ADD 128 0", 0, 1, "wait=load:0"),
        ("STORE 0; LOAD 0", 0, 1, "wait=store:0"),
        ("FILL 0; LOAD 0", 0, 1, "wait=vector:0"),
        ("FILL 0; FILL 128; ADD 256 0", 0, 2, "wait=vector:1"),
        ("LOAD 0; LOAD 128; ADD 256 128 wait=load:1", 1, 2, "wait=load:0"),
        ("FILL 0; read dst=r9 src=124", 0, 1, "wait=vector:0"),
        ("STORE 0; PRODUCT 128 dram[8192] wait=store:0", 0, 1, "fetch=store:0"),
        ("PRODUCT 0 dram[8192]; STORE 128", 0, 1, "wait=matrix:0"),
        ("PRODUCT 0 dram[0]; PRODUCT 4096 [0]", 0, 1, "fetch=matrix:0"),
        // A wait binds only its own unit.
        ("LOAD 0; ADD 128 0 wait=load:0; STORE 0", 0, 2, "wait=load:0"),
        // The witness comes too late: it is the latest vector instruction, which the slack excuses.
        ("LOAD 0; FILL 256; ADD 128 0 wait=load:0; STORE 0 wait=vector:1", 0, 3, "wait=load:0"),
        // Only the second time round.
        ("loop index=r9 count=2 {; LOAD 0; ADD 128 0 wait=load:0; }", 2, 1, "wait=vector:0"),
        // The loop that waits may not run.
        ("LOAD 0; loop index=r9 count=r1 {; sync wait=load:0; }; ADD 128 0", 0, 3, "wait=load:0"),
        // Nor may the one that would make the slack safe.
        ("LOAD 0; loop index=r9 count=r1 {; LOAD 512; }; ADD 128 0 wait=load:1", 0, 3, "wait=load:0"),
        ("LOAD 1024; bound reg=r1 most=1024; FILL r1", 0, 2, "wait=load:0"),
        ("LOAD 1024; read dst=r9 src=0; FILL r9", 0, 2, "wait=load:0"),
        ("LOAD 1024; loop index=r9 count=9 {; reg.mul dst=r10 a=r9 b=128; FILL r10; }", 0, 3, "wait=load:0"),
        // A register that a loop carries can hold anything.
        ("LOAD 1024; loop index=r9 count=9 {; FILL r10; reg.add dst=r10 a=r10 b=128; }", 0, 2, "wait=load:0"),
        (
            "load dst=[0:256] src=dram[0] rows=4 cols=33; copy dst=[128:256] src=0.0 rows=4 cols=32",
            0,
            1,
            "wait=load:0",
        ),
        (
            "load dst=[0:256] src=dram[0] rows=4 cols=32; copy dst=[128:256] src=0.0 rows=4 cols=33",
            0,
            1,
            "wait=load:0",
        ),
        // Working in place still reads.
        ("FILL 0; ADD 0 0", 0, 1, "wait=vector:0"),
        // Of two that are as recent in their units, the earlier is named.
        ("LOAD 0; FILL 128; store dst=dram[8192] src=[0] rows=1 cols=64", 0, 2, "wait=load:0"),
        // A write that covers an access stands in for it.
        ("FILL 0; load dst=[0:4096] src=dram[0] rows=1 cols=64 wait=vector:0; STORE 0", 1, 2, "wait=load:0"),
        ("FILL 0; load dst=[0:128] src=dram[0] rows=2 cols=32 wait=vector:0; STORE 0", 1, 2, "wait=load:0"),
        (
            "FILL 128; load dst=[0:256] src=dram[0] rows=2 cols=32 wait=vector:0; STORE 128",
            0,
            2,
            "wait=vector:0",
        ),
        // A write that only partly covers an access does not stand in for it.
        ("LOAD 0; copy dst=[0] src=0.0 rows=1 cols=31 wait=load:0; read dst=r9 src=124", 0, 2, "wait=load:0"),
    ] {
        assert_eq!(race(text), Some((earlier, later, remedy.to_owned())), "{text}");
        let mut mended = program(text);
        place_waits(&mut mended, &Machine::preset("tiny").unwrap(), &LIMITS).unwrap();
        assert_eq!(check_races(&mended, &Machine::preset("tiny").unwrap(), &LIMITS), Ok(()), "{text}");
    }
}

#[test]
fn what_is_ordered_or_apart_passes() {
    for text in [
        "LOAD 0; ADD 256 128; STORE 128",
        "LOAD 0; LOAD 128; ADD 256 0 wait=load:1; ADD 384 0",
        "ADD 128 0; FILL 0; FILL 128",
        "LOAD 0; ADD 0 0 wait=load:0",
        "LOAD 0; ADD 128 0 wait=load:0; FILL 256; STORE 0 wait=vector:1",
        "LOAD 0; sync wait=load:0; STORE 0; ADD 128 0",
        "FILL 65536; PRODUCT 0 dram[0] fetch=vector:0",
        "loop index=r9 count=1 {; LOAD 0; ADD 128 0 wait=load:0; }",
        "LOAD 0; loop index=r9 count=2 {; LOAD 512; }; ADD 128 0 wait=load:1",
        "LOAD 1024; bound reg=r1 most=896; FILL r1",
        "LOAD 1024; loop index=r9 count=8 {; reg.mul dst=r10 a=r9 b=128; FILL r10; }",
        "load dst=[0:256] src=dram[0] rows=4 cols=32; copy dst=[128:256] src=0.0 rows=4 cols=32",
        "LOAD 0; copy dst=[0] src=0.0 rows=0 cols=32",
        // Wherever the store goes, it cannot change the image's last line.
        "load dst=[0] src=dram[4032] rows=1 cols=16; store dst=dram[r1] src=[128] rows=1 cols=32",
    ] {
        assert_eq!(race(text), None, "{text}");
    }
}

#[test]
fn a_race_names_its_memory_and_both_operands() {
    for (text, memory) in [
        ("LOAD 0; STORE 0", "in the scratchpad: its `src` reads what the other's `dst` may still be writing"),
        ("STORE 0; PRODUCT 128 dram[8192]", "in DRAM: its `weights` reads"),
        (
            "muladd dst=[128] a=1.0 b=[128] c=[0] rows=1 cols=32; LOAD 0",
            "its `dst` writes what the other's `c` may still be reading",
        ),
    ] {
        assert!(check(text).unwrap_err().to_string().contains(memory), "{text}");
    }
}

#[test]
fn a_full_queue_has_finished_its_oldest_instruction() {
    let after = |loads: usize| race(&format!("LOAD 0; {} ADD 128 0", "LOAD 512;".repeat(loads)));
    assert_eq!((after(127), after(128)), (Some((0, 128, "wait=load:127".to_owned())), None));
}

#[test]
fn hangs_overlaps_and_certain_faults_are_refused() {
    let long_loop =
        |length: usize| check(&format!("sync; loop index=r9 count=2 {{; {} }}", "sync;".repeat(length)));
    assert_eq!(
        (long_loop(128), long_loop(129)),
        (Ok(()), Err(RaceError::Deadlock { index: 1, length: 129, buffer: 128 }))
    );
    for (text, source_operand) in [
        ("binary.add dst=[128] a=[128] b=[0] rows=1 cols=64", "b"),
        ("copy dst=[0] src=[0] rows=1 cols=1", "src"),
        ("ADD r1 0", "a"),
        ("PRODUCT 64 [0]", "weights"),
    ] {
        assert_eq!(check(text), Err(RaceError::SelfOverlap { index: 0, source_operand }), "{text}");
    }
    let nested = format!("{} sync; {}", "loop index=r9 count=2 {;".repeat(5), "};".repeat(5));
    for (text, code, index) in [
        ("FILL 1048576", FaultCode::ScratchpadRange, 0),
        ("loop index=r9 count=2 length=2; sync", FaultCode::BadLoop, 0),
        ("loop index=r9 count=2 length=0", FaultCode::BadLoop, 0),
        (&nested, FaultCode::BadLoop, 4),
    ] {
        let Err(RaceError::Fault { index: found, violation }) = check(text) else {
            panic!("{text} should fault")
        };
        assert_eq!((found, violation.rule.code()), (index, code), "{text}");
    }
}
