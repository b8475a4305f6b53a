//! Whole programs on the device: results worked out by hand, and every fault.

use std::collections::BTreeSet;
use std::sync::Arc;

use millstream_emulator::{Emulator, EmulatorOptions};
use millstream_io::{ErrorKind, Failure, Observer, observe};
use millstream_isa::assembly::assemble;
use millstream_isa::{
    Device, DeviceError, Entry, Fault, FaultCode, Form, InstructionSet, Machine, encode_program,
};

const READ_ONLY_BYTES: u64 = 4096;

fn run_bytes(mut read_only: Vec<u8>, argument: i64, input: &[f32]) -> Result<Vec<f32>, DeviceError> {
    let entry = Entry { address: 0, instructions: read_only.len() as u32 / 64 };
    read_only.resize(READ_ONLY_BYTES as usize, 0);
    let machine =
        Machine::preset("tiny").unwrap().with_settings(&["sequencer.loop_buffer_instructions=8"]).unwrap();
    let mut device = Emulator::new(&machine, Arc::new(read_only), 4096, EmulatorOptions::default())?;
    let mut bytes: Vec<u8> = input.iter().flat_map(|x| x.to_le_bytes()).collect();
    device.write(READ_ONLY_BYTES, &bytes)?;
    device.run(entry, &[argument, 0, 0, 0, 0, 0, 0, 0])?;
    device.read(READ_ONLY_BYTES, &mut bytes)?;
    Ok(bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect())
}

/// Runs `body` on `input` at scratchpad address 0, and returns what is there afterwards.
fn run(body: &str, argument: i64, input: &[f32]) -> Vec<f32> {
    let shape = format!("rows=1 cols={}", input.len());
    let text = format!("load dst=[0] src=dram[4096] {shape}\n{body}\nstore dst=dram[4096] src=[0] {shape}");
    run_bytes(encode_program(&assemble(&text).unwrap()), argument, input).unwrap()
}

#[test]
fn loops_nest_and_may_run_no_times() {
    let body = "
        loop index=r9 count=r1 {
          loop index=r10 count=r9 {
            binary.add dst=[0] a=[0] b=1.0 rows=1 cols=r10+1
          }
        }";
    assert_eq!(run(body, 4, &[0.0; 4]), [6.0, 3.0, 1.0, 0.0]);
    assert_eq!(run(body, 0, &[0.0; 4]), [0.0; 4]);
}

#[test]
fn top_k_indices_reach_registers() {
    let body = "
        topk dst=[128] src=[0] count=3 rows=1 cols=5
        find dst=256 src=[128:4] rows=5
        read dst=r9 src=256
        loop index=r10 count=r9 {
          reg.mul dst=r11 a=r10 b=4
          read dst=r11 src=r11+260
          reg.mul dst=r11 a=r11 b=4
          copy dst=[r11] src=-1.0 rows=1 cols=1
        }";
    assert_eq!(run(body, 0, &[2.0, 7.0, 2.0, 1.0, 9.0]), [-1.0, -1.0, 2.0, 1.0, -1.0]);
}

#[test]
fn a_packed_ring_multiplies_both_ways() {
    // The rows (1, 2) and (3, 4), with scales 1 and 2, land in slots 1 and 0 of the ring.
    let pack = "
        copy dst=[128:128] src=[0:8] rows=2 cols=2
        quantize dst=[512:64] src=[128:128] step=1.0 rows=2 cols=2
        pack.w16 dst=dram[6144] src=[512:64] scale=[0:4] first=1 capacity=2 rows=2 cols=2";
    let product = |orientation: &str| {
        let operands = "dst=[0] src=[512] step=[136] weights=dram[6144] rows=1 inputs=2 outputs=2";
        let body =
            format!("{pack}\ncopy dst=[136] src=0.75 rows=1 cols=1\nmatmul.w16.{orientation} {operands}");
        run(&body, 0, &[1.0, 2.0, 3.0, 4.0])[..2].to_vec()
    };
    assert_eq!(product("plain"), [(3.0 + 8.0) * 2.0 * 0.5, (1.0 + 4.0) * 0.5]);
    assert_eq!(product("transposed"), [(3.0 + 2.0) * 0.5, (4.0 + 4.0) * 0.5]);
}

