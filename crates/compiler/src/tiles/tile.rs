//! Gives a program its tiles: places recurrent state, groups operations into stages with spills between them, and
//! picks each kernel's variant.

use foldhash::{HashMap, HashMapExt};
use millstream_graph::Shape;
use millstream_image::ProgramKind;
use millstream_isa::MAX_COUNT;
use millstream_isa::format::TILE_ROWS;

use super::decision::{Decision, Placement, Program};
use super::liveness::{Life, Liveness};
use super::price::{Cost, Pricer, Tiling};
use crate::ir::*;
use crate::kernels::{Slabs, experts_scratch};

/// A stage, with the cost of each of its operations.
#[derive(Clone)]
pub(crate) struct Priced {
    pub(crate) stage: Stage,
    pub(crate) costs: Vec<Cost>,
}

/// `segments` are split and fused as the decision says.
pub(crate) fn tile(
    segments: Vec<Segment>,
    decision: &Decision,
    pricer: &mut Pricer,
    buffers: &mut Buffers,
) -> Vec<Priced> {
    let placed = segments.into_iter().zip(&decision.segments);
    let placed = placed.map(|(segment, own)| place_state(segment, decision.program, own.room, buffers).ops);
    let placed = Vec::from_iter(placed);
    if decision.segments.iter().all(|segment| segment.cuts.is_empty()) {
        return vec![one_stage(placed, decision, pricer, buffers)];
    }
    let starts =
        Vec::from_iter(placed.iter().scan(0, |end, ops| Some(std::mem::replace(end, *end + ops.len()))));
    let ops = placed.concat();
    let mut spiller =
        Spiller { liveness: Liveness::between(&[], &ops, &[]), ops: &ops, buffers, spilled: HashMap::new() };
    let mut stages = Vec::new();
    for (segment, start) in decision.segments.iter().zip(starts) {
        for cut in &segment.cuts {
            let span = start + cut.ops.start..start + cut.ops.end;
            let tiling = decision.program.tiling(cut.tile, decision.call, segment.room);
            stages.push(match cut.placement {
                Placement::SpillsExperts => spiller.experts(span.start, tiling, pricer),
                placement => spiller.stage(span, placement, tiling, pricer),
            });
        }
    }
    stages.retain(|priced| !priced.stage.ops.is_empty());
    stages
}

/// Picks the method of each recurrence. A state that fits `room` gets operations of its own to load and store it, which
/// the scheduler can move far from the recurrence.
pub(super) fn place_state(
    mut segment: Segment,
    program: Program,
    room: u64,
    buffers: &mut Buffers,
) -> Segment {
    for mut op in std::mem::take(&mut segment.ops) {
        let Kernel::Recurrence(kernel) = &mut op.kernel else {
            segment.ops.push(op);
            continue;
        };
        let heads = op.outputs[0].shape.heads;
        let words = kernel.head_bytes() / 4;
        // A streamed state takes the room of two heads.
        let room = if program.kind == ProgramKind::Decode { room } else { room / 2 };
        let fits = (heads <= 2 || heads as u64 * kernel.head_bytes() <= room) && words <= MAX_COUNT;
        if program.is_chunked() {
            kernel.method = Method::Chunked;
        } else if fits && program.kind != ProgramKind::Verify {
            kernel.method = Method::Resident;
            let kernel = *kernel;
            let state = buffers.view(Form::Fixed, Shape { heads, width: words as usize });
            let transfer = |kernel, inputs, outputs| TileOp {
                symbols: op.symbols.clone(),
                ..op.beside(kernel, inputs, outputs)
            };
            let load = transfer(Kernel::LoadState(kernel), vec![], vec![state]);
            let store = transfer(Kernel::StoreState(kernel), vec![state], vec![]);
            op.inputs.push(state);
            op.outputs.push(state);
            segment.ops.extend([load, op, store]);
            continue;
        }
        segment.ops.push(op);
    }
    segment
}

/// Picks each operation's variant, and gives the costs.
pub(super) fn choose_variants(ops: &mut [TileOp], tiling: Tiling, pricer: &mut Pricer) -> Vec<Cost> {
    let choose = |op: &mut TileOp| {
        let cost;
        (op.kernel, cost) = pricer.choose(op, tiling);
        cost
    };
    ops.iter_mut().map(choose).collect()
}

/// Each further stream is a copy of every segment, with buffers of its own, a segment behind the stream before it.
fn one_stage(
    segments: Vec<Vec<TileOp>>,
    decision: &Decision,
    pricer: &mut Pricer,
    buffers: &mut Buffers,
) -> Priced {
    let streams = decision.streams;
    let tile = decision.call / streams;
    let mut priced = Priced { stage: Stage { tile, streams, ..Stage::default() }, costs: Vec::new() };
    let mut copies: HashMap<(usize, BufferId), BufferId> = HashMap::new();
    for (mut ops, own) in segments.into_iter().zip(&decision.segments) {
        let tiling = Tiling { has_sibling: streams > 1, ..decision.program.tiling(tile, tile, own.room) };
        let costs = choose_variants(&mut ops, tiling, pricer);
        for stream in 0..streams {
            for mut op in ops.iter().cloned() {
                op.stream = stream;
                for view in op.views_mut().filter(|_| stream > 0) {
                    view.buffer =
                        *copies.entry((stream, view.buffer)).or_insert_with(|| buffers.like(*view).buffer);
                }
                priced.stage.ops.push(op);
            }
            priced.costs.extend(&costs);
        }
    }
    priced
}

/// Whether a buffer holds only what its one writer has loaded, and can load again.
pub(super) fn is_reloadable(life: &Life, ops: &[TileOp]) -> bool {
    matches!(life.writers[..], [writer] if ops[writer].kernel.loads_constant())
}

