//! Seeded random programs, in which the units run side by side as far as the race checker lets them.

use std::collections::BTreeSet;
use std::fmt::Write;

use millstream_drivers::verilated::Rtl;
use millstream_isa::access::{Limits, Use};
use millstream_isa::op::{BinaryFn, ConvertFn, ReduceFn, SpecialFn};
use millstream_isa::operand::Space;
use millstream_isa::random::{Data, Generator};
use millstream_isa::{Counters, Format, Instruction, Machine, Op, Unit};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::bench::{Hardware, PROGRAM, Test, WRITABLE, limits, tiny};

const RANKED_ELEMENTS: u64 = 8000;
const OPERATIONS: usize = 60;
/// Each result is copied to its own place from here on, before a later operation can overwrite it.
const LOG: usize = WRITABLE + (1 << 18);
const WRITABLE_BYTES: usize = 1 << 22;
/// The part of the scratchpad that the programs use.
const SCRATCHPAD_BYTES: usize = 1 << 18;

/// What the programs have reached.
#[derive(Default)]
pub struct Coverage {
    forms: BTreeSet<String>,
    empty: BTreeSet<Unit>,
    queue_full: BTreeSet<Unit>,
    stream_full: bool,
    stream_wrapped: bool,
    read_port_contended: bool,
}

impl Coverage {
    fn add(&mut self, counters: &Counters) {
        self.queue_full.extend(Unit::ALL.into_iter().filter(|&unit| counters.queue_full[unit as usize] > 0));
        self.stream_full |= counters.stream_full > 0;
        self.stream_wrapped |= counters.stream_wraps > 0;
        self.read_port_contended |= counters.vector_read_stalls > 0;
    }
}

struct Writer {
    text: String,
    /// Where each logged result starts, and its operation.
    log: Vec<(usize, String)>,
    log_end: usize,
}

impl Writer {
    /// Moves the operation's scratchpad operands up by `base`, through a register.
    fn operation(&mut self, op: Op, base: usize, rng: &mut ChaCha8Rng) {
        let line = Instruction::new(op).to_string();
        let line =
            line.replace('[', "[r9+").replace("dram[r9+", "dram[").replace("find dst=", "find dst=r9+");
        let accesses = if op.is_empty() { Default::default() } else { op.accesses() };
        let in_scratchpad = accesses.iter().filter(|access| access.region.space == Space::Scratchpad);
        let spans = in_scratchpad.map(|access| {
            let start = (base + access.region.start as usize) / 64 * 64;
            (access.usage, start, (base + access.region.end() as usize - start).div_ceil(4))
        });
        // Results drift towards NaN, so most operands are loaded afresh.
        for (_, start, words) in spans.clone().filter(|_| rng.random_ratio(2, 3)) {
            writeln!(self.text, "load dst=[{start}] src=dram[{start}] rows=1 cols={words}").unwrap();
        }
        writeln!(self.text, "reg.add dst=r9 a={base} b=0").unwrap();
        match rng.random_range(0..8) {
            0 => writeln!(self.text, "loop index=r10 count={} {{\n{line}\n}}", rng.random_range(0..7)),
            _ => writeln!(self.text, "{line}"),
        }
        .unwrap();
        for (_, start, words) in spans.filter(|(usage, ..)| *usage == Use::Write) {
            writeln!(self.text, "store dst=dram[{}] src=[{start}] rows=1 cols={words}", self.log_end)
                .unwrap();
            self.log.push((
                self.log_end,
                format!("the log from {} of [{start}], with r9 = {base}: {line}", self.log_end),
            ));
            self.log_end += (4 * words).next_multiple_of(64);
        }
    }
}

/// Odd seeds also hold the simulator to the core's cycles.
pub fn check_program<S: Hardware>(machine: &Machine, seed: u64, coverage: &mut Coverage) {
    let (mut generator, mut rng) = (Generator::new(seed), ChaCha8Rng::seed_from_u64(!seed));
    let (mut image, mut writable) = (vec![0; PROGRAM], vec![0; LOG - WRITABLE]);
    let data = Data::ALL[seed as usize / 2 % Data::ALL.len()];
    generator.fill(&mut image, data);
    generator.fill(&mut writable, data);

    let timed = !seed.is_multiple_of(2);
    let mut writer = Writer { text: String::new(), log: Vec::new(), log_end: LOG };
    for _ in 0..OPERATIONS {
        let (mut op, base) =
            (generator.operation(), 128 * rng.random_range(0..SCRATCHPAD_BYTES / 128 * 3 / 4));
        // `topk` passes over every row for each mark, which would take most of the test's time.
        if let Op::TopK(top) = &mut op {
            top.count =
                top.count.min(1 + (RANKED_ELEMENTS / (top.rows.get() * top.cols.get()).max(1)) as u32);
        }
        let room =
            Limits { scratchpad_bytes: (SCRATCHPAD_BYTES - base) as u64, ..limits(machine, WRITABLE_BYTES) };
        if op.check(&room).is_err() {
            continue;
        }
        writer.operation(op, base, &mut rng);
        if op.is_empty() {
            coverage.empty.extend(op.unit());
        } else {
            coverage.forms.extend(Instruction::new(op).to_string().split(' ').next().map(str::to_owned));
        }
    }
    let Writer { mut text, mut log, log_end } = writer;
    writeln!(text, "store dst=dram[{log_end}] src=[0] rows=1 cols={}", SCRATCHPAD_BYTES / 4).unwrap();
    log.push((log_end, format!("the whole scratchpad, from {log_end}")));

    let mut test = Test::<S>::open(machine, &text, &image, WRITABLE_BYTES, seed);
    test.pair.write(WRITABLE as u64, &writable);
    let (_, counters) = test.run(&[0; 8], |address| {
        let logged = log.iter().rfind(|(start, _)| *start <= address);
        format!("seed {seed}, {}", logged.map_or("written by a store or a pack", |(_, line)| line))
    });
    if timed {
        let (predicted, cycles) = (test.predicted(machine), counters.cycles);
        println!("seed {seed}: {cycles} cycles, and {predicted} predicted");
        assert!(200 * predicted.abs_diff(cycles) <= cycles, "the simulator is more than 0.5% out");
    }
    coverage.add(&counters);
}

