//! What an operation costs on the machine, and which variant of its kernel costs least.
//!
//! A kernel is priced by expanding it, with each instruction at the cost model's price. So its cycles, its temporaries
//! and its length come from the very code that will emit it.

use foldhash::{HashMap, HashMapExt};
use millstream_cost_model::{Prices, Rates};
use millstream_graph::Shape;
use millstream_isa::{INSTRUCTION_BYTES, MAX_LOOP_DEPTH, Machine, REGISTERS};

use crate::build::{Address, Builder, Tally, Usage};
use crate::ir::{Attention, Conv2d, ExpertsPlan, Form, Head, Kernel, TileOp};
use crate::kernels::{
    ATTENTION_BLOCK, Positions, Site, Slabs, Slots, Tile, Tokens, attention_plans, expand, head_part,
};

/// Time on the memory counts for so much even where it is hidden, since it costs energy and others may want it.
pub(super) const MEMORY_WEIGHT: f64 = 0.5;
/// The same in a program of several stages, which exists to save traffic.
pub(super) const STAGED_MEMORY_WEIGHT: f64 = 6.0;
/// A later variant of a kernel is a longer program, and must be so much cheaper.
const LEAST_GAIN: f64 = 0.99;
/// A short call has so many tokens, from position 0. A choice that slows it is made only if a full one gains so many
/// times as much: programs are sized for full calls, and most calls of a conversation are short.
const SHORT_TOKENS: usize = 8;
const SHORT_WEIGHT: f64 = 512.0;
/// The position at which operations are priced. What attention does far beyond it is decided apart.
const TYPICAL_POSITION: usize = 256;
/// The registers that a program's arguments take, and those that its place in a loop of tiles takes besides.
const CALL_REGISTERS: usize = 6;
const TILE_REGISTERS: usize = 7;
const MOST_SLABS: usize = 16;

/// How a stage goes through a call's tokens.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Tiling {
    /// The most tokens in a tile, and in a call.
    pub(crate) tile: usize,
    pub(crate) call: usize,
    /// Another tile is interleaved with it.
    pub(crate) has_sibling: bool,
    /// A call always has one token.
    pub(crate) single: bool,
    /// The most tokens that get logits.
    pub(crate) logit_rows: usize,
    /// The state after each token is kept.
    pub(crate) keeps_each_state: bool,
    /// A kernel's variant should keep its temporaries within so many bytes.
    pub(crate) room: u64,
}

impl Tiling {
    pub(super) fn is_looped(self) -> bool {
        self.tile < self.call
    }

    fn is_for_long_prompts(self) -> bool {
        self.call > self.logit_rows
    }

    fn memory_weight(self) -> f64 {
        if self.is_for_long_prompts() && !self.has_sibling { STAGED_MEMORY_WEIGHT } else { MEMORY_WEIGHT }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub(crate) tally: Tally,
    pub(crate) usage: Usage,
    pub(crate) instructions: usize,
}

impl Cost {
    /// Its cycles if nothing runs beside it.
    pub(super) fn alone(&self) -> f64 {
        (self.tally.cycles + self.tally.latency).max(self.tally.issue).max(self.tally.memory)
    }

    /// The same if it must also wait for the memory, which is busy with weights.
    fn serial(&self) -> f64 {
        self.alone() + self.tally.memory
    }
}

/// What a choice is judged by, if it makes a short call take `short` cycles where the simplest choice takes `simplest`.
/// Otherwise a token counts as much in a short call as in a full one.
pub(super) fn with_short_call(full: f64, short: f64, simplest: f64, tile: usize) -> f64 {
    full + short * tile.div_ceil(SHORT_TOKENS) as f64 + SHORT_WEIGHT * (short - simplest).max(0.0)
}

/// All that a cost depends on.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    kernel: Kernel,
    views: Vec<(Form, Shape)>,
    is_in_place: bool,
    is_first_piece: bool,
    tiling: Tiling,
}

impl Key {
    fn of(op: &TileOp, tiling: Tiling) -> Self {
        let firsts = op.inputs.first().zip(op.outputs.first());
        Self {
            kernel: op.kernel.clone(),
            views: op.views().map(|view| (view.form, view.shape)).collect(),
            is_in_place: firsts.is_some_and(|(input, output)| input.buffer == output.buffer),
            is_first_piece: op.piece.first == 0,
            tiling,
        }
    }
}

