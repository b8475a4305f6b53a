//! Each stage of the chunked form against f64, and against itself with one instruction broken.

use millstream_graph::Shape;
use millstream_isa::op::Sync;
use millstream_isa::{Instruction, Machine, Op, Unit};
use millstream_quantize::StateBits;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::build::{Address, row_bytes};
use crate::ir::{Method, Recurrence};
use crate::kernels::tensor::{Tensor, Tokens};
use crate::kernels::{Slots, stepwise};
use crate::testing::Bench;

type Rows = Vec<Vec<f64>>;

/// A program, the blocks that it starts from, and what it should leave in others.
#[derive(Default)]
struct Case {
    program: Vec<Instruction>,
    inputs: Vec<(Block, Rows)>,
    expected: Vec<(Block, Rows)>,
}

fn machine() -> Machine {
    Machine::preset("edge").unwrap()
}

fn random(rng: &mut ChaCha8Rng, rows: usize, cols: usize, range: std::ops::Range<f32>) -> Rows {
    (0..rows).map(|_| (0..cols).map(|_| rng.random_range(range.clone()).into()).collect()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn cells(block: Block, rows: &Rows) -> impl Iterator<Item = (usize, f64)> {
    let start = move |row: usize| block.down(row).address.constant().unwrap() as usize;
    rows.iter().enumerate().flat_map(move |(row, values)| {
        values.iter().enumerate().map(move |(col, &x)| (start(row) + 4 * col, x))
    })
}

impl Case {
    /// The greatest error of any expected block, relative to that block's greatest value.
    fn error(&self, program: &[Instruction]) -> f64 {
        let mut bench = Bench::new(&machine(), Vec::new(), 1 << 20);
        // Nothing may rely on what the scratchpad held before.
        bench.scratchpad.as_chunks_mut().0.fill(7f32.to_le_bytes());
        for (address, x) in self.inputs.iter().flat_map(|(block, rows)| cells(*block, rows)) {
            bench.scratchpad[address..][..4].copy_from_slice(&(x as f32).to_le_bytes());
        }
        bench.run_in_order(program, 0, 0);
        let memory = bench.memory();
        let errors = self.expected.iter().flat_map(|(block, rows)| {
            let (size, memory) = (cells(*block, rows).map(|(_, x)| x.abs()).fold(0.0, f64::max), &memory);
            cells(*block, rows)
                .map(move |(address, x)| (f64::from(f32::from_bits(memory.word(address))) - x).abs() / size)
        });
        errors.max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap()
    }

    /// The instructions whose removal the check does not notice.
    fn unnoticed(&self, tolerance: f64) -> Vec<Instruction> {
        let without = |index: usize| {
            let mut program = self.program.clone();
            program[index].op = Op::Sync(Sync {});
            program
        };
        let working = (0..self.program.len()).filter(|&index| self.program[index].op.unit().is_some());
        working
            .filter(|&index| self.error(&without(index)) <= tolerance)
            .map(|index| self.program[index])
            .collect()
    }

    #[track_caller]
    fn holds(&self, tolerance: f64) {
        let error = self.error(&self.program);
        assert!(error <= tolerance, "the error is {error}");
    }
}

#[test]
fn decays_are_summed_and_limited() {
    for decay_width in [1, 128] {
        let (machine, mut rng) = (machine(), ChaCha8Rng::seed_from_u64(1));
        let mut b = Builder::new(&machine, 0, None);
        let (block, logs) = (b.floats(64, decay_width), random(&mut rng, 64, decay_width, -40.0..0.0));
        let (sums, total) = cumulative_decay(
            &mut b,
            Sizes { tokens: 64, key_width: 128, value_width: 128, decay_width },
            block,
        );
        let running = |token: usize| {
            (0..decay_width).map(|col| logs[..=token].iter().map(|row| row[col].max(-30.0)).sum()).collect()
        };
        let expected = vec![(sums, (0..64).map(running).collect()), (total, vec![running(63)])];
        let case = Case { program: b.finish().0.instructions, inputs: vec![(block, logs)], expected };
        case.holds(1e-6);
        assert_eq!(case.unnoticed(1e-6), []);
    }
}

#[test]
fn the_ut_transform_is_the_inverse() {
    for size in [5, 64] {
        let (machine, mut rng) = (machine(), ChaCha8Rng::seed_from_u64(2));
        let mut b = Builder::new(&machine, 0, None);
        let (mut lower, strengths) =
            (random(&mut rng, size, size, -0.3..0.3), random(&mut rng, size, 1, 0.0..1.0));
        lower.iter_mut().enumerate().for_each(|(row, values)| values[row..].fill(0.0));
        // Row t of the inverse is e[t] − strength[t] Σ lower[t][j] × row j.
        let mut inverse: Rows = Vec::new();
        for row in 0..size {
            let mixed =
                |col: usize| (0..row).map(|earlier| lower[row][earlier] * inverse[earlier][col]).sum::<f64>();
            inverse
                .push((0..size).map(|col| f64::from(col == row) - strengths[row][0] * mixed(col)).collect());
        }
        let blocks = (b.floats(size, size), b.column(size));
        let result = ut_transform(&mut b, size, blocks.0, blocks.1);
        let case = Case {
            program: b.finish().0.instructions,
            inputs: vec![(blocks.0, lower), (blocks.1, strengths)],
            expected: vec![(result, inverse)],
        };
        case.holds(1e-5);
        assert_eq!(case.unnoticed(1e-5), []);
    }
}

#[derive(Clone, Copy)]
struct Recipe {
    rule: Rule,
    by_channel: bool,
    /// Of the keys and of the values.
    widths: (usize, usize),
    chunked_tokens: usize,
    /// Tokens that the stepwise form goes on with, from the state that the chunked form stores.
    stepwise_tokens: usize,
    strongest_log_decay: f32,
}

/// One head from a random state, against the recurrence taken token by token in f64.
fn recurrence(recipe: Recipe) -> Case {
    let (machine, mut rng, mut case) = (machine(), ChaCha8Rng::seed_from_u64(3), Case::default());
    let (mut b, (key_width, value_width)) = (Builder::new(&machine, 0, None), recipe.widths);
    let (mut state, block) =
        (random(&mut rng, value_width, key_width, -1.0..1.0), b.floats(value_width, key_width));
    b.store(Address::writable(0), block.stride, block);
    case.inputs.push((block, state.clone()));
    let forms: [fn(&mut Builder, &Stream); 2] = [chunked, stepwise::streamed];
    let mut streams = Vec::new();
    for (form, count) in
        forms.into_iter().zip([recipe.chunked_tokens, recipe.stepwise_tokens]).filter(|&(_, count)| count > 0)
    {
        let tokens = Tokens { count: count.into(), most: count.next_multiple_of(CHUNKED_ROWS) };
        let reach = (3.0 / key_width as f32).sqrt();
        let data = [
            random(&mut rng, count, key_width, -1.0..1.0),
            random(&mut rng, count, key_width, -reach..reach),
            random(&mut rng, count, value_width, -4.0..4.0),
            random(
                &mut rng,
                count,
                if recipe.by_channel { key_width } else { 1 },
                recipe.strongest_log_decay..0.0,
            ),
            random(&mut rng, count, 1, 0.0..1.0),
        ];
        let mut tensor = |width: usize| Tensor::temporary(&mut b, Shape::flat(width), tokens);
        let (result, tensors) = (tensor(value_width), data.each_ref().map(|rows| tensor(rows[0].len())));
        let mut results = Rows::new();
        for token in 0..count {
            let [query, key, value, logs, strength] = data.each_ref().map(|rows| &rows[token]);
            for (row, value) in state.iter_mut().zip(value) {
                row.iter_mut().zip(logs.iter().cycle()).for_each(|(x, log)| *x *= log.exp());
                let update =
                    strength[0] * (value - if recipe.rule == Rule::Delta { dot(row, key) } else { 0.0 });
                row.iter_mut().zip(key).for_each(|(x, key)| *x += update * key);
            }
            results.push(state.iter().map(|row| dot(row, query)).collect());
        }
        case.inputs.extend(tensors.map(Tensor::flat).into_iter().zip(data));
        case.expected.push((result.flat(), results));
        let ([queries, keys, values, log_decay, strength], slots) =
            (tensors, Slots { from: 0.into(), to: Some(0.into()) });
        streams.push((
            form,
            Stream {
                kernel: Recurrence {
                    rule: recipe.rule,
                    method: Method::Chunked,
                    bits: StateBits::ThirtyTwo,
                    rows: value_width,
                    row_bytes: row_bytes(key_width),
                    all_heads: 1,
                },
                result,
                queries,
                keys,
                values,
                log_decay,
                strength,
                slots,
                states: Address::writable(0),
            },
        ));
    }
    for (form, stream) in &streams {
        // Moves the form's buffers, so that it cannot find the last one's state still lying in them.
        b.floats(1, 1);
        b.scope(|b| form(b, stream));
    }
    b.load(block, Address::writable(0), block.stride);
    case.expected.push((block, state));
    Case { program: b.finish().0.instructions, ..case }
}

/// Gated DeltaNet, KDA and Mamba-2.
fn recipes(widths: (usize, usize), chunked_tokens: usize, stepwise_tokens: usize) -> [Recipe; 3] {
    [(Rule::Delta, false), (Rule::Delta, true), (Rule::Additive, false)].map(|(rule, by_channel)| Recipe {
        rule,
        by_channel,
        widths,
        chunked_tokens,
        stepwise_tokens,
        strongest_log_decay: -0.04,
    })
}

const TOLERANCE: f64 = 5e-4;

#[test]
fn pieces_chain_and_hand_their_state_to_the_stepwise_form() {
    for widths in [(20, 36), (128, 128)] {
        for (chunked, stepwise) in [(1, 0), (17, 0), (64, 0), (192, 0), (150, 3)] {
            recipes(widths, chunked, stepwise)
                .into_iter()
                .for_each(|recipe| recurrence(recipe).holds(TOLERANCE));
        }
    }
}

#[test]
fn the_strongest_decay_does_not_overflow() {
    for strongest_log_decay in [-5.0, -200.0, -1e30] {
        for recipe in recipes((128, 128), 64, 0) {
            recurrence(Recipe { strongest_log_decay, ..recipe }).holds(TOLERANCE);
        }
    }
}

#[test]
fn breaking_any_product_or_transfer_shows() {
    for (widths, chunked, stepwise) in [((20, 36), 64, 0), ((20, 36), 192, 0), ((128, 128), 150, 3)] {
        for recipe in recipes(widths, chunked, stepwise) {
            let case = recurrence(recipe);
            let unnoticed = case.unnoticed(TOLERANCE);
            // The stepwise form's load of a next head is empty here. Some vector work only guards against strong
            // decay or unused rows, or refreshes a step that an earlier stage left good enough.
            let matters = |instruction: &&Instruction| {
                instruction.op.unit() != Some(Unit::Vector) && !instruction.op.is_empty()
            };
            assert_eq!(unnoticed.iter().find(matters), None);
            assert!(
                unnoticed.len() <= 8,
                "{}",
                unnoticed.iter().map(|instruction| format!("{instruction}\n")).collect::<String>()
            );
        }
    }
}