/// Random programs fill only small queues and buffers. This fills any, behind a long instruction for each unit.
fn check_crowding(machine: &Machine, coverage: &mut Coverage) {
    let mut image = vec![0; PROGRAM];
    Generator::new(0).fill(&mut image, Data::Moderate);
    let turns = machine.core.sequencer.queue_instructions + 2;
    let tiles = 1 + machine.core.stream_buffer.bytes / 8192 / (turns - 2);
    // The long instruction must outlast the filling of the stream buffer, which a slow memory draws out.
    let platform = &machine.platform;
    let filling_cycles =
        machine.core.stream_buffer.bytes * platform.clock_mhz / platform.memory.read_mb_per_s;
    let cols = (2 * filling_cycles / 4096 * machine.core.vector.lanes).max(1);
    let mut text = "load dst=[0x8000] src=dram[0] rows=1 cols=32768\n".to_owned();
    for line in [
        "load dst=[r10+0x8000] src=dram[r10+0x8000] rows=1 cols=32".to_owned(),
        format!(
            "matmul.w8.plain dst=[r10:0] src=[0x20000] step=[0x21000] weights=dram[r10:8512] rows=1 inputs=512 \
             outputs={}",
            16 * tiles
        ),
        "binary.add dst=[r10+0x10000] a=[0x20000] b=[0x21000] rows=1 cols=32".to_owned(),
        format!("store dst=dram[r10+{WRITABLE}] src=[0x20000] rows=1 cols=32"),
    ] {
        writeln!(
            text,
            "sync wait=load:0,matrix:0,vector:0,store:0
             reduce.sum dst=[0x30000:4] a=0.0 b=0.0 rows=4096 cols={cols}
             loop index=r9 count={turns} {{
               reg.mul dst=r10 a=r9 b=256
               {line} wait=vector:0
             }}"
        )
        .unwrap();
    }
    writeln!(text, "store dst=dram[{LOG}] src=[0] rows=1 cols=32768").unwrap();
    let mut test = Test::new(machine, &text, &image, WRITABLE_BYTES, 0);
    coverage.add(&test.run(&[0; 8], |_| "the crowded queues' results".to_owned()).1);
}

fn every_form() -> BTreeSet<String> {
    let plain = [
        "load", "muladd", "quantize", "copy", "mask", "topk", "find", "store", "pack.w16", "pack.c8",
        "pack.c4",
    ];
    let transposed = ["matmul.w16.transposed", "matmul.c8.transposed", "matmul.c4.transposed"];
    let mut forms: BTreeSet<_> = plain.into_iter().chain(transposed).map(str::to_owned).collect();
    forms.extend(Format::ALL.iter().map(|format| format!("matmul.{format}.plain")));
    forms.extend(BinaryFn::ALL.iter().map(|function| format!("binary.{}", function.name())));
    forms.extend(SpecialFn::ALL.iter().map(|function| format!("special.{}", function.name())));
    forms.extend(ReduceFn::ALL.iter().map(|function| format!("reduce.{}", function.name())));
    forms.extend(ConvertFn::ALL.iter().map(|function| format!("convert.{}", function.name())));
    forms
}

pub fn check_on(machine: &Machine) {
    let seeds = std::env::var("MILLSTREAM_RTL_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let mut coverage = Coverage::default();
    (0..seeds).for_each(|seed| check_program::<Rtl>(machine, seed, &mut coverage));
    assert_eq!(coverage.forms, every_form());
    assert_eq!(coverage.empty, Unit::ALL.into());
    assert!(coverage.read_port_contended);
    check_crowding(machine, &mut coverage);
    assert_eq!(coverage.queue_full, Unit::ALL.into());
    assert!(coverage.stream_full && coverage.stream_wrapped);
}

#[test]
fn random_programs_give_the_emulators_bytes_and_fill_every_queue() {
    check_on(&tiny());
}
