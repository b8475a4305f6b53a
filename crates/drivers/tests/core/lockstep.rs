//! The comparison with a reference, shown to fail by making the reference wrong.

use std::sync::Arc;

use millstream_drivers::verilated::{Difference, Execute, Lockstep, Mismatch, RandomStalls, Rtl, Shadow};
use millstream_emulator::{Engine, Kernels};
use millstream_isa::assembly::assemble;
use millstream_isa::operand::Space;
use millstream_isa::reference::MemoryView;
use millstream_isa::{Device, DeviceError, Entry, Fault, FaultCode, Op, ReadOnlyDram, encode_program};

use crate::bench::{options, tiny};
use crate::latency::FixedLatency;

/// With `r1` at zero it is sound. The last `copy` wipes out the sum, so a wrong sum leaves no trace in the end.
const PROGRAM: &str = "
    load dst=[0] src=dram[0x1000] rows=1 cols=64
    loop index=r9 count=3 {
    binary.add dst=[256] a=[0] b=1.0 rows=1 cols=40 wait=load:0
    }
    store dst=dram[0x1400] src=[0] rows=1 cols=64 wait=load:0
    store dst=dram[0x1800] src=[0] rows=0 cols=64
    store dst=dram[0x1800] src=[0] rows=1 cols=1
    copy dst=[256] src=0.0 rows=1 cols=40
    bound reg=r1 most=0";
const READ_ONLY_BYTES: usize = 0x1000;
const ENTRY: Entry = Entry { address: 0, instructions: 8 };

type Spoil = fn(&mut MemoryView) -> Result<(), FaultCode>;

/// `spoil` follows the instruction that runs after `before` others.
fn parts(before: usize, spoil: Spoil) -> (Rtl, ReadOnlyDram, Execute) {
    let mut read_only = encode_program(&assemble(PROGRAM).unwrap());
    read_only.resize(READ_ONLY_BYTES, 0);
    let read_only: ReadOnlyDram = Arc::new(read_only);
    let memory = Box::new(RandomStalls::new(Box::new(FixedLatency::new(&tiny())), before as u64));
    let rtl = Rtl::new(&tiny(), read_only.clone(), 0x1000, memory, &options(&tiny())).unwrap();
    let mut engine =
        Engine::new(millstream_emulator::EmulatorOptions { threads: 1, kernels: Kernels::best() }).unwrap();
    let mut executed = 0..;
    let execute = move |op: &Op, memory: &mut MemoryView| {
        engine.execute(op, memory)?;
        if executed.next() == Some(before) { spoil(memory) } else { Ok(()) }
    };
    (rtl, read_only, Box::new(execute))
}

fn with_input<D: Device>(mut device: D) -> D {
    device.write(READ_ONLY_BYTES as u64, &2f32.to_le_bytes().repeat(64)).unwrap();
    device
}

fn spoiled(before: usize, spoil: Spoil) -> Lockstep {
    let (rtl, _, execute) = parts(before, spoil);
    with_input(Lockstep::new(rtl, &tiny(), execute).unwrap())
}

fn mismatch(before: usize, spoil: fn(&mut MemoryView) -> Result<(), FaultCode>) -> Mismatch {
    let mut lockstep = spoiled(before, spoil);
    lockstep.run(ENTRY, &[0; 8]).unwrap_err();
    lockstep.mismatch().unwrap().clone()
}

fn set(byte: &mut u8) -> Result<(), FaultCode> {
    *byte = 7;
    Ok(())
}

#[test]
fn a_sound_reference_agrees_on_bytes_and_on_faults() {
    let mut lockstep = spoiled(0, |_| Ok(()));
    lockstep.run(ENTRY, &[0; 8]).unwrap();
    let fault = Fault { code: FaultCode::OutOfBound, index: 7 };
    assert!(matches!(lockstep.run(ENTRY, &[1; 8]), Err(DeviceError::Fault(found)) if found == fault));
    assert_eq!(lockstep.mismatch(), None);
}

#[test]
fn the_first_wrong_instruction_and_byte_are_named() {
    let byte = |index, executed, space, address, found| Mismatch {
        index,
        executed,
        difference: Difference::Byte { space, address, found, expected: 7 },
    };
    assert_eq!(
        mismatch(3, |memory| set(&mut memory.scratchpad[263])),
        byte(2, 3, Space::Scratchpad, 263, 0x40)
    );
    assert_eq!(mismatch(5, |memory| set(&mut memory.writable[0x4fe])), byte(3, 5, Space::Dram, 0x14fe, 0));
    // No instruction writes here.
    assert_eq!(mismatch(0, |memory| set(&mut memory.writable[0xfff])), byte(8, 10, Space::Dram, 0x1fff, 0));
}

#[test]
fn a_fault_that_the_core_misses_is_named() {
    let Mismatch { index, difference, .. } = mismatch(8, |_| Err(FaultCode::BadLayout));
    assert!(index == 6 && difference.to_string().contains("does not stop"), "{difference}");
}

#[test]
fn skipped_programs_leave_their_results_in_the_cores_dram() {
    let (mut lockstep, mut word) = (spoiled(0, |_| Ok(())), [0; 4]);
    lockstep.skipping = true;
    lockstep.run(ENTRY, &[0; 8]).unwrap();
    lockstep.read(0x1800, &mut word).unwrap();
    assert_eq!((f32::from_le_bytes(word), lockstep.rtl().cycles()), (2.0, 0));
    lockstep.skipping = false;
    lockstep.run(ENTRY, &[0; 8]).unwrap();
}

#[test]
fn a_skipped_program_that_faults_leaves_both_sides_alike() {
    let mut lockstep = spoiled(0, |_| Ok(()));
    lockstep.skipping = true;
    assert!(matches!(lockstep.run(ENTRY, &[1; 8]), Err(DeviceError::Fault(_))));
    lockstep.skipping = false;
    lockstep.run(Entry { instructions: 0, ..ENTRY }, &[0; 8]).unwrap();
}

#[test]
fn a_shadow_finds_wrong_bytes_in_dram_and_a_wrong_status() {
    let run = |before: usize, spoil: Spoil, argument: i64| {
        let (rtl, read_only, execute) = parts(before, spoil);
        let mut shadow = with_input(Shadow::new(rtl, &tiny(), read_only, 0x1000, execute).unwrap());
        let result = shadow.run(ENTRY, &[argument; 8]);
        assert_eq!(matches!(result, Err(DeviceError::Specific(_))), shadow.mismatch().is_some());
        (result, shadow.mismatch().map(|found| (found.index, found.difference.to_string())))
    };
    assert!(matches!(run(0, |_| Ok(()), 0), (Ok(()), None)));
    assert!(matches!(run(0, |_| Ok(()), 1), (Err(DeviceError::Fault(_)), None)));
    let cases: [(Spoil, usize, &str); 3] = [
        (|memory| set(&mut memory.scratchpad[9]), 3, "byte 0x1409 of DRAM is 0x00 and should be 0x07"),
        (|memory| set(&mut memory.writable[0xfff]), 8, "byte 0x1fff of DRAM is 0x00 and should be 0x07"),
        (|_| Err(FaultCode::BadCount), 0, "the core does not stop at instruction 0"),
    ];
    for (spoil, index, difference) in cases {
        let found = run(0, spoil, 0).1.unwrap();
        assert!(found.0 == index && found.1.starts_with(difference), "{found:?}");
    }
}
