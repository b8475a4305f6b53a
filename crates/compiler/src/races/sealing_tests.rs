//! Sealing bounds the work for each instruction, and changes no verdict.

use millstream_isa::access::Limits;
use millstream_isa::assembly::{assemble, disassemble};
use millstream_isa::{DramLayout, Instruction, Machine, Waits};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::pending::{Pending, Sealing};
use super::{RaceError, Walk};

const LIMITS: Limits =
    Limits { scratchpad_bytes: 1 << 24, dram: DramLayout { read_only_bytes: 0, total_bytes: 1 << 24 } };
const NEVER: Sealing = Sealing { singles: usize::MAX, least_set: usize::MAX };
const EAGER: Sealing = Sealing { singles: 2, least_set: 1 };

fn walk(program: &mut [Instruction], mend: bool, sealing: Sealing) -> Result<Pending, RaceError> {
    let machine =
        Machine::preset("kv260").unwrap().with_settings(&["sequencer.loop_buffer_instructions=65536"]);
    Walk { program, machine: &machine.unwrap(), limits: &LIMITS, mend }.whole(sealing)
}

/// A load, a store or a copy, between these rows of 128 bytes.
fn transfer(kind: usize, to: usize, from: usize) -> String {
    let (to, from) = (128 * to, 128 * from);
    match kind % 3 {
        0 => format!("store dst=dram[{to}] src=[{from}] rows=1 cols=32\n"),
        1 => format!("load dst=[{to}] src=dram[{from}] rows=1 cols=32\n"),
        _ => format!("binary.add dst=[{to}] a=[{from}] b=1.0 rows=1 cols=32\n"),
    }
}

#[test]
fn thousands_of_loops_that_may_not_run_leave_little_to_look_at_and_no_race_is_lost() {
    const LOOPS: usize = 4000;
    for (kinds, is_nested) in [(1, false), (3, false), (1, true)] {
        let optional =
            |row| format!("loop index=r9 count=r1 {{\n{}}}\n", transfer(row % kinds, row, LOOPS + row));
        let mut text: String = (0..LOOPS).map(optional).collect();
        if is_nested {
            text = format!("loop index=r10 count=r2 {{\n{text}}}\nsync\n");
        }
        let cost =
            walk(&mut assemble(&text).unwrap(), true, Sealing::USUAL).map(|pending| pending.cost()).unwrap();
        assert!(cost < 300, "{cost} for {kinds} kinds");

        let mut racy = assemble(&(text + &transfer(1, 3 * LOOPS, 300))).unwrap();
        let (last, store) = (racy.len() - 1, 2 * 300 + 1 + usize::from(is_nested));
        walk(&mut racy[..last], true, Sealing::USUAL).unwrap();
        let race = walk(&mut racy, false, Sealing::USUAL).err().unwrap();
        assert_eq!(race.instructions(), (last, Some(store)));
    }
}

fn random_block(rng: &mut ChaCha8Rng, depth: usize) -> String {
    let statement = |_| match rng.random_range(0..4) {
        0 if depth < 3 => {
            let count = ["r1", "r1", "1", "3"][rng.random_range(0..4)];
            format!("loop index=r9 count={count} {{\n{}}}\n", random_block(rng, depth + 1))
        }
        _ => transfer(rng.random_range(0..3), rng.random_range(0..12), rng.random_range(0..12)),
    };
    (0..[12, 4, 3, 2][depth]).map(statement).collect()
}

#[test]
fn random_programs_get_the_same_verdict_however_much_is_sealed() {
    let mut verdicts = [0; 2];
    for seed in 0..300 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut program = assemble(&random_block(rng, 0)).unwrap();
        walk(&mut program, true, [NEVER, EAGER][seed as usize % 2]).unwrap();
        for trial in 0..4 {
            let [exact, sealed] = [NEVER, EAGER].map(|sealing| walk(&mut program, false, sealing).is_ok());
            assert!(
                exact == sealed && (exact || trial > 0),
                "{exact}, {sealed}:\n{}",
                disassemble(&program, |_| None)
            );
            verdicts[usize::from(exact)] += 1;
            let weakened = rng.random_range(0..program.len());
            program[weakened].waits = Waits::NONE;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 300), "{verdicts:?}");
}
