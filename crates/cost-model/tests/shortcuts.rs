//! Skipping and reuse against the plain way, which steps every component in every cycle.

use millstream_cost_model::{
    Effort, Event, FastMemory, MemoryPort, Router, Run, Simulator, Timing, TimingError, simulate,
    simulate_every_cycle,
};
use millstream_isa::assembly::assemble;
use millstream_isa::machine::KEYS;
use millstream_isa::op::Loop;
use millstream_isa::random::Generator;
use millstream_isa::{DramLayout, Entry, Instruction, Machine, Op, Unit, Waits};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CASES: u64 = 60;
const MEMORY_BYTES: u64 = Generator::MEMORY_BYTES as u64;

/// Its choices differ from one `topk` to the next, so a call too many or too few would show.
struct RandomRoutes(ChaCha8Rng);

impl Router for RandomRoutes {
    fn choose(&mut self, _: usize, cols: usize, count: usize) -> Vec<usize> {
        (0..count).map(|_| self.0.random_range(0..cols)).collect()
    }
}

/// Refuses bursts at random, and does not tell when it will next change. It notes every offer.
struct Moody {
    memory: FastMemory,
    rng: ChaCha8Rng,
    offers: Vec<(u64, u64, u64)>,
}

impl Moody {
    fn new(machine: &Machine) -> Self {
        Self { memory: FastMemory::new(machine), rng: ChaCha8Rng::seed_from_u64(0), offers: Vec::new() }
    }

    fn listens(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.offers.push((cycle, address, bytes));
        self.rng.random_bool(0.7)
    }
}

impl MemoryPort for Moody {
    fn read(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.read_weighted(cycle, address, bytes, 1.0)
    }

    fn read_weighted(&mut self, cycle: u64, address: u64, bytes: u64, load: f64) -> bool {
        self.listens(cycle, address, bytes) && self.memory.read_weighted(cycle, address, bytes, load)
    }

    fn read_ready(&mut self, cycle: u64) -> bool {
        self.memory.read_ready(cycle)
    }

    fn finish_read(&mut self) {
        self.memory.finish_read();
    }

    fn write(&mut self, cycle: u64, address: u64, bytes: u64) -> bool {
        self.listens(cycle, address, bytes) && self.memory.write(cycle, address, bytes)
    }

    fn write_answered(&mut self, cycle: u64) -> bool {
        self.memory.write_answered(cycle)
    }
}

type Outcome = (Result<Timing, TimingError>, Vec<Event>);

fn outcome(
    machine: &Machine,
    program: &[Instruction],
    simulate: impl FnOnce(Run) -> Result<Timing, TimingError>,
) -> Outcome {
    let mut events = Vec::new();
    let timing = simulate(Run {
        machine,
        program,
        entry: Entry { address: 0, instructions: program.len() as u32 },
        dram: DramLayout { read_only_bytes: MEMORY_BYTES, total_bytes: 2 * MEMORY_BYTES },
        arguments: Default::default(),
        router: &mut RandomRoutes(ChaCha8Rng::seed_from_u64(0)),
        trace: Some(&mut |event| events.push(event)),
        progress: &mut |_| {},
    });
    (timing, events)
}

fn plain(machine: &Machine, program: &[Instruction]) -> Outcome {
    outcome(machine, program, |run| simulate_every_cycle(run, &mut FastMemory::new(machine)))
}

/// A preset with many keys moved, and now and then an experiment.
fn random_machine(rng: &mut ChaCha8Rng) -> Machine {
    let preset = ["kv260", "tiny", "edge", "hbm", "rk3588"].choose(rng).unwrap();
    let fixed = ["scratchpad.bytes=1048576", "host.submission_ns=0", "host.task_ns=0"];
    let mut machine = Machine::preset(preset).unwrap().with_settings(&fixed).unwrap();
    for key in KEYS
        .iter()
        .filter(|key| !["scratchpad.bytes", "sequencer.loop_buffer_instructions"].contains(&key.name))
    {
        let value = match (key.get)(&machine) {
            0 if rng.random_bool(0.15) => *[1, 1, 300, 100_000].choose(rng).unwrap(),
            value if rng.random_bool(0.3) => (value as f64 * 2f64.powi(rng.random_range(-2..=2))) as u64,
            value => value,
        };
        let value = if key.name.starts_with("host.") { value.min(300) } else { value };
        machine = machine.with_settings(&[format!("{}={value}", key.name)]).unwrap_or(machine);
    }
    machine
}

fn random_waits(rng: &mut ChaCha8Rng) -> Waits {
    let mut waits = Waits::NONE;
    for unit in Unit::ALL {
        if rng.random_bool(0.4) {
            waits.tighten(unit, *[0, 0, 0, 1, 3].choose(rng).unwrap());
        }
    }
    waits
}

fn looped(count: &str, body: Vec<Instruction>) -> Vec<Instruction> {
    let mut head = assemble(&format!("loop index=r2 count={count} {{\nsync\n}}")).unwrap()[0];
    if let Op::Loop(Loop { length, .. }) = &mut head.op {
        *length = body.len() as u32;
    }
    [vec![head], body].concat()
}