pub(crate) struct Pricer<'a> {
    pub(crate) machine: &'a Machine,
    pub(super) context: usize,
    prices: Prices<'a>,
    /// The best rate of reading, in bytes a cycle.
    pub(super) rate: f64,
    known: HashMap<Key, (Kernel, Cost)>,
    known_short: HashMap<Key, Cost>,
}

impl<'a> Pricer<'a> {
    pub(crate) fn new(machine: &'a Machine, context: usize) -> Self {
        Self {
            machine,
            context,
            prices: Prices::of(machine),
            rate: Rates::of(machine).read,
            known: HashMap::new(),
            known_short: HashMap::new(),
        }
    }

    pub(super) fn capacity(&self) -> u64 {
        self.machine.core.scratchpad.bytes
    }

    /// The variant of the operation's kernel that suits a tiling, and its cost for a whole tile.
    pub(super) fn choose(&mut self, op: &TileOp, tiling: Tiling) -> (Kernel, Cost) {
        let key = Key::of(op, tiling);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let best = TileOp { kernel: self.best_variant(op, tiling), ..op.clone() };
        let reach = if tiling.single { self.context / 8 } else { tiling.call };
        let position = reach.max(TYPICAL_POSITION).min(self.context) / 2;
        let cost = self.measure(&best, tiling, tiling.tile, position);
        self.known.insert(key, (best.kernel.clone(), cost));
        (best.kernel, cost)
    }

    /// The cost of an operation, whose variant is chosen, in a short call.
    pub(super) fn short(&mut self, op: &TileOp, tiling: Tiling) -> Cost {
        let key = Key::of(op, tiling);
        self.known_short.get(&key).copied().unwrap_or_else(|| {
            let cost = self.measure(op, tiling, SHORT_TOKENS.min(tiling.tile), 0);
            self.known_short.insert(key, cost);
            cost
        })
    }

    /// Whether the sequencer can run it, in a loop of tiles if there is one.
    pub(super) fn can_run(&self, cost: &Cost, tiling: Tiling) -> bool {
        let loop_buffer = self.machine.core.sequencer.loop_buffer_instructions as usize;
        let longest = if tiling.is_looped() { cost.instructions } else { cost.usage.loop_length };
        longest <= loop_buffer
            && cost.usage.registers <= REGISTERS
            && cost.usage.loop_depth + usize::from(tiling.is_looped()) <= MAX_LOOP_DEPTH
    }

    /// If no variant fits, the one that comes nearest.
    fn best_variant(&self, op: &TileOp, tiling: Tiling) -> Kernel {
        let mut variants = self.variants(op, tiling);
        if variants.len() == 1 {
            return variants.remove(0);
        }
        let position = match tiling.single {
            // The end of a whole number of turns over blocks, however many blocks a turn takes.
            true => (1 << (self.context / 2).max(1).ilog2()) - 1,
            false => (2 * ATTENTION_BLOCK).max(tiling.call / 2).min(self.context / 2),
        };
        let mut best = ((true, u64::MAX), f64::MAX, op.kernel.clone());
        let mut simplest = 0.0;
        for kernel in variants {
            let variant = TileOp { kernel, ..op.clone() };
            let cost = self.measure(&variant, tiling, tiling.tile, position);
            let misfit =
                (!self.can_run(&cost, tiling), cost.usage.workspace_bytes.saturating_sub(tiling.room));
            let full = cost.alone() + tiling.memory_weight() * cost.tally.memory;
            if misfit > best.0 || misfit == best.0 && full >= LEAST_GAIN * best.1 {
                continue;
            }
            let short = match tiling.is_for_long_prompts() {
                true => 0.0,
                false => self.measure(&variant, tiling, SHORT_TOKENS.min(tiling.tile), 0).serial(),
            };
            simplest = if misfit < best.0 { short } else { simplest };
            let weight = with_short_call(full, short, simplest, tiling.tile);
            if misfit < best.0 || weight < LEAST_GAIN * best.1 {
                best = (misfit, weight, variant.kernel);
            }
        }
        best.2
    }

