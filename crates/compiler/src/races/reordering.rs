//! Holds the race checker to account: compiled programs are run with their units as far out of step as the waits
//! allow, by code that shares nothing with it.

use std::collections::VecDeque;

use millstream_image::{ProgramKind, Recurrence};
use millstream_isa::access::{Limits, Use};
use millstream_isa::operand::{Space, Term64, Tiles};
use millstream_isa::{Arguments, Instruction, Op, Sequencer, Unit, Waits};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::testing::{Bench, Fixture, arguments, options};
use crate::{Options, Plan, RaceError, check_races, compile};

const FETCH: usize = 4;
const SEQUENCER: usize = 5;

/// Runs a program by always giving the turn to the first lane, of a random order, that can take it.
struct Racer<'a> {
    bench: &'a mut Bench,
    /// Each unit's queue, and that of the fetches, with what each entry waits for.
    queues: [VecDeque<(Op, [u64; 4])>; 5],
    issued: [u64; 4],
    completed: [u64; 4],
    /// The weights that have been fetched and not yet used.
    stream: VecDeque<Vec<u8>>,
}

impl Racer<'_> {
    fn thresholds(&self, waits: Waits) -> [u64; 4] {
        Unit::ALL.map(|unit| {
            waits.slack(unit).map_or(0, |slack| self.issued[unit as usize].saturating_sub(slack.into()))
        })
    }

    fn passes(&self, thresholds: [u64; 4]) -> bool {
        self.completed.iter().zip(thresholds).all(|(&completed, threshold)| completed >= threshold)
    }

    fn run(bench: &mut Bench, program: &[Instruction], arguments: &Arguments, depth: usize, seed: u64) {
        let mut racer = Racer {
            bench,
            queues: Default::default(),
            issued: [0; 4],
            completed: [0; 4],
            stream: VecDeque::new(),
        };
        let (mut rng, mut sequencer) =
            (ChaCha8Rng::seed_from_u64(seed), Sequencer::new(program.len(), usize::MAX, arguments));
        let (mut next, mut order) = (sequencer.advance(), [SEQUENCER, FETCH, 0, 1, 2, 3]);
        while next.is_some() || racer.issued != racer.completed {
            if rng.random_range(0..20) == 0 {
                order.swap(rng.random_range(0..6), rng.random_range(0..6));
            }
            let moved = order.iter().any(|&lane| match next.filter(|_| lane == SEQUENCER) {
                Some(index) => racer
                    .issue(&mut sequencer, &program[index], depth)
                    .then(|| next = sequencer.advance())
                    .is_some(),
                None => lane != SEQUENCER && racer.work(lane),
            });
            assert!(moved, "deadlock before instruction {next:?}");
        }
    }

    fn issue(&mut self, sequencer: &mut Sequencer, instruction: &Instruction, depth: usize) -> bool {
        let (thresholds, unit) =
            (self.thresholds(instruction.waits), instruction.op.unit().map(|unit| unit as usize));
        if !unit.map_or_else(|| self.passes(thresholds), |unit| self.queues[unit].len() < depth) {
            return false;
        }
        let op = sequencer.issue(&instruction.op).unwrap();
        if let Op::Read(read) = op {
            sequencer.set(read.dst, self.bench.memory().word(read.src.index()).into());
        } else if let Op::MatMul(product) = op {
            let fetch = self.thresholds(product.fetch);
            self.queues[FETCH].push_back((op, fetch));
        }
        if let Some(unit) = unit {
            self.queues[unit].push_back((op, thresholds));
            self.issued[unit] += 1;
        }
        true
    }

    fn work(&mut self, lane: usize) -> bool {
        let starved = lane == Unit::Matrix as usize && self.stream.is_empty();
        let Some(&(mut op, _)) =
            self.queues[lane].front().filter(|(_, thresholds)| !starved && self.passes(*thresholds))
        else {
            return false;
        };
        self.queues[lane].pop_front();
        if lane == FETCH {
            let weights = op
                .accesses()
                .into_iter()
                .find(|access| access.usage == Use::Fetch)
                .filter(|_| !op.is_empty());
            let copy = weights.map(|access| {
                let region = access.region;
                self.bench.memory().from(region.space, region.start as usize)
                    [..(region.end() - region.start) as usize]
                    .to_vec()
            });
            self.stream.push_back(copy.unwrap_or_default());
            return true;
        }
        // A product uses its weights as they were when fetched, from a place beyond the real DRAM.
        let real_bytes = self.bench.writable.len();
        if let Op::MatMul(product) = &mut op {
            let address = Term64::constant((self.bench.read_only.len() + real_bytes) as i64);
            product.weights = Tiles { space: Space::Dram, address, ..product.weights };
            self.bench.writable.extend(self.stream.pop_front().unwrap());
        }
        self.bench.execute(&op);
        self.bench.writable.truncate(real_bytes);
        self.completed[lane] += 1;
        true
    }
}