/// A few instructions of any kind, with loops whose counts are constant or follow from routes.
fn random_block(rng: &mut ChaCha8Rng, generator: &mut Generator, depth: usize) -> Vec<Instruction> {
    let mut block = Vec::new();
    for _ in 0..rng.random_range(1..=4) {
        match rng.random_range(0..12) {
            0 | 1 if depth < 2 => {
                let count = rng.random_range(0..4).to_string();
                block.extend(looped(&count, random_block(rng, generator, depth + 1)));
            }
            2 if depth < 2 => {
                let count_marks = "topk dst=[128] src=[0] count=2 rows=1 cols=3
                    find dst=256 src=[128:4] rows=3 wait=vector:0
                    read dst=r1 src=256 wait=vector:0";
                block.extend(assemble(count_marks).unwrap());
                block.extend(looped("r1", random_block(rng, generator, depth + 1)));
            }
            3 => {
                let op = assemble(["sync", "reg.mul dst=r3 a=r2 b=2"].choose(rng).unwrap()).unwrap()[0].op;
                block.push(Instruction { op, waits: random_waits(rng) });
            }
            _ => {
                let mut op = generator.operation();
                if let Op::MatMul(product) = &mut op {
                    product.fetch = if rng.random_bool(0.3) { random_waits(rng) } else { Waits::NONE };
                }
                block.push(Instruction { op, waits: random_waits(rng) });
            }
        }
    }
    block
}

/// Layers that are mostly alike, written out or as a loop. So states recur, but not always with the same sequel.
fn random_program(rng: &mut ChaCha8Rng) -> Vec<Instruction> {
    let generator = &mut Generator::new(rng.random());
    let usual = random_block(rng, generator, 0);
    let unusual = random_block(rng, generator, 0);
    let mut program = Vec::new();
    for _ in 0..rng.random_range(1..40) {
        program.extend(if rng.random_bool(0.9) { &usual } else { &unusual });
    }
    if usual.len() < 64 {
        program.extend(looped(&rng.random_range(0..20).to_string(), usual));
    }
    program
}

#[test]
fn random_programs_keep_every_count_and_event() {
    // One simulator meets all machines, and must not carry anything over from one to the next.
    let mut simulator = Simulator::default();
    let mut cycles = 0;
    let mut cases_with_reuse = 0;
    for seed in 0..CASES {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let machine = random_machine(rng);
        let program = random_program(rng);
        let reused_before = simulator.effort().reused;
        // The second has the states of the first, but goes on where that ended.
        for program in [program.clone(), program.repeat(2)] {
            let expected = plain(&machine, &program);
            assert!(outcome(&machine, &program, |run| simulator.run(run)) == expected, "seed {seed}");
            cycles += expected.0.unwrap().total().cycles;
        }
        cases_with_reuse += u64::from(simulator.effort().reused > reused_before);
    }
    let Effort { stepped, skipped, reused } = simulator.effort();
    assert_eq!(stepped + skipped + reused, cycles);
    assert!(skipped > stepped / 20 && reused > stepped, "{:?}", simulator.effort());
    assert!(cases_with_reuse > CASES / 2, "{cases_with_reuse}");
}

#[test]
fn forgetting_changes_no_count() {
    let reused_with = [0, 100_000, 64 << 20].map(|bytes| {
        let mut simulator = Simulator::with_history_bytes(bytes);
        for seed in 0..CASES / 6 {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let machine = random_machine(rng);
            let program = random_program(rng).repeat(2);
            let found = outcome(&machine, &program, |run| simulator.run(run));
            assert!(found == plain(&machine, &program), "seed {seed} with {bytes} bytes");
        }
        simulator.effort().reused
    });
    assert!(matches!(reused_with, [0, some, all] if 0 < some && some < all), "{reused_with:?}");
}

#[test]
fn any_other_memory_is_offered_the_same_bursts_in_the_same_cycles() {
    for seed in 0..CASES / 3 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let machine = random_machine(rng);
        let program = random_program(rng);
        let [mut first, mut second] = [Moody::new(&machine), Moody::new(&machine)];
        let expected = outcome(&machine, &program, |run| simulate_every_cycle(run, &mut first));
        assert!(outcome(&machine, &program, |run| simulate(run, &mut second)) == expected, "seed {seed}");
        assert!(first.offers == second.offers, "seed {seed}");
    }
}

const LAYER: &str = "
    load dst=[16384] src=dram[0x10000:0] rows=1 cols=3200 wait=vector:0
    binary.add dst=[0] a=[16384] b=1.0 rows=1 cols=9600 wait=load:0
";

#[test]
fn a_program_may_end_anywhere_in_work_that_has_been_seen() {
    let machine = Machine::preset("tiny").unwrap();
    let program = assemble(&LAYER.repeat(100)).unwrap();
    let mut simulator = Simulator::default();
    for length in (0..=program.len()).rev().step_by(3) {
        let program = &program[..length];
        assert!(outcome(&machine, program, |run| simulator.run(run)) == plain(&machine, program), "{length}");
    }
    assert!(simulator.effort().reused > simulator.effort().stepped);
}

#[test]
fn a_fault_is_found_among_layers_that_are_reused() {
    let machine = Machine::preset("tiny").unwrap();
    let layers = LAYER.repeat(150);
    let text =
        format!("{layers}load dst=[16384] src=dram[0x7000000:0] rows=1 cols=3200 wait=vector:0\n{layers}");
    let program = assemble(&text).unwrap();
    let mut simulator = Simulator::default();
    let found = outcome(&machine, &program, |run| simulator.run(run));
    assert!(matches!(found.0, Err(TimingError::Fault(fault)) if fault.index == 300));
    assert!(found == plain(&machine, &program));
    assert!(simulator.effort().reused > simulator.effort().stepped);
}
