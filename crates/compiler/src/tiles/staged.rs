//! The search for a program of several stages, with activations in DRAM between them.
//!
//! A long prompt then goes layer by layer, and a stage can keep its weights on chip for all its tiles. With a call of
//! one token, the same search spills what does not fit the scratchpad. Within a segment, the cheapest stages are a
//! shortest path over the places where one may end.

use millstream_image::{MAX_TILE, Origin};

use super::decision::{Cut, Decision, Estimate, Placement, Program, SegmentDecision};
use super::liveness::Liveness;
use super::price::{Cost, Pricer, Tiling};
use super::tile::{is_reloadable, preload, spilling_experts};
use super::trial::{Kind, Search, budget};
use crate::CompileError;
use crate::ir::{Buffers, Form, Kernel, Segment, TileOp};
use crate::kernels::CacheRows;

/// A tile's steps must start on a line in DRAM, so looped tiles are multiples of 16.
const LOOPED_TILES: [usize; 5] = [16, 32, 64, 128, MAX_TILE];
/// More pieces than this are tried only if nothing else fits.
const USUAL_PIECES: usize = 16;
/// Longer stages would save nothing to speak of, and slow the search.
const LONGEST_STAGE: usize = 400;
/// Stands for the bytes of a stage that no tile can run, whatever the scratchpad.
const NO_ROOM_HELPS: u64 = u64::MAX;
/// What a loop of tiles adds to its body, and each spill or reload of f32. Codes take twice that.
const LOOP_INSTRUCTIONS: usize = 12;
const TRANSFER_INSTRUCTIONS: usize = 3;

/// The best program for calls of `call` tokens, whose stages take `share` of the scratchpad unless they cannot be cut.
pub(crate) fn in_stages(
    search: &Search,
    program: Program,
    call: usize,
    share: f64,
    pricer: &mut Pricer,
) -> Result<Decision, CompileError> {
    let kinds = search.kinds.iter().map(|kind| best_for_kind(search, kind, program, call, share, pricer));
    Ok(search.conclude(program, call, kinds.collect::<Result<_, _>>()?))
}

fn best_for_kind(
    search: &Search,
    kind: &Kind,
    program: Program,
    call: usize,
    share: f64,
    pricer: &mut Pricer,
) -> Result<(SegmentDecision, Estimate), CompileError> {
    let most_units = kind.regions.iter().map(|region| region.units).max().unwrap_or(1);
    let mut best: Option<(SegmentDecision, Estimate)> = None;
    let mut obstacle = None;
    for room in [pricer.capacity() / 4, 0] {
        for wanted in (0..=most_units.next_power_of_two().ilog2()).map(|power| 1 << power) {
            if best.is_some() && (wanted > USUAL_PIECES || call == 1) {
                break;
            }
            let pieces = kind.pieces(wanted);
            let (segment, buffers) = search.prepare(kind, program, &pieces, room);
            let paths = Paths::new(&segment, program.tiling(call, call, room), budget(pricer, share), pricer);
            match paths.shortest(search.most_tokens, buffers, pricer) {
                Ok((cuts, estimate))
                    if best.as_ref().is_none_or(|best| estimate.staged_weight() < best.1.staged_weight()) =>
                {
                    best = Some((kind.decision(pieces, room, cuts), estimate));
                }
                // Past their best, more pieces only cost instructions.
                Ok(_) if wanted > 2 => break,
                Ok(_) => {}
                Err(error) => obstacle = Some(error),
            }
        }
        if let Some(best) = best {
            return Ok(best);
        }
    }
    Err(obstacle.expect("something was tried"))
}

struct Paths<'a> {
    ops: &'a [TileOp],
    liveness: Liveness,
    /// For a tile that is the whole call.
    tiling: Tiling,
    budget: u64,
    /// Whether a stage may end before each operation, and after the last.
    may_end: Vec<bool>,
}

