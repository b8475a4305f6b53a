//! Bad programs stop the core with the emulator's code and index.

use std::collections::BTreeSet;

use millstream_isa::assembly::assemble;
use millstream_isa::{Entry, Fault, FaultCode, INSTRUCTION_BYTES, Instruction, Op, encode_program};

use crate::bench::{Pair, tiny};

/// One of each instruction. With its registers at zero each is sound, and reaches the end of a memory.
const SOUND: &str = "
    sync
    reg.mul dst=r9 a=r1 b=r2
    bound reg=r1 most=2
    read dst=r9 src=r1+262140
    load dst=[r1+262016:64] src=dram[r2+0xffff80:64] rows=r3+2 cols=r4+16
    matmul.w5.plain dst=[r1+262016:64] src=[r2+261888:64] step=[r3+262136:4] weights=dram[r4+0x1000c80:448] \
        rows=r5+2 inputs=r6+32 outputs=r7+16
    matmul.c8.transposed dst=[r1+262080] src=[r2+262080] step=[r3] weights=[r4+260992:576] \
        rows=r5+1 inputs=r6+32 outputs=r7+16
    binary.sub dst=[r1+261888:128] a=[r2+262016] b=col[r3+262136:4] rows=r4+2 cols=r5+32
    muladd dst=[r1+262016] a=1.0 b=[r2+262016] c=[r3+262016] rows=r4+1 cols=r5+32
    special.log dst=[r1+262016] src=col[r2+262140] rows=r3+1 cols=r4+32
    reduce.max dst=[r1+262136:4] a=[r2+262016] b=1.0 rows=r3+2 cols=r4+32
    quantize dst=[r1+262080] src=[r2+262016] step=col[r3] rows=r4+1 cols=r5+32
    convert.widen dst=[r1+262016] src=[r2+262080] rows=r3+1 cols=r4+32
    convert.narrow dst=[r1+262080] src=[r2+262016] rows=r3+1 cols=r4+32
    copy dst=[r1+262128:8] src=[r2+262132:4] rows=r3+2 cols=r4+2
    mask dst=[r1+262016] fill=0.0 last=r2 width=1 repeat=1 rows=r3+1 cols=r4+32
    topk dst=[r1+262016] src=[r2+262016] count=1 rows=r3+1 cols=r4+32
    find dst=r1+262132 src=[r2+262136:4] rows=r3+2
    store dst=dram[r1+0x1000000:64] src=[r2+262016:64] rows=r3+2 cols=r4+16
    pack.c8 dst=dram[r1+0x1000b80:576] src=[r2+262080] scale=[r3+262140] first=r4+31 capacity=32 rows=r5+2 cols=r6+32
    pack.w16 dst=[r1+261056] src=[r2] scale=[r3] first=r4 capacity=2 rows=r5+2 cols=r6+32
    loop index=r9 count=r1+1 length=1";
const IMAGE_BYTES: usize = 0x100_0000;
const WRITABLE_BYTES: u64 = 4096;

/// Runs each program with each set of arguments, and gives the faults.
fn faults_of(programs: &[Vec<u8>], arguments: &[[i64; 8]]) -> Vec<Option<Fault>> {
    let mut image = programs.concat();
    assert!(image.len() <= IMAGE_BYTES);
    image.resize(IMAGE_BYTES, 0);
    let (mut pair, mut address) = (Pair::new(&tiny(), image, WRITABLE_BYTES, 1), 0);
    let mut faults = Vec::new();
    for program in programs {
        let entry = Entry { address, instructions: (program.len() / INSTRUCTION_BYTES) as u32 };
        faults.extend(arguments.iter().map(|arguments| pair.run(entry, arguments)));
        address += program.len() as u64;
    }
    faults
}