    /// Simpler ones first.
    fn variants(&self, op: &TileOp, tiling: Tiling) -> Vec<Kernel> {
        match &op.kernel {
            Kernel::Attention(kernel) => {
                let cached_heads = op.outputs[0].shape.heads / kernel.group;
                let tile = (!tiling.single).then_some(tiling.tile);
                let plans = attention_plans(kernel, cached_heads, tile, self.context, self.machine);
                plans.into_iter().map(|plan| Kernel::Attention(Attention { plan, ..*kernel })).collect()
            }
            Kernel::Conv2d(kernel) => {
                let lines = kernel.places[0];
                let bands = (1..=lines).filter(|&band| lines.is_multiple_of(band));
                bands.map(|band| Kernel::Conv2d(Conv2d { band, ..*kernel })).collect()
            }
            Kernel::Head(head) => {
                // Little else is live by then.
                let part = head_part(head, tiling.logit_rows, 2 * tiling.room);
                vec![Kernel::Head(Head { part, ..head.clone() })]
            }
            Kernel::SpilledExperts(expert, _) => {
                let most_slabs = if Slabs::of(expert).is_some() { MOST_SLABS } else { 1 };
                let most_rows = tiling.call.min(self.machine.core.matrix.accumulator_rows as usize);
                let mut variants = Vec::new();
                for slabs in 1..=most_slabs {
                    for rows in (0..=most_rows.ilog2()).rev().map(|power| 1 << power) {
                        let plans = [true, false].map(|keeps_input| ExpertsPlan { rows, keeps_input, slabs });
                        variants.extend(plans.map(|plan| Kernel::SpilledExperts(expert.clone(), plan)));
                    }
                }
                variants
            }
            kernel => vec![kernel.clone()],
        }
    }

    /// For a tile of so many `rows`, whose middle is at `position`.
    fn measure(&self, op: &TileOp, tiling: Tiling, rows: usize, position: usize) -> Cost {
        let mut builder = Builder::new(self.machine, 0, Some(&self.prices));
        let b = &mut builder;
        let first = position.saturating_sub(rows / 2);
        let count = if tiling.single { 1.into() } else { b.unknown(rows) };
        let tokens = Tokens { count, most: tiling.tile };
        let logits = match tiling {
            Tiling { single: true, .. } => count,
            Tiling { keeps_each_state: true, .. } => b.unknown(rows),
            // Of a long prompt's calls and tiles, only the last has any.
            Tiling { .. } => b.unknown(0),
        };
        let mut tile = Tile {
            tokens,
            first_row: 0.into(),
            positions: Positions { first: b.unknown(first), end: b.unknown(first + rows) },
            slots: Slots { from: b.unknown(0), to: Some(b.unknown(0)).filter(|_| !tiling.keeps_each_state) },
            call: Tokens { most: tiling.call, ..tokens },
            logits: Tokens { count: logits, most: tiling.logit_rows },
            context: self.context,
        };
        b.reserve_registers(CALL_REGISTERS);
        if tiling.is_looped() || tiling.has_sibling {
            tile.first_row = b.unknown(0);
            tile.call.count = b.unknown(tiling.call);
            b.reserve_registers(CALL_REGISTERS + TILE_REGISTERS);
        }
        // Only whether two buffers are the same can matter.
        let mut seen = Vec::new();
        let buffers = op.views().map(|view| {
            seen.push(view.buffer);
            let offset =
                seen.iter().position(|&buffer| buffer == view.buffer).unwrap_or(0) as u64 * (1 << 20);
            if view.spilled { Address::writable(offset) } else { Address::on_chip(offset) }
        });
        let symbols = vec![Address::read_only(0); op.symbols.len()];
        b.set_workspace(1 << 24);
        expand(b, &Site { op, tile, buffers: buffers.collect(), symbols });

        let (code, usage, mut tally) = builder.finish();
        let instructions = code.instructions.len();
        tally.memory += (instructions * INSTRUCTION_BYTES) as f64 / self.rate;
        Cost { tally, usage, instructions }
    }
}