/// The cheapest way that is known to some place, by its last stage.
type Way = Option<(Estimate, Option<Cut>)>;

impl<'a> Paths<'a> {
    fn new(segment: &'a Segment, tiling: Tiling, budget: u64, pricer: &Pricer) -> Self {
        let ops = &segment.ops;
        let liveness = Liveness::of(segment);
        let mut may_end = vec![true; ops.len() + 1];
        let mut pin = |first: usize, last: usize| may_end[first + 1..=last].fill(false);
        for life in liveness.lives.iter().filter(|life| !is_reloadable(life, ops)) {
            let is_written_in_parts =
                |&&writer: &&usize| matches!(ops[writer].kernel, Kernel::Place | Kernel::Round);
            if !life.view.can_spill() {
                let (first, last) = liveness.span(life);
                pin(first, last + usize::from(life.is_export));
            } else if let Some(&last) = life.writers.iter().rfind(is_written_in_parts) {
                // Spilling it before then would store what nothing has written.
                pin(life.writers[0], last);
            }
        }
        // A ring has room for one tile beyond its window, so each tile must be attended to before the next is appended.
        for (index, op) in
            ops.iter().enumerate().filter(|(_, op)| uses_ring(op, pricer) && tiling.call > MAX_TILE)
        {
            for symbol in &op.symbols {
                pin(ops.iter().position(|other| other.symbols.contains(symbol)).unwrap_or(index), index);
            }
        }
        Self { ops, liveness, tiling, budget, may_end }
    }

    fn shortest(
        &self,
        most_tokens: usize,
        mut buffers: Buffers,
        pricer: &mut Pricer,
    ) -> Result<(Vec<Cut>, Estimate), CompileError> {
        let call = self.tiling.call;
        let tiles = LOOPED_TILES.into_iter().filter(|&tile| tile < call).chain([call]);
        let tables = tiles.filter(|&tile| tile <= most_tokens).map(|tile| {
            let tiling = Tiling { tile, ..self.tiling };
            let row = |op: &TileOp| {
                let cost = pricer.choose(op, tiling).1;
                let is_allowed = (!tiling.is_looped() && call == 1 || pricer.can_run(&cost, tiling))
                    && (tile <= MAX_TILE || !uses_ring(op, pricer));
                let weight_bytes = preload(op, &mut buffers).map_or(0, |load| load.outputs[0].bytes(0));
                Row { cost, is_allowed, weight_bytes }
            };
            let bytes = self.liveness.lives.iter().map(|life| life.view.bytes(tile)).collect();
            Table { tiling, rows: self.ops.iter().map(row).collect(), bytes }
        });
        let tables = Vec::from_iter(tables);

        let mut ways: Vec<Way> = vec![None; self.ops.len() + 1];
        ways[0] = Some((Estimate::default(), None));
        let mut obstacle = (0, NO_ROOM_HELPS);
        for start in (0..self.ops.len()).filter(|&start| self.may_end[start]) {
            let Some((before, _)) = ways[start] else { continue };
            let mut offer = |cut: Cut, estimate: Estimate| {
                let total = before.plus(estimate);
                let way = &mut ways[cut.ops.end];
                if way.as_ref().is_none_or(|(known, _)| total.staged_weight() < known.staged_weight()) {
                    *way = Some((total, Some(cut)));
                }
            };
            let needs = tables.iter().map(|table| self.grow(start, table, pricer, &mut offer));
            obstacle = needs.min_by_key(|&(_, needed)| needed).unwrap_or(obstacle);
            if let Some(estimate) = self.spilled_experts(start, &mut buffers, pricer) {
                offer(
                    Cut { ops: start..start + 1, tile: call, placement: Placement::SpillsExperts },
                    estimate,
                );
            }
        }
        let Some((estimate, _)) = ways[self.ops.len()] else {
            let op = &self.ops[obstacle.0];
            let operator = Origin { label: op.label.to_string(), layer: op.layer }.to_string();
            if obstacle.1 == NO_ROOM_HELPS {
                return Err(CompileError::Options(format!(
                    "{operator} cannot take a call of {call} tokens tile by tile on this machine; lower the `chunk` option"
                )));
            }
            return Err(CompileError::Scratchpad {
                operator,
                needed: obstacle.1,
                available: pricer.capacity(),
            });
        };
        let last_cut = |end: usize| ways[end].as_ref().and_then(|(_, cut)| cut.clone());
        let mut cuts =
            Vec::from_iter(std::iter::successors(last_cut(self.ops.len()), |cut| last_cut(cut.ops.start)));
        cuts.reverse();
        Ok((cuts, estimate))
    }