/// The operation that loads a product's weights to stay on chip.
pub(super) fn preload(product: &TileOp, buffers: &mut Buffers) -> Option<TileOp> {
    let Kernel::MatMul { format } = product.kernel else { return None };
    let inputs = product.inputs[0].shape.width;
    let Shape { heads, width: outputs } = product.outputs[0].shape;
    let tiles = Shape { heads: heads * outputs.div_ceil(TILE_ROWS), width: format.tile_bytes(inputs) / 4 };
    let room = buffers.view(Form::Fixed, tiles);
    let load = product.beside(Kernel::Weights { format, inputs, outputs }, vec![], vec![room]);
    (tiles.width.max(tiles.heads) as u64 <= MAX_COUNT)
        .then(|| TileOp { symbols: product.symbols.clone(), ..load })
}

/// The same experts on buffers that are spilled, if they can be.
pub(super) fn spilling_experts(op: &TileOp, call: usize, buffers: &mut Buffers) -> Option<TileOp> {
    let Kernel::Experts(expert) = &op.kernel else { return None };
    let plan = ExpertsPlan { rows: 1, keeps_input: false, slabs: 1 };
    let mut spilling = TileOp { kernel: Kernel::SpilledExperts(expert.clone(), plan), ..op.clone() };
    if let Some(slabs) = Slabs::of(expert) {
        let scratch = experts_scratch(expert, &slabs, op.inputs[1].shape.width, call);
        spilling.outputs.push(buffers.view(Form::Fixed, scratch));
    }
    spilling.views_mut().for_each(|view| view.spilled = true);
    (expert.input.form == Form::Codes).then_some(spilling)
}

/// Makes stages of runs of operations.
struct Spiller<'a> {
    ops: &'a [TileOp],
    liveness: Liveness,
    buffers: &'a mut Buffers,
    /// Each buffer's copy in DRAM.
    spilled: HashMap<BufferId, BufferId>,
}

impl Spiller<'_> {
    fn in_dram(&mut self, view: View) -> View {
        let buffer = *self.spilled.entry(view.buffer).or_insert_with(|| self.buffers.like(view).buffer);
        View { buffer, spilled: true, ..view }
    }

    /// A buffer is reloaded just before its first use in the stage, and spilled just after its last change there.
    fn stage(
        &mut self,
        span: std::ops::Range<usize>,
        placement: Placement,
        tiling: Tiling,
        pricer: &mut Pricer,
    ) -> Priced {
        let mut preloads = Vec::new();
        let mut ops = Vec::new();
        let mut on_chip: HashMap<BufferId, BufferId> = HashMap::new();
        for index in span.clone() {
            let original = &self.ops[index];
            if original.outputs.first().is_some_and(|&view| is_reloadable(self.liveness.life(view), self.ops))
            {
                continue;
            }
            let mut op = original.clone();
            for view in op.views_mut() {
                let known = on_chip.get(&view.buffer).copied();
                let own = View { buffer: known.unwrap_or_else(|| self.buffers.like(*view).buffer), ..*view };
                if known.is_none() {
                    on_chip.insert(view.buffer, own.buffer);
                    ops.extend(self.bring(*view, own, index));
                }
                *view = own;
            }
            if let Some(load) = preload(&op, self.buffers).filter(|_| placement == Placement::KeepsWeights) {
                op.inputs.push(load.outputs[0]);
                op.symbols.clear();
                preloads.push(load);
            }
            let results = Vec::from_iter(original.outputs.iter().copied().zip(op.outputs.clone()));
            ops.push(op);
            for (view, own) in results {
                let life = self.liveness.life(view);
                let is_final = !life.writers.iter().any(|&writer| writer > index && writer < span.end);
                if is_final && life.users.last().is_some_and(|&last| last >= span.end) {
                    ops.push(original.beside(Kernel::Spill, vec![own], vec![self.in_dram(view)]));
                }
            }
        }
        let mut stage =
            Stage { tile: tiling.tile, streams: 1, preloads: preloads.len(), ops: [preloads, ops].concat() };
        let costs = choose_variants(&mut stage.ops, tiling, pricer);
        Priced { stage, costs }
    }

    /// The operation that fills `own` with what `view` holds before operation `index`, if it holds anything.
    fn bring(&mut self, view: View, own: View, index: usize) -> Option<TileOp> {
        let life = self.liveness.life(view);
        let first = life.users[0];
        if is_reloadable(life, self.ops) {
            let load = &self.ops[first];
            return Some(TileOp {
                outputs: vec![View { buffer: own.buffer, ..load.outputs[0] }],
                ..load.clone()
            });
        }
        (first < index).then(|| self.ops[index].beside(Kernel::Reload, vec![self.in_dram(view)], vec![own]))
    }

    fn experts(&mut self, index: usize, tiling: Tiling, pricer: &mut Pricer) -> Priced {
        let original = &self.ops[index];
        let mut op = spilling_experts(original, tiling.call, self.buffers).expect("the search has tried it");
        op.views_mut().zip(original.views()).for_each(|(view, original)| *view = self.in_dram(original));
        let (kernel, cost) = pricer.choose(&op, Tiling { room: pricer.capacity(), ..tiling });
        if matches!(kernel, Kernel::SpilledExperts(_, ExpertsPlan { slabs: 1, .. })) {
            op.outputs.truncate(1);
        }
        let ops = vec![TileOp { kernel, ..op }];
        Priced { stage: Stage { tile: tiling.tile, streams: 1, preloads: 0, ops }, costs: vec![cost] }
    }
}
