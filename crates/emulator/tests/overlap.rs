//! Workers multiply while the caller goes ahead, and the result is still that of one thread in program order.

use std::sync::Arc;

use millstream_emulator::{Emulator, EmulatorOptions};
use millstream_isa::assembly::assemble;
use millstream_isa::random::{Data, Generator};
use millstream_isa::{Device, DeviceError, Entry, Machine, encode_program};

const WEIGHT_BYTES: usize = 1 << 20;
const READ_ONLY_BYTES: u64 = 1 << 21;
const SLOTS: usize = 6;
const SLOT_BYTES: usize = 2048;

/// Products, transfers and vector work on a few slots, so that every kind of hazard is common.
fn program(seed: u64) -> String {
    let mut dice = [0; 4 * 150];
    Generator::new(seed).fill(&mut dice, Data::Moderate);
    let line = |&[kind, a, b, _]: &[u8; 4]| {
        let (from, other) = (usize::from(a) % SLOTS, 1 + usize::from(b) % (SLOTS - 1));
        let (src, dst) = (from * SLOT_BYTES, (from + other) % SLOTS * SLOT_BYTES);
        match kind % 8 {
            kind @ 0..4 => format!(
                "matmul.{}.plain dst=[{dst}] src=[{src}] step=[{src}] weights=dram[0:16448] rows=1 inputs=500 outputs=490",
                ["w16", "w8", "w5", "w4"][usize::from(kind)]
            ),
            4 => format!("load dst=[{dst}] src=dram[{}] rows=1 cols=512", 64 * usize::from(b)),
            5 => format!("binary.add dst=[{dst}] a=[{src}] b=1.5 rows=1 cols=512"),
            6 => format!(
                "store dst=dram[{}] src=[{src}] rows=1 cols=512",
                READ_ONLY_BYTES as usize + SLOT_BYTES * usize::from(b)
            ),
            _ => format!(
                "read dst=r9 src={src}\nreg.min dst=r9 a=r9 b=9\nreg.max dst=r9 a=r9 b=3\ncopy dst=[{dst}] src=2.5 rows=1 cols=r9"
            ),
        }
    };
    let last =
        "matmul.w8.plain dst=[0] src=[2048] step=[4096] weights=dram[0:16448] rows=1 inputs=500 outputs=490";
    dice.as_chunks().0.iter().map(line).collect::<Vec<_>>().join("\n")
        + &format!("\n{last}\nbound reg=r1 most=0")
}

#[test]
fn hazards_and_faults_keep_program_order() {
    for seed in 0..20 {
        let mut read_only = vec![0; WEIGHT_BYTES];
        Generator::new(seed).fill(&mut read_only, Data::Moderate);
        let dump = format!(
            "store dst=dram[{}] src=[0] rows=1 cols={}",
            READ_ONLY_BYTES + (1 << 19),
            SLOTS * SLOT_BYTES / 4
        );
        let entries = [program(seed), dump].map(|text| {
            let (address, code) = (read_only.len() as u64, assemble(&text).unwrap());
            read_only.extend(encode_program(&code));
            Entry { address, instructions: code.len() as u32 }
        });
        read_only.resize(READ_ONLY_BYTES as usize, 0);
        let read_only = Arc::new(read_only);
        let [expected, actual] = [1, 3].map(|threads| {
            let (machine, mut written) = (Machine::preset("tiny").unwrap(), vec![0; 1 << 20]);
            let mut device = Emulator::new(&machine, read_only.clone(), 1 << 20, EmulatorOptions { threads, ..EmulatorOptions::default() }).unwrap();
            let ending = device.run(entries[0], &[1; 8]);
            assert!(matches!(ending, Err(DeviceError::Fault(fault)) if fault.index + 1 == entries[0].instructions as usize), "{ending:?}");
            device.run(entries[1], &[0; 8]).unwrap();
            device.read(READ_ONLY_BYTES, &mut written).map(|()| written).unwrap()
        });
        assert!(actual == expected && expected.iter().any(|&byte| byte != 0), "{seed}");
    }
}