    fn spilled_experts(&self, index: usize, buffers: &mut Buffers, pricer: &mut Pricer) -> Option<Estimate> {
        let op = &self.ops[index];
        let is_apart =
            self.tiling.call > 1 && self.may_end[index + 1] && op.views().all(|view| view.can_spill());
        let op = spilling_experts(op, self.tiling.call, buffers).filter(|_| is_apart)?;
        let cost = pricer.choose(&op, Tiling { room: pricer.capacity(), ..self.tiling }).1;
        let fits = cost.usage.workspace_bytes <= pricer.capacity() && pricer.can_run(&cost, self.tiling);
        fits.then(|| Estimate { fixed: cost.tally.memory, ..Estimate::of(&cost) })
    }

    /// Offers each stage from `start` that fits. Gives the operation at which the shortest needs most room, and how much.
    fn grow(
        &self,
        start: usize,
        table: &Table,
        pricer: &Pricer,
        offer: &mut impl FnMut(Cut, Estimate),
    ) -> (usize, u64) {
        let Table { tiling, ref rows, .. } = *table;
        let loop_buffer = pricer.machine.core.sequencer.loop_buffer_instructions as usize;
        let mut stage = Growing::new(self, start, table, pricer);
        let mut shortest = None;
        for end in start + 1..=self.ops.len() {
            let row = &rows[end - 1];
            stage.add(row);
            if !row.is_allowed || tiling.is_looped() && stage.instructions > loop_buffer {
                break;
            }
            let limit = if shortest.is_none() { pricer.capacity() } else { self.budget };
            if shortest.is_some() && (stage.peak.1 > limit || end - start > LONGEST_STAGE) {
                break;
            }
            if !self.may_end[end] {
                continue;
            }
            shortest.get_or_insert(stage.peak);
            let cut = |placement| Cut { ops: start..end, tile: tiling.tile, placement };
            if stage.peak.1 <= limit {
                offer(cut(Placement::StreamsWeights), stage.estimate(false));
            }
            if tiling.is_looped() && stage.weight_bytes > 0 && stage.peak.1 + stage.weight_bytes <= limit {
                offer(cut(Placement::KeepsWeights), stage.estimate(true));
            }
        }
        shortest.unwrap_or((start, NO_ROOM_HELPS))
    }
}

fn uses_ring(op: &TileOp, pricer: &Pricer) -> bool {
    match op.kernel {
        // A context that shrinks to fit the DRAM makes no cache a ring.
        Kernel::Append(cache) => CacheRows::of(cache, pricer.context).is_ring,
        Kernel::Attention(kernel) => CacheRows::of(kernel.keys, pricer.context).is_ring,
        _ => false,
    }
}

/// What the search knows of a segment at one tile.
struct Table {
    tiling: Tiling,
    rows: Vec<Row>,
    /// Of each buffer.
    bytes: Vec<u64>,
}

/// The same of one operation.
struct Row {
    cost: Cost,
    is_allowed: bool,
    /// Those that it could keep on chip.
    weight_bytes: u64,
}