/// What a program leaves in DRAM, in program order or raced with a queue depth and a seed.
fn outcome(
    fixture: &Fixture,
    plan: &Plan,
    program: &[Instruction],
    rows: usize,
    race: Option<(usize, u64)>,
) -> Vec<u8> {
    // The tokens cross the boundary of an attention block.
    let (mut bench, position) = (fixture.device(plan, rows), 257 - rows.div_ceil(2));
    match race {
        Some((depth, seed)) => Racer::run(&mut bench, program, &arguments(position, rows), depth, seed),
        None => bench.run_in_order(program, position, rows),
    }
    bench.writable
}

#[test]
fn compiled_programs_give_one_result_in_any_order() {
    for name in [
        "llama",
        "gemma3",
        "qwen3_5_moe",
        "kimi_linear",
        "nemotron_h",
        "options/kimi_linear-groups",
        "options/gpt_oss-sinks-long",
        "options/kimi_k3-whole",
    ] {
        let fixture = Fixture::open(name);
        for (preset, recurrence) in [("tiny", Recurrence::Stepwise), ("kv260", Recurrence::Chunked)] {
            let context = fixture.model.max_context.map(|most| most.max(512));
            let model = millstream_graph::Model { max_context: context, ..fixture.model.clone() };
            let plan = compile(&model, &Options { recurrence, chunk: Some(20), ..options(preset) }).unwrap();
            for info in &plan.manifest.programs {
                let (program, rows) =
                    (plan.instructions(info.kind).unwrap(), info.max_rows.saturating_sub(1).max(1));
                let expected = outcome(&fixture, &plan, program, rows, None);
                for race in [(1, 1), (5, 2), (128, 3), (128, 4)] {
                    let raced = outcome(&fixture, &plan, program, rows, Some(race));
                    assert!(raced == expected, "{name}, {:?} on {preset} with {race:?}", info.kind);
                }
            }
        }
    }
}

#[test]
fn a_dropped_wait_is_refused_whenever_it_can_change_the_result() {
    let fixture = Fixture::open("qwen3_5");
    let plan = compile(&fixture.model, &options("kv260")).unwrap();
    let (program, machine) = (plan.instructions(ProgramKind::Decode).unwrap(), &plan.manifest.machine);
    let limits = Limits { scratchpad_bytes: machine.core.scratchpad.bytes, dram: plan.manifest.dram };
    let expected = outcome(&fixture, &plan, program, 1, None);
    let mut harmful = 0;
    let waits_for_another =
        |index: &usize| program[*index].waits.iter().any(|(unit, _)| Some(unit) != program[*index].op.unit());
    for index in (0..program.len()).filter(waits_for_another).step_by(7) {
        let mut broken = program.to_vec();
        broken[index].waits = Waits::NONE;
        if (0..3).any(|seed| outcome(&fixture, &plan, &broken, 1, Some((128, seed))) != expected) {
            assert!(
                matches!(check_races(&broken, machine, &limits), Err(RaceError::Race { .. })),
                "instruction {index}"
            );
            harmful += 1;
        }
    }
    assert!(harmful >= 10, "only {harmful} dropped waits showed, so the races are too tame");
}
