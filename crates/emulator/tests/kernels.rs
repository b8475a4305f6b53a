//! Every kernel against the scalar definition, bit for bit.

use std::collections::BTreeSet;
use std::io::Write;

use millstream_emulator::{EmulatorOptions, Engine, Kernels};
use millstream_isa::assembly::assemble;
use millstream_isa::random::{Data, Generator};
use millstream_isa::reference::MemoryView;
use millstream_isa::{Format, Instruction, MAX_INPUTS, Op};

#[derive(Clone, PartialEq)]
struct Memories {
    writable: Vec<u8>,
    scratchpad: Vec<u8>,
}

/// Engines of every kind that this processor runs, on one thread and on three.
struct Bench {
    engines: Vec<(EmulatorOptions, Engine)>,
    read_only: Vec<u8>,
    start: Memories,
}

impl Bench {
    fn new(bytes: usize) -> Self {
        let kinds = Kernels::available().filter(|&kernels| kernels != Kernels::Scalar);
        let options = kinds.flat_map(|kernels| [1, 3].map(|threads| EmulatorOptions { threads, kernels }));
        let engines = options.map(|options| (options, Engine::new(options).unwrap())).collect();
        Self {
            engines,
            read_only: vec![0; bytes],
            start: Memories { writable: vec![0; bytes], scratchpad: vec![0; bytes] },
        }
    }

    fn fill(&mut self, generator: &mut Generator, data: Data) {
        for memory in [&mut self.read_only, &mut self.start.writable, &mut self.start.scratchpad] {
            generator.fill(memory, data);
        }
    }

    /// Returns what the definition leaves in memory, once every engine has left the same.
    fn agree(&mut self, op: &Op) -> Memories {
        let mut expected = self.start.clone();
        let mut memory = MemoryView {
            read_only: &self.read_only,
            writable: &mut expected.writable,
            scratchpad: &mut expected.scratchpad,
        };
        assert_eq!(op.check(&memory.limits()), Ok(()), "{}", Instruction::new(*op));
        assert_eq!(op.accessing_operands().len(), op.accesses().len());
        memory.execute(op);
        let mut actual = self.start.clone();
        for (options, engine) in &mut self.engines {
            actual.clone_from(&self.start);
            let mut memory = MemoryView {
                read_only: &self.read_only,
                writable: &mut actual.writable,
                scratchpad: &mut actual.scratchpad,
            };
            engine.execute(op, &mut memory).unwrap();
            assert!(actual == expected, "{options:?} differs on {}", Instruction::new(*op));
        }
        expected
    }
}

fn parse(line: &str) -> Op {
    assemble(line).unwrap()[0].op
}

#[test]
fn random_operations_match_the_definition() {
    let mut bench = Bench::new(Generator::MEMORY_BYTES);
    for (seed, data) in (0..).zip(Data::ALL) {
        let mut generator = Generator::new(seed);
        bench.fill(&mut generator, data);
        let (mut effective, mut empty) = (BTreeSet::new(), 0);
        for _ in 0..900 {
            let op = generator.operation();
            empty += usize::from(op.is_empty());
            if bench.agree(&op) != bench.start {
                effective.insert(Instruction::new(op).to_string().split(' ').next().unwrap().to_owned());
            }
        }
        // Every choice of suffix of every instruction that a unit runs.
        assert_eq!(effective.len(), 15 + 5 + 5 + 4 + 2 + 3 + 8, "{data:?} covered only {effective:?}");
        assert!(empty > 0);
    }
}

#[test]
fn operations_large_enough_to_share_match_the_definition() {
    let mut bench = Bench::new(1 << 21);
    bench.fill(&mut Generator::new(7), Data::Moderate);
    let shape = "rows=97 cols=1001";
    for line in [
        format!("muladd dst=[0:4096] a=[0:4096] b=col[500000:4] c=[524288] {shape}"),
        format!("special.exp dst=[0:4096] src=[524288:4096] {shape}"),
        format!("reduce.sum dst=[0:4] a=[524288:4096] b=[1048576:4096] {shape}"),
        format!("quantize dst=[0:2048] src=[524288:4096] step=0.001 {shape}"),
        "matmul.w16.plain dst=[0:256] src=[524288:4096] step=[500000:4] weights=dram[0:65600] rows=75 inputs=2040 outputs=40".into(),
    ] {
        assert!(bench.agree(&parse(&line)) != bench.start);
    }
}

