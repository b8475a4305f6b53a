//! However operations are grouped and shared between threads, the result is that of the definition in program order.

use std::sync::Arc;

use millstream_emulator::{Emulator, EmulatorOptions, Kernels};
use millstream_isa::assembly::assemble;
use millstream_isa::random::{Data, Generator};
use millstream_isa::{Device, DeviceError, Entry, Machine, encode_program};

const WEIGHT_BYTES: usize = 1 << 20;
const READ_ONLY_BYTES: usize = 1 << 21;
const WRITABLE_BYTES: usize = 1 << 20;
const SLOTS: usize = 5;
const SLOT_BYTES: usize = 40 << 10;
/// After the slots: words for each row, which operations use both as a column and as a row.
const COLUMNS: usize = SLOTS * SLOT_BYTES;
const USED_BYTES: usize = COLUMNS + SLOTS * 256;
const LINES: usize = 200;

/// Operations on a few slots, so that every kind of hazard is common. Most share a shape, and so could be chained; the
/// others have another stride or first row, and must not be.
fn line(&[kind, a, b, shape]: &[u8; 4]) -> String {
    let from = usize::from(a) % SLOTS;
    let to = (from + 1 + usize::from(b) % (SLOTS - 1)) % SLOTS;
    let (rows, cols, stride, skipped) = match shape % 16 {
        0 => (32, 250, 1024, 1024),
        1 => (32, 250, 1152, 0),
        2 => (64, 128, 512, 0),
        3 => (1, 8192, 0, 0),
        4 => (3, 40, 1024, 0),
        _ => (32, 250, 1024, 0),
    };
    let src = format!("[{}:{stride}]", from * SLOT_BYTES + skipped);
    let dst = format!("[{}:{stride}]", to * SLOT_BYTES);
    let (first_row, size) = (from * SLOT_BYTES, format!("rows={rows} cols={cols}"));
    let (column, other_column) = (COLUMNS + 256 * from, COLUMNS + 256 * to);
    let dram = READ_ONLY_BYTES + SLOT_BYTES * (usize::from(b) % 3);
    let product = format!("dst={dst} src={src} step=[{column}:4] rows={rows}");
    let format = millstream_isa::Format::ALL[usize::from(b) % millstream_isa::Format::ALL.len()];
    let outputs = cols.min(100);
    match kind % 20 {
        0 => format!("matmul.{format}.plain {product} weights=dram[0:16448] inputs=70 outputs={outputs}"),
        1 => format!("matmul.w16.plain {product} weights=dram[{dram}:2112] inputs=64 outputs={outputs}"),
        2 => format!("matmul.c8.transposed {product} weights=dram[{dram}:2112] inputs=50 outputs={outputs}"),
        3 => format!(
            "pack.w16 dst=dram[{dram}:2112] src={src} scale=[{column}:4] first=5 capacity=112 rows={rows} cols=64"
        ),
        4..7 => format!("load dst={dst} src=dram[{}:{stride}] {size}", 64 * usize::from(b)),
        7 => format!("load dst={dst} src=dram[{dram}:{stride}] {size}"),
        8 => format!("store dst=dram[{dram}:{stride}] src={src} {size}"),
        9 => format!("binary.add dst={dst} a={src} b={dst} {size}"),
        10 => format!("binary.min dst={dst} a={src} b=[{first_row}] {size}"),
        11 => format!("muladd dst={dst} a={src} b=col[{column}:4] c=0.5 {size}"),
        12 => format!("binary.mul dst={dst} a={src} b=col[{column}] {size}"),
        13 => format!("special.sigmoid dst={dst} src={src} {size}"),
        14 => format!("reduce.sum dst=[{column}:4] a={src} b=0.01 {size}"),
        15 => format!("special.sigmoid dst=[{other_column}] src=[{column}] rows=1 cols={rows}"),
        16 => format!("mask dst={dst} fill=col[{column}:4] last=9 width=30 repeat=3 {size}"),
        17 => format!("quantize dst={dst} src={src} step=0.001 {size}"),
        18 => format!("copy dst={dst} src={src} {size}"),
        _ => format!(
            "topk dst={dst} src={src} count=3 rows=1 cols=40\nread dst=r9 src={first_row}\nreg.and dst=r9 a=r9 b=7\ncopy dst={dst} src=2.5 rows=1 cols=r9"
        ),
    }
}

/// What a line has written goes to DRAM now and then, or later lines would hide a mistake. The program ends in a fault.
fn program(seed: u64) -> String {
    let mut dice = [0; 4 * LINES];
    Generator::new(seed).fill(&mut dice, Data::Bits);
    let mut text = format!("load dst=[0] src=dram[0] rows=1 cols={}\n", USED_BYTES / 4);
    for (number, lines) in dice.as_chunks().0.chunks(10).enumerate() {
        text.extend(lines.iter().map(|dice| line(dice) + "\n"));
        let digest = READ_ONLY_BYTES + WRITABLE_BYTES / 2 + 1024 * number;
        text += &format!(
            "reduce.sum dst=[{USED_BYTES}:4] a=[0:1024] b=1.0 rows={} cols=256\n",
            USED_BYTES / 1024
        );
        text += &format!("store dst=dram[{digest}] src=[{USED_BYTES}] rows=1 cols=256\n");
    }
    let all = READ_ONLY_BYTES + WRITABLE_BYTES * 3 / 4;
    text + &format!("store dst=dram[{all}] src=[0] rows=1 cols={}\nbound reg=r1 most=0", USED_BYTES / 4)
}

#[test]
fn hazards_and_faults_keep_program_order() {
    for seed in 0..12 {
        let mut read_only = vec![0; WEIGHT_BYTES];
        Generator::new(seed).fill(&mut read_only, Data::Moderate);
        let code = assemble(&program(seed)).unwrap();
        let entry = Entry { address: WEIGHT_BYTES as u64, instructions: code.len() as u32 };
        read_only.extend(encode_program(&code));
        read_only.resize(READ_ONLY_BYTES, 0);
        let (read_only, machine) = (Arc::new(read_only), Machine::preset("tiny").unwrap());
        let written = |threads, kernels| {
            let options = EmulatorOptions { threads, kernels };
            let mut device =
                Emulator::new(&machine, read_only.clone(), WRITABLE_BYTES as u64, options).unwrap();
            let ending = device.run(entry, &[1; 8]);
            assert!(
                matches!(ending, Err(DeviceError::Fault(fault)) if fault.index + 1 == code.len()),
                "{ending:?}"
            );
            let mut bytes = vec![0; WRITABLE_BYTES];
            device.read(READ_ONLY_BYTES as u64, &mut bytes).unwrap();
            bytes
        };
        let expected = written(1, Kernels::Scalar);
        assert!(expected[WRITABLE_BYTES * 3 / 4..].iter().any(|&byte| byte != 0));
        for threads in [1, 2, 5, 64] {
            assert!(written(threads, Kernels::best()) == expected, "seed {seed} on {threads} threads");
        }
    }
}