/// Each sound instruction, with a `sync` for a loop's body.
fn sound_programs() -> Vec<Vec<u8>> {
    let program = |line: &str| assemble(&format!("{line}\nsync")).unwrap();
    let programs: Vec<_> = SOUND.replace("\\\n", "").trim().lines().map(program).collect();
    let mnemonics: BTreeSet<_> = programs.iter().map(|program| program[0].op.mnemonic()).collect();
    assert_eq!(mnemonics, Op::MNEMONICS.iter().copied().collect());
    programs.iter().map(|program| encode_program(program)).collect()
}

fn codes(faults: Vec<Option<Fault>>) -> BTreeSet<FaultCode> {
    faults.into_iter().flatten().map(|fault| fault.code).collect()
}

#[test]
fn every_term_is_checked_at_its_edges() {
    use FaultCode::*;
    let programs = sound_programs();
    assert_eq!(codes(faults_of(&programs, &[[0; 8]])), [].into());
    let offsets =
        [1, -1, 4, 64, -64, -128, 128, -32, -33, 1 << 20, 1 << 31, -1 << 31, 1 << 32, 1 << 40, i64::MIN];
    let one_register =
        |register| offsets.map(|offset| std::array::from_fn(|at| offset * i64::from(at == register)));
    let arguments: Vec<_> = (0..7).flat_map(one_register).collect();
    let expected = [BadCount, BadLayout, ScratchpadRange, DramRange, ReadOnly, OutOfBound];
    assert_eq!(codes(faults_of(&programs, &arguments)), expected.into());
}

#[test]
fn every_bit_of_every_instruction_is_decoded_or_refused() {
    let flipped = |program: Vec<u8>| {
        (0..8 * INSTRUCTION_BYTES).map(move |bit| {
            let mut program = program.clone();
            program[bit / 8] ^= 1 << (bit % 8);
            program
        })
    };
    // A flip that leaves a loop sound may leave it very long.
    let is_short = |program: &Vec<u8>| {
        let op = Instruction::decode(&program.as_chunks().0[0]).map(|instruction| instruction.op);
        !matches!(op, Ok(Op::Loop(repeat)) if (64..1 << 20).contains(&repeat.count.offset))
    };
    let programs: Vec<_> = sound_programs().into_iter().flat_map(flipped).filter(is_short).collect();
    let mut expected = BTreeSet::from(FaultCode::ALL);
    expected.remove(&FaultCode::OutOfBound);
    assert_eq!(codes(faults_of(&programs, &[[0; 8]])), expected);
}

#[test]
fn the_first_fault_in_program_order_is_the_one_reported() {
    use FaultCode::*;
    let product = "matmul.w8.plain dst=[0] src=[64] step=[128] weights=dram[0] rows=1 outputs=1";
    let cases = [
        (format!("{product} inputs=131072"), BadCount, 0),
        (format!("{product} inputs=131071"), ScratchpadRange, 0),
        ("load dst=[999999936] src=dram[4] rows=1 cols=1".into(), BadLayout, 0),
        (
            "special.exp dst=[0] src=0.0 rows=1 cols=999\nread dst=r2 src=-4\nbound reg=r1 most=0".into(),
            ScratchpadRange,
            1,
        ),
        ("loop index=r9 count=9 {\nsync\nbound reg=r9 most=7\n}\nread dst=r2 src=1".into(), OutOfBound, 2),
        ("loop index=r9 count=1 length=2\nloop index=r9 count=1 length=2\nsync\nsync".into(), BadLoop, 1),
        (format!("loop index=r9 count=0 {{\n{}}}", "sync\n".repeat(129)), BadLoop, 0),
        (format!("{}sync\n{}", "loop index=r9 count=1 {\n".repeat(5), "}\n".repeat(5)), BadLoop, 4),
    ];
    let programs = cases.each_ref().map(|(text, ..)| encode_program(&assemble(text).unwrap()));
    let expected = cases.map(|(_, code, index)| Some(Fault { code, index }));
    assert_eq!(faults_of(&programs, &[[1; 8]]), expected);
}