/// Every length of a run of rows, more rows than a batch, every end of a block and a tile, and sums that must carry.
#[test]
fn products_of_every_ragged_shape_match_the_definition() {
    let mut bench = Bench::new(1 << 18);
    let mut shapes = Vec::from_iter((1..=17).map(|rows| (rows, 31 + 2 * rows - rows / 9, 8 + rows)));
    shapes.extend([(67, 64, 16), (1, 4200, 3), (2, 4200, 3)]);
    for (seed, data) in [(1, Data::Bits), (2, Data::Extremes)] {
        bench.fill(&mut Generator::new(seed), data);
        // With scales near 1, no sum is lost in an infinity or a zero.
        bench.start.scratchpad[..512].as_chunks_mut().0.fill(1f32.to_le_bytes());
        for tile in [0, 1024] {
            bench.read_only[tile..][..64].as_chunks_mut().0.fill(1f32.to_le_bytes());
        }
        let plain = Format::ALL.iter().map(|format| format!("{format}.plain"));
        for kind in plain.chain(["w16.transposed".into(), "c8.transposed".into(), "c4.transposed".into()]) {
            for &(rows, inputs, outputs) in &shapes {
                let stride = if inputs < 100 { 1024 } else { 64 };
                let operands = format!("dst=[512:128] src=[16384:192] step=[0:4] weights=dram[0:{stride}]");
                let op =
                    parse(&format!("matmul.{kind} {operands} rows={rows} inputs={inputs} outputs={outputs}"));
                assert!(bench.agree(&op) != bench.start);
            }
        }
    }
}

/// Few rows read distant tiles side by side. The last of those may be missing or ragged, and long sums must carry.
#[test]
fn products_of_few_rows_and_many_tiles_match_the_definition() {
    let mut bench = Bench::new(1 << 18);
    bench.fill(&mut Generator::new(3), Data::Bits);
    bench.start.scratchpad[..12].as_chunks_mut().0.fill(1f32.to_le_bytes());
    for tile in bench.read_only.chunks_mut(8192) {
        tile[..64].as_chunks_mut().0.fill(1f32.to_le_bytes());
    }
    for format in Format::ALL {
        for (rows, inputs, outputs) in [(1, 4200, 208), (2, 300, 217), (3, 96, 235), (1, 31, 256)] {
            let operands = "dst=[512:1024] src=[16384:192] step=[0:4] weights=dram[0:8192]";
            let op = parse(&format!(
                "matmul.{format}.plain {operands} rows={rows} inputs={inputs} outputs={outputs}"
            ));
            assert!(bench.agree(&op) != bench.start);
        }
    }
}

/// Kernels skip their flushing and their NaNs if one look at the operands finds nothing extreme.
#[test]
fn one_extreme_operand_is_noticed_wherever_it_lies() {
    let mut bench = Bench::new(1 << 12);
    let extremes = [f32::from_bits(1), -1e-38, 0.0, -3e38, f32::NEG_INFINITY, f32::from_bits(0xffc0_0001)];
    for (extreme, cols) in extremes.into_iter().flat_map(|extreme| [5, 32, 37].map(|cols| (extreme, cols))) {
        let stride = 4 * usize::next_multiple_of(cols, 32);
        for (row, col) in [(0, 0), (1, cols / 2), (2, cols - 1)] {
            bench.start.scratchpad.as_chunks_mut().0.fill(0.5f32.to_le_bytes());
            bench.start.scratchpad[row * stride + 4 * col..][..4].copy_from_slice(&extreme.to_le_bytes());
            let (x, shape) = (format!("[0:{stride}]"), format!("rows=3 cols={cols}"));
            let column = format!("col[{}:{stride}]", 4 * col);
            for operation in [
                format!("binary.mul a={x} b=0.5"),
                format!("binary.mul a=1e20 b={column}"),
                format!("binary.sub a={x} b={x}"),
                format!("muladd a={x} b=1e20 c=0.0"),
            ] {
                let (name, sources) = operation.split_once(' ').unwrap();
                bench.agree(&parse(&format!("{name} dst=[2048:{stride}] {sources} {shape}")));
            }
        }
    }
}

#[test]
fn products_that_cancel_to_subnormals_are_flushed() {
    // Each pair of products differs by 2^(2e − 23), which is subnormal from e = −52 down.
    let (mut bench, shape) = (Bench::new(1 << 12), "rows=2 cols=32");
    for exponent in -66..-48 {
        let (x, row) = (2f32.powi(exponent), |value: f32| value.to_le_bytes().repeat(64));
        let pairs = [x * (1.0 + f32::EPSILON), -x].map(f32::to_le_bytes).concat().repeat(32);
        bench.start.scratchpad[..768].copy_from_slice(&[pairs, row(x), row(-x * x)].concat());
        let sum = bench.agree(&parse("reduce.sum dst=[2048:4] a=[0:128] b=[256] rows=2 cols=2"));
        assert_eq!(sum.scratchpad[2048..2052] == [0; 4], exponent < -51, "{exponent}");
        for operands in ["a=[0:128] b=col[256:4]".to_owned(), format!("a={x:e} b=[0]")] {
            bench.agree(&parse(&format!("binary.mul dst=[2048:128] {operands} {shape}")));
            bench.agree(&parse(&format!("muladd dst=[2048:128] {operands} c=[512:128] {shape}")));
        }
    }
}

