//! Instructions survive the trips through bytes and through text, and bad ones are refused.

use std::collections::BTreeSet;

use millstream_isa::assembly::{assemble, disassemble};
use millstream_isa::random::Generator;
use millstream_isa::{Fault, FaultCode, Instruction, Op, Unit, decode_program, encode_program};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SEQUENCER_PROGRAM: &str = "\
bound reg=r1 most=8
loop index=r9 count=r1-1 {
  reg.mul dst=r10 a=r9+3 b=-9223372036854775808
  loop index=r11 count=2 {
    read dst=r31 src=r10+2147483647 wait=vector:127
  }
}
sync wait=load:0,store:3
";

fn sample_program() -> Vec<Instruction> {
    let mut generator = Generator::new(1);
    let mut program = assemble(SEQUENCER_PROGRAM).unwrap();
    for index in 0..2000 {
        let mut instruction = Instruction::new(generator.operation());
        instruction.waits.tighten(Unit::ALL[index % 4], (index % 128) as u8);
        program.push(instruction);
    }
    program
}

#[test]
fn every_instruction_round_trips() {
    let program = sample_program();
    let seen: BTreeSet<_> = program.iter().map(|instruction| instruction.op.mnemonic()).collect();
    assert_eq!(seen, Op::MNEMONICS.iter().copied().collect());
    assert_eq!(decode_program(&encode_program(&program)).unwrap(), program);
    assert_eq!(assemble(&disassemble(&program, |index| Some(format!("number\n{index}")))).unwrap(), program);
    assert_eq!(disassemble(&program[..6], |_| None), SEQUENCER_PROGRAM);
}

#[test]
fn a_flipped_bit_is_refused_or_means_something_else() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let mut outcomes = BTreeSet::new();
    for instruction in sample_program() {
        let (mut bytes, bit) = (instruction.encode(), rng.random_range(0..512));
        bytes[bit / 8] ^= 1 << (bit % 8);
        let decoded = Instruction::decode(&bytes);
        if let Ok(other) = decoded {
            assert_ne!(other, instruction);
            assert_eq!(assemble(&disassemble(&[other], |_| None)).unwrap(), [other]);
        }
        outcomes.insert(decoded.err());
    }
    assert_eq!(outcomes, [None, Some(FaultCode::BadOpcode), Some(FaultCode::BadField)].into());
}

#[test]
fn the_encoding_is_as_documented() {
    let bytes = encode_program(&assemble("bound reg=r3 most=9 wait=matrix:2").unwrap());
    assert_eq!(bytes[..8], [0x03, 0, 130, 0, 0, 3 | 1 << 5, 1, 0]);
    assert_eq!(decode_program(&bytes[..63]), Err(Fault { code: FaultCode::BadField, index: 0 }));
}

#[test]
fn assembly_tolerates_how_people_type() {
    for (typed, plain) in [
        ("  BOUND most = 0x1_0  Reg=R1 # a comment\r\n\r\n", "bound reg=r1 most=16"),
        ("sync\twait = load : 2.0 , vector", "sync wait=load:2,vector:0"),
        (
            "load dst=[ r3 + 1.28e2 : 128 ] src=dram [r4 - 64] rows=1e3 cols=+32",
            "load dst=[r3+128:128] src=dram[r4-64] rows=1000 cols=32",
        ),
        (
            "binary.add dst=[0] a= -1_024 b=5E-1 rows=1 cols=32",
            "binary.add dst=[0] a=-1024.0 b=0x3f000000 rows=1 cols=32",
        ),
    ] {
        assert_eq!(assemble(typed).unwrap(), assemble(plain).unwrap(), "{typed}");
    }
}

#[test]
fn assembly_errors_name_the_line_and_the_cause() {
    for (text, cause) in [
        ("jump to=3", "no instruction"),
        ("bound reg=r32 most=1", "r0 to r31"),
        ("bound reg=r1", "`most=`"),
        ("bound reg=r1 most=1 most=2", "repeated"),
        ("bound reg=r1 most=1 least=0", "`least=`"),
        ("bound.low reg=r1 most=1", "no suffix"),
        ("bound reg=r1 most=1 2", "`2` should be name=value"),
        ("binary.add dst=[0] a=1e39 b=0 rows=1 cols=32", "`a=1e39` should be"),
        ("binary.add dst=[0] a=-0x10 b=0 rows=1 cols=32", "`a=-0x10` should be"),
        ("bound r1", "name=value"),
        ("reg dst=r1 a=1 b=2", "one of add"),
        ("read dst=r1 src=2147483648", "32-bit"),
        ("sync wait=vector:128", "below 128"),
        ("sync {", "only `loop`"),
        ("loop index=r1 count=2 {", "no closing"),
        ("}", "closes no loop"),
    ] {
        let error = assemble(&format!("sync\n{text}")).unwrap_err();
        assert!(error.line == 2 && error.problem.to_string().contains(cause), "{text}: {error}");
    }
}

#[test]
fn the_version_is_that_of_the_latest_form_and_a_program_needs_its_own_forms() {
    use millstream_isa::{Form, ISA_VERSION, version_needed};
    assert_eq!(Form::all().map(|form| form.since).max(), Some(ISA_VERSION));
    let program =
        assemble("matmul.c8.transposed dst=[0] src=[0] step=[0] weights=[0] rows=1 inputs=1 outputs=1")
            .unwrap();
    let forms = ["matmul", "matmul.c8", "matmul.transposed"].map(|name| Form::named(name).unwrap());
    assert_eq!(program[0].op.forms()[..], forms);
    assert_eq!((version_needed(&program), Form::named("matmul.log")), (1, None));
}

#[test]
fn the_formats_of_version_2_take_the_free_codes_and_then_the_last_bit() {
    let encoded = |format: &str| {
        let text =
            format!("matmul.{format}.plain dst=[0] src=[0] step=[0] weights=[0] rows=1 inputs=1 outputs=1");
        let program = assemble(&text).unwrap();
        let bytes = encode_program(&program);
        (millstream_isa::version_needed(&program), bytes[5] & 7, bytes[63])
    };
    let expected = [(1, 4, 0), (1, 5, 0), (2, 6, 0), (2, 7, 0), (2, 0, 0x80), (2, 1, 0x80), (2, 3, 0x80)];
    assert_eq!(["w4", "c8", "w3", "w2", "mxfp4", "c4", "t2"].map(encoded), expected);
}

#[test]
fn a_device_of_version_1_refuses_a_later_format_by_name() {
    let admit = |format: &str| {
        let text = format!("pack.{format} dst=[0] src=[0] scale=[0] first=0 capacity=1 rows=1 cols=1");
        millstream_isa::InstructionSet::of_version(1).admit(&encode_program(&assemble(&text).unwrap()))
    };
    assert_eq!(admit("c8"), Ok(()));
    assert!(admit("c4").unwrap_err().to_string().contains("`c4` of `pack`, which came with version 2"));
}