#[test]
fn a_mask_keeps_a_band() {
    let body = "
        copy dst=[128:128] src=1.0 rows=3 cols=3
        mask dst=[128:128] fill=0.0 last=r1 width=2 repeat=2 rows=3 cols=3
        copy dst=[0:12] src=[128:128] rows=3 cols=3";
    assert_eq!(run(body, 1, &[9.0; 9]), [1.0, 1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0]);
    assert_eq!(run(body, -1, &[9.0; 9]), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn every_fault_stops_the_device_at_its_instruction() {
    use FaultCode::*;
    let product = "dst=[0] src=[64] step=[128] weights=dram[0] rows=1 outputs=1";
    let pack = "dst=dram[4096] src=[0] scale=[64] capacity=2 cols=1";
    let mut seen = BTreeSet::from([BadOpcode]);
    for (text, code, index) in [
        (format!("matmul.w8.transposed {product} inputs=1"), BadField, 0),
        (format!("pack.w4 {pack} first=0 rows=1"), BadField, 0),
        ("mask dst=[0] fill=0.0 last=0 width=1 repeat=0 rows=1 cols=1".into(), BadField, 0),
        (format!("matmul.w8.plain {product} inputs=131072"), BadCount, 0),
        (format!("pack.w16 {pack} first=2 rows=1"), BadCount, 0),
        (format!("pack.w16 {pack} first=0 rows=3"), BadCount, 0),
        ("copy dst=[0] src=0.0 rows=0 cols=r1".into(), BadCount, 0),
        ("loop index=r9 count=r1 {\nsync\n}".into(), BadCount, 0),
        ("binary.add dst=[64] a=0.0 b=0.0 rows=1 cols=1".into(), BadLayout, 0),
        ("copy dst=[0:4] src=0.0 rows=2 cols=2".into(), BadLayout, 0),
        ("load dst=[999999936] src=dram[4] rows=1 cols=1".into(), BadLayout, 0),
        (
            "copy dst=[262140] src=0.0 rows=1 cols=1\ncopy dst=[262140] src=0.0 rows=1 cols=2".into(),
            ScratchpadRange,
            1,
        ),
        ("read dst=r2 src=-4".into(), ScratchpadRange, 0),
        ("load dst=[0] src=dram[8128] rows=1 cols=17".into(), DramRange, 0),
        ("load dst=[0] src=dram[4032] rows=1 cols=17".into(), DramRange, 0),
        ("store dst=dram[4032] src=[0] rows=1 cols=16".into(), ReadOnly, 0),
        ("bound reg=r0 most=0\nbound reg=r1 most=5".into(), OutOfBound, 1),
        ("loop index=r9 count=1 length=2\nsync".into(), BadLoop, 0),
        ("loop index=r9 count=1 length=0".into(), BadLoop, 0),
        (format!("loop index=r9 count=0 {{\n{}}}", "sync\n".repeat(9)), BadLoop, 0),
        (format!("{}sync\n{}", "loop index=r9 count=1 {\n".repeat(5), "}\n".repeat(5)), BadLoop, 4),
    ] {
        let result = run_bytes(encode_program(&assemble(&text).unwrap()), -1, &[]);
        assert!(
            matches!(result, Err(DeviceError::Fault(fault)) if fault == Fault { code, index }),
            "{text}: {result:?}"
        );
        seen.insert(code);
    }
    assert!(matches!(
        run_bytes(vec![0; 64], 0, &[]),
        Err(DeviceError::Fault(Fault { code: BadOpcode, index: 0 }))
    ));
    assert_eq!(seen, FaultCode::ALL.into());
}

#[test]
fn the_host_cannot_reach_outside_writable_dram() {
    assert!(matches!(
        run_bytes(Vec::new(), 0, &[0.0; 1025]),
        Err(DeviceError::Range { part: "writable", .. })
    ));
    assert!(matches!(run_bytes(vec![0; 8192], 0, &[]), Err(DeviceError::Range { part: "read-only", .. })));
}

fn emulator(text: &str) -> (Emulator, Entry) {
    let program = assemble(text).unwrap();
    let mut code = encode_program(&program);
    code.resize(READ_ONLY_BYTES as usize, 0);
    let device =
        Emulator::new(&Machine::preset("tiny").unwrap(), Arc::new(code), 4096, EmulatorOptions::default());
    (device.unwrap(), Entry { address: 0, instructions: program.len() as u32 })
}

/// 2⁶⁰ turns if `r1` is as great as it may be.
const ENDLESS: &str =
    "loop index=r9 count=r1 {\nloop index=r10 count=r1 {\nloop index=r11 count=r1 {\nsync\n}\n}\n}";

#[test]
fn the_limit_counts_instructions_and_each_units_elements() {
    for (text, argument, cycles) in [
        (ENDLESS, 2, 1 + 2 + 4 + 8),
        // 32 lanes, and a port of 16 words.
        ("copy dst=[0] src=1.0 rows=1 cols=3200", 0, 100),
        ("copy dst=[0] src=1.0 rows=1 cols=32\nload dst=[0] src=dram[0] rows=1 cols=1024", 0, 64),
    ] {
        let (mut device, entry) = emulator(text);
        device.set_cycle_limit(Some(cycles - 1));
        let stopped = device.run(entry, &[argument; 8]);
        assert!(matches!(stopped, Err(DeviceError::CycleLimit { limit }) if limit == cycles - 1), "{text}");
        device.set_cycle_limit(Some(cycles));
        device.run(entry, &[argument; 8]).unwrap();
    }
}

#[test]
fn an_endless_program_is_cancelled_and_the_next_one_runs() {
    struct Cancelling;
    impl Observer for Cancelling {
        fn is_cancelled(&self) -> bool {
            true
        }
    }
    let (mut device, entry) = emulator(ENDLESS);
    let stopped = observe(Arc::new(Cancelling), || device.run(entry, &[1_000_000; 8]));
    assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Cancelled);
    device.run(entry, &[30; 8]).unwrap();
}

#[test]
fn a_device_that_lacks_a_form_refuses_it_by_name_before_anything_runs() {
    let (mut device, entry) = emulator(
        "copy dst=[0] src=1.0 rows=1 cols=1
         store dst=dram[4096] src=[0] rows=1 cols=1
         special.log dst=[0] src=[0] rows=1 cols=1
         matmul.w5.plain dst=[128] src=[0] step=[0] weights=dram[0] rows=1 inputs=32 outputs=16",
    );
    let without = |name| InstructionSet::default().without(Form::named(name).unwrap());
    for (forms, refusal) in [
        (
            without("store"),
            "instruction 1 needs the instruction `store`, which this device was built without",
        ),
        (without("special.log"), "instruction 2 needs the function `log` of `special`"),
        (without("matmul.w5"), "instruction 3 needs the format `w5` of `matmul`"),
        (
            InstructionSet::of_version(0),
            "`copy`, which came with version 1 of the ISA, and the device has version 0",
        ),
    ] {
        device.set_instruction_set(forms.clone());
        let message = device.run(entry, &[0; 8]).unwrap_err().to_string();
        assert!(message.contains(refusal) && device.instruction_set() == forms, "{message}");
    }
    let mut word = [1; 4];
    device.read(READ_ONLY_BYTES, &mut word).unwrap();
    assert_eq!(word, [0; 4]);
    device.set_instruction_set(without("matmul.w4"));
    device.run(entry, &[0; 8]).unwrap();
    assert_eq!(device.last_run().written_end, READ_ONLY_BYTES + 4);
    // A program that has run is judged again.
    device.set_instruction_set(without("store"));
    device.run(entry, &[0; 8]).unwrap_err();
}

#[test]
fn a_fault_names_its_operand_and_its_rule() {
    let product = "dst=[128] src=[0] step=[0] weights=dram[0] rows=1";
    let pack = "dst=dram[4096] src=[0] scale=[0] rows=1 cols=1";
    for (text, argument, explanation) in [
        (
            "muladd dst=[0] a=1.0 b=[0] c=[r1] rows=1 cols=1",
            4,
            "`c` starts at address 4, but must be aligned to a multiple of 128",
        ),
        (
            "load dst=[0] src=dram[0:32] rows=1 cols=1",
            0,
            "`src` has a stride of 32, but must be aligned to a multiple of 64",
        ),
        ("copy dst=[0:4] src=1.0 rows=2 cols=2", 0, "`dst` has rows of 8 bytes at a stride of 4"),
        ("copy dst=[0] src=[r1] rows=1 cols=1", -4, "`src` starts at address -4, outside the scratchpad"),
        (
            "load dst=[0] src=dram[8192] rows=1 cols=1",
            0,
            "`src` covers addresses 0x2000 to 0x2003, outside DRAM",
        ),
        (
            "load dst=[0] src=dram[4032] rows=1 cols=17",
            0,
            "`src` covers addresses 0xfc0 to 0x1003, but must not span 0x1000",
        ),
        (
            "store dst=dram[64] src=[0] rows=1 cols=1",
            0,
            "`dst` writes at 0x40, but DRAM is read-only below 0x1000",
        ),
        // The lower code is reported, though its operand comes later.
        ("store dst=dram[64] src=[4] rows=1 cols=1", 0, "`src` starts at address 4"),
        ("copy dst=[0] src=1.0 rows=1 cols=r1", -1, "`cols` is -1, but must be from 0 to 1048575"),
        (&format!("matmul.w8.plain {product} inputs=1 outputs=r1"), -1, "`outputs` is -1"),
        (
            &format!("matmul.w8.plain {product} inputs=r1 outputs=1"),
            1 << 17,
            "`inputs` is 131072, but must be from 0 to 131071",
        ),
        (
            &format!("matmul.w8.transposed {product} inputs=1 outputs=1"),
            0,
            "`format` is `w8`, which has group scales",
        ),
        (&format!("pack.c8 {pack} first=r1 capacity=16"), 16, "`first` is 16, but must be from 0 to 15"),
        (
            "mask dst=[0] fill=0.0 last=0 width=1 repeat=0 rows=1 cols=1",
            0,
            "`repeat` is 0, but must be at least 1",
        ),
        ("bound reg=r1 most=8", 9, "`reg` is r1, which holds 9, outside its declared bound of 0 to 8"),
        ("loop index=r9 count=r1 {\nsync\n}", -2, "`count` is -2"),
        (
            "loop index=r9 count=1 length=2\nsync",
            0,
            "`length` is 2, but the program or the enclosing loop ends after 1",
        ),
    ] {
        let (mut device, entry) = emulator(text);
        let Err(DeviceError::Fault(fault)) = device.run(entry, &[argument; 8]) else {
            panic!("{text} should fault")
        };
        let violation = device.last_run().violation.unwrap();
        assert_eq!(violation.rule.code(), fault.code, "{text}");
        assert!(violation.to_string().starts_with(explanation), "{text}: {violation}");
    }
}