#[test]
fn exp_and_sigmoid_match_over_the_whole_range() {
    let mut bench = Bench::new(1 << 22);
    let words = bench.start.scratchpad.as_chunks_mut().0.iter_mut();
    words.zip((0..=u32::MAX).step_by(4099)).for_each(|(word, bits)| *word = bits.to_le_bytes());
    for function in ["exp", "sigmoid"] {
        assert!(
            bench.agree(&parse(&format!("special.{function} dst=[0:4096] src=[0:4096] rows=1024 cols=1024")))
                != bench.start
        );
    }
}

#[test]
fn the_worst_case_sum_is_exact() {
    let mut bench = Bench::new(5 << 20);
    bench.start.scratchpad[1024..].as_chunks_mut().0.fill(i16::MIN.to_le_bytes());
    bench.start.scratchpad[64..68].copy_from_slice(&1f32.to_le_bytes());
    for (format, fill, weight) in [
        (Format::W16, [0, 0x80], -32768),
        (Format::W16, [0xff, 0x7f], 32767),
        (Format::W8, [0x80; 2], 128 * 128),
        (Format::C8, [0x80; 2], -128),
        (Format::C4, [0; 2], -127),
    ] {
        bench.read_only.as_chunks_mut().0.fill(fill);
        bench.read_only[..4].copy_from_slice(&1f32.to_le_bytes());
        for rows in [1, 2] {
            let operands = "dst=[0:128] src=[1024] step=[64] weights=dram[0]";
            let shape = format!("rows={rows} inputs={MAX_INPUTS} outputs=1");
            let result = bench.agree(&parse(&format!("matmul.{format}.plain {operands} {shape}")));
            let expected = (MAX_INPUTS as i64 * weight * -32768) as f32;
            assert_eq!(result.scratchpad[..4], expected.to_le_bytes(), "{format}");
        }
    }
}

#[test]
fn shifted_sums_are_exact_up_to_48_bits_and_then_wrap() {
    let mut bench = Bench::new(2 << 20);
    bench.start.scratchpad[4096..].as_chunks_mut().0.fill(i16::MIN.to_le_bytes());
    bench.start.scratchpad[2048..2052].copy_from_slice(&1f32.to_le_bytes());
    // The inputs, the shift of every group, and the bits of every code with its level.
    for (inputs, shift, code, level) in [
        (32, 23, 0x77, 12),
        (42, 23, 0xff, -12),
        (43, 23, 0xff, -12),
        (32, 24, 0x77, 0),
        (MAX_INPUTS as usize, 11, 0xff, -12),
        (MAX_INPUTS as usize, 23, 0x55, 6),
    ] {
        let format = Format::Mxfp4;
        bench.read_only.fill(code);
        bench.read_only[..4].copy_from_slice(&1f32.to_le_bytes());
        (0..inputs.div_ceil(32)).for_each(|block| bench.read_only[format.scales_offset(block)] = shift);
        for rows in [1, 9] {
            let operands = "dst=[0:128] src=[4096] step=[2048] weights=dram[0]";
            let result = bench.agree(&parse(&format!(
                "matmul.mxfp4.plain {operands} rows={rows} inputs={inputs} outputs=1"
            )));
            let sum = (inputs as i64 * level * -32768) << shift;
            assert_eq!(
                result.scratchpad[..4],
                ((sum << 16 >> 16) as f32).to_le_bytes(),
                "{inputs} at {shift}"
            );
        }
    }
}

/// The tests here run every kind of kernels that the processor has. This one says which it has not.
#[test]
fn kernels_that_this_processor_lacks_are_refused_and_reported_as_skipped() {
    for kernels in Kernels::ALL {
        let is_tested = Kernels::available().any(|available| available == kernels);
        assert_eq!(Engine::new(EmulatorOptions { threads: 1, kernels }).is_ok(), is_tested, "{kernels:?}");
        if !is_tested {
            let remedy =
                if kernels == Kernels::Neon { "; `cargo xtask arm` tests them under QEMU" } else { "" };
            // The harness hides what `eprintln!` prints in a test that passes.
            let line =
                format!("SKIPPED: the {} kernels, which this processor cannot run{remedy}\n", kernels.name());
            std::io::stderr().write_all(line.as_bytes()).unwrap();
        }
    }
}