/// A stage that grows an operation at a time. Its sums are for one tile.
struct Growing<'a> {
    paths: &'a Paths<'a>,
    start: usize,
    table: &'a Table,
    rate: f64,
    latency: f64,
    /// For each buffer, where in the stage it was last used, and whether it is to be spilled.
    last_use: Vec<Option<(usize, bool)>>,
    pressure: Vec<u64>,
    /// The operation with the most pressure, and that pressure.
    peak: (usize, u64),
    instructions: usize,
    moved_bytes: u64,
    weight_bytes: u64,
    streaming: Estimate,
    keeping: Estimate,
}

impl<'a> Growing<'a> {
    fn new(paths: &'a Paths, start: usize, table: &'a Table, pricer: &Pricer) -> Self {
        let platform = &pricer.machine.platform;
        let round_trip_ns = platform.memory.read_latency_ns + platform.memory.write_latency_ns;
        Self {
            paths,
            start,
            table,
            rate: pricer.rate,
            latency: (round_trip_ns * platform.clock_mhz) as f64 / 1e3,
            last_use: vec![None; paths.liveness.lives.len()],
            pressure: Vec::new(),
            peak: (start, 0),
            instructions: LOOP_INSTRUCTIONS,
            moved_bytes: 0,
            weight_bytes: 0,
            streaming: Estimate::default(),
            keeping: Estimate::default(),
        }
    }

    fn add(&mut self, row: &Row) {
        let place = self.pressure.len();
        let index = self.start + place;
        self.pressure.push(row.cost.usage.workspace_bytes);
        for &number in &self.paths.liveness.named[index] {
            let life = &self.paths.liveness.lives[number];
            let bytes = self.table.bytes[number];
            let instructions = TRANSFER_INSTRUCTIONS * if life.view.form == Form::Codes { 2 } else { 1 };
            let (since, was_spilled) =
                self.last_use[number].map_or((place, false), |(last, spilled)| (last + 1, spilled));
            if self.last_use[number].is_none() && (life.is_import || life.users[0] < self.start) {
                self.moved_bytes += bytes;
                self.instructions += instructions;
            }
            let is_needed_later = life.is_export || life.users.last().is_some_and(|&last| last > index);
            let is_changed =
                was_spilled || life.writers.contains(&index) && !is_reloadable(life, self.paths.ops);
            let is_spilled = is_changed && is_needed_later;
            self.moved_bytes =
                self.moved_bytes + bytes * u64::from(is_spilled) - bytes * u64::from(was_spilled);
            self.instructions = self.instructions + instructions * usize::from(is_spilled)
                - instructions * usize::from(was_spilled);
            self.last_use[number] = Some((place, is_spilled));
            for (earlier, pressure) in self.pressure.iter_mut().enumerate().skip(since) {
                *pressure += bytes;
                if *pressure > self.peak.1 {
                    self.peak = (self.start + earlier, *pressure);
                }
            }
        }
        self.instructions += row.cost.instructions;
        self.weight_bytes += row.weight_bytes;
        let tally = &row.cost.tally;
        let streaming = Estimate::of(&row.cost);
        let keeping = Estimate { cycles: tally.cycles + tally.latency, ..Estimate::default() };
        self.streaming = self.streaming.plus(streaming);
        self.keeping = self.keeping.plus(if row.weight_bytes > 0 { keeping } else { streaming });
    }

    /// For the whole call.
    fn estimate(&self, keeps_weights: bool) -> Estimate {
        let moving = self.moved_bytes as f64 / self.rate;
        let transfers = Estimate { cycles: moving + self.latency, ..Estimate::moving(moving) };
        let tile = if keeps_weights { self.keeping } else { self.streaming }.plus(transfers);
        let tiles = tile.times(self.table.tiling.call as f64 / self.table.tiling.tile as f64);
        if keeps_weights {
            let loading = self.weight_bytes as f64 / self.rate;
            return tiles.plus(Estimate { fixed: loading, ..Estimate::moving(loading) });
        }
        Estimate { fixed: self.streaming.memory, ..tiles }
    }
}
